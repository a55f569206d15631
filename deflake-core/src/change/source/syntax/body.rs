//! A function's body as a tree of statements, with its local variables.
//!
//! A closure, an async block and a macro's arguments belong whole to the statement that holds them, since an edit in
//! them can alter what that statement captures.

use std::collections::HashMap;
use std::ops::Range;

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, Pat, Stmt};

use super::attributes::name;
use super::typed::{Typing, is_complete};
use super::{Outline, is_capitalised};
use crate::change::source::known;
use crate::change::source::words;

/// What other files decide about the names in a body.
pub trait Surroundings {
    /// Whether a call of this macro is known to declare nothing.
    fn is_expression_macro(&self, name: &str) -> bool;
    fn has_generic_function(&self, name: &str) -> bool;
    /// The file of `module`, if it holds the workspace's only declaration of `name`, on both sides of the change.
    fn sole_declaration(&self, module: &str, name: &str) -> Option<&Outline>;
}

#[derive(Debug, Default)]
pub struct Statement {
    pub tokens: Range<usize>,
    /// The block that holds it; `None` for [`Body::ROOT`].
    pub block: Option<usize>,
    /// Its place in that block.
    pub position: usize,
    pub blocks: Vec<usize>,
    /// The indexes of the variables that it declares.
    pub locals: Vec<usize>,
    /// An item, or a macro that may expand to one: it acts on its whole block, without running.
    pub declares_items: bool,
    /// An `if`, `match`, `while` or `for`, which evaluates what precedes its first block before all else.
    pub branches: bool,
}

/// A block, an arm's body or an `else if`.
#[derive(Debug)]
pub struct Block {
    pub tokens: Range<usize>,
    /// The statement that holds it.
    pub owner: usize,
    pub statements: Vec<usize>,
    /// Its type is fixed from outside, so its last statement has no say in any other's types.
    pub sealed: bool,
}

#[derive(Debug)]
pub struct Local {
    pub name: String,
    pub scope: Range<usize>,
    pub declarer: usize,
    /// Its uses may decide its type.
    pub open: bool,
    /// Its type is written out.
    pub annotated: bool,
}

#[derive(Debug, Default)]
pub struct Body {
    /// Each before those that it holds.
    pub statements: Vec<Statement>,
    pub blocks: Vec<Block>,
    pub locals: Vec<Local>,
    by_name: HashMap<String, Vec<usize>>,
}

impl Body {
    /// The statement that stands for the whole body, and declares the parameters.
    pub const ROOT: usize = 0;

    /// The body of the function at `index`, unless it is one that cannot be taken apart.
    pub fn of(outline: &Outline, index: usize, workspace: &dyn Surroundings) -> Option<Self> {
        let item = &outline.items[index];
        let (source, offset) = outline.tokens.source(&item.tokens);
        let _spans = super::tokens::LiveSpans::hold();
        let function: syn::ImplItemFn = syn::parse_str(source).ok()?;
        let root = Statement { tokens: item.body.clone(), ..Statement::default() };
        let body = Self { statements: vec![root], ..Self::default() };
        let mut builder = Builder { outline, workspace, offset, body, current: Self::ROOT };
        for input in &function.sig.inputs {
            if let syn::FnArg::Typed(input) = input {
                builder.bind(&input.pat, item.body.clone(), Type::Written);
            }
        }
        builder.block(&function.block, !item.function()?.is_opaque);
        Some(builder.body)
    }

    /// The variables that `name` may mean at a token: the innermost, and those that it shadows.
    pub fn visible(&self, name: &str, at: usize) -> impl DoubleEndedIterator<Item = usize> {
        let named = self.by_name.get(name).into_iter().flatten().copied();
        named.filter(move |&local| self.locals[local].scope.contains(&at))
    }

    /// The tokens of a statement that lie outside its blocks.
    pub fn own_tokens(&self, statement: usize) -> Vec<Range<usize>> {
        let statement = &self.statements[statement];
        let (mut pieces, mut start) = (Vec::new(), statement.tokens.start);
        for &block in &statement.blocks {
            pieces.push(start..self.blocks[block].tokens.start);
            start = self.blocks[block].tokens.end;
        }
        pieces.push(start..statement.tokens.end);
        pieces
    }

