//! Reads `#[reconciler(..)]`.
//!
//! A list mixes types with options, and a type such as `PartialObjectMeta<Pod>` is no `syn::Meta`.
//! So this parses the tokens itself.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    DeriveInput, Error, Expr, Ident, LitInt, LitStr, Result, Token, Type, parenthesized,
    parse::ParseStream,
};

use crate::{
    syntax::{call_with_list, call_with_value, each, once, value, values_in_parentheses},
    values,
};

/// The names that an error offers in place of an unknown one.
const TOP: &str = "kind, name, workers, timeout, resync, retry, loop_limit, finalizer, \
                   cleanup_on_leave, on_deleted, on_failure, failure_condition, takes_over, \
                   sharded, owns, reads, watches, writes";
const CACHE: &str = "predicate, labels, fields, namespaces, transform, packed, decoded, json, \
                     keep_managed_fields, source";

/// How one kind is cached.
#[derive(Default)]
pub(crate) struct Cache {
    pub(crate) predicate: Option<Expr>,
    pub(crate) source: Option<Expr>,
    /// Calls on its `Watch`.
    pub(crate) calls: Vec<TokenStream>,
    /// The text of those that narrow it.
    pub(crate) scope: BTreeSet<String>,
    /// Each `decoded` and `packed`.
    storage: Vec<Ident>,
}

pub(crate) enum Role {
    Owns,
    Reads,
    Watches(Box<Expr>),
    Writes {
        verbs: Vec<Expr>,
        namespaces: Option<Vec<Expr>>,
        names: Option<Vec<Expr>>,
    },
}

/// One `owns(..)`, `reads(..)`, `watches(..)` or `writes(..)`.
pub(crate) struct Related {
    pub(crate) role: Role,
    pub(crate) types: Vec<Type>,
    pub(crate) cache: Cache,
    /// Each `optional` and `by_label`, which are methods of the `Controller` that take the type.
    pub(crate) flags: Vec<Ident>,
}

/// One place where the attributes name a cached type.
pub(crate) struct Mention<'a> {
    pub(crate) ty: &'a Type,
    /// A macro cannot resolve types, so here two are the same if they are spelled the same. The
    /// runtime compares the others.
    pub(crate) text: String,
    pub(crate) cache: &'a Cache,
    pub(crate) is_reads: bool,
}

/// All that the attributes of one type say, checked and with the defaults filled in.
pub(crate) struct Declared {
    pub(crate) kind: Type,
    pub(crate) name: LitStr,
    pub(crate) parts: Parts,
}

/// What the attributes have said so far.
#[derive(Default)]
pub(crate) struct Parts {
    kind: Option<Type>,
    name: Option<LitStr>,
    seen: Vec<Ident>,
    pub(crate) cache: Cache,
    pub(crate) related: Vec<Related>,
    /// Calls on the `Controller`.
    pub(crate) calls: Vec<TokenStream>,
}

