//! What users may rely on, as listings, so that a change to it cannot go unnoticed.
//!
//! `public-api.txt` has the Rust items, and `public-paths.txt` the paths that reach them.
//! `public-names.txt` has the other names: derive attributes, metrics, routes, features, flags and
//! environment variables. None depends on which file holds an item.
//!
//! The `unreachable_pub` lint makes sure that whatever is marked `pub` really is public.

mod running;
mod written;

use std::{collections::BTreeSet, fs, path::PathBuf};

use quote::{ToTokens, quote};
use syn::{Attribute, ImplItem, Item, TraitItem, Visibility};

use crate::layout::modules::{Crate, child_of, workspace};

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn promises(attributes: &[Attribute]) -> impl ToTokens {
    let kept = attributes.iter().filter(|attribute| {
        ["cfg", "derive", "non_exhaustive"]
            .iter()
            .any(|name| attribute.path().is_ident(name))
    });
    quote!(#(#kept)*)
}

fn text(tokens: impl ToTokens) -> String {
    let spaced = [
        (" :: ", "::"),
        (" < ", "<"),
        (" >", ">"),
        (" ,", ","),
        (" : ", ": "),
        ("& ", "&"),
        ("# [", "#["),
        (" (", "("),
        (",)", ")"),
        ("mut self", "self"),
    ];
    let text = tokens
        .to_token_stream()
        .to_string()
        .replace("& mut self", "&MUT self");
    spaced
        .iter()
        .fold(text, |text, (from, to)| text.replace(from, to))
        .replace("&MUT", "&mut")
}

fn lines(item: &Item, types: &BTreeSet<String>) -> Vec<String> {
    match item {
        Item::Fn(item) if is_public(&item.vis) => vec![text(&item.sig)],
        Item::Mod(item) if is_public(&item.vis) => vec![format!("mod {}", item.ident)],
        Item::Type(syn::ItemType {
            vis,
            ident,
            generics,
            ty,
            ..
        }) if is_public(vis) => {
            vec![text(quote!(type #ident #generics = #ty))]
        }
        Item::Struct(syn::ItemStruct {
            vis,
            attrs,
            ident,
            generics,
            fields,
            ..
        }) if is_public(vis) => {
            let attrs = promises(attrs);
            let field =
                |syn::Field {
                     ident: name, ty, ..
                 }: &syn::Field| text(quote!(struct #ident has #name: #ty));
            fields
                .iter()
                .filter(|field| is_public(&field.vis))
                .map(field)
                .chain([text(quote!(struct #ident #generics #attrs))])
                .collect()
        }
        Item::Enum(syn::ItemEnum {
            vis,
            attrs,
            ident,
            generics,
            variants,
            ..
        }) if is_public(vis) => {
            let attrs = promises(attrs);
            let variant = |syn::Variant {
                               attrs,
                               ident: name,
                               fields,
                               ..
                           }: &syn::Variant| {
                let attrs = promises(attrs);
                let names = fields.iter().map(|field| &field.ident);
                let types = fields.iter().map(|field| &field.ty);
                text(quote!(enum #ident::#name(#(#names #types),*) #attrs))
            };
            variants
                .iter()
                .map(variant)
                .chain([text(quote!(enum #ident #generics #attrs))])
                .collect()
        }
        Item::Trait(syn::ItemTrait {
            vis,
            ident,
            generics,
            supertraits,
            items,
            ..
        }) if is_public(vis) => {
            let member = |member: &TraitItem| match member {
                TraitItem::Fn(method) => {
                    format!(
                        "{}{}",
                        text(&method.sig),
                        if method.default.is_some() {
                            " (provided)"
                        } else {
                            ""
                        }
                    )
                }
                TraitItem::Type(syn::TraitItemType { ident, bounds, .. }) => {
                    text(quote!(type #ident: #bounds))
                }
                TraitItem::Const(syn::TraitItemConst { ident, ty, .. }) => {
                    text(quote!(const #ident: #ty))
                }
                other => text(other),
            };
            let members = items
                .iter()
                .map(|item| format!("trait {ident} has {}", member(item)));
            members
                .chain([text(quote!(trait #ident #generics: #supertraits))])
                .collect()
        }
        Item::Impl(syn::ItemImpl {
            generics,
            trait_,
            self_ty,
            items,
            ..
        }) => {
            let named =
                |tokens: String| types.contains(tokens.split('<').next().unwrap_or_default());
            if let Some((path, _)) = trait_ {
                // The names of this crate's private traits are in `types` with a `!` before them.
                let private = named(format!("!{}", text(path)));
                let blanket = generics
                    .type_params()
                    .any(|parameter| parameter.ident == text(self_ty));
                if private || !blanket && !named(text(self_ty)) {
                    return Vec::new();
                }
                let header = quote!(impl #generics #path for #self_ty);
                let associated = items.iter().filter_map(|item| match item {
                    ImplItem::Type(syn::ImplItemType { ident, ty, .. }) => {
                        Some(text(quote!(#header has type #ident = #ty)))
                    }
                    _ => None,
                });
                return associated.chain([text(&header)]).collect();
            }
            let method = |item: &ImplItem| match item {
                ImplItem::Fn(syn::ImplItemFn {
                    vis, attrs, sig, ..
                }) if is_public(vis) => {
                    let attrs = promises(attrs);
                    Some(text(quote!(impl #generics #self_ty has #sig #attrs)))
                }
                _ => None,
            };
            items.iter().filter_map(method).collect()
        }
        _ => Vec::new(),
    }
}

fn exports(tree: &syn::UseTree) -> Vec<String> {
    match tree {
        syn::UseTree::Path(path) => exports(&path.tree),
        syn::UseTree::Group(group) => group.items.iter().flat_map(exports).collect(),
        leaf => vec![text(leaf)],
    }
}

/// The name of a public item that is neither a module nor a `use`.
fn defined_name(item: &Item) -> Option<String> {
    let (visibility, name) = match item {
        Item::Const(item) => (&item.vis, &item.ident),
        Item::Enum(item) => (&item.vis, &item.ident),
        Item::Fn(item) => (&item.vis, &item.sig.ident),
        Item::Static(item) => (&item.vis, &item.ident),
        Item::Struct(item) => (&item.vis, &item.ident),
        Item::Trait(item) => (&item.vis, &item.ident),
        Item::Type(item) => (&item.vis, &item.ident),
        _ => return None,
    };
    is_public(visibility).then(|| name.to_string())
}

/// The paths of what the module at `path` and the public modules in it define or re-export.
fn paths(name: &str, krate: &Crate, path: &[String]) -> BTreeSet<String> {
    let line = |item: String| format!("{name}: use {}", child_of(path, &item).join("::"));
    let mut lines = BTreeSet::new();
    for item in &krate.modules[path].items {
        match item {
            Item::Use(import) if is_public(&import.vis) => {
                lines.extend(exports(&import.tree).into_iter().map(line));
            }
            Item::Mod(module) if is_public(&module.vis) => {
                let child = child_of(path, &module.ident.to_string());
                lines.extend(paths(name, krate, &child));
            }
            _ => lines.extend(defined_name(item).map(line)),
        }
    }
    lines
}

fn listing(name: &str, krate: &Crate) -> BTreeSet<String> {
    let type_name = |item: &Item| match item {
        Item::Struct(item) if is_public(&item.vis) => Some(item.ident.to_string()),
        Item::Enum(item) if is_public(&item.vis) => Some(item.ident.to_string()),
        Item::Trait(item) if !is_public(&item.vis) => Some(format!("!{}", item.ident)),
        _ => None,
    };
    let types = krate.items().filter_map(type_name).collect();
    let items = krate.items().flat_map(|item| lines(item, &types));
    items.map(|line| format!("{name}: {line}")).collect()
}

fn listing_file(name: &str) -> PathBuf {
    workspace().join("runtime/tests").join(name)
}

fn listed(name: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(listing_file(name)).unwrap();
    text.lines().map(str::to_owned).collect()
}

/// Compares `actual` with the file `name`, which `TRIMTAB_BLESS=1` rewrites first.
#[track_caller]
fn assert_listed(name: &str, actual: &BTreeSet<String>) {
    if std::env::var_os("TRIMTAB_BLESS").is_some() {
        let text: String = actual.iter().map(|line| format!("{line}\n")).collect();
        fs::write(listing_file(name), text).unwrap();
    }
    let listed = listed(name);
    let broken = &listed - actual;
    assert!(broken.is_empty(), "these promises are broken: {broken:#?}");
    let added = actual - &listed;
    assert!(
        added.is_empty(),
        "if users need these, list them with TRIMTAB_BLESS=1: {added:#?}"
    );
}

#[test]
fn the_public_api_is_as_listed() {
    let mut items = BTreeSet::new();
    let mut all_paths = BTreeSet::new();
    for (name, root) in [
        ("trimtab", "runtime/src/lib.rs"),
        ("trimtab-testing", "testing/src/lib.rs"),
    ] {
        let krate = Crate::read(root);
        items.extend(listing(name, &krate));
        all_paths.extend(paths(name, &krate, &[]));
    }
    assert_listed("public-paths.txt", &all_paths);
    // The listing of the items has some of the paths too. Those must hold, but none is added.
    items.extend(&all_paths & &listed("public-api.txt"));
    assert_listed("public-api.txt", &items);
}

#[test]
fn moving_files_into_deeper_folders_leaves_the_listing_as_it_is() {
    let work = "pub struct Work; impl Work { pub fn key(&self) {} }";
    let flat = Crate::from_sources(&[("lib.rs", "pub mod queue;"), ("queue/mod.rs", work)]);
    let deep = Crate::from_sources(&[
        ("lib.rs", "pub mod queue;"),
        ("queue.rs", "mod run; pub use self::run::Work;"),
        ("queue/run/mod.rs", "mod work; pub use self::work::Work;"),
        ("queue/run/work.rs", work),
    ]);
    let expected = [
        "x: impl Work has fn key(&self)",
        "x: mod queue",
        "x: struct Work",
    ];
    for krate in [flat, deep] {
        assert_eq!(Vec::from_iter(listing("x", &krate)), expected);
        assert_eq!(
            Vec::from_iter(paths("x", &krate, &[])),
            ["x: use queue::Work"]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_names_outside_the_rust_api_are_as_listed() {
    let mut actual = BTreeSet::new();
    actual.extend(written::derive_attributes());
    actual.extend(written::features());
    actual.extend(written::command_lines());
    actual.extend(written::environment_variables());
    actual.extend(written::query_parameters());
    actual.extend(running::names(&written::routes()).await);
    assert_listed("public-names.txt", &actual);
}

#[test]
fn handles_and_futures_can_cross_threads() {
    use crate::world::Widget;
    use trimtab::*;

    fn shared<T: Send + Sync>() {}
    fn sent(_: impl Send) {}
    shared::<(
        Error,
        Failure,
        Context<Widget>,
        InformerFactory,
        Endpoints,
        Shutdown,
        Store<Widget>,
        Query<Widget>,
    )>();
    shared::<(
        informer::Informer<Widget>,
        informer::Subscription<Widget>,
        queue::WorkQueue<Key>,
        Watch<Widget>,
    )>();
    sent(Manager::without_cluster().run());
}
