//! Evidence in; a verdict or the next attempt out. Knows nothing of git, processes or SQL.

pub mod cause;
mod comparison;
mod decide;
mod dossier;
mod lasting;
pub mod outage;
mod passing;
pub mod reported;
#[cfg(test)]
mod tests;

pub use comparison::chance_of_excess;
pub use decide::{Conclusion, Decision, decide};
pub use dossier::{Allowance, Company, Dossier, Polluter, Step, Trial};
