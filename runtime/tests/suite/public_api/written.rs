//! The promised names that are read from the source. Items are found by name, in whichever file.

use std::fs;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{
    Attribute, Fields, Item, LitStr, Meta, Token,
    punctuated::Punctuated,
    visit::{self, Visit},
};

use crate::layout::modules::{Crate, workspace};

/// The derive's name, and every word that its parser matches.
pub(super) fn derive_attributes() -> Vec<String> {
    let macros = Crate::read("runtime-macros/src/lib.rs");
    let mut lines = Vec::new();
    for (parser, place) in [
        ("Parts", "attribute"),
        ("Cache", "cache option"),
        ("RelatedOptions", "option of"),
    ] {
        for words in matched_strings(&macros, parser) {
            lines.push(format!("derive: {place} {}", words.join(": ")));
        }
    }
    for item in macros.items() {
        match item {
            Item::Fn(function) => {
                for meta in arguments(&function.attrs, "proc_macro_derive") {
                    lines.push(format!("derive: {}", super::text(meta)));
                }
            }
            Item::Const(units) if units.ident == "MILLISECONDS_PER_UNIT" => {
                for unit in strings(units.expr.to_token_stream()) {
                    lines.push(format!("derive: duration unit {unit}"));
                }
            }
            _ => {}
        }
    }
    lines
}

/// The paths that `Endpoints` matches.
pub(super) fn routes() -> Vec<String> {
    let runtime = Crate::read("runtime/src/lib.rs");
    let mut routes = matched_strings(&runtime, "Endpoints").concat();
    routes.retain(|route| route.starts_with('/'));
    routes
}

pub(super) fn query_parameters() -> Vec<String> {
    let runtime = Crate::read("runtime/src/lib.rs");
    let blocks = impl_blocks(&runtime, "Endpoints");
    blocks
        .flat_map(|block| calls(block.to_token_stream()))
        .filter(|call| call.function == "parameter")
        .filter_map(|call| Some(format!("http: query parameter {}", call.first_string?)))
        .collect()
}

pub(super) fn features() -> Vec<String> {
    let mut lines = Vec::new();
    for (package, folder) in [
        ("trimtab", "runtime"),
        ("trimtab-macros", "runtime-macros"),
        ("trimtab-testing", "testing"),
        ("gpu-jobs", "examples/gpu-jobs"),
    ] {
        let manifest = fs::read_to_string(workspace().join(folder).join("Cargo.toml")).unwrap();
        let from_header = manifest.lines().skip_while(|line| *line != "[features]");
        let table = from_header
            .skip(1)
            .take_while(|line| !line.starts_with('['));
        for line in table.filter(|line| !line.starts_with('#')) {
            match line.split_once(" = ") {
                // What the other features turn on is private.
                Some(("default", list)) => {
                    lines.push(format!("{package}: default features {list}"))
                }
                Some((feature, _)) => lines.push(format!("{package}: feature {feature}")),
                None => {}
            }
        }
    }
    lines
}

pub(super) fn environment_variables() -> Vec<String> {
    let mut lines = Vec::new();
    for (package, root) in [
        ("trimtab", "runtime/src/lib.rs"),
        ("trimtab-testing", "testing/src/lib.rs"),
        ("trimtab-fake-apiserver", FAKE_APISERVER),
        ("gpu-jobs", "examples/gpu-jobs/src/lib.rs"),
        ("gpu-jobs", GPU_JOBS),
        ("gpu-jobs", "runtime/src/cli/mod.rs"),
    ] {
        for item in Crate::read(root).items() {
            // An inline module's items are listed on their own, without its tests.
            if matches!(item, Item::Mod(_)) {
                continue;
            }
            for variable in calls(item.to_token_stream())
                .iter()
                .filter_map(variable_read)
            {
                lines.push(format!("{package}: environment variable {variable}"));
            }
        }
    }
    lines
}

