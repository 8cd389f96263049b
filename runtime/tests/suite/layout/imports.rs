//! Resolves each path in a crate to the module that defines what it names.
//!
//! It knows names and no types, so it does not see where a method that is called is defined.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::{
    Item, UseTree, Visibility,
    visit::{self, Visit},
};

use super::modules::{Crate, ModulePath, child_of, is_test_only};

/// One path that a module's code mentions.
pub(super) struct Import {
    pub(super) from: ModulePath,
    pub(super) target: Target,
    /// The path as it is written.
    pub(super) text: String,
    /// It is in a `use` with a visibility, which only passes the name on. If the module also uses
    /// the name, that is another import.
    pub(super) is_reexport: bool,
}

pub(super) enum Target {
    Module(ModulePath),
    /// An item that this module defines.
    ItemOf(ModulePath),
    /// Another crate, or a name such as `Self` that no module declares.
    External(String),
}

pub(super) fn imports(krate: &Crate) -> Vec<Import> {
    let mut scopes = BTreeMap::new();
    for (path, module) in &krate.modules {
        scopes.insert(path.clone(), Scope::of(&module.items));
    }
    let mut resolver = Resolver {
        scopes: &scopes,
        in_progress: Vec::new(),
    };
    let mut imports = Vec::new();
    for (from, scope) in &scopes {
        let mut add = |path: &[String], is_reexport| {
            imports.push(Import {
                from: from.clone(),
                target: resolver.resolve(from, path),
                text: path.join("::"),
                is_reexport,
            });
        };
        for used in &scope.uses {
            add(&used.path, used.is_reexport);
        }
        for path in &scope.paths {
            let is_variable = matches!(&path[..], [name] if scope.variables.contains(name));
            if !is_variable {
                add(path, false);
            }
        }
    }
    imports
}

/// The names that one module declares and mentions. A `use` in a function counts as the module's.
#[derive(Default)]
struct Scope {
    defined: BTreeSet<String>,
    uses: Vec<Use>,
    paths: BTreeSet<Vec<String>>,
    variables: BTreeSet<String>,
}

/// One leaf of a `use` tree.
struct Use {
    path: Vec<String>,
    binds: Binding,
    is_reexport: bool,
}

#[derive(PartialEq)]
enum Binding {
    Name(String),
    Glob,
}

impl Scope {
    fn of(items: &[Item]) -> Self {
        let mut scope = Self::default();
        for item in items {
            scope.defined.extend(defined_name(item));
            scope.visit_item(item);
        }
        scope
    }

    fn add_use(&mut self, prefix: &[String], tree: &UseTree, is_reexport: bool) {
        let extended = |name: &syn::Ident| {
            if name == "self" && !prefix.is_empty() {
                prefix.to_vec()
            } else {
                child_of(prefix, &name.to_string())
            }
        };
        let mut add = |path, binds| {
            self.uses.push(Use {
                path,
                binds,
                is_reexport,
            });
        };
        match tree {
            UseTree::Name(leaf) => {
                let path = extended(&leaf.ident);
                let name = path.last().unwrap().clone();
                add(path, Binding::Name(name));
            }
            UseTree::Rename(leaf) => {
                add(
                    extended(&leaf.ident),
                    Binding::Name(leaf.rename.to_string()),
                );
            }
            UseTree::Glob(_) => add(prefix.to_vec(), Binding::Glob),
            UseTree::Path(step) => self.add_use(&extended(&step.ident), &step.tree, is_reexport),
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(prefix, tree, is_reexport);
                }
            }
        }
    }

    /// A macro's input is only tokens, so every run of names joined by `::` is taken for a path.
    fn add_paths_in(&mut self, tokens: TokenStream) {
        let mut path = Vec::new();
        let mut punctuation = String::new();
        for token in tokens {
            match &token {
                TokenTree::Punct(punct) => {
                    punctuation.push(punct.as_char());
                    continue;
                }
                TokenTree::Ident(name) if punctuation == "::" => path.push(name.to_string()),
                // A field or a method.
                TokenTree::Ident(_) if punctuation == "." => {}
                TokenTree::Ident(name) => {
                    self.add_path(std::mem::replace(&mut path, vec![name.to_string()]));
                }
                TokenTree::Group(group) => {
                    self.add_path(std::mem::take(&mut path));
                    self.add_paths_in(group.stream());
                }
                TokenTree::Literal(_) => {}
            }
            punctuation.clear();
        }
        self.add_path(path);
    }

    fn add_path(&mut self, path: Vec<String>) {
        if !path.is_empty() {
            self.paths.insert(path);
        }
    }
}