impl Declared {
    pub(crate) fn from_input(input: &DeriveInput) -> Result<Self> {
        let mut parts = Parts::default();
        for attribute in &input.attrs {
            if attribute.path().is_ident("reconciler") {
                attribute.parse_args_with(|stream: ParseStream<'_>| {
                    each(stream, |stream| parts.attribute(stream))
                })?;
            }
        }
        parts.cache.check()?;
        let span = input.ident.span();
        let Some(kind) = parts.kind.take() else {
            let rule = "say what it reconciles: `#[reconciler(kind = MyResource)]`";
            return Err(Error::new(span, rule));
        };
        let name = match parts.name.take() {
            Some(name) => name,
            None => {
                let default = values::kebab_case(&input.ident.to_string());
                values::name(LitStr::new(&default, span))?
            }
        };
        let declared = Self { kind, name, parts };
        declared.check_scopes()?;
        declared.check_storage()?;
        declared.check_reads()?;
        Ok(declared)
    }

    /// Otherwise the order of the attributes would decide.
    fn check_storage(&self) -> Result<()> {
        let rule = "a type has one cache, which is either `decoded` or `packed`";
        let mut chosen = BTreeMap::new();
        for mention in self.mentions() {
            for option in &mention.cache.storage {
                if *chosen.entry(mention.text.clone()).or_insert(option) != option {
                    return Err(Error::new(option.span(), rule));
                }
            }
        }
        Ok(())
    }

    /// A second predicate would silently replace the first.
    fn check_reads(&self) -> Result<()> {
        let rule = "this type is in `reads` already; name it once, \
                    and join predicates with `Predicate::or`";
        let related = self.parts.related.iter();
        let reads = related.filter(|related| matches!(related.role, Role::Reads));
        let mut seen = BTreeSet::new();
        for ty in reads.flat_map(|related| &related.types) {
            if !seen.insert(ty.to_token_stream().to_string()) {
                return Err(Error::new_spanned(ty, rule));
            }
        }
        Ok(())
    }

    /// Each mention of a cached type, the reconciled one first. A type can have several, and they
    /// describe one cache.
    pub(crate) fn mentions(&self) -> Vec<Mention<'_>> {
        let mut mentions = vec![Mention::new(&self.kind, &self.parts.cache)];
        for related in &self.parts.related {
            // `writes` only asks for permissions.
            if matches!(related.role, Role::Writes { .. }) {
                continue;
            }
            for ty in &related.types {
                mentions.push(Mention {
                    is_reads: matches!(related.role, Role::Reads),
                    ..Mention::new(ty, &related.cache)
                });
            }
        }
        mentions
    }

    /// Otherwise a selector meant for the children would silently hide objects from the reads of
    /// that type.
    fn check_scopes(&self) -> Result<()> {
        let rule = "a type has one cache, so give it the same `labels`, `fields` and `namespaces` \
                    each time; for a second cache, use another type, such as \
                    `PartialObjectMeta<T>`";
        let mentions = self.mentions();
        for (at, later) in mentions.iter().enumerate() {
            for earlier in &mentions[..at] {
                if earlier.text == later.text && earlier.cache.scope != later.cache.scope {
                    return Err(Error::new_spanned(later.ty, rule));
                }
            }
        }
        Ok(())
    }
}

impl<'a> Mention<'a> {
    fn new(ty: &'a Type, cache: &'a Cache) -> Self {
        Self {
            ty,
            text: ty.to_token_stream().to_string(),
            cache,
            is_reads: false,
        }
    }
}

impl Parts {
    fn attribute(&mut self, stream: ParseStream<'_>) -> Result<()> {
        let name: Ident = stream.parse()?;
        match &*name.to_string() {
            "owns" | "reads" | "watches" | "writes" => {
                self.related.push(Related::parse(&name, stream)?)
            }
            _ => self.single_attribute(name, stream)?,
        }
        Ok(())
    }

