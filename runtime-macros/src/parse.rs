//! Reads `#[reconciler(..)]`.
//!
//! A list mixes types with options, and a type such as `PartialObjectMeta<Pod>` is no `syn::Meta`. So this parses
//! the tokens itself.

use std::collections::BTreeSet;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    DeriveInput, Error, Expr, Ident, LitInt, LitStr, Result, Token, Type, parenthesized,
    parse::{Parse, ParseStream},
    punctuated::Punctuated,
};

use crate::values;

const TOP: &str = "kind, name, workers, timeout, resync, retry, finalizer, on_deleted, owns, reads, watches, writes";
const CACHE: &str =
    "predicate, labels, fields, namespaces, transform, packed, keep_managed_fields, source";

/// How one kind is cached.
#[derive(Default)]
pub(crate) struct Cache {
    pub(crate) predicate: Option<Expr>,
    pub(crate) source: Option<Expr>,
    /// Calls on its `Watch`.
    pub(crate) calls: Vec<TokenStream>,
    /// The text of those that narrow it.
    scope: BTreeSet<String>,
}

pub(crate) enum Role {
    Owns,
    Reads,
    Watches(Box<Expr>),
    Writes {
        verbs: Vec<Expr>,
        namespaces: Option<Vec<Expr>>,
    },
}

/// One `owns(..)`, `reads(..)`, `watches(..)` or `writes(..)`.
pub(crate) struct Related {
    pub(crate) role: Role,
    pub(crate) types: Vec<Type>,
    pub(crate) cache: Cache,
}

pub(crate) struct Declared {
    pub(crate) kind: Type,
    pub(crate) name: LitStr,
    pub(crate) parts: Parts,
}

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
        for attribute in input
            .attrs
            .iter()
            .filter(|attribute| attribute.path().is_ident("reconciler"))
        {
            attribute.parse_args_with(|stream: ParseStream<'_>| {
                each(stream, |stream| parts.attribute(stream))
            })?;
        }
        parts.cache.check()?;
        let missing = || {
            Error::new(
                input.ident.span(),
                "say what it reconciles: `#[reconciler(kind = MyResource)]`",
            )
        };
        let default_name = || {
            values::name(LitStr::new(
                &values::kebab_case(&input.ident.to_string()),
                input.ident.span(),
            ))
        };
        let (kind, name) = (
            parts.kind.take().ok_or_else(missing)?,
            parts.name.take().map_or_else(default_name, Ok)?,
        );
        let declared = Self { kind, name, parts };
        declared.check_scopes()?;
        declared.check_reads().map(|()| declared)
    }

    /// A second predicate would silently replace the first.
    fn check_reads(&self) -> Result<()> {
        let mut seen = BTreeSet::new();
        let reads = self
            .parts
            .related
            .iter()
            .filter(|related| matches!(related.role, Role::Reads));
        let again = reads
            .flat_map(|related| &related.types)
            .find(|ty| !seen.insert(ty.to_token_stream().to_string()));
        let rule = "this type is in `reads` already; name it once, and join predicates with `Predicate::or`";
        again.map_or(Ok(()), |ty| Err(Error::new_spanned(ty, rule)))
    }

    /// Each mention of a cached type, with its text. A type can have several, and they describe one cache.
    pub(crate) fn caches(&self) -> Vec<(&Type, String, &Cache)> {
        let cached = self
            .parts
            .related
            .iter()
            .filter(|related| !matches!(related.role, Role::Writes { .. }));
        let related =
            cached.flat_map(|related| related.types.iter().map(|ty| (ty, &related.cache)));
        let all = std::iter::once((&self.kind, &self.parts.cache)).chain(related);
        all.map(|(ty, cache)| (ty, ty.to_token_stream().to_string(), cache))
            .collect()
    }

    /// Otherwise a selector meant for the children would silently hide objects from the reads of that type.
    fn check_scopes(&self) -> Result<()> {
        let caches = self.caches();
        let differs = |at: &usize| {
            caches[..*at]
                .iter()
                .any(|first| first.1 == caches[*at].1 && first.2.scope != caches[*at].2.scope)
        };
        let rule = "a type has one cache, so give it the same `labels`, `fields` and `namespaces` each time; \
                    for a second cache, use another type, such as `PartialObjectMeta<T>`";
        (0..caches.len())
            .find(differs)
            .map_or(Ok(()), |at| Err(Error::new_spanned(caches[at].0, rule)))
    }
}

