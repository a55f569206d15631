//! One walk over a syntax tree, which lists its items and tells each token its role.

use std::ops::Range;

use proc_macro2::Span;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Token, UseTree};

use super::attributes::{self, Marks, last_name, name};
use super::tokens::{Token as Lexeme, Tokens};
use super::wrappers::Wrappers;
use super::{Function, Impl, Import, Item, Kind, Visibility};
use crate::change::source::known;

pub struct Reader<'a> {
    tokens: &'a mut Tokens,
    pub items: Vec<Item>,
    /// Closures and async blocks, which compile to functions of their own.
    pub deferred: Vec<Range<usize>>,
    parent: Option<usize>,
    /// Inside an item that a procedural macro reads, documentation and all.
    rewritten: bool,
    wrappers: &'a Wrappers,
    /// The names of those that the next item stands in.
    conditions: String,
}

/// What [`Reader::declare`] needs to know of an item.
struct Declaration<'a> {
    kind: Kind,
    noun: &'static str,
    name: String,
    attributes: &'a [Attribute],
    visibility: Option<&'a syn::Visibility>,
    braces: Option<Span>,
}

impl<'a> Declaration<'a> {
    fn new(kind: Kind, noun: &'static str, ident: &syn::Ident, attributes: &'a [Attribute]) -> Self {
        Self { name: name(ident), ..Self::unnamed(kind, noun, attributes) }
    }

    fn unnamed(kind: Kind, noun: &'static str, attributes: &'a [Attribute]) -> Self {
        Self { kind, noun, name: String::new(), attributes, visibility: None, braces: None }
    }

    fn seen(self, visibility: &'a syn::Visibility) -> Self {
        Self { visibility: Some(visibility), ..self }
    }

    fn holding(self, braces: Option<&syn::token::Brace>) -> Self {
        Self { braces: braces.map(|braces| braces.span.join()), ..self }
    }

    fn function(signature: &syn::Signature, attributes: &'a [Attribute], body: Option<&syn::Block>) -> Self {
        struct FindImpl(bool);
        impl Visit<'_> for FindImpl {
            fn visit_type(&mut self, ty: &syn::Type) {
                self.0 |= matches!(ty, syn::Type::ImplTrait(_) | syn::Type::Macro(_));
                visit::visit_type(self, ty);
            }
        }
        let mut output = FindImpl(false);
        output.visit_return_type(&signature.output);
        let function = Function {
            is_const: signature.constness.is_some(),
            is_async: signature.asyncness.is_some(),
            is_method: signature.receiver().is_some(),
            is_generic: !parameters(&signature.generics).is_empty(),
            is_opaque: output.0,
        };
        Self::new(Kind::Function(function), "fn", &signature.ident, attributes)
            .holding(body.map(|body| &body.brace_token))
    }

    fn invocation(invocation: &syn::Macro, attributes: &'a [Attribute]) -> Self {
        Self { name: last_name(&invocation.path), ..Self::unnamed(Kind::Invocation, "call of", attributes) }
    }

    fn other() -> Self {
        Self::unnamed(Kind::Other, "item", &[])
    }
}

fn parameters(generics: &syn::Generics) -> Vec<String> {
    let types = generics.type_params().map(|parameter| name(&parameter.ident));
    types.chain(generics.const_params().map(|parameter| name(&parameter.ident))).collect()
}

/// The names that a `use` binds, each with its path.
fn leaves(tree: &UseTree, path: &mut Vec<String>, found: &mut Vec<(String, Import)>) {
    let mut leaf = |last: &syn::Ident, bound: Option<&syn::Ident>| {
        let path: Vec<String> = path.iter().cloned().chain((last != "self").then(|| name(last))).collect();
        found.push((bound.map(name).or(path.last().cloned()).unwrap_or_default(), Import { path, is_glob: false }));
    };
    match tree {
        UseTree::Name(tree) => leaf(&tree.ident, None),
        UseTree::Rename(tree) => leaf(&tree.ident, Some(&tree.rename)),
        UseTree::Glob(_) => found.push(("*".to_owned(), Import { path: path.clone(), is_glob: true })),
        UseTree::Group(group) => group.items.iter().for_each(|tree| leaves(tree, path, found)),
        UseTree::Path(tree) => {
            path.push(name(&tree.ident));
            leaves(&tree.tree, path, found);
            path.pop();
        }
    }
}

