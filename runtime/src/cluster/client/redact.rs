//! Error text without an object's content. Serde and the API server both quote the values that they
//! refuse.

use std::fmt;

use kube::{
    client::AuthError,
    core::{Status, response::StatusCause},
};
use serde_json::Value;

use crate::error::{BoxError, Error, Failure, chain, truncated};

const LONGEST_DETAIL: usize = 4096;
const LONGEST_REASON: usize = 64;
const LONGEST_EXPECTATION: usize = 200;
const LONGEST_PLUGIN_MESSAGE: usize = 512;
/// A shorter value would be found in the explanation's own words.
const SHORTEST_REPEAT: usize = 5;

/// Serde's errors that quote what they found.
const SERDE_QUOTES: [&str; 4] = [
    "invalid type",
    "invalid value",
    "invalid length",
    "unknown variant",
];

/// In the server's messages, a value comes after one of these.
const BEFORE_A_VALUE: [&str; 6] = [
    "Invalid value",
    "Unsupported value",
    "Duplicate value",
    ", got ",
    "parsing time",
    "error found in #",
];

/// The problems that a refused apply lists, one to a line, each after the path of its field.
const APPLY_PROBLEMS: [&str; 4] = [
    ": expected ",
    ": duplicate entries for key",
    ": field not declared in schema",
    ": element ",
];

/// How the server refuses a null, which is no content.
const NULL_IS_INVALID: &str = "Invalid value: \"null\"";

/// What the type expected, without what it found.
pub(crate) fn serde_error(error: &serde_json::Error) -> String {
    let whole = error.to_string();
    let text = match whole.rsplit_once(" at line ") {
        Some((text, _position)) => text,
        None => &whole,
    };
    if let Some(problem) = SERDE_QUOTES.iter().find(|start| text.starts_with(**start))
        && let Some((_, expected)) = text.rsplit_once(", expected ")
    {
        let expected = truncated(expected, LONGEST_EXPECTATION);
        return format!("{problem}, expected {expected}");
    }
    // These hold only the parser's own words, or a field's name from the type.
    if !error.is_data() || text.starts_with("missing field `") {
        return text.to_owned();
    }
    "invalid value".to_owned()
}

pub(crate) fn status(status: &Status) -> String {
    with_code(status, &detail(status))
}

fn with_code(status: &Status, detail: &str) -> String {
    let head = format!(
        "{} {}",
        status.code,
        truncated(&status.reason, LONGEST_REASON)
    );
    format!("{}: {}", head.trim_end(), truncated(detail, LONGEST_DETAIL))
}

/// A copy with the same code, reasons and fields, whose messages hold no values.
fn status_without_values(status: &Status) -> Status {
    let mut copy = status.clone();
    copy.message = detail(status);
    for cause in copy.details.iter_mut().flat_map(|it| &mut it.causes) {
        cause.message = if status.code != 422 {
            lines_without_values(&cause.message)
        } else if cause.message.starts_with(NULL_IS_INVALID) {
            cause_message(&cause.message).replacen("Invalid value", NULL_IS_INVALID, 1)
        } else {
            cause_message(&cause.message)
        };
    }
    copy
}

fn detail(status: &Status) -> String {
    // What comes before this quotes the whole object.
    if let Some((_, fields)) = status
        .message
        .rsplit_once("strict decoding error: unknown field ")
    {
        return format!("unknown field {fields}");
    }
    match &status.details {
        Some(details) if status.code == 422 && !details.causes.is_empty() => {
            let causes: Vec<_> = details.causes.iter().map(cause).collect();
            causes.join("; ")
        }
        _ => lines_without_values(&status.message),
    }
}

/// Joins the lines of a message, each cut where a value begins.
fn lines_without_values(message: &str) -> String {
    let mut kept = Vec::new();
    // A value, or the diff after a `Forbidden`, can run over any number of lines.
    let mut may_be_in_a_value = false;
    for line in message.lines() {
        if may_be_in_a_value && !is_apply_problem(line) {
            continue;
        }
        let value_start = BEFORE_A_VALUE
            .iter()
            .filter_map(|words| line.find(words))
            .min();
        may_be_in_a_value |= value_start.is_some() || line.contains("Forbidden: ");
        let line = &line[..value_start.unwrap_or(line.len())];
        // This is how an apply's error quotes a member of a set.
        let line = line.split("[=").next().unwrap_or_default();
        let line = line.trim_start().trim_end_matches([' ', ':', ',']);
        if !line.is_empty() {
            kept.push(line);
        }
    }
    kept.join("; ")
}