/// Writes methods of [`Visit`] that pass over test code.
macro_rules! unless_test_only {
    ($($method:ident: $node:ty),* $(,)?) => {$(
        fn $method(&mut self, node: &$node) {
            if !is_test_only(node) {
                visit::$method(self, node);
            }
        }
    )*};
}

impl Visit<'_> for Scope {
    unless_test_only! {
        visit_arm: syn::Arm,
        visit_field: syn::Field,
        visit_field_value: syn::FieldValue,
        visit_impl_item: syn::ImplItem,
        visit_stmt: syn::Stmt,
        visit_trait_item: syn::TraitItem,
        visit_variant: syn::Variant,
    }

    /// An inline module has a scope of its own.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    /// `pub(in path)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_reexport = !matches!(item.vis, Visibility::Inherited);
        self.add_use(&[], &item.tree, is_reexport);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names = path.segments.iter().map(|step| step.ident.to_string());
        self.add_path(names.collect());
        visit::visit_path(self, path);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.variables.insert(pattern.ident.to_string());
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_paths_in(call.tokens.clone());
    }
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

struct Resolver<'a> {
    scopes: &'a BTreeMap<ModulePath, Scope>,
    /// The `use` leaves that are being followed. None is followed within itself.
    in_progress: Vec<&'a Use>,
}

impl<'a> Resolver<'a> {
    fn resolve(&mut self, from: &[String], path: &[String]) -> Target {
        let mut module = from.to_vec();
        for (at, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => {
                    module.pop();
                }
                _ => {
                    // A function may share its name with a module, but no path goes on after it.
                    let needs_module = at + 1 < path.len() && name.starts_with(char::is_lowercase);
                    match self.look_up(&module, name, needs_module) {
                        Some(Target::Module(next)) => module = next,
                        Some(target) => return target,
                        None if at == 0 => return Target::External(name.clone()),
                        // The crate compiles, so a macro defines it here.
                        None => return Target::ItemOf(module),
                    }
                }
            }
        }
        Target::Module(module)
    }

    fn look_up(&mut self, module: &[String], name: &str, needs_module: bool) -> Option<Target> {
        let scope = &self.scopes[module];
        let child = child_of(module, name);
        let has_child = self.scopes.contains_key(&child);
        if needs_module && has_child {
            return Some(Target::Module(child));
        }
        if !needs_module && scope.defined.contains(name) {
            return Some(Target::ItemOf(module.to_vec()));
        }
        let binding = Binding::Name(name.to_owned());
        for used in scope.uses.iter().filter(|used| used.binds == binding) {
            match self.following(used, |this| Some(this.resolve(module, &used.path))) {
                Some(Target::ItemOf(_)) if needs_module => {}
                Some(target) => return Some(target),
                None => {}
            }
        }
        if has_child {
            return Some(Target::Module(child));
        }
        let mut globs = scope.uses.iter().filter(|used| used.binds == Binding::Glob);
        globs.find_map(|glob| {
            self.following(glob, |this| match this.resolve(module, &glob.path) {
                Target::Module(source) => this.look_up(&source, name, needs_module),
                _ => None,
            })
        })
    }

    fn following(
        &mut self,
        used: &'a Use,
        follow: impl FnOnce(&mut Self) -> Option<Target>,
    ) -> Option<Target> {
        if self
            .in_progress
            .iter()
            .any(|other| std::ptr::eq(*other, used))
        {
            return None;
        }
        self.in_progress.push(used);
        let target = follow(self);
        self.in_progress.pop();
        target
    }
}