    /// An attribute that may be given only once.
    fn single_attribute(&mut self, name: Ident, stream: ParseStream<'_>) -> Result<()> {
        let span = name.span();
        once(&mut self.seen, &name)?;
        match &*name.to_string() {
            "kind" => self.kind = Some(value(stream)?),
            "name" => self.name = Some(values::name(value(stream)?)?),
            "workers" => {
                let count: LitInt = value(stream)?;
                if count.base10_parse::<usize>()? == 0 {
                    return Err(Error::new(
                        count.span(),
                        "a controller needs at least one worker",
                    ));
                }
                self.calls.push(quote!(.#name(#count)));
            }
            "timeout" | "resync" => {
                let length = values::milliseconds(&value(stream)?)?;
                self.calls
                    .push(quote!(.#name(::core::time::Duration::from_millis(#length))));
            }
            "retry" | "loop_limit" | "failure_condition" => {
                self.calls.push(call_with_value(&name, stream)?)
            }
            "finalizer" => {
                let finalizer = values::finalizer(value(stream)?)?;
                self.calls.push(quote_spanned!(span=> .#name(#finalizer)));
            }
            "takes_over" => {
                for manager in values_in_parentheses(stream)? {
                    self.calls.push(quote_spanned!(span=> .#name(#manager)));
                }
            }
            "cleanup_on_leave" | "on_deleted" | "on_failure" | "sharded" => {
                self.calls.push(quote_spanned!(span=> .#name()))
            }
            "namespaces" => self.calls.push(call_with_list(&name, stream)?),
            _ => self.cache.option(&name, stream, TOP)?,
        }
        Ok(())
    }
}

impl Cache {
    /// `others` are the names that are valid here besides a cache's.
    fn option(&mut self, name: &Ident, stream: ParseStream<'_>, others: &str) -> Result<()> {
        match &*name.to_string() {
            "predicate" => self.predicate = Some(value(stream)?),
            "source" => self.source = Some(value(stream)?),
            "labels" | "fields" => self.narrow(call_with_value(name, stream)?),
            "namespaces" => self.narrow(call_with_list(name, stream)?),
            "transform" => self.calls.push(call_with_value(name, stream)?),
            "packed" | "decoded" => {
                self.storage.push(name.clone());
                self.calls.push(quote_spanned!(name.span()=> .#name()));
            }
            "json" | "keep_managed_fields" => {
                self.calls.push(quote_spanned!(name.span()=> .#name()))
            }
            _ => {
                return Err(Error::new(
                    name.span(),
                    format!("unknown attribute `{name}`; expected one of: {others}, {CACHE}"),
                ));
            }
        }
        Ok(())
    }

    /// Adds a call that changes which objects are cached.
    fn narrow(&mut self, call: TokenStream) {
        self.scope.insert(call.to_string());
        self.calls.push(call);
    }

    fn check(&self) -> Result<()> {
        match (&self.source, self.calls.first()) {
            (Some(_), Some(call)) => Err(Error::new_spanned(
                call,
                "this has no effect beside `source`; set it on the source",
            )),
            _ => Ok(()),
        }
    }
}

impl Related {
    fn parse(role: &Ident, stream: ParseStream<'_>) -> Result<Self> {
        let list;
        parenthesized!(list in stream);
        let mut types = Vec::new();
        let mut options = RelatedOptions::default();
        each(&list, |item| {
            if is_type_next(item) {
                types.push(item.parse()?);
                Ok(())
            } else {
                options.option(role, item)
            }
        })?;
        options.cache.check()?;
        if types.is_empty() {
            return Err(Error::new(
                role.span(),
                format!("`{role}` needs a type, as in `{role}(ConfigMap)`"),
            ));
        }
        let no_mapper = || {
            Error::new(
                role.span(),
                "`watches` needs `map = ..`; to wake on what a reconcile read, use `reads`",
            )
        };
        let role = match &*role.to_string() {
            "owns" => Role::Owns,
            "reads" => Role::Reads,
            "watches" => Role::Watches(options.mapper.ok_or_else(no_mapper)?),
            _ => Role::Writes {
                verbs: options.verbs,
                namespaces: options.namespaces,
                names: options.names,
            },
        };
        Ok(Self {
            role,
            types,
            cache: options.cache,
            flags: options.flags,
        })
    }
}

/// The options that one list has given so far.
#[derive(Default)]
struct RelatedOptions {
    seen: Vec<Ident>,
    cache: Cache,
    mapper: Option<Box<Expr>>,
    verbs: Vec<Expr>,
    namespaces: Option<Vec<Expr>>,
    names: Option<Vec<Expr>>,
    flags: Vec<Ident>,
}

impl RelatedOptions {
    fn option(&mut self, role: &Ident, stream: ParseStream<'_>) -> Result<()> {
        let name: Ident = stream.parse()?;
        once(&mut self.seen, &name)?;
        match (&*role.to_string(), &*name.to_string()) {
            ("owns", "by_label")
            | ("owns", "optional")
            | ("reads", "optional")
            | ("watches", "optional") => self.flags.push(name),
            ("owns", _) => self
                .cache
                .option(&name, stream, "a type, optional, by_label")?,
            ("watches", "map") => self.mapper = Some(value(stream)?),
            ("watches", _) => self.cache.option(&name, stream, "a type, map, optional")?,
            ("writes", "verbs") => self.verbs = values_in_parentheses(stream)?,
            ("writes", "namespaces") => self.namespaces = Some(values_in_parentheses(stream)?),
            ("writes", "names") => self.names = Some(values_in_parentheses(stream)?),
            ("writes", _) => {
                let rule = "`writes` takes types, `verbs(..)`, `namespaces(..)` and `names(..)`";
                return Err(Error::new(name.span(), rule));
            }
            _ => self.cache.option(&name, stream, "a type, optional")?,
        }
        Ok(())
    }
}

/// Whether a type comes next, and not an option. A type starts with a capital, or is a path.
fn is_type_next(stream: ParseStream<'_>) -> bool {
    let word = stream.fork().parse::<Ident>();
    let is_lowercase = word.is_ok_and(|word| word.to_string().starts_with(char::is_lowercase));
    !is_lowercase || stream.peek2(Token![::])
}
