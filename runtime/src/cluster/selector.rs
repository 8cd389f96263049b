//! Parses the text of a label selector, so that it is checked early and can be evaluated locally.

use kube::core::{Expression, Selector};

pub(super) fn parse(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Ok(Selector::default());
    }
    let mut in_set = false;
    let terms = text.split(|character| {
        in_set = character == '(' || in_set && character != ')';
        character == ',' && !in_set
    });
    let checked = |term: &str| {
        expression(term.trim())
            .ok_or_else(|| format!("{:?} is not a valid part of a label selector", term.trim()))
    };
    terms.map(checked).collect()
}

fn expression(term: &str) -> Option<Expression> {
    let key = |text: &str| is_qualified_name(text.trim()).then(|| text.trim().to_owned());
    let value = |text: &str| {
        (text.trim().is_empty() || is_name(text.trim())).then(|| text.trim().to_owned())
    };
    if let Some((head, values)) = term.split_once('(') {
        let values = values
            .strip_suffix(')')?
            .split(',')
            .map(value)
            .collect::<Option<_>>()?;
        return match head.trim_end().rsplit_once(char::is_whitespace)? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    Some(if let Some((name, text)) = term.split_once("!=") {
        Expression::NotEqual(key(name)?, value(text)?)
    } else if let Some((name, text)) = term.split_once("==").or_else(|| term.split_once('=')) {
        Expression::Equal(key(name)?, value(text)?)
    } else if let Some(name) = term.strip_prefix('!') {
        Expression::DoesNotExist(key(name)?)
    } else {
        Expression::Exists(key(term)?)
    })
}

fn is_word(text: &str, edge: fn(char) -> bool, also_inside: &str) -> bool {
    text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || also_inside.contains(c))
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

pub(super) fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

/// Whether `text` is a name with an optional domain before a slash, as label keys and finalizers are.
pub(crate) fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((domain, name)) => {
            domain.len() <= 253 && domain.split('.').all(is_dns_label) && is_name(name)
        }
        None => is_name(text),
    }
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
