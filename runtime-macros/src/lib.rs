//! The `Reconciler` derive. Use it through the `trimtab` crate.

mod expand;
mod parse;
mod syntax;
mod values;

use proc_macro::TokenStream;

/// Implements `trimtab::Reconciler` from a `#[reconciler(..)]` attribute. It only calls
/// `trimtab::Controller`.
///
/// | attribute | meaning |
/// | --- | --- |
/// | `kind = T` | The reconciled type. Required |
/// | `name = "websites"` | Its name and field manager. By default the type's name in kebab case |
/// | `workers = 8` | Reconciles at a time |
/// | `timeout = "30s"`, `resync = "1h"` | In `ms`, `s`, `m` or `h` |
/// | `retry = expr` | A `trimtab::queue::Retry` |
/// | `loop_limit = 100` | Runs in a row that a key's own writes may cause before it is slowed |
/// | `finalizer = "example.com/name"` | Needs `Cleanup`. It can be a constant |
/// | `cleanup_on_leave` | Also cleans up an object that stops matching the selector |
/// | `sharded` | Spreads the keys over the replicas of a manager with `Sharding` |
/// | `on_failure` | Needs `OnFailure` |
/// | `failure_condition = "Ready"` | Shows a failure in this condition |
/// | `takes_over("old-manager")` | An apply removes that field manager's fields too |
/// | `on_deleted` | Needs `OnDeleted` |
/// | `namespaces("a", "b")` | For every namespaced kind that has none of its own |
/// | `owns(T, ..)` | Children, which wake their owner |
/// | `reads(T, ..)` | Kinds that a reconcile may read |
/// | `watches(T, map = expr)` | A kind whose changes `expr` maps to keys |
/// | `writes(T, .., verbs("patch"), namespaces("a"), names("b"))` | Permissions for other writes |
///
/// These options go inside `owns`, `reads` and `watches`, for every type listed there, or at the
/// top for the reconciled kind:
///
/// | option | meaning |
/// | --- | --- |
/// | `predicate = expr` | A `trimtab::Predicate` |
/// | `labels = "a=b"`, `fields = "a=b"`, `namespaces(..)` | Which objects are cached |
/// | `transform = expr`, `packed`, `decoded`, `json`, `keep_managed_fields` | How they are cached |
/// | `source = expr` | An `Informer` or a `Watch` to use instead |
/// | `optional` | Its CRD may be missing. Not for the reconciled kind |
/// | `by_label` | In `owns`: a child may be cluster-scoped or in another namespace |
///
/// An `expr` can use `self`. The list attributes can be repeated.
#[proc_macro_derive(Reconciler, attributes(reconciler))]
pub fn derive_reconciler(input: TokenStream) -> TokenStream {
    let input = syn::parse_macro_input!(input as syn::DeriveInput);
    match parse::Declared::from_input(&input) {
        Ok(declared) => expand::implementation(&input, &declared).into(),
        Err(error) => error.into_compile_error().into(),
    }
}
