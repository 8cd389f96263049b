//! A crate's module tree, parsed from its source and without its test code.

use std::{collections::BTreeMap, fs, path::Path};

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{
    Attribute, Item,
    parse::{ParseStream, Parser},
};

/// The names that lead from the crate root to a module.
pub(crate) type ModulePath = Vec<String>;

pub(crate) struct Module {
    /// The file that holds it, relative to the folder of the crate root.
    pub(crate) file: String,
    /// The module that is that whole file. It differs from this one only for an inline module.
    pub(crate) file_module: ModulePath,
    pub(crate) items: Vec<Item>,
}

pub(crate) struct Crate {
    pub(crate) modules: BTreeMap<ModulePath, Module>,
}

impl Crate {
    /// Reads the crate whose root file is `root`, relative to the workspace.
    pub(crate) fn read(root: &str) -> Self {
        let root = workspace().join(root);
        let folder = root.parent().unwrap();
        let name = root.file_name().unwrap().to_str().unwrap();
        Self::load(name, &|file| fs::read_to_string(folder.join(file)).ok())
    }

    /// Parses pairs of a file's name and its text. The root is `lib.rs`.
    pub(crate) fn from_sources(sources: &[(&str, &str)]) -> Self {
        Self::load("lib.rs", &|file| {
            let (_, text) = sources.iter().find(|(name, _)| *name == file)?;
            Some((*text).to_owned())
        })
    }

    /// The items of every module.
    pub(crate) fn items(&self) -> impl Iterator<Item = &Item> {
        self.modules.values().flat_map(|module| &module.items)
    }

    fn load(root: &str, read: &dyn Fn(&str) -> Option<String>) -> Self {
        let parse = |file: String, path: &ModulePath| {
            let parsed = syn::parse_file(&read(&file)?);
            Some(Module {
                items: parsed
                    .unwrap_or_else(|error| panic!("{file}: {error}"))
                    .items,
                file,
                file_module: path.clone(),
            })
        };
        let root = parse(root.to_owned(), &Vec::new()).expect("the crate root exists");
        let mut modules = BTreeMap::new();
        let mut pending = vec![(Vec::new(), root)];
        while let Some((path, mut module)) = pending.pop() {
            module.items.retain(|item| !is_test_only(item));
            for item in &module.items {
                let Item::Mod(declared) = item else { continue };
                let child_path = child_of(&path, &declared.ident.to_string());
                let stem = child_path.join("/");
                let child = match &declared.content {
                    Some((_, items)) => Module {
                        file: module.file.clone(),
                        file_module: module.file_module.clone(),
                        items: items.clone(),
                    },
                    None => parse(format!("{stem}.rs"), &child_path)
                        .or_else(|| parse(format!("{stem}/mod.rs"), &child_path))
                        .unwrap_or_else(|| panic!("the module {stem} has no file")),
                };
                pending.push((child_path, child));
            }
            modules.insert(path, module);
        }
        Self { modules }
    }
}

pub(crate) fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub(crate) fn child_of(parent: &[String], name: &str) -> ModulePath {
    let mut path = parent.to_vec();
    path.push(name.to_owned());
    path
}

/// Whether an item, a field or a statement has `#[cfg(test)]` or `#[cfg(all(test, ..))]`.
pub(super) fn is_test_only(node: &impl ToTokens) -> bool {
    // `syn` has no accessor for the attributes of any node, so they are parsed off its front.
    let leading_attributes = |input: ParseStream<'_>| {
        let attributes = input.call(Attribute::parse_outer)?;
        input.parse::<TokenStream>()?;
        Ok(attributes)
    };
    let attributes = leading_attributes.parse2(node.to_token_stream()).unwrap();
    attributes.iter().any(|attribute| {
        let text = attribute
            .meta
            .to_token_stream()
            .to_string()
            .replace(' ', "");
        text == "cfg(test)" || text.starts_with("cfg(all(test,")
    })
}
