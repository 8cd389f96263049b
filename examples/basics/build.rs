//! Joins the Rust blocks of the recipes into one file, which `tests/recipes` includes.

use std::{env, error::Error, fs, path::Path};

const PAGE: &str = "../../docs/recipes.md";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PAGE}");
    let mut code = String::new();
    let mut is_rust = false;
    for line in fs::read_to_string(PAGE)?.lines() {
        if line.starts_with("```") {
            is_rust = line == "```rust";
        } else if is_rust {
            code.push_str(line);
        }
        // So an error's line number is that of the page.
        code.push('\n');
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("recipes.rs"), code)?;
    Ok(())
}