impl Parts {
    fn attribute(&mut self, stream: ParseStream<'_>) -> Result<()> {
        let name: Ident = stream.parse()?;
        let (text, span) = (name.to_string(), name.span());
        if matches!(&*text, "owns" | "reads" | "watches" | "writes") {
            self.related.push(Related::parse(&name, stream)?);
            return Ok(());
        }
        once(&mut self.seen, &name)?;
        match &*text {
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
            "retry" => self.calls.push(call_with_value(&name, stream)?),
            "finalizer" => {
                let finalizer = values::finalizer(value(stream)?)?;
                self.calls.push(quote_spanned!(span=> .#name(#finalizer)));
            }
            "on_deleted" => self.calls.push(quote_spanned!(span=> .#name())),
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
            "labels" | "fields" | "transform" => self.calls.push(call_with_value(name, stream)?),
            "namespaces" => self.calls.push(call_with_list(name, stream)?),
            "packed" | "keep_managed_fields" => {
                self.calls.push(quote_spanned!(name.span()=> .#name()))
            }
            _ => {
                return Err(Error::new(
                    name.span(),
                    format!("unknown attribute `{name}`; expected one of: {others}, {CACHE}"),
                ));
            }
        }
        if name == "labels" || name == "fields" || name == "namespaces" {
            self.scope
                .extend(self.calls.last().map(ToString::to_string));
        }
        Ok(())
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
        let (mut types, mut cache, mut seen) = (Vec::new(), Cache::default(), Vec::new());
        let (mut mapper, mut verbs, mut namespaces) = (None, Vec::new(), None);
        each(&list, |item| {
            // A type starts with a capital, or is a path.
            let lowercase = item
                .fork()
                .parse::<Ident>()
                .is_ok_and(|word| word.to_string().starts_with(char::is_lowercase));
            if !lowercase || item.peek2(Token![::]) {
                types.push(item.parse()?);
                return Ok(());
            }
            let name: Ident = item.parse()?;
            once(&mut seen, &name)?;
            match (&*role.to_string(), &*name.to_string()) {
                ("watches", "map") => mapper = Some(value(item)?),
                ("watches", _) => cache.option(&name, item, "a type, map")?,
                ("writes", "verbs") => verbs = values_in_parentheses(item)?,
                ("writes", "namespaces") => namespaces = Some(values_in_parentheses(item)?),
                ("writes", _) => {
                    return Err(Error::new(
                        name.span(),
                        "`writes` takes types, `verbs(..)` and `namespaces(..)`",
                    ));
                }
                _ => cache.option(&name, item, "a type")?,
            }
            Ok(())
        })?;
        cache.check()?;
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
            "watches" => Role::Watches(mapper.ok_or_else(no_mapper)?),
            _ => Role::Writes { verbs, namespaces },
        };
        Ok(Self { role, types, cache })
    }
}

/// Calls `item` for each element of a comma-separated list.
fn each(
    stream: ParseStream<'_>,
    mut item: impl FnMut(ParseStream<'_>) -> Result<()>,
) -> Result<()> {
    while !stream.is_empty() {
        item(stream)?;
        if !stream.is_empty() {
            stream.parse::<Token![,]>()?;
        }
    }
    Ok(())
}

fn once(seen: &mut Vec<Ident>, name: &Ident) -> Result<()> {
    if seen.contains(name) {
        return Err(Error::new(name.span(), format!("`{name}` is given twice")));
    }
    seen.push(name.clone());
    Ok(())
}

fn value<T: Parse>(stream: ParseStream<'_>) -> Result<T> {
    stream.parse::<Token![=]>()?;
    stream.parse()
}

fn values_in_parentheses(stream: ParseStream<'_>) -> Result<Vec<Expr>> {
    let list;
    parenthesized!(list in stream);
    let values = Punctuated::<Expr, Token![,]>::parse_terminated(&list)?;
    Ok(values.into_iter().collect())
}

fn call_with_value(name: &Ident, stream: ParseStream<'_>) -> Result<TokenStream> {
    let value: Expr = value(stream)?;
    Ok(quote_spanned!(name.span()=> .#name(#value)))
}

fn call_with_list(name: &Ident, stream: ParseStream<'_>) -> Result<TokenStream> {
    let values = values_in_parentheses(stream)?;
    // The type of an empty list cannot be inferred.
    let list = if values.is_empty() {
        quote!([""; 0])
    } else {
        quote!([#(#values),*])
    };
    Ok(quote_spanned!(name.span()=> .#name(#list)))
}
