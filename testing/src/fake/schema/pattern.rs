//! A schema's `pattern`, which is written for Go's regular expressions.

use std::sync::OnceLock;

use regex::Regex;

/// It is compiled when it is first used, because most fields of a large CRD never are.
pub(crate) struct Pattern {
    pub(super) source: String,
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    pub(crate) fn new(source: &str) -> Self {
        Self {
            source: source.into(),
            compiled: OnceLock::new(),
        }
    }

    pub(crate) fn is_valid(source: &str) -> bool {
        regex_syntax::parse(&translate(source)).is_ok()
    }

    /// A pattern that is too large to compile matches everything.
    pub(crate) fn matches(&self, text: &str) -> bool {
        let compiled = self
            .compiled
            .get_or_init(|| Regex::new(&translate(&self.source)).ok());
        compiled.as_ref().is_none_or(|regex| regex.is_match(text))
    }
}

/// In Go `\d`, `\s` and `\w` are ASCII, classes neither nest nor intersect, and a brace that starts
/// no repetition stands for itself.
fn translate(go: &str) -> String {
    let mut rust = String::new();
    let mut rest = go;
    while !rest.is_empty() {
        rest = match rest.strip_prefix('[') {
            Some(inside) => class(inside, &mut rust),
            None => atom(rest, &mut rust),
        };
    }
    rust
}

/// Translates what `text` starts with, and returns the rest.
fn atom<'a>(text: &'a str, rust: &mut String) -> &'a str {
    if let Some(quoted) = text.strip_prefix("\\Q") {
        let (literal, rest) = quoted.split_once("\\E").unwrap_or((quoted, ""));
        *rust += &regex::escape(literal);
        return rest;
    }
    let mut characters = text.chars();
    match (characters.next(), characters.as_str()) {
        (Some('\\'), escaped) => return escape(escaped, rust),
        (Some('{'), after) if !starts_repetition(after) => *rust += "\\{",
        (first, _) => rust.extend(first),
    }
    characters.as_str()
}

fn starts_repetition(after_brace: &str) -> bool {
    let rest = after_brace.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    after_brace.starts_with(|c: char| c.is_ascii_digit()) && rest.starts_with('}')
}

/// `text` follows a backslash.
fn escape<'a>(text: &'a str, rust: &mut String) -> &'a str {
    let mut characters = text.chars();
    match characters.next() {
        Some('d') => *rust += "[0-9]",
        Some('D') => *rust += "[^0-9]",
        Some('w') => *rust += "[[:word:]]",
        Some('W') => *rust += "[[:^word:]]",
        Some('s') => *rust += r"[\t\n\f\r ]",
        Some('S') => *rust += r"[^\t\n\f\r ]",
        Some(angle @ ('<' | '>')) => rust.push(angle),
        Some('p' | 'P' | 'x') if characters.as_str().starts_with('{') => {
            let end = text.find('}').map_or(text.len(), |brace| brace + 1);
            rust.extend(["\\", &text[..end]]);
            return &text[end..];
        }
        other => rust.extend(['\\'].into_iter().chain(other)),
    }
    characters.as_str()
}

/// `text` follows an opening bracket.
fn class<'a>(text: &'a str, rust: &mut String) -> &'a str {
    let mut rest = text.strip_prefix('^').unwrap_or(text);
    *rust += if rest.len() < text.len() { "[^" } else { "[" };
    let mut is_first = true;
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix(']').filter(|_| !is_first) {
            rust.push(']');
            return after;
        }
        is_first = false;
        let named = rest
            .strip_prefix("[:")
            .and_then(|name| name.split_once(":]"));
        if let Some((name, after)) = named {
            rust.extend(["[:", name, ":]"]);
            rest = after;
            continue;
        }
        let is_class = matches!(
            rest.as_bytes(),
            [
                b'\\',
                b'd' | b'D' | b'w' | b'W' | b's' | b'S' | b'p' | b'P',
                ..
            ]
        );
        rest = class_member(rest, rust);
        if let Some(end) = rest
            .strip_prefix('-')
            .filter(|end| !is_class && !end.starts_with(']'))
        {
            rust.push('-');
            rest = class_member(end, rust);
        }
    }
    rest
}

fn class_member<'a>(text: &'a str, rust: &mut String) -> &'a str {
    let mut characters = text.chars();
    match characters.next() {
        Some('\\') => return escape(characters.as_str(), rust),
        Some(special @ ('[' | ']' | '&' | '~' | '-' | '^')) => rust.extend(['\\', special]),
        other => rust.extend(other),
    }
    characters.as_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_go() {
        for (pattern, matching, other) in [
            (r"^\d+$", "12", "١٢"),
            (r"^[\w-.]+$", "a-b.c", "é"),
            (r"^{[a-z]{2}}$", "{ab}", "{a}"),
            (r"^[[\]a&&b]+$", "[&]", "c"),
            (r"^[]+--]+$", "],", "."),
            (r"^\<\Qa.b\E\>$", "<a.b>", "<axb>"),
            (r"^[^[:digit:]\p{Greek}]$", "a", "α"),
        ] {
            assert!(Pattern::is_valid(pattern), "{pattern}");
            assert!(Pattern::new(pattern).matches(matching), "{pattern}");
            assert!(!Pattern::new(pattern).matches(other), "{pattern}");
        }
        for pattern in ["(?!a)", "[a", "a\\", "[a-", r"\1"] {
            assert!(!Pattern::is_valid(pattern), "{pattern}");
        }
    }
}
