//! The one place where YAML is parsed.

use serde_json::Value;

/// One document of a longer text.
pub(crate) struct Document {
    /// The number of its first line with content, from 1. `text` starts there.
    pub(crate) first_line: usize,
    pub(crate) text: String,
}

pub(crate) struct SyntaxError {
    /// The line within the document, from 1.
    pub(crate) line: usize,
    pub(crate) message: String,
}

/// Splits at the document markers, which YAML allows nowhere else at the start of a line. Documents
/// without content are left out.
pub(crate) fn documents(text: &str) -> Vec<Document> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut documents = Vec::new();
    let mut current: Option<Document> = None;
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        // Files that were joined can each bring a byte order mark.
        let mut line = line.trim_start_matches('\u{feff}');
        if let Some(rest) = after_marker(line) {
            documents.extend(current.take());
            line = rest.trim_start();
        }
        if let Some(document) = &mut current {
            document.text.push_str(line);
        } else if has_content(line) {
            current = Some(Document {
                first_line: number,
                text: line.into(),
            });
        }
    }
    documents.extend(current);
    documents
}

/// The rest of a line that starts or ends a document.
fn after_marker(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("---").or(line.strip_prefix("..."))?;
    let stands_alone = rest.is_empty() || rest.starts_with([' ', '\t', '\n']);
    stands_alone.then_some(rest)
}

/// Whether a line is more than a blank, a comment or a directive.
fn has_content(line: &str) -> bool {
    let content = line.trim_start();
    !content.is_empty() && !content.starts_with('#') && !line.starts_with('%')
}

/// Parses one document.
pub(crate) fn parse(text: &str) -> Result<Value, SyntaxError> {
    // A document may be as large as its text. The parser's limits stay on what aliases add to that.
    let most = text.len().saturating_mul(4).saturating_add(1_000_000);
    let budget = serde_saphyr::budget! {
        max_events: most, max_nodes: most, max_aliases: most, max_anchors: most, max_merge_keys: most,
        max_total_scalar_bytes: most.saturating_mul(64), max_depth: 128, enforce_alias_anchor_ratio: false,
    };
    // Kubernetes reads YAML 1.1, in which a file mode such as 0644 is octal.
    let options =
        serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false, budget: budget };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error
            .location()
            .map_or(1, |location| location.line().max(1) as usize);
        // The parser's own position counts from the start of the document, and so would mislead.
        let mut message = error.to_string();
        if let Some(position) = message.rfind(" at line ") {
            message.truncate(position);
        }
        SyntaxError { line, message }
    })
}