fn is_apply_problem(line: &str) -> bool {
    line.starts_with("  .") && APPLY_PROBLEMS.iter().any(|problem| line.contains(problem))
}

fn cause(cause: &StatusCause) -> String {
    joined(&cause.field, &cause_message(&cause.message))
}

fn joined(first: &str, second: &str) -> String {
    let is_one = first.is_empty() || second.is_empty();
    [first, second].join(if is_one { "" } else { ": " })
}

/// It reads `Problem: <value>: explanation`, where the value and the explanation are optional.
fn cause_message(message: &str) -> String {
    let (line, more_lines) = message.split_once('\n').unwrap_or((message, ""));
    let (problem, rest) = line.split_once(": ").unwrap_or((line, ""));
    let explanation = match problem {
        "Invalid value" | "Unsupported value" | "Duplicate value" | "Not found" => {
            after_value(rest)
        }
        _ => rest.to_owned(),
    };
    let first = joined(problem, &explanation);
    // Otherwise the other lines are a diff, or the rest of a value.
    let explanation_goes_on = problem != "Forbidden" && !explanation.is_empty();
    if explanation_goes_on && !more_lines.trim().is_empty() {
        format!("{first}; {}", lines_without_values(more_lines))
    } else {
        first
    }
}

/// What follows the JSON value that `text` begins with. It is empty if the value's end is unclear.
fn after_value(text: &str) -> String {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let Some(Ok(value)) = values.next() else {
        return String::new();
    };
    let rest = &text[values.byte_offset()..];
    // A schema's type error repeats the value at the end.
    let explanation = rest.split(": \"").next().unwrap_or_default();
    let explanation = explanation.trim_start_matches(": ");
    // Other explanations repeat it anywhere.
    match value.as_str() {
        Some(value) if value.len() >= SHORTEST_REPEAT => explanation.replace(value, "..."),
        _ => explanation.to_owned(),
    }
}

/// The server's answer, wherever it is in the chain. `anyhow` hides the `kube::Error`, but not its
/// source.
pub(crate) fn find_status<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a Status> {
    chain(error).find_map(as_status)
}

fn as_status<'a>(link: &'a (dyn std::error::Error + 'static)) -> Option<&'a Status> {
    match link.downcast_ref::<Box<Status>>() {
        Some(boxed) => Some(boxed),
        None => link.downcast_ref(),
    }
}

/// What `kube` says of an exec plugin, if that quotes the plugin's output and so its credentials.
/// Its standard error stays, which kubectl shows too.
fn plugin_failure(error: &AuthError) -> Option<String> {
    match error {
        AuthError::AuthExecRun { cmd, out } => {
            let failure = format!("the exec plugin {cmd} failed with {}", out.status);
            let message = String::from_utf8_lossy(&out.stderr);
            let message = truncated(message.trim(), LONGEST_PLUGIN_MESSAGE);
            Some(joined(&failure, message))
        }
        AuthError::AuthExecParse(_) => {
            Some("the exec plugin's output is not an ExecCredential".to_owned())
        }
        _ => None,
    }
}

/// The links of a chain up to the first error of ours, after which all is redacted already.
fn foreign_links<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    chain(error).take_while(|link| !link.is::<Error>())
}

/// `error`, fit to be the source of one of ours: a report such as `anyhow`'s prints every source.
///
/// If it quotes a value, only the link that does is kept, without the value. The links round it
/// repeat its text, and cannot be changed.
pub(crate) fn source(error: BoxError) -> BoxError {
    let replacement = foreign_links(&*error).find_map(|link| -> Option<BoxError> {
        if let Some(status) = as_status(link) {
            let copy = status_without_values(status);
            return (copy != *status).then(|| kube::Error::Api(copy.boxed()).into());
        }
        if let Some(error) = link.downcast_ref::<serde_json::Error>() {
            let text = serde_error(error);
            let has_value = !error.to_string().starts_with(&text);
            return has_value
                .then(|| kube::Error::SerdeError(serde::de::Error::custom(text)).into());
        }
        let text = plugin_failure(link.downcast_ref()?)?;
        Some(kube::Error::Service(AuthError::AuthExec(text).into()).into())
    });
    replacement.unwrap_or(error)
}

