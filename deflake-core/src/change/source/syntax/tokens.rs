//! A file as a flat list of tokens, each knowing whether it matters to the compiler.

use std::hash::Hasher;
use std::ops::Range;

use proc_macro2::{Delimiter, Span as SynSpan, TokenStream, TokenTree};

use crate::change::source::words;
use crate::change::source::{Position, Span};

/// How deeply syntax may nest: a bracket counts [`BRACKET_DEPTH`], and each token of an unbroken chain counts one.
const MAX_DEPTH: usize = 4096;
const BRACKET_DEPTH: usize = 8;
const MAX_BYTES: usize = 32 << 20;
/// Room for the parser's recursion at [`MAX_DEPTH`]. Only the pages that it touches are ever allocated.
const STACK_BYTES: usize = 512 << 20;

/// Operators kept as one token. Not `>>`, as formatting may part two closing angle brackets.
const OPERATORS: &[&str] = &["&&", "||", "<<", "::", "->", "=>", "..", "...", "..=", "==", "!=", "<=", ">="];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("does not parse")]
    Invalid,
    #[error("is not UTF-8 text")]
    NotText,
    #[error("is too large to analyse")]
    TooLarge,
    #[error("nests too deeply to analyse")]
    TooDeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Word,
    Lifetime,
    Literal,
    Punct,
    Open,
    Close,
    /// A whole documentation comment.
    Doc,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    start: usize,
    end: usize,
    pub kind: TokenKind,
    /// Means nothing to the compiled program: documentation, a lint attribute, a trailing comma.
    pub inert: bool,
    /// In the arguments of a macro or attribute, where a string can name things.
    pub quoted: bool,
    /// Given to a macro that may do anything with it, even see its spacing.
    pub verbatim: bool,
    /// Evaluated by the compiler, or part of a type.
    pub constant: bool,
}

#[derive(Debug)]
pub struct Tokens {
    source: String,
    line_starts: Vec<usize>,
    pub list: Vec<Token>,
}

/// Runs `work` where the parser can recurse as far as [`lex`] allows.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.expect("a thread can be started").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Keeps the spans of parsed syntax valid. The parser keeps a copy of all that a thread gave it until told to forget,
/// which must wait for the last holder: reading one file may need another parsed.
pub struct LiveSpans(());

