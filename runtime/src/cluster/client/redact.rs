//! Error text without an object's content. Serde and the API server both quote the values that they
//! refuse.

use kube::core::{Status, response::StatusCause};

use crate::error::{Error, chain, truncated};

const LONGEST: usize = 1024;

/// What the type expected, without what it found.
pub(crate) fn serde_error(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = text
        .rsplit_once(" at line ")
        .map_or(&*text, |(text, _)| text);
    let quoting = [
        "invalid type",
        "invalid value",
        "invalid length",
        "unknown variant",
    ];
    match (
        quoting.iter().find(|start| text.starts_with(**start)),
        text.rsplit_once(", expected "),
    ) {
        (Some(start), Some((_, expected))) => {
            format!("{start}, expected {}", truncated(expected, 200))
        }
        // These hold only the parser's own words, or a field's name from the type.
        _ if !error.is_data() || text.starts_with("missing field `") => text.to_owned(),
        _ => "invalid value".to_owned(),
    }
}

pub(crate) fn status(status: &Status) -> String {
    let causes = status
        .details
        .as_ref()
        .map_or(&[][..], |details| &details.causes);
    let detail = if let Some((_, fields)) = status
        .message
        .rsplit_once("strict decoding error: unknown field ")
    {
        // What comes before this quotes the whole object.
        format!("unknown field {fields}")
    } else if status.code == 422 && !causes.is_empty() {
        causes.iter().map(cause).collect::<Vec<_>>().join("; ")
    } else {
        let line = status.message.lines().next().unwrap_or_default();
        let quotes = [
            "Invalid value",
            "Unsupported value",
            ", got ",
            "parsing time",
            "error found in #",
        ];
        let end = quotes
            .iter()
            .filter_map(|quote| line.find(quote))
            .min()
            .unwrap_or(line.len());
        line[..end].trim_end_matches([' ', ':', ',']).to_owned()
    };
    let head = format!("{} {}", status.code, truncated(&status.reason, 64));
    format!("{}: {}", head.trim_end(), truncated(&detail, LONGEST))
}

/// A cause reads `Problem: <value>: explanation`, where the value and the explanation are optional.
fn cause(cause: &StatusCause) -> String {
    let line = cause.message.lines().next().unwrap_or_default();
    let (problem, rest) = line.split_once(": ").unwrap_or((line, ""));
    let explanation = if matches!(
        problem,
        "Invalid value" | "Unsupported value" | "Duplicate value" | "Not found"
    ) {
        let mut values =
            serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
        let after_value = values
            .next()
            .and_then(Result::ok)
            .map_or("", |_| &rest[values.byte_offset()..]);
        // A schema's type error repeats the value at the end.
        after_value
            .split(": \"")
            .next()
            .unwrap_or_default()
            .trim_start_matches(": ")
    } else {
        rest
    };
    [&*cause.field, problem, explanation]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(": ")
}

/// The server's answer, wherever it is in the chain. `anyhow` hides the `kube::Error`, but not its
/// source.
pub(crate) fn find_status<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a Status> {
    chain(error).find_map(|link| {
        link.downcast_ref::<Box<Status>>()
            .map(|status| &**status)
            .or(link.downcast_ref())
    })
}

/// A whole chain on one line.
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = String::new();
    for link in chain(error) {
        let part = link.to_string();
        if !text.contains(&part) {
            text += if text.is_empty() { "" } else { ": " };
            text += &part;
        }
        if link.is::<Error>() {
            break;
        }
    }
    // Wrappers print their sources, so the raw text is replaced wherever it stands.
    if let Some(found) = find_status(error) {
        text = text
            .replace(&format!(" ({found:?})"), "")
            .replace(&found.to_string(), &status(found));
    }
    if let Some(found) = chain(error).find_map(|link| link.downcast_ref::<serde_json::Error>()) {
        text = text.replace(&found.to_string(), &serde_error(found));
    }
    truncated(&text, 2 * LONGEST).to_owned()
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
            "Forbidden: may not change\n- hunter2",
        ] {
            assert!(!describe(&invalid(message)).contains("hunter2"));
        }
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
