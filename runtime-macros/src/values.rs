//! Checks literal values while compiling, so that a mistake is shown where it stands.

use syn::{Error, Expr, ExprLit, Lit, LitStr, Result};

const MILLISECONDS_PER_UNIT: [(&str, u64); 4] =
    [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)];

/// Whether `text` is 1 to 63 `edge` characters, with those of `also_inside` allowed between them.
fn is_word(text: &str, edge: fn(char) -> bool, also_inside: &str) -> bool {
    let inside = text.chars().all(|c| edge(c) || also_inside.contains(c));
    text.len() <= 63 && text.starts_with(edge) && text.ends_with(edge) && inside
}

fn is_name(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

pub(crate) fn name(literal: LitStr) -> Result<LitStr> {
    if !is_name(&literal.value()) {
        let rule = "a controller's name is 1 to 63 letters, digits, `-`, `_` or `.`, \
                    with a letter or digit at each end";
        return Err(Error::new(literal.span(), rule));
    }
    Ok(literal)
}

fn is_domain(text: &str) -> bool {
    let is_label = |label| is_word(label, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-");
    text.len() <= 253 && text.split('.').all(is_label)
}

/// A constant is checked when the manager runs.
pub(crate) fn finalizer(value: Expr) -> Result<Expr> {
    let Expr::Lit(ExprLit {
        lit: Lit::Str(literal),
        ..
    }) = &value
    else {
        return Ok(value);
    };
    if let Some((domain, name)) = literal.value().split_once('/')
        && is_domain(domain)
        && is_name(name)
    {
        return Ok(value);
    }
    let rule = "a finalizer is a domain, a slash and a name, such as \"example.com/cleanup\"";
    Err(Error::new(literal.span(), rule))
}

pub(crate) fn milliseconds(literal: &LitStr) -> Result<u64> {
    let text = literal.value();
    for (unit, size) in MILLISECONDS_PER_UNIT {
        if let Some(count) = text.strip_suffix(unit)
            && let Ok(count) = count.parse::<u64>()
            && let Some(length) = count.checked_mul(size)
            && length > 0
        {
            return Ok(length);
        }
    }
    let rule =
        "a duration is a whole number above zero and one of `ms`, `s`, `m` or `h`, such as \"30s\"";
    Err(Error::new(literal.span(), rule))
}

/// `GpuJobs` and `GPUJobs` both become `gpu-jobs`. Clusters store the result, so it must never
/// change.
pub(crate) fn kebab_case(name: &str) -> String {
    let letters: Vec<_> = name
        .trim_start_matches("r#")
        .trim_matches('_')
        .chars()
        .collect();
    let mut text = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let after_word = at > 0 && (letters[at - 1].is_lowercase() || letters[at - 1].is_numeric());
        let after_acronym = at > 0
            && letters[at - 1].is_uppercase()
            && letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && (after_word || after_acronym) {
            text.push('-');
        }
        text.extend(letter.to_lowercase());
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn default_names_are_kebab_case() {
        let names = ["Websites", "GpuJobs", "GPUJobs", "S3Buckets", "DNS"].map(super::kebab_case);
        assert_eq!(
            names,
            ["websites", "gpu-jobs", "gpu-jobs", "s3-buckets", "dns"]
        );
    }
}