impl<'a> Reader<'a> {
    pub fn new(tokens: &'a mut Tokens, wrappers: &'a Wrappers) -> Self {
        Self {
            tokens,
            items: Vec::new(),
            deferred: Vec::new(),
            parent: None,
            rewritten: false,
            wrappers,
            conditions: String::new(),
        }
    }

    fn mark(&mut self, span: Span, set: impl Fn(&mut Lexeme)) {
        let range = self.tokens.under(span, 0);
        self.tokens.list[range].iter_mut().for_each(set);
    }

    fn mark_constant(&mut self, node: &impl Spanned) {
        self.mark(node.span(), |token| token.constant = true);
    }

    /// Lists an item, and as its children those that `walk` finds.
    fn declare(&mut self, span: Span, declaration: Declaration, walk: impl FnOnce(&mut Self)) {
        let tokens = self.tokens.under(span, 0);
        let (mut marks, conditions) = (Marks::of(declaration.attributes), std::mem::take(&mut self.conditions));
        marks.conditions += &conditions;
        let visibility = match declaration.visibility {
            Some(syn::Visibility::Public(_)) => Visibility::Public,
            Some(syn::Visibility::Restricted(_)) => Visibility::Crate,
            Some(syn::Visibility::Inherited) => Visibility::Private,
            None if declaration.kind == Kind::Macro && marks.shares_macros => Visibility::Public,
            None if declaration.kind == Kind::Macro => Visibility::Crate,
            None => self.parent.map_or(Visibility::Private, |parent| self.items[parent].visibility),
        };
        let (index, outer) = (self.items.len(), (self.parent, self.rewritten));
        (self.parent, self.rewritten) = (Some(index), self.rewritten || marks.rewritten);
        self.items.push(Item {
            kind: declaration.kind,
            noun: declaration.noun,
            name: declaration.name,
            visibility,
            marks,
            body: declaration.braces.map_or(tokens.end..tokens.end, |braces| self.tokens.under(braces, 0)),
            tokens,
            parent: outer.0,
            end: 0,
            key: 0,
            interface_hash: 0,
            body_hash: 0,
        });
        walk(self);
        self.items[index].end = self.items.len();
        (self.parent, self.rewritten) = outer;
        self.conditions = conditions;
    }

    /// If the call at `span` only puts a condition on items, reads those in its place and returns true.
    fn unwrap<T: Parse>(
        &mut self,
        span: Span,
        call: &syn::Macro,
        attributes: &[Attribute],
        visit: fn(&mut Self, &T),
    ) -> bool {
        let name = last_name(&call.path);
        let is_ours = call.path.segments.len() == 1 || call.path.segments[0].ident == "crate";
        let is_wrapper =
            is_ours && self.wrappers.contains(&name) && !self.rewritten && attributes.iter().all(attributes::is_inert);
        let many = |input: ParseStream| std::iter::from_fn(|| (!input.is_empty()).then(|| input.parse())).collect();
        let Some(Ok::<Vec<T>, _>(items)) = is_wrapper.then(|| call.parse_body_with(many)) else { return false };
        let (whole, group) = (self.tokens.under(span, 0), self.tokens.under(call.delimiter.span().join(), 0));
        (whole.start..=group.start).chain(group.end - 1..whole.end).for_each(|at| self.tokens.list[at].inert = true);
        let outer = self.conditions.len();
        self.conditions.extend([&name, "!"]);
        items.iter().for_each(|item| visit(self, item));
        self.conditions.truncate(outer);
        true
    }

    fn describe_impl(&self, item: &syn::ItemImpl) -> Impl {
        let self_type = self.tokens.under(item.self_ty.span(), 0);
        let implements = item.trait_.as_ref().map(|(path, _)| path);
        Impl {
            implements: implements.map(last_name),
            owner: if let syn::Type::Path(ty) = &*item.self_ty { Some(last_name(&ty.path)) } else { None },
            subject: implements.map_or(self_type.start, |path| self.tokens.under(path.span(), 0).start)..self_type.end,
            self_type,
            parameters: parameters(&item.generics),
        }
    }

    /// The comma of `(x,)` makes a tuple.
    fn keep_lone_comma<T>(&mut self, elements: &Punctuated<T, Token![,]>) {
        if let (1, Some(comma)) = (elements.len(), elements.pairs().next().and_then(|pair| pair.into_tuple().1)) {
            self.mark(comma.span, |token| token.inert = false);
        }
    }

