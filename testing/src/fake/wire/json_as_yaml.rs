//! Where JSON means something else to a YAML 1.1 parser, which is what reads the body of an apply.

use std::borrow::Cow;

use crate::fake::base::Failure;

/// The longest key that needs no `?` before it, in characters as written and with its quotes.
const LONGEST_KEY: usize = 1024;

/// Gives JSON that means what `json` does when it is read as YAML. `json` must be well formed.
pub(super) fn reread(json: &str) -> Result<Cow<'_, str>, Failure> {
    if json.chars().any(is_forbidden) {
        return Err(refusal("control characters are not allowed"));
    }
    // So short a text has no long key, and without line breaks it reads the same.
    if json.len() <= LONGEST_KEY && !json.contains(is_line_break) {
        return Ok(json.into());
    }
    let mut reread = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(start) = rest.find('"') {
        reread.push_str(&rest[..start]);
        let (string, after) = split_after_string(&rest[start..]);
        let is_key = after.trim_start().starts_with(':');
        if is_key && (string.contains(is_line_break) || string.chars().count() > LONGEST_KEY) {
            return Err(refusal("did not find expected ',' or '}'"));
        }
        fold_line_breaks(string, &mut reread);
        rest = after;
    }
    reread.push_str(rest);
    Ok(reread.into())
}

fn refusal(why: &str) -> Failure {
    let message = format!("error decoding YAML: error converting YAML to JSON: yaml: {why}");
    Failure::new(400, message)
}

fn is_forbidden(character: char) -> bool {
    matches!(character, '\u{7f}'..='\u{84}' | '\u{86}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}')
}

/// The line breaks that JSON allows unescaped in a string.
fn is_line_break(character: char) -> bool {
    matches!(character, '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// `text` starts with a quote. The first part ends with the one that closes it.
fn split_after_string(text: &str) -> (&str, &str) {
    let mut escaped = false;
    for (index, byte) in text.bytes().enumerate().skip(1) {
        if byte == b'"' && !escaped {
            return text.split_at(index + 1);
        }
        escaped = byte == b'\\' && !escaped;
    }
    (text, "")
}

/// Spaces round a line break go. U+0085 counts as a newline: one alone becomes a space, and the
/// first of several is dropped.
fn fold_line_breaks(string: &str, folded: &mut String) {
    let mut rest = string;
    while let Some(start) = rest.find(is_line_break) {
        folded.push_str(rest[..start].trim_end_matches(' '));
        let gap = &rest[start..];
        rest = gap.trim_start_matches(|character| character == ' ' || is_line_break(character));
        let breaks = gap[..gap.len() - rest.len()].replace(' ', "");
        let kept = match breaks.strip_prefix('\u{85}') {
            Some("") => " ",
            Some(others) => others,
            None => &breaks,
        };
        folded.push_str(&kept.replace('\u{85}', "\\n"));
    }
    folded.push_str(rest);
}
