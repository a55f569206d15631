//! What the language, the standard library and a few widespread crates are known to do.
//!
//! Every list here only ever narrows a change. What is not listed is assumed to do anything.

use std::collections::HashSet;
use std::sync::OnceLock;

pub struct Words(&'static str, OnceLock<HashSet<&'static str>>);

impl Words {
    const fn new(list: &'static str) -> Self {
        Self(list, OnceLock::new())
    }

    pub fn all(&self) -> impl Iterator<Item = &'static str> {
        self.0.split_whitespace()
    }

    pub fn has(&self, word: &str) -> bool {
        self.1.get_or_init(|| self.all().collect()).contains(word)
    }
}

pub static KEYWORDS: Words = Words::new(
    "as async await break const continue crate dyn else enum extern false fn for if impl in let loop match mod move \
     mut pub ref return self Self static struct super trait true type unsafe use where while _",
);

/// Keywords that the name of a new item follows.
pub static DEFINERS: Words = Words::new("const enum fn mod static struct trait type union macro_rules");

pub static STANDARD_CRATES: Words = Words::new("std core alloc");

pub static PRIMITIVES: Words = Words::new("bool char str f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize");

pub static PRELUDE_TYPES: Words = Words::new("Box Option Result String Vec Some None Ok Err");

/// Macros that expand to one expression, and to which the spacing of their arguments means nothing.
pub static EXPRESSION_MACROS: Words = Words::new(
    "addr_of addr_of_mut assert assert_eq assert_ne cfg column concat dbg debug_assert debug_assert_eq \
     debug_assert_ne env eprint eprintln file format format_args include_bytes include_str line matches module_path \
     option_env panic pin print println ready todo unimplemented unreachable vec write writeln",
);

/// Widespread macros that declare nothing, though they may do anything with their arguments.
pub static STATEMENT_MACROS: Words = Words::new("anyhow bail debug ensure error eyre info trace warn");

/// Macros with which a library writes the output of a procedural macro.
pub const QUOTING_MACROS: &[&str] = &["quote", "quote_spanned", "parse_quote"];

/// Crates that collect items through the linker, so that an attribute of any name may register one.
pub static REGISTRY_CRATES: Words = Words::new("ctor inventory linkme");

/// Macros that declare no name but those spelled in their arguments.
pub static TRANSPARENT_MACROS: Words = Words::new(
    "assert_eq_size assert_impl_all assert_not_impl_any bitflags cfg_if cfg_select compile_error const_assert \
     const_assert_eq doctest forward_to_deserialize_any lazy_static pin_project proptest quickcheck thread_local",
);

/// Attributes that cannot alter what compiled code does. So are those of `clippy`, `rustfmt` and `diagnostic`.
pub static INERT_ATTRIBUTES: Words = Words::new("allow cold deny deprecated doc expect forbid inline must_use warn");

/// Attributes through which an item acts without being named.
pub static LINKAGE_ATTRIBUTES: Words = Words::new(
    "ctor dtor distributed_slice export_name global_allocator link link_section no_mangle panic_handler used",
);

/// Attributes that leave an item's code where it is, declare no other name and do not read documentation.
pub static ORDINARY_ATTRIBUTES: Words = Words::new(
    "automatically_derived case collapse_debuginfo default error ignore link_name no_implicit_prelude non_exhaustive \
     repr serde should_panic target_feature track_caller",
);

/// The same for attribute macros, which may be written with a path.
pub static ORDINARY_MACROS: Words =
    Words::new("async_trait bench instrument main quickcheck rstest serial test test_case");

/// Derives that only implement their trait, and do not read documentation.
pub static ORDINARY_DERIVES: Words =
    Words::new("Clone Copy Debug Default Deserialize Eq Error Hash Ord PartialEq PartialOrd Serialize");

/// The standard traits whose import can give a method call another meaning. The prelude's are always in scope.
pub static STANDARD_TRAITS: Words = Words::new(
    "Add AddAssign Any AsFd AsHandle AsRawFd AsRawHandle AsRawSocket AsSocket AsciiExt Binary BitAnd BitAndAssign \
     BitOr BitOrAssign BitXor BitXorAssign Borrow BorrowMut BufRead BuildHasher Debug Deref DerefMut Display Div \
     DivAssign Error FromIterator FromRawFd FromRawHandle FromRawSocket FromStr Future GlobalAlloc Hash Hasher Index \
     IndexMut IntoFuture IntoRawFd IntoRawHandle IntoRawSocket IsTerminal LowerExp LowerHex Mul MulAssign Neg Not \
     Octal Pointer RangeBounds Read Rem RemAssign Seek Shl ShlAssign Shr ShrAssign Sub SubAssign Termination \
     ToSocketAddrs TryFrom TryInto UpperExp UpperHex Wake Write Product Sum SliceIndex",
);

/// Everything that importing one of the commonest of those traits makes callable. `Write` is both of that name.
pub fn standard_methods(name: &str) -> Option<&'static str> {
    Some(match name {
        "Write" => "by_ref flush write write_all write_char write_fmt write_str write_vectored writeln",
        "Read" => "by_ref bytes chain read read_exact read_to_end read_to_string read_vectored take",
        "BufRead" => "consume fill_buf lines read_line read_until skip_until split",
        "Seek" => "rewind seek seek_relative stream_position",
        "Debug" | "Display" => "fmt",
        "Deref" | "DerefMut" => "deref deref_mut",
        "Borrow" | "BorrowMut" => "borrow borrow_mut",
        "Error" => "cause description source",
        "FromStr" => "from_str",
        "Future" => "poll",
        "Hash" => "hash hash_slice",
        _ => return None,
    })
}

/// Standard methods whose result's type follows from their receiver's alone.
pub static RECEIVER_TYPED_METHODS: Words = Words::new(
    "abs abs_diff all any as_bytes as_deref as_mut_ptr as_mut_slice as_ptr as_secs as_slice as_str binary_search \
     by_ref bytes capacity char_indices chars checked_add checked_div checked_mul checked_sub chunks clamp clone \
     cloned cmp contains contains_key copied count count_ones cycle div_ceil drain elapsed ends_with entry enumerate \
     eq err expect filter find first first_mut flatten fuse get_mut into_bytes into_inner into_iter is_empty is_err \
     is_none is_ok is_some iter iter_mut join keys last last_mut leading_zeros len len_utf8 lines lock max \
     max_by_key min min_by_key next next_back nth ok or_default or_insert or_insert_with partial_cmp peek peekable \
     pop pop_back pop_front position pow remove repeat replace rev rfind rsplit rsplit_once saturating_add \
     saturating_mul saturating_sub size_hint skip skip_while split split_at split_at_mut split_first split_last \
     split_off split_once split_whitespace splitn starts_with step_by strip_prefix strip_suffix take take_while \
     to_ascii_lowercase to_ascii_uppercase to_be_bytes to_le_bytes to_lowercase to_owned to_path_buf to_string \
     to_uppercase to_vec trailing_zeros trim trim_end trim_end_matches trim_matches trim_start trim_start_matches \
     unwrap unwrap_or unwrap_or_default unwrap_or_else values values_mut windows wrapping_add wrapping_mul \
     wrapping_sub",
);

/// Those of them whose result has one type, whatever the receiver.
pub static FIXED_TYPE_METHODS: Words =
    Words::new("capacity contains_key ends_with is_empty is_err is_none is_ok is_some len starts_with to_string");