    /// Formatting adds and removes the braces around a lone expression, and the semicolon after a lone jump.
    fn ignore_braces(&mut self, body: &Expr) {
        let Expr::Block(syn::ExprBlock { label: None, block, .. }) = body else { return };
        match block.stmts.as_slice() {
            [syn::Stmt::Expr(_, None)] | [syn::Stmt::Macro(syn::StmtMacro { semi_token: None, .. })] => {}
            [syn::Stmt::Expr(Expr::Return(_) | Expr::Break(_) | Expr::Continue(_), Some(semicolon))] => {
                self.mark(semicolon.span, |token| token.inert = true);
            }
            _ => return,
        }
        self.mark(block.brace_token.span.open(), |token| token.inert = true);
        self.mark(block.brace_token.span.close(), |token| token.inert = true);
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &syn::Item) {
        use Declaration as D;
        use syn::Item as I;
        let plain_type = Kind::Type { variants: Vec::new() };
        let declaration = match item {
            I::Fn(i) => D::function(&i.sig, &i.attrs, Some(&i.block)).seen(&i.vis),
            I::Const(i) => D::new(Kind::Value, "const", &i.ident, &i.attrs).seen(&i.vis),
            I::Static(i) => D::new(Kind::Value, "static", &i.ident, &i.attrs).seen(&i.vis),
            I::Struct(i) => D::new(plain_type, "struct", &i.ident, &i.attrs).seen(&i.vis),
            I::Union(i) => D::new(plain_type, "union", &i.ident, &i.attrs).seen(&i.vis),
            I::Enum(i) => {
                let variants = i.variants.iter().map(|variant| name(&variant.ident)).collect();
                D::new(Kind::Type { variants }, "enum", &i.ident, &i.attrs).seen(&i.vis)
            }
            I::Type(i) => D::new(Kind::Alias, "type", &i.ident, &i.attrs).seen(&i.vis),
            I::Trait(i) => D::new(Kind::Trait, "trait", &i.ident, &i.attrs).seen(&i.vis).holding(Some(&i.brace_token)),
            I::Impl(i) => D::unnamed(Kind::Impl(self.describe_impl(i)), "impl", &i.attrs).holding(Some(&i.brace_token)),
            I::Mod(i) => {
                let kind = if i.content.is_some() { Kind::InlineModule } else { Kind::FileModule };
                D::new(kind, "mod", &i.ident, &i.attrs).seen(&i.vis).holding(i.content.as_ref().map(|(brace, _)| brace))
            }
            I::ForeignMod(i) => D::unnamed(Kind::InlineModule, "extern block", &i.attrs).holding(Some(&i.brace_token)),
            I::Macro(syn::ItemMacro { ident: Some(ident), attrs, .. }) => D::new(Kind::Macro, "macro", ident, attrs),
            I::Macro(i) if self.unwrap(item.span(), &i.mac, &i.attrs, |reader, item| reader.visit_item(item)) => return,
            I::Macro(i) => D::invocation(&i.mac, &i.attrs),
            I::ExternCrate(i) => D::new(Kind::Other, "extern crate", &i.ident, &i.attrs),
            I::Use(i) => {
                let (span, mut found) = (item.span(), Vec::new());
                leaves(&i.tree, &mut Vec::new(), &mut found);
                for (name, import) in found {
                    let leaf = D { name, ..D::unnamed(Kind::Import(import), "use", &i.attrs).seen(&i.vis) };
                    self.declare(span, leaf, |reader| i.attrs.iter().for_each(|each| reader.visit_attribute(each)));
                }
                return;
            }
            _ => D::other(),
        };
        self.declare(item.span(), declaration, |reader| visit::visit_item(reader, item));
    }

    fn visit_impl_item(&mut self, item: &syn::ImplItem) {
        use syn::ImplItem as I;
        let declaration = match item {
            I::Fn(i) => Declaration::function(&i.sig, &i.attrs, Some(&i.block)).seen(&i.vis),
            I::Const(i) => Declaration::new(Kind::Value, "const", &i.ident, &i.attrs).seen(&i.vis),
            I::Type(i) => Declaration::new(Kind::Alias, "type", &i.ident, &i.attrs).seen(&i.vis),
            I::Macro(i) if self.unwrap(item.span(), &i.mac, &i.attrs, |reader, item| reader.visit_impl_item(item)) => {
                return;
            }
            I::Macro(i) => Declaration::invocation(&i.mac, &i.attrs),
            _ => Declaration::other(),
        };
        self.declare(item.span(), declaration, |reader| visit::visit_impl_item(reader, item));
    }

