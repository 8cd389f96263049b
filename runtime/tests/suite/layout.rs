//! Rules about the source that the compiler does not check.

mod cycles;
mod imports;
pub(crate) mod modules;

use std::{fs, path::Path};

use self::{
    cycles::cycles,
    imports::{Target, imports},
    modules::{Crate, workspace},
};

/// The modules that the crate root declares with a file of their own, in its order.
fn layers(krate: &Crate) -> Vec<String> {
    let root = &krate.modules[&Vec::new()];
    let name = |item: &syn::Item| match item {
        syn::Item::Mod(module) if module.content.is_none() => Some(module.ident.to_string()),
        _ => None,
    };
    root.items.iter().filter_map(name).collect()
}

/// The imports from a later layer, and those from Kubernetes' crates in a layer before `cluster`.
fn layering_violations(krate: &Crate) -> Vec<String> {
    let layers = layers(krate);
    let mut violations = Vec::new();
    for import in imports(krate) {
        let own = import.from.first();
        let Some(at) = layers.iter().position(|layer| Some(layer) == own) else {
            // The crate root and its inline modules may name every layer.
            continue;
        };
        let is_later = |name: &str| layers[at + 1..].iter().any(|layer| layer == name);
        let is_forbidden = match &import.target {
            Target::Module(module) | Target::ItemOf(module) => {
                module.first().is_some_and(|layer| is_later(layer))
            }
            Target::External(name) => {
                matches!(name.as_str(), "kube" | "k8s_openapi") && is_later("cluster")
            }
        };
        if is_forbidden {
            let file = &krate.modules[&import.from].file;
            violations.push(format!("{file} uses {}", import.text));
        }
    }
    violations
}

#[test]
fn each_module_imports_only_from_those_above_it_and_the_core_names_no_kube_type() {
    let runtime = Crate::read("runtime/src/lib.rs");
    let layers = layers(&runtime);
    assert!(layers.len() > 10);
    assert!(layers.iter().any(|layer| layer == "cluster"));
    for layer in layers {
        assert!(!runtime.modules[&vec![layer]].items.is_empty());
    }
    let violations = layering_violations(&runtime);
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn no_files_or_sibling_folders_import_each_other() {
    let mut report = String::new();
    for root in [
        "runtime/src/lib.rs",
        "testing/src/lib.rs",
        "testing/bench/src/main.rs",
    ] {
        for cycle in cycles(&Crate::read(root)) {
            report += &format!("\nin the crate of {root}: {cycle}");
        }
    }
    assert!(report.is_empty(), "there are import cycles:{report}");
}

/// The violations of a crate whose first layer is `store`.
fn violations_of_store(store: &str) -> Vec<String> {
    let root = "mod store; mod cluster; pub use kube; pub use crate::cluster::Key;
                pub mod prelude { pub use crate::cluster::*; }";
    layering_violations(&Crate::from_sources(&[
        ("lib.rs", root),
        ("store.rs", store),
        ("cluster/mod.rs", "mod key; pub use self::key::Key;"),
        ("cluster/key.rs", "pub struct Key(kube::Api);"),
    ]))
}

#[test]
fn an_import_from_a_later_layer_is_caught_however_it_is_spelled() {
    for (store, path) in [
        ("use crate::Key;", "crate::Key"),
        ("use crate::{Key as Name};", "crate::Key"),
        ("pub use super::Key;", "super::Key"),
        ("use crate::prelude::Key;", "crate::prelude::Key"),
        ("use crate::*; struct Store(Key);", "Key"),
        (
            "fn f(_: Vec<crate::cluster::Key>) {}",
            "crate::cluster::Key",
        ),
        ("fn f() { use crate::Key; }", "crate::Key"),
        ("fn f() { vec![crate::Key::new()]; }", "crate::Key::new"),
        ("mod inner { use super::super::Key; }", "super::super::Key"),
        ("use crate::kube::Api;", "crate::kube::Api"),
        ("struct Store(k8s_openapi::Pod);", "k8s_openapi::Pod"),
    ] {
        assert_eq!(
            violations_of_store(store),
            [format!("store.rs uses {path}")]
        );
    }
}

#[test]
fn test_code_and_comments_import_nothing() {
    let store = "
        /// See [`crate::Key`].
        struct Store;
        impl Store { #[cfg(test)] fn key() -> crate::Key {} }
        #[cfg(test)] use crate::Key;
        #[cfg(test)] mod tests;";
    assert_eq!(violations_of_store(store), [""; 0]);
}

#[test]
fn a_cycle_of_files_is_caught_through_reexports_and_printed() {
    let krate = Crate::from_sources(&[
        ("lib.rs", "mod x; pub use x::A;"),
        ("x/mod.rs", "mod a; mod b; pub use self::{a::A, b::B};"),
        ("x/a.rs", "pub struct A(super::B);"),
        ("x/b.rs", "pub struct B(Box<crate::A>);"),
    ]);
    let expected = "x/a.rs -> x/b.rs -> x/a.rs
    x/a.rs uses super::B
    x/b.rs uses crate::A";
    assert_eq!(cycles(&krate), [expected]);
}

#[test]
fn a_cycle_of_folders_is_caught_though_their_files_have_none() {
    let krate = Crate::from_sources(&[
        ("lib.rs", "mod x; mod y;"),
        ("x/mod.rs", "pub mod a; pub mod b;"),
        ("x/a.rs", "use crate::y; fn f() { y::c::g() }"),
        ("x/b.rs", "pub struct B;"),
        ("y.rs", "pub mod c;"),
        ("y/c.rs", "use crate::x::b::B; pub fn g() {}"),
    ]);
    let expected = "x -> y -> x
    x/a.rs uses y::c::g
    y/c.rs uses crate::x::b::B";
    assert_eq!(cycles(&krate), [expected]);
}

#[test]
fn a_reexport_is_part_of_a_cycle_only_if_its_file_uses_the_name() {
    let count = |root| {
        let child = "pub struct Child(super::Parent);";
        let krate = Crate::from_sources(&[("lib.rs", root), ("a.rs", child)]);
        cycles(&krate).len()
    };
    assert_eq!(count("mod a; pub use a::Child; struct Parent;"), 0);
    assert_eq!(count("mod a; pub use a::Child; struct Parent(Child);"), 1);
}

/// The path and the text of each file under `path`.
fn sources(path: &Path) -> Vec<(String, String)> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => fs::read_to_string(path)
            .ok()
            .map(|text| (path.display().to_string(), text))
            .into_iter()
            .collect(),
    }
}

#[test]
fn every_select_is_biased_so_that_a_simulation_replays() {
    let files = ["runtime/src", "testing/src", "examples"]
        .map(|folder| sources(&workspace().join(folder)))
        .concat();
    let selects: Vec<_> = files
        .iter()
        .flat_map(|(path, text)| {
            text.split("select! {")
                .skip(1)
                .map(move |rest| (path, rest))
        })
        .collect();
    assert!(!selects.is_empty());
    for (path, rest) in selects {
        assert!(rest.trim_start().starts_with("biased;"), "{path}");
    }
}
