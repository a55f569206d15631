//! The vocabulary that every other module shares. Plain data: no I/O.

mod attempt;
mod event;
mod run;
mod test;
pub mod text;
mod verdict;

pub use attempt::{Attempt, Coverage, Failure, FailureKind, Outcome, Strategy, Touch};
pub use event::{Event, Events};
pub use run::{ChangeSummary, EngineKind, Hunk, Level, Partition, Revision, Run, SourceLine};
pub use test::{Novelty, Record, TestId, TestResult, TrackRecord};
pub use verdict::{Cause, Evidence, Exemption, Verdict};

/// Declares an enum whose variants have one spelling, used on the command line, in settings, reports and the store.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of {}", [$($text),+].join(", "))),
                }
            }
        }
    };
}
pub(crate) use named_enum;