    fn visit_trait_item(&mut self, item: &syn::TraitItem) {
        use syn::TraitItem as I;
        let declaration = match item {
            I::Fn(i) => Declaration::function(&i.sig, &i.attrs, i.default.as_ref()),
            I::Const(i) => Declaration::new(Kind::Value, "const", &i.ident, &i.attrs),
            I::Type(i) => Declaration::new(Kind::Alias, "type", &i.ident, &i.attrs),
            I::Macro(i) => Declaration::invocation(&i.mac, &i.attrs),
            _ => Declaration::other(),
        };
        self.declare(item.span(), declaration, |reader| visit::visit_trait_item(reader, item));
    }

    fn visit_foreign_item(&mut self, item: &syn::ForeignItem) {
        use syn::ForeignItem as I;
        let declaration = match item {
            I::Fn(i) => Declaration::function(&i.sig, &i.attrs, None).seen(&i.vis),
            I::Static(i) => Declaration::new(Kind::Value, "static", &i.ident, &i.attrs).seen(&i.vis),
            _ => Declaration::other(),
        };
        self.declare(item.span(), declaration, |reader| visit::visit_foreign_item(reader, item));
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        let inert = !self.rewritten && attributes::is_inert(attribute);
        let span = attribute.pound_token.span.join(attribute.bracket_token.span.close());
        self.mark(span.unwrap_or(attribute.pound_token.span), |token| {
            token.inert |= inert;
            token.quoted = true;
        });
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        let (name, span) = (last_name(&invocation.path), invocation.delimiter.span().join());
        let is_known = known::EXPRESSION_MACROS.has(&name);
        let arguments = is_known.then(|| invocation.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated));
        self.mark(span, |token| token.quoted = true);
        if let Some(Ok(arguments)) = arguments {
            arguments.iter().for_each(|argument| self.visit_expr(argument));
        } else {
            let range = self.tokens.under(span, 0);
            for token in &mut self.tokens.list[range.start + 1..range.end - 1] {
                (token.verbatim, token.inert) = (true, false);
            }
            self.tokens.list[range.end - 2].inert = is_known && self.tokens.before(range.end, 2) == ",";
        }
    }

    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Tuple(tuple) => self.keep_lone_comma(&tuple.elems),
            Expr::Repeat(repeat) => self.mark_constant(&repeat.len),
            Expr::Const(block) => self.mark(block.block.brace_token.span.join(), |token| token.constant = true),
            Expr::Async(_) => self.deferred.push(self.tokens.under(expr.span(), 0)),
            Expr::Closure(closure) => {
                self.deferred.push(self.tokens.under(expr.span(), 0));
                self.ignore_braces(&closure.body);
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
    }

    fn visit_arm(&mut self, arm: &syn::Arm) {
        self.ignore_braces(&arm.body);
        arm.comma.iter().for_each(|comma| self.mark(comma.span, |token| token.inert = true));
        visit::visit_arm(self, arm);
    }

    fn visit_pat_tuple(&mut self, tuple: &syn::PatTuple) {
        self.keep_lone_comma(&tuple.elems);
        visit::visit_pat_tuple(self, tuple);
    }

    fn visit_type(&mut self, ty: &syn::Type) {
        match ty {
            syn::Type::Tuple(tuple) => self.keep_lone_comma(&tuple.elems),
            syn::Type::Array(array) => self.mark_constant(&array.len),
            _ => {}
        }
        visit::visit_type(self, ty);
    }

    fn visit_generic_argument(&mut self, argument: &syn::GenericArgument) {
        if matches!(argument, syn::GenericArgument::Const(_) | syn::GenericArgument::AssocConst(_)) {
            self.mark_constant(argument);
        }
        visit::visit_generic_argument(self, argument);
    }

    fn visit_where_clause(&mut self, clause: &syn::WhereClause) {
        if let Some(comma) = clause.predicates.pairs().next_back().and_then(|pair| pair.into_tuple().1) {
            self.mark(comma.span, |token| token.inert = true);
        }
        visit::visit_where_clause(self, clause);
    }
}
