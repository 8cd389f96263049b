//! The syntax of names and labels.

pub(crate) const LABEL: &str = "must be an RFC 1123 label: at most 63 lower case alphanumeric \
    characters or '-', starting and ending with an alphanumeric character";
pub(crate) const SUBDOMAIN: &str = "must be an RFC 1123 subdomain: at most 253 lower case \
    alphanumeric characters, '-' or '.', starting and ending with an alphanumeric character";
pub(crate) const QUALIFIED: &str = "must be at most 63 alphanumeric characters, '-', '_' or '.', \
    starting and ending with an alphanumeric character";

/// Whether all bytes pass `edge`, except that those of `inner` may stand between the ends.
fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_dns_word(text: &str) -> bool {
    is_word(
        text,
        |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(),
        b"-",
    )
}

pub(crate) fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

/// An RFC 1035 label, which starts with a letter.
pub(crate) fn is_identifier(text: &str) -> bool {
    is_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase())
}

pub(crate) fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

pub(crate) fn is_path_segment(text: &str) -> bool {
    !matches!(text, "." | "..") && !text.contains(['/', '%'])
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_."))
}

/// A name with an optional domain before it, such as the key of a label.
pub(crate) fn is_qualified(text: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && is_label_value(name);
    match text.split_once('/') {
        Some((domain, name)) => is_subdomain(domain) && is_name(name),
        None => is_name(text),
    }
}
