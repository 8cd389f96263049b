//! The links of the manual lead somewhere.

use std::{fs, path::Path};

/// The lines outside code blocks.
fn prose(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let outside = text.split("```").step_by(2);
    outside.flat_map(str::lines).map(str::to_owned).collect()
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    prose(page).iter().any(|line| {
        let title = line.trim_start_matches('#').trim().to_lowercase();
        let kept = title.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        line.starts_with('#') && kept.replace(' ', "-") == anchor
    })
}

#[test]
fn each_link_has_its_file_and_its_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = fs::read_dir(root.join("docs")).unwrap();
    let mut pages: Vec<_> = docs.map(|entry| entry.unwrap().path()).collect();
    pages.retain(|page| page.is_file());
    pages.extend(["README.md", "examples/databases/README.md"].map(|page| root.join(page)));

    let mut broken = Vec::new();
    for page in &pages {
        for rest in prose(page).join(" ").split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match path {
                "" => page.clone(),
                path => page.with_file_name(path),
            };
            let is_sound = target.exists() && (anchor.is_empty() || has_heading(&target, anchor));
            if !is_sound && !link.starts_with("https://") {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
