//! Parses the text of a label selector, so that it is checked early and can be evaluated locally.

use kube::core::{Expression, Selector};

pub(super) fn parse(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Ok(Selector::default());
    }
    let mut in_set = false;
    // A comma separates requirements, unless it is inside the parentheses of a set.
    let is_separator = |character| {
        match character {
            '(' => in_set = true,
            ')' => in_set = false,
            _ => {}
        }
        character == ',' && !in_set
    };
    let checked = |text: &str| {
        requirement(text).ok_or_else(|| format!("{text:?} is not a valid part of a label selector"))
    };
    text.split(is_separator)
        .map(str::trim)
        .map(checked)
        .collect()
}

fn requirement(text: &str) -> Option<Expression> {
    if let Some((head, values)) = text.split_once('(') {
        let values = values.strip_suffix(')')?.split(',').map(label_value);
        let values = values.collect::<Option<_>>()?;
        return match head.trim_end().rsplit_once(char::is_whitespace)? {
            (key, "in") => Some(Expression::In(label_key(key)?, values)),
            (key, "notin") => Some(Expression::NotIn(label_key(key)?, values)),
            _ => None,
        };
    }
    if let Some((key, value)) = text.split_once("!=") {
        return Some(Expression::NotEqual(label_key(key)?, label_value(value)?));
    }
    if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
        return Some(Expression::Equal(label_key(key)?, label_value(value)?));
    }
    match text.strip_prefix('!') {
        Some(key) => Some(Expression::DoesNotExist(label_key(key)?)),
        None => Some(Expression::Exists(label_key(text)?)),
    }
}

fn label_key(text: &str) -> Option<String> {
    let key = text.trim();
    is_qualified_name(key).then(|| key.to_owned())
}

fn label_value(text: &str) -> Option<String> {
    let value = text.trim();
    (value.is_empty() || is_name(value)).then(|| value.to_owned())
}

fn is_word(text: &str, edge: fn(char) -> bool, also_inside: &str) -> bool {
    text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || also_inside.contains(c))
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

/// Whether `text` is a name with an optional domain before a slash, as label keys and finalizers
/// are.
pub(crate) fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((domain, name)) => {
            domain.len() <= 253 && domain.split('.').all(is_dns_label) && is_name(name)
        }
        None => is_name(text),
    }
}

/// The field selector for the object of this name.
pub(crate) fn name_selector(name: &str) -> String {
    let escaped = name
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    format!("metadata.name={escaped}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_selector_is_read() {
        let selector =
            parse(" a = 1,example.com/b==2, c!=3 ,d in (x, y),e notin (z),f,!g,h=").unwrap();
        assert_eq!(
            selector.to_string(),
            "a=1,example.com/b=2,c!=3,d in (x,y),e notin (z),f,!g,h="
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for bad in [
            "a=b&watch=1",
            "a=1,",
            "a in (x",
            "a b",
            "=1",
            "a=é",
            "a within (x)",
            "A.com/b",
        ] {
            assert!(parse(bad).unwrap_err().contains("label selector"), "{bad}");
        }
    }
}
