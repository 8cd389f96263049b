//! Rules about the source that the compiler does not check.

use std::{fs, path::Path};

pub(crate) fn sources(path: &Path) -> Vec<(String, String)> {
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
fn each_module_imports_only_from_those_above_it_and_the_core_names_no_kube_type() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(root.join("lib.rs")).unwrap();
    let order: Vec<_> = lib
        .lines()
        .filter_map(|line| {
            line.trim_start_matches("pub ")
                .strip_prefix("mod ")?
                .strip_suffix(';')
        })
        .collect();
    assert!(order.len() > 10);
    for (at, module) in order.iter().enumerate() {
        let files = [
            sources(&root.join(module)),
            sources(&root.join(format!("{module}.rs"))),
        ]
        .concat();
        assert!(!files.is_empty());
        let mut forbidden = order[at + 1..].to_vec();
        if forbidden.contains(&"cluster") {
            forbidden.extend(["kube", "k8s_openapi"]);
        }
        for (path, text) in files {
            let code: String = text
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"))
                .collect();
            let imports = code.split(';').filter(|statement| {
                statement.contains("crate::")
                    || statement.contains("kube::")
                    || statement.contains("k8s_openapi::")
            });
            for word in imports.flat_map(|import| {
                import.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':')
            }) {
                let first = word
                    .trim_start_matches("crate::")
                    .split_once("::")
                    .map_or("", |(first, _)| first);
                assert!(!forbidden.contains(&first), "{path} uses {word}");
            }
        }
    }
}

#[test]
fn every_select_is_biased_so_that_a_simulation_replays() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files = ["runtime/src", "testing/src", "examples"]
        .map(|folder| sources(&workspace.join(folder)))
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