/// A whole chain on one line.
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = String::new();
    for link in chain(error) {
        // `anyhow` hides that an error is ours, but its text shows that it has told the cause.
        if let Some(kube::Error::Api(status)) = link.downcast_ref()
            && text.contains(&with_code(status, &status.message))
        {
            break;
        }
        let part = link.to_string();
        if !text.contains(&part) {
            text = joined(&text, &part);
        }
        // Wrappers print their sources, so the raw text is replaced wherever it stands.
        if let Some(found) = as_status(link) {
            text = text
                .replace(&format!(" ({found:?})"), "")
                .replace(&part, &status(found));
        } else if let Some(found) = link.downcast_ref() {
            text = text.replace(&part, &serde_error(found));
        } else if let Some(failure) = link.downcast_ref().and_then(plugin_failure) {
            text = text.replace(&part, &failure);
            // Its source is the parser's error, which quotes the output again.
            break;
        } else if link.is::<Error>() {
            break;
        }
    }
    truncated(&text, 2 * LONGEST_DETAIL).to_owned()
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            f.write_str(&describe(&*self.error))
        } else {
            self.error.fmt(f)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Failure;

    fn invalid(message: &str) -> kube::Error {
        let causes = json!([{"field": "data.key", "message": message}]);
        let status = json!({"code": 422, "reason": "Invalid", "message": message, "details": {"causes": causes}});
        kube::Error::Api(serde_json::from_value(status).unwrap())
    }

    #[test]
    fn a_refused_value_is_left_out_and_the_explanation_stays() {
        let error = invalid(r#"Invalid value: "hunter2: \"x\"": field is immutable"#);
        assert_eq!(
            describe(&error),
            "ApiError: 422 Invalid: data.key: Invalid value: field is immutable"
        );
        for message in [
            r#"Invalid value: core.Spec{Key:"hunter2"}: no"#,
            r#"Invalid value: "hunter2 x": expected exactly 5 fields, found 2: [hunter2 x]"#,
            "Forbidden: may not change\n- hunter2",
        ] {
            assert!(!describe(&invalid(message)).contains("hunter2"));
        }
    }

    #[test]
    fn every_line_keeps_its_cause_and_loses_its_value() {
        let message = "failed to create typed patch object: errors:\n  \
            .spec.env: duplicate entries for key [name=\"A\"]\n  \
            .spec.port: expected numeric (int or float), got &{hunter2\nhunter2: x\n}\n  \
            .spec.tags: duplicate entries for key [=\"hunter2\"]";
        assert_eq!(
            status(&Status::failure(message, "").with_code(500)),
            "500: failed to create typed patch object: errors; \
             .spec.env: duplicate entries for key [name=\"A\"]; \
             .spec.port: expected numeric (int or float); \
             .spec.tags: duplicate entries for key"
        );
        assert_eq!(
            describe(&invalid(
                "Invalid value: \"hunter2\": too short\nand too plain"
            )),
            "ApiError: 422 Invalid: data.key: Invalid value: too short; and too plain"
        );
    }

    #[test]
    fn wrapping_does_not_bring_the_value_back() {
        let wrapped =
            anyhow::Error::from(invalid(r#"Unsupported value: "hunter2""#)).context("cannot save");
        let text = describe(&*Failure::from(wrapped).error);
        assert_eq!(
            text,
            "cannot save: ApiError: 422 Invalid: data.key: Unsupported value"
        );

        let decoding =
            kube::Error::SerdeError(serde_json::from_str::<u8>(r#""hunter2""#).unwrap_err());
        assert_eq!(
            describe(&decoding),
            "Error deserializing response: invalid type, expected u8"
        );
    }
}