/// The environment variable that a call reads, if it reads one.
fn variable_read(call: &Call) -> Option<String> {
    let is_variable = |name: &str| {
        name.starts_with(char::is_uppercase) && name.chars().all(|c| c.is_uppercase() || c == '_')
    };
    match (call.function.as_str(), call.first_string.as_deref()) {
        ("var" | "var_os" | "variable" | "lookup", Some(name)) if is_variable(name) => {
            Some(name.to_owned())
        }
        // A family of variables, one for each program.
        ("format", Some(pattern)) => {
            let prefix = pattern.strip_suffix("_{}")?;
            is_variable(prefix).then(|| format!("{prefix}_*"))
        }
        // These are read by `tracing-subscriber` and by `kube`.
        ("try_from_default_env", _) => Some("RUST_LOG".to_owned()),
        ("infer", _) => Some("KUBECONFIG".to_owned()),
        _ => None,
    }
}

const RUNTIME: &str = "runtime/src/lib.rs";
const GPU_JOBS: &str = "examples/gpu-jobs/src/main.rs";
const FAKE_APISERVER: &str = "testing/src/bin/trimtab-fake-apiserver.rs";

/// The commands and flags that `clap` derives.
pub(super) fn command_lines() -> Vec<String> {
    let mut lines = Vec::new();
    for (program, root) in [
        ("cli", RUNTIME),
        ("gpu-jobs", GPU_JOBS),
        ("trimtab-fake-apiserver", FAKE_APISERVER),
    ] {
        let krate = Crate::read(root);
        let parser = krate.items().find_map(|item| match item {
            Item::Struct(item) if has_argument(&item.attrs, "derive", "Parser") => Some(item),
            _ => None,
        });
        let parser = parser.expect("a struct derives `Parser`");
        let command = format!("{program}: command line");
        if has_argument(&parser.attrs, "command", "version") {
            lines.push(format!("{command} --version"));
        }
        lines.extend(command_line(&krate, &command, &parser.fields));
    }
    lines
}

/// A line for each flag and subcommand in `fields`, at any depth.
fn command_line(krate: &Crate, command: &str, fields: &Fields) -> Vec<String> {
    let mut lines = Vec::new();
    for field in fields {
        let ty = super::text(&field.ty);
        if ty == "cli::Run" {
            let runtime = Crate::read(RUNTIME);
            let Some(Item::Struct(run)) = local_type(&runtime, &field.ty) else {
                panic!("the runtime has no `Run`");
            };
            lines.extend(command_line(&runtime, command, &run.fields));
            continue;
        }
        // It stands for a user's own.
        if ty == "Flags" {
            continue;
        }
        match local_type(krate, &field.ty) {
            Some(Item::Struct(group)) if has_argument(&group.attrs, "derive", "Args") => {
                lines.extend(command_line(krate, command, &group.fields));
            }
            Some(Item::Enum(choice)) if has_argument(&choice.attrs, "derive", "Subcommand") => {
                for variant in &choice.variants {
                    let subcommand = format!("{command} {}", variant_name(variant, "command"));
                    lines.extend(command_line(krate, &subcommand, &variant.fields));
                    lines.push(subcommand);
                }
            }
            Some(Item::Enum(choice)) => {
                for variant in &choice.variants {
                    let value = variant_name(variant, "value");
                    lines.push(format!("{command} {} takes {value}", flag(field)));
                }
            }
            _ => lines.push(format!("{command} {}", flag(field))),
        }
    }
    lines
}

/// A flag's name, with its other spellings and its default.
fn flag(field: &syn::Field) -> String {
    let field_name = field.ident.as_ref().unwrap().to_string().replace('_', "-");
    let mut text = if has_argument(&field.attrs, "arg", "long") {
        let renamed = string_argument(&field.attrs, "arg", "long");
        format!("--{}", renamed.unwrap_or(field_name))
    } else {
        format!("<{field_name}>")
    };
    for meta in arguments(&field.attrs, "arg") {
        let kept = ["short", "alias", "env", "default_value", "default_value_t"];
        if kept.iter().any(|name| meta.path().is_ident(name)) {
            text += &format!(" ({})", super::text(meta));
        }
    }
    text
}

/// The name that `#[attribute(name = "..")]` gives a variant, or else its own in kebab case.
fn variant_name(variant: &syn::Variant, attribute: &str) -> String {
    if let Some(name) = string_argument(&variant.attrs, attribute, "name") {
        return name;
    }
    let mut name = String::new();
    for letter in variant.ident.to_string().chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('-');
        }
        name.extend(letter.to_lowercase());
    }
    name
}

