//! Writes the implementation. Each call keeps the span of its attribute, so the compiler's errors
//! point there.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{DeriveInput, Type, parse_quote, spanned::Spanned};

use crate::parse::{Cache, Declared, Mention, Related, Role};

pub(crate) fn implementation(input: &DeriveInput, declared: &Declared) -> TokenStream {
    let Declared { kind, name, parts } = declared;
    let mentions = declared.mentions();
    let caches = mentions
        .iter()
        .filter(|mention| needs_call(mention, &mentions))
        .map(|mention| cache(mention.ty, mention.cache));
    let relations = parts.related.iter().map(relation);
    let checks = mentions
        .iter()
        .filter(|mention| mentions.iter().any(|other| may_clash(mention, other)))
        .map(check_by_type);
    let calls = &parts.calls;
    let predicate = parts.cache.predicate.iter();

    let mut generics = input.generics.clone();
    if !generics.params.is_empty() {
        // Whatever bounds the user's `Reconcile` has, the type is a controller where they hold.
        generics
            .make_where_clause()
            .predicates
            .push(parse_quote!(Self: ::trimtab::Reconcile<#kind>));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let reconciler = &input.ident;
    quote! {
        #[automatically_derived]
        impl #parameters ::trimtab::Reconciler for #reconciler #arguments #bounds {
            type Kind = #kind;

            const NAME: &'static str = #name;

            fn wire(&self, controller: ::trimtab::Controller<Self>) -> ::trimtab::Controller<Self> {
                controller #(#caches)* #(#relations)* #(#checks)*
                    #(.predicate(#predicate))* #(#calls)*
            }
        }
    }
}

/// If one mention of a type gives its source, a bare one must not ask for a watch.
fn needs_call(mention: &Mention<'_>, all: &[Mention<'_>]) -> bool {
    let has_options = mention.cache.source.is_some() || !mention.cache.calls.is_empty();
    let gives_source =
        |other: &Mention<'_>| other.text == mention.text && other.cache.source.is_some();
    has_options || !all.iter().any(gives_source)
}

/// Whether the two contradict each other, if they turn out to name one type.
fn may_clash(one: &Mention<'_>, other: &Mention<'_>) -> bool {
    let are_both_reads = one.is_reads && other.is_reads;
    one.cache.scope != other.cache.scope
        || (are_both_reads && predicate_text(one) != predicate_text(other))
}

fn predicate_text(mention: &Mention<'_>) -> String {
    mention.cache.predicate.to_token_stream().to_string()
}

fn check_by_type(mention: &Mention<'_>) -> TokenStream {
    let ty = mention.ty;
    let selectors: String = mention.cache.scope.iter().map(String::as_str).collect();
    let reads = option(mention.is_reads.then(|| predicate_text(mention)));
    quote_spanned!(ty.span()=> .__mention::<#ty>(#selectors, #reads))
}

fn cache(ty: &Type, Cache { source, calls, .. }: &Cache) -> TokenStream {
    match source {
        Some(source) => quote_spanned!(ty.span()=> .source::<#ty>(#source)),
        None => quote_spanned!(ty.span()=> .cache::<#ty>(|watch| watch #(#calls)*)),
    }
}

fn option(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}

fn relation(related: &Related) -> TokenStream {
    let predicate = option(related.cache.predicate.as_ref());
    let call = |ty: &Type| match &related.role {
        Role::Owns => quote_spanned!(ty.span()=> .owns::<#ty>(#predicate)),
        Role::Reads => quote_spanned!(ty.span()=> .reads::<#ty>(#predicate)),
        Role::Watches(mapper) => quote_spanned!(ty.span()=> .watches::<#ty>(#predicate, #mapper)),
        Role::Writes {
            verbs,
            namespaces,
            names,
        } => {
            let namespaces = option(namespaces.as_ref().map(|names| quote!(&[#(#names),*])));
            let names = names
                .as_ref()
                .map(|names| quote!(.resource_names(&[#(#names),*])));
            quote_spanned!(ty.span()=> .writes::<#ty>(&[#(#verbs),*], #namespaces) #names)
        }
    };
    let mut calls = TokenStream::new();
    for ty in &related.types {
        calls.extend(call(ty));
        for flag in &related.flags {
            calls.extend(quote_spanned!(flag.span()=> .#flag::<#ty>()));
        }
    }
    calls
}
