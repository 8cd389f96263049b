//! The public API as a listing, so that a change to it cannot go unnoticed.
//!
//! The `unreachable_pub` lint makes sure that whatever is marked `pub` really is public.

use std::{collections::BTreeSet, fs, path::Path};

use quote::{ToTokens, quote};
use syn::{Attribute, ImplItem, Item, TraitItem, Visibility};

use crate::layout::sources;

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
                let (attrs, names, types) = (
                    promises(attrs),
                    fields.iter().map(|field| &field.ident),
                    fields.iter().map(|field| &field.ty),
                );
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
                // Traits of this crate that are not public have a name that is in `types` with a `!` before it.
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

fn listing(name: &str, folder: &Path) -> BTreeSet<String> {
    let parse = |(path, source): (String, String)| (path, syn::parse_file(&source).unwrap().items);
    let files: Vec<_> = sources(&folder.join("src"))
        .into_iter()
        .map(parse)
        .collect();
    let items = || files.iter().flat_map(|(_, items)| items);
    let type_name = |item: &Item| match item {
        Item::Struct(item) if is_public(&item.vis) => Some(item.ident.to_string()),
        Item::Enum(item) if is_public(&item.vis) => Some(item.ident.to_string()),
        Item::Trait(item) if !is_public(&item.vis) => Some(format!("!{}", item.ident)),
        _ => None,
    };
    let types = items().filter_map(type_name).collect();
    let mut all: Vec<_> = items().flat_map(|item| lines(item, &types)).collect();

    // The paths under which the items are exported.
    let file = |end: &str| {
        files
            .iter()
            .find(|(path, _)| Path::new(path) == folder.join("src").join(end))
            .map(|(_, items)| items)
    };
    let root = file("lib.rs").unwrap();
    let modules = root.iter().filter_map(|item| match item {
        Item::Mod(module) if is_public(&module.vis) => {
            let items = module
                .content
                .as_ref()
                .map(|(_, items)| items)
                .or(file(&format!("{}/mod.rs", module.ident)));
            Some((format!("{}::", module.ident), items?))
        }
        _ => None,
    });
    for (prefix, items) in modules.chain([(String::new(), root)]) {
        let names = items.iter().flat_map(|item| match item {
            Item::Use(import) if is_public(&import.vis) => exports(&import.tree),
            _ => Vec::new(),
        });
        all.extend(names.map(|name| format!("use {prefix}{name}")));
    }
    all.into_iter()
        .map(|line| format!("{name}: {line}"))
        .collect()
}

#[test]
fn the_public_api_is_as_listed() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let actual = &listing("trimtab", root) | &listing("trimtab-testing", &root.join("../testing"));
    let file = root.join("tests/public-api.txt");
    if std::env::var_os("TRIMTAB_BLESS").is_some() {
        fs::write(
            &file,
            actual
                .iter()
                .map(|line| format!("{line}\n"))
                .collect::<String>(),
        )
        .unwrap();
    }
    let listed: BTreeSet<_> = fs::read_to_string(file)
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect();
    let (broken, added) = (&listed - &actual, &actual - &listed);
    assert!(broken.is_empty(), "these promises are broken: {broken:#?}");
    assert!(
        added.is_empty(),
        "if users need these, list them with TRIMTAB_BLESS=1: {added:#?}"
    );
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