/// The struct or enum of `krate` that `ty` is or wraps.
fn local_type<'a>(krate: &'a Crate, ty: &syn::Type) -> Option<&'a Item> {
    let text = ty.to_token_stream().to_string();
    let is_named = |name: &syn::Ident| text.split(' ').any(|word| name == word);
    krate.items().find(|item| match item {
        Item::Struct(item) => is_named(&item.ident),
        Item::Enum(item) => is_named(&item.ident),
        _ => false,
    })
}

/// What stands in the parentheses of each `#[attribute(..)]`.
fn arguments(attributes: &[Attribute], attribute: &str) -> Vec<Meta> {
    let list = Punctuated::<Meta, Token![,]>::parse_terminated;
    attributes
        .iter()
        .filter(|each| each.path().is_ident(attribute))
        .flat_map(|each| each.parse_args_with(list).unwrap())
        .collect()
}

fn has_argument(attributes: &[Attribute], attribute: &str, name: &str) -> bool {
    let all = arguments(attributes, attribute);
    all.iter().any(|meta| meta.path().is_ident(name))
}

fn string_argument(attributes: &[Attribute], attribute: &str, name: &str) -> Option<String> {
    let all = arguments(attributes, attribute);
    let meta = all.iter().find(|meta| meta.path().is_ident(name))?;
    strings(meta.to_token_stream()).pop()
}

fn impl_blocks<'a>(krate: &'a Crate, name: &str) -> impl Iterator<Item = &'a syn::ItemImpl> {
    krate.items().filter_map(move |item| match item {
        Item::Impl(block) if super::text(&block.self_ty) == name => Some(block),
        _ => None,
    })
}

/// The strings of each alternative of each `match` arm in the methods of the type `name`.
fn matched_strings(krate: &Crate, name: &str) -> Vec<Vec<String>> {
    struct Patterns(Vec<Vec<String>>);

    impl Visit<'_> for Patterns {
        fn visit_pat(&mut self, pattern: &syn::Pat) {
            match pattern {
                syn::Pat::Lit(_) => self.0.push(strings(pattern.to_token_stream())),
                // A tuple that has a wildcard names nothing.
                syn::Pat::Tuple(tuple) => {
                    let words = strings(tuple.to_token_stream());
                    if words.len() == tuple.elems.len() {
                        self.0.push(words);
                    }
                }
                _ => visit::visit_pat(self, pattern),
            }
        }
    }

    let mut patterns = Patterns(Vec::new());
    for block in impl_blocks(krate, name) {
        patterns.visit_item_impl(block);
    }
    patterns.0.retain(|words| !words.is_empty());
    assert!(
        !patterns.0.is_empty(),
        "no method of {name} matches a string"
    );
    patterns.0
}

/// A call of a function, a method or a macro.
struct Call {
    function: String,
    /// Its first argument, if that is a string literal.
    first_string: Option<String>,
}

/// Works on tokens, so that it also finds the calls inside a macro's input.
fn calls(tokens: TokenStream) -> Vec<Call> {
    let mut found = Vec::new();
    let mut last_name = None;
    for token in tokens {
        match token {
            TokenTree::Ident(name) => last_name = Some(name.to_string()),
            TokenTree::Punct(punct) if punct.as_char() == '!' => {}
            TokenTree::Group(group) => {
                if let Some(function) = last_name.take() {
                    let first_string = group.stream().into_iter().next().and_then(string);
                    found.push(Call {
                        function,
                        first_string,
                    });
                }
                found.extend(calls(group.stream()));
            }
            _ => last_name = None,
        }
    }
    found
}

/// Every string literal in `tokens`.
fn strings(tokens: TokenStream) -> Vec<String> {
    let mut found = Vec::new();
    for token in tokens {
        match token {
            TokenTree::Group(group) => found.extend(strings(group.stream())),
            token => found.extend(string(token)),
        }
    }
    found
}

fn string(token: TokenTree) -> Option<String> {
    let literal: LitStr = syn::parse2(token.into()).ok()?;
    Some(literal.value())
}
