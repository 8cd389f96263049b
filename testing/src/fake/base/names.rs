//! The syntax of names and labels.

use std::net::IpAddr;

/// A rule for a text, and how a refusal words it.
#[derive(Clone, Copy)]
pub(crate) struct Syntax {
    pub(crate) accepts: fn(&str) -> bool,
    pub(crate) rule: &'static str,
}

pub(crate) const LABEL: Syntax = Syntax {
    accepts: is_label,
    rule: "must be an RFC 1123 label: at most 63 lower case alphanumeric characters or '-', \
           starting and ending with an alphanumeric character",
};
pub(crate) const IDENTIFIER: Syntax = Syntax {
    accepts: is_identifier,
    rule: "must be a DNS-1035 label: an RFC 1123 label that starts with a letter",
};
pub(crate) const SUBDOMAIN: Syntax = Syntax {
    accepts: is_subdomain,
    rule: "must be an RFC 1123 subdomain: at most 253 lower case alphanumeric characters, '-' \
           or '.', starting and ending with an alphanumeric character",
};
pub(crate) const PATH_SEGMENT: Syntax = Syntax {
    accepts: is_path_segment,
    rule: "may not be '.' or '..', or contain '/' or '%'",
};
pub(crate) const QUALIFIED: Syntax = Syntax {
    accepts: is_qualified,
    rule: "must be at most 63 alphanumeric characters, '-', '_' or '.', starting and ending with \
           an alphanumeric character",
};
pub(crate) const LABEL_VALUE: Syntax = Syntax {
    accepts: is_label_value,
    ..QUALIFIED
};
pub(crate) const CONFIG_KEY: Syntax = Syntax {
    accepts: |key| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        (1..=253).contains(&key.len())
            && key.bytes().all(allowed)
            && key != "."
            && !key.starts_with("..")
    },
    rule: "a valid config key must consist of alphanumeric characters, '-', '_' or '.'",
};
pub(crate) const PORT_NAME: Syntax = Syntax {
    accepts: |name| {
        let has_letter = name.contains(|c: char| c.is_ascii_lowercase());
        name.len() <= 15 && is_dns_word(name) && has_letter && !name.contains("--")
    },
    rule: "must be no more than 15 characters of a-z, 0-9 and single inner hyphens, with at least \
           one letter",
};
pub(crate) const RELATIVE_PATH: Syntax = Syntax {
    accepts: |path| !path.starts_with('/') && !path.split('/').any(|part| part == ".."),
    rule: "must be a relative path, and must not contain '..'",
};
pub(crate) const IP: Syntax = Syntax {
    accepts: |text| text.parse::<IpAddr>().is_ok(),
    rule: "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)",
};
pub(crate) const CIDR: Syntax = Syntax {
    accepts: is_cidr,
    rule: "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)",
};

fn is_cidr(text: &str) -> bool {
    let (address, bits) = text.split_once('/').unwrap_or_default();
    matches!(
        (address.parse(), bits.parse::<u8>()),
        (Ok(IpAddr::V4(_)), Ok(..=32)) | (Ok(IpAddr::V6(_)), Ok(..=128))
    )
}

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

fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

/// An RFC 1035 label, which starts with a letter.
pub(crate) fn is_identifier(text: &str) -> bool {
    is_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase())
}

pub(crate) fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

fn is_path_segment(text: &str) -> bool {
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