thread_local!(static SPAN_HOLDERS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

impl LiveSpans {
    pub fn hold() -> Self {
        SPAN_HOLDERS.set(SPAN_HOLDERS.get() + 1);
        Self(())
    }
}

impl Drop for LiveSpans {
    fn drop(&mut self) {
        if SPAN_HOLDERS.replace(SPAN_HOLDERS.get() - 1) == 1 {
            proc_macro2::extra::invalidate_current_thread_spans();
        }
    }
}

/// The text that the compiler sees: no byte order mark, no CRLF.
pub fn normalise(bytes: &[u8]) -> Result<String, SyntaxError> {
    let text = str::from_utf8(bytes).map_err(|_| SyntaxError::NotText)?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n"))
}

/// The name that a word stands for. The compiler normalises Unicode, so all such names count as one.
pub fn canonical(word: &str) -> &str {
    if word.is_ascii() { word.strip_prefix("r#").unwrap_or(word) } else { "non-ASCII" }
}

/// Splits `source` into tokens, refusing what would overflow the parser's stack.
pub fn lex(source: &str) -> Result<(Tokens, TokenStream), SyntaxError> {
    if source.len() > MAX_BYTES {
        return Err(SyntaxError::TooLarge);
    }
    let is_script = source.strip_prefix("#!").is_some_and(|rest| !rest.trim_start().starts_with('['));
    let source = if is_script { source.replacen("#!", "//", 1) } else { source.to_owned() };
    let stream: TokenStream = source.parse().map_err(|_| SyntaxError::Invalid)?;
    let line_starts = [0].into_iter().chain(memchr::memchr_iter(b'\n', source.as_bytes()).map(|at| at + 1)).collect();
    let mut tokens = Tokens { source, line_starts, list: Vec::new() };
    tokens.flatten(stream.clone(), 0)?;
    if tokens.depth() > MAX_DEPTH {
        return Err(SyntaxError::TooDeep);
    }
    for at in 1..tokens.list.len() {
        if tokens.text(at - 1) == "," && (tokens.list[at].kind == TokenKind::Close || tokens.text(at) == ">") {
            tokens.list[at - 1].inert = true;
        }
    }
    Ok((tokens, stream))
}

impl Tokens {
    fn flatten(&mut self, stream: TokenStream, depth: usize) -> Result<(), SyntaxError> {
        if depth > MAX_DEPTH {
            return Err(SyntaxError::TooDeep);
        }
        for tree in stream {
            let bytes = tree.span().byte_range();
            // A documentation comment arrives as an attribute, all of whose tokens span the comment.
            if self.list.last().is_some_and(|last| last.end > bytes.start) {
                continue;
            }
            match tree {
                TokenTree::Group(group) => {
                    debug_assert_ne!(group.delimiter(), Delimiter::None);
                    self.push(TokenKind::Open, bytes.start..bytes.start + 1);
                    self.flatten(group.stream(), depth + BRACKET_DEPTH)?;
                    self.push(TokenKind::Close, bytes.end - 1..bytes.end);
                }
                TokenTree::Punct(_) if bytes.len() > 1 => self.push(TokenKind::Doc, bytes),
                TokenTree::Punct(_) => self.push(TokenKind::Punct, bytes),
                TokenTree::Ident(_) => self.push(TokenKind::Word, bytes),
                TokenTree::Literal(_) => self.push(TokenKind::Literal, bytes),
            }
        }
        Ok(())
    }

    fn push(&mut self, kind: TokenKind, Range { start, end }: Range<usize>) {
        if let Some(last) = self.list.last_mut().filter(|last| last.end == start && last.kind == TokenKind::Punct) {
            let joined = &self.source[last.start..end];
            if joined.starts_with('\'') {
                (last.kind, last.end) = (TokenKind::Lifetime, end);
                return;
            } else if OPERATORS.contains(&joined) {
                last.end = end;
                return;
            }
        }
        self.list.push(Token { start, end, kind, inert: false, quoted: false, verbatim: false, constant: false });
    }

    /// An upper bound on the depth of the syntax tree, which chains such as `- - x` deepen without any bracket.
    fn depth(&self) -> usize {
        #[derive(Clone, Copy, Default)]
        struct Level {
            outer: usize,
            chain: usize,
            /// Openers that a comma does not end, as in `A<B, C<D, ..` and `|a, b| |c, d| ..`.
            unclosed: usize,
        }
        let (mut levels, mut level, mut deepest) = (Vec::new(), Level::default(), 0);
        for (at, token) in self.list.iter().enumerate() {
            let follows_block = self.before(at, 1) == "}" && !matches!(self.text(at), "else" | "as");
            match self.text(at) {
                _ if token.kind == TokenKind::Doc => {}
                ";" | "=>" => level = Level { outer: level.outer, ..Level::default() },
                text if follows_block && (token.kind == TokenKind::Word || text == "#") => {
                    level = Level { outer: level.outer, ..Level::default() };
                }
                "," => level.chain = 0,
                "<" | "|" => level.unclosed += 1,
                ">" if level.unclosed > 0 => level.unclosed -= 1,
                _ if token.kind == TokenKind::Open => {
                    levels.push(Level { chain: level.chain + 1, ..level });
                    let outer = level.outer + level.chain + level.unclosed + BRACKET_DEPTH;
                    level = Level { outer, ..Level::default() };
                }
                _ if token.kind == TokenKind::Close => level = levels.pop().unwrap_or_default(),
                _ => level.chain += 1,
            }
            deepest = deepest.max(level.outer + level.chain + level.unclosed);
        }
        deepest
    }

    pub fn all(&self) -> Range<usize> {
        0..self.list.len()
    }

    /// Empty past the end.
    pub fn text(&self, at: usize) -> &str {
        self.list.get(at).map_or("", |token| &self.source[token.start..token.end])
    }

    /// The text of the token `distance` places before `at`; empty past the start.
    pub fn before(&self, at: usize, distance: usize) -> &str {
        at.checked_sub(distance).map_or("", |at| self.text(at))
    }

    pub fn word(&self, at: usize) -> Option<&str> {
        (self.list.get(at)?.kind == TokenKind::Word).then(|| canonical(self.text(at)))
    }

    pub fn words(&self, range: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
        range.filter(|&at| !self.list[at].inert).filter_map(|at| Some((at, self.word(at)?)))
    }

    /// The name of the macro that is invoked at `at`, if one is.
    pub fn invoked(&self, at: usize) -> Option<&str> {
        let has_arguments = self.list.get(at + 2).is_some_and(|token| token.kind == TokenKind::Open);
        let name = self.word(at).filter(|_| has_arguments && self.text(at + 1) == "!");
        name.filter(|name| !crate::change::source::known::KEYWORDS.has(name))
    }

    /// The names that the token may refer to: a word, those that a format string captures, or those in an attribute's
    /// string such as `default = "limits::initial"`.
    pub fn names(&self, at: usize) -> impl Iterator<Item = &str> {
        let (token, text) = (self.list[at], self.text(at));
        let is_text = token.kind == TokenKind::Doc || (token.kind == TokenKind::Literal && text.ends_with(['"', '#']));
        let pieces: Vec<&str> = match is_text && token.quoted && !token.inert {
            true if self.before(at, 1) == "=" && !matches!(self.before(at, 2), "feature" | "path") => vec![text],
            true => self.placeholders(at).collect(),
            false => Vec::new(),
        };
        let words = pieces.into_iter().flat_map(words::split).map(|(word, _)| word);
        words.chain(self.word(at).filter(|_| !token.inert))
    }

    /// What stands between braces in the token, if it is a format string.
    pub fn placeholders(&self, at: usize) -> impl Iterator<Item = &str> {
        self.text(at).split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
    }

    /// The place after the bracket that closes the one at `open`.
    pub fn after_group(&self, open: usize) -> usize {
        let mut depth = 0;
        let closes = |&at: &usize| {
            depth +=
                i32::from(self.list[at].kind == TokenKind::Open) - i32::from(self.list[at].kind == TokenKind::Close);
            depth <= 0
        };
        (open..self.list.len()).find(closes).map_or(self.list.len(), |close| close + 1)
    }

    /// Feeds `hasher` what the compiler sees of the token.
    pub fn hash(&self, at: usize, hasher: &mut impl Hasher) {
        let token = self.list[at];
        if !token.inert {
            let bracketed = matches!(self.text(at), ")" | "]") || matches!(self.before(at, 1), "(" | "[");
            let touches_previous = token.verbatim && !bracketed && at > 0 && self.list[at - 1].end == token.start;
            hasher.write(self.text(at).as_bytes());
            hasher.write_u8(0xfe + u8::from(touches_previous));
        }
    }

    /// The tokens under a parser's `span`, where the parser was given the source from byte `offset`.
    pub(super) fn under(&self, span: SynSpan, offset: usize) -> Range<usize> {
        let bytes = span.byte_range();
        let first = self.list.partition_point(|token| token.end <= bytes.start + offset);
        first..self.list.partition_point(|token| token.start < bytes.end + offset).max(first)
    }

    /// The source of a range that is not empty, and the byte at which it starts.
    pub(super) fn source(&self, range: &Range<usize>) -> (&str, usize) {
        let start = self.list[range.start].start;
        (&self.source[start..self.list[range.end - 1].end], start)
    }

    fn position(&self, byte: usize) -> Position {
        let line = self.line_starts.partition_point(|&start| start <= byte);
        Position { line: line as u32, column: (byte - self.line_starts[line - 1]) as u32 + 1 }
    }

    pub fn start(&self, at: usize) -> Position {
        self.position(self.list.get(at).map_or(self.source.len(), |token| token.start))
    }

    /// Where a range that is not empty lies.
    pub fn span(&self, range: &Range<usize>) -> Span {
        Span { start: self.start(range.start), end: self.position(self.list[range.end - 1].end) }
    }
}
