//! The forms that an attribute's arguments take, whatever they mean.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{
    Error, Expr, Ident, Result, Token, parenthesized,
    parse::{Parse, ParseStream},
    punctuated::Punctuated,
};

/// Calls `item` for each element of a comma-separated list.
pub(crate) fn each(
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

/// Refuses a name that has been seen before.
pub(crate) fn once(seen: &mut Vec<Ident>, name: &Ident) -> Result<()> {
    if seen.contains(name) {
        return Err(Error::new(name.span(), format!("`{name}` is given twice")));
    }
    seen.push(name.clone());
    Ok(())
}

/// Reads `= value`.
pub(crate) fn value<T: Parse>(stream: ParseStream<'_>) -> Result<T> {
    stream.parse::<Token![=]>()?;
    stream.parse()
}

/// Reads `(a, b)`.
pub(crate) fn values_in_parentheses(stream: ParseStream<'_>) -> Result<Vec<Expr>> {
    let list;
    parenthesized!(list in stream);
    let values = Punctuated::<Expr, Token![,]>::parse_terminated(&list)?;
    Ok(values.into_iter().collect())
}

/// Reads `= value`, and writes `.name(value)`.
pub(crate) fn call_with_value(name: &Ident, stream: ParseStream<'_>) -> Result<TokenStream> {
    let value: Expr = value(stream)?;
    Ok(quote_spanned!(name.span()=> .#name(#value)))
}

/// Reads `(a, b)`, and writes `.name([a, b])`.
pub(crate) fn call_with_list(name: &Ident, stream: ParseStream<'_>) -> Result<TokenStream> {
    let values = values_in_parentheses(stream)?;
    // The type of an empty list cannot be inferred.
    let list = if values.is_empty() {
        quote!([""; 0])
    } else {
        quote!([#(#values),*])
    };
    Ok(quote_spanned!(name.span()=> .#name(#list)))
}