    /// The innermost statement that holds a token of the body.
    pub fn statement_at(&self, at: usize) -> usize {
        let mut statement = self.statements.partition_point(|statement| statement.tokens.start <= at).saturating_sub(1);
        while let Some(block) = self.statements[statement].block.filter(|_| self.statements[statement].tokens.end <= at)
        {
            statement = self.blocks[block].owner;
        }
        statement
    }
}

/// What decides the type of a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Written,
    Initialiser,
    Uses,
}

struct Builder<'a> {
    outline: &'a Outline,
    workspace: &'a dyn Surroundings,
    offset: usize,
    body: Body,
    current: usize,
}

impl Builder<'_> {
    fn under(&self, span: proc_macro2::Span) -> Range<usize> {
        self.outline.tokens.under(span, self.offset)
    }

    fn type_from(&self, value: &Expr) -> Type {
        let typing = Typing {
            outline: self.outline,
            workspace: self.workspace,
            body: &self.body,
            at: self.under(value.span()).start,
        };
        if typing.is_evident(value) { Type::Initialiser } else { Type::Uses }
    }

    fn declare(&mut self, name: String, scope: Range<usize>, ty: Type) {
        let (index, declarer) = (self.body.locals.len(), self.current);
        self.body.by_name.entry(name.clone()).or_default().push(index);
        self.body.locals.push(Local { name, scope, declarer, open: ty == Type::Uses, annotated: ty == Type::Written });
        self.body.statements[declarer].locals.push(index);
    }

    fn bind(&mut self, pattern: &Pat, scope: Range<usize>, ty: Type) {
        struct Bindings(Vec<String>);
        impl Visit<'_> for Bindings {
            fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
                self.0.extend((pattern.ident != "None").then(|| name(&pattern.ident)));
                visit::visit_pat_ident(self, pattern);
            }

            fn visit_macro(&mut self, invocation: &syn::Macro) {
                let text = invocation.tokens.to_string();
                self.0.extend(words::split(&text).map(|(word, _)| word.to_owned()));
            }
        }
        let mut bindings = Bindings(Vec::new());
        bindings.visit_pat(pattern);
        bindings.0.into_iter().for_each(|name| self.declare(name, scope.clone(), ty));
    }

    fn open_block(&mut self, tokens: Range<usize>, sealed: bool) -> usize {
        self.body.statements[self.current].blocks.push(self.body.blocks.len());
        self.body.blocks.push(Block { tokens, owner: self.current, statements: Vec::new(), sealed });
        self.body.blocks.len() - 1
    }

    fn statement(&mut self, block: usize, tokens: Range<usize>, walk: impl FnOnce(&mut Self)) {
        let (outer, siblings) = (self.current, &mut self.body.blocks[block].statements);
        self.current = self.body.statements.len();
        let statement = Statement { tokens, block: Some(block), position: siblings.len(), ..Statement::default() };
        siblings.push(self.current);
        self.body.statements.push(statement);
        walk(self);
        self.current = outer;
    }

    fn block(&mut self, syntax: &syn::Block, sealed: bool) {
        let braces = self.under(syntax.brace_token.span.join());
        let block = self.open_block(braces.clone(), sealed);
        for (position, statement) in syntax.stmts.iter().enumerate() {
            let tokens = self.under(statement.span());
            let rest = tokens.end..braces.end;
            let is_last = position + 1 == syntax.stmts.len();
            self.statement(block, tokens, |builder| match statement {
                Stmt::Item(_) => builder.body.statements[builder.current].declares_items = true,
                Stmt::Local(local) => builder.local(local, rest),
                Stmt::Macro(syn::StmtMacro { mac, .. }) | Stmt::Expr(Expr::Macro(syn::ExprMacro { mac, .. }), _) => {
                    builder.invocation(mac, rest);
                }
                // Without a semicolon, any statement but the last must be of type `()`.
                Stmt::Expr(expr, semicolon) => builder.value(expr, semicolon.is_none() && (sealed || !is_last)),
            });
        }
    }

    fn local(&mut self, local: &syn::Local, scope: Range<usize>) {
        let is_written = matches!(&local.pat, Pat::Type(pattern) if is_complete(&pattern.ty));
        let mut ty = if is_written { Type::Written } else { Type::Uses };
        if let Some(init) = &local.init {
            if !is_written {
                ty = self.type_from(&init.expr);
            }
            self.value(&init.expr, is_written);
            init.diverge.iter().for_each(|(_, otherwise)| self.branch(otherwise, true));
        }
        self.bind(&local.pat, scope, ty);
    }

    /// A macro that we do not know may declare items, and any variable that it is given the name of.
    fn invocation(&mut self, invocation: &syn::Macro, scope: Range<usize>) {
        if !self.workspace.is_expression_macro(&super::attributes::last_name(&invocation.path)) {
            self.body.statements[self.current].declares_items = true;
            for (_, word) in self.outline.tokens.words(self.under(invocation.delimiter.span().join())) {
                if !is_capitalised(word) && !known::KEYWORDS.has(word) {
                    self.declare(word.to_owned(), scope.clone(), Type::Uses);
                }
            }
        }
    }

    /// The whole of a statement's value, whose type is `sealed` or not.
    fn value(&mut self, expr: &Expr, sealed: bool) {
        let is_whole = matches!(expr, Expr::If(_) | Expr::Match(_) | Expr::While(_) | Expr::ForLoop(_));
        self.body.statements[self.current].branches |= is_whole;
        self.expression(expr, sealed);
    }

    fn branch(&mut self, expr: &Expr, sealed: bool) {
        match expr {
            Expr::Block(syn::ExprBlock { label: None, block, attrs }) if attrs.is_empty() => self.block(block, sealed),
            _ => {
                let tokens = self.under(expr.span());
                let block = self.open_block(tokens.clone(), sealed);
                self.statement(block, tokens, |builder| builder.value(expr, sealed));
            }
        }
    }

    fn expression(&mut self, expr: &Expr, sealed: bool) {
        match expr {
            Expr::Closure(_) | Expr::Async(_) | Expr::Const(_) | Expr::TryBlock(_) => {}
            Expr::Repeat(repeat) => self.visit_expr(&repeat.expr),
            Expr::Block(syn::ExprBlock { block, .. }) | Expr::Unsafe(syn::ExprUnsafe { block, .. }) => {
                self.block(block, sealed);
            }
            Expr::Loop(expr) => self.block(&expr.body, true),
            Expr::While(expr) => {
                self.visit_expr(&expr.cond);
                self.block(&expr.body, true);
            }
            Expr::ForLoop(expr) => {
                self.visit_expr(&expr.expr);
                self.bind(&expr.pat, self.under(expr.body.brace_token.span.join()), self.type_from(&expr.expr));
                self.block(&expr.body, true);
            }
            Expr::If(expr) => {
                self.visit_expr(&expr.cond);
                self.block(&expr.then_branch, sealed || expr.else_branch.is_none());
                expr.else_branch.iter().for_each(|(_, otherwise)| self.branch(otherwise, sealed));
            }
            Expr::Let(expr) => {
                self.visit_expr(&expr.expr);
                let scope = self.under(expr.expr.span()).end..self.body.statements[self.current].tokens.end;
                self.bind(&expr.pat, scope, self.type_from(&expr.expr));
            }
            Expr::Match(expr) => {
                self.visit_expr(&expr.expr);
                let ty = self.type_from(&expr.expr);
                for arm in &expr.arms {
                    let guard_binds = matches!(arm.pat, Pat::Guard(_)) && self.holds(arm.pat.span(), "let");
                    self.bind(&arm.pat, self.under(arm.span()), if guard_binds { Type::Uses } else { ty });
                    self.branch(&arm.body, sealed);
                }
            }
            _ => visit::visit_expr(self, expr),
        }
    }

    fn holds(&self, span: proc_macro2::Span, keyword: &str) -> bool {
        self.outline.tokens.words(self.under(span)).any(|(_, word)| word == keyword)
    }
}

impl Visit<'_> for Builder<'_> {
    fn visit_expr(&mut self, expr: &Expr) {
        self.expression(expr, false);
    }

    // Blocks in these run in the compiler, if at all.
    fn visit_type(&mut self, _: &syn::Type) {}
    fn visit_generic_argument(&mut self, _: &syn::GenericArgument) {}
    fn visit_attribute(&mut self, _: &syn::Attribute) {}
}
