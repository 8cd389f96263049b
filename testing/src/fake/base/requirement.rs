//! One requirement of a selector, in a query or in `matchExpressions`.

use std::cmp::Ordering;

use serde_json::Value;

use super::Json;

#[derive(Clone, Copy)]
pub(crate) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Operator {
    /// Whether `actual`, which may be absent, stands in this relation to `values`.
    pub(crate) fn holds<'a>(
        self,
        mut values: impl Iterator<Item = &'a str>,
        actual: Option<&str>,
    ) -> bool {
        match self {
            Self::In => values.any(|value| Some(value) == actual),
            Self::NotIn => values.all(|value| Some(value) != actual),
            Self::Exists => actual.is_some(),
            Self::DoesNotExist => actual.is_none(),
            Self::Gt => compare(actual, values.next()) == Some(Ordering::Greater),
            Self::Lt => compare(actual, values.next()) == Some(Ordering::Less),
        }
    }
}

/// `None` unless both are integers.
fn compare(actual: Option<&str>, bound: Option<&str>) -> Option<Ordering> {
    let actual: i64 = actual?.parse().ok()?;
    let bound: i64 = bound?.parse().ok()?;
    Some(actual.cmp(&bound))
}

/// Evaluates one entry of `matchExpressions` on a value that may be absent.
pub(crate) fn expression_holds(expression: &Value, actual: Option<&str>) -> bool {
    let operator = match expression["operator"].text() {
        "In" => Operator::In,
        "NotIn" => Operator::NotIn,
        "Exists" => Operator::Exists,
        "DoesNotExist" => Operator::DoesNotExist,
        "Gt" => Operator::Gt,
        "Lt" => Operator::Lt,
        _ => return false,
    };
    let values = expression["values"].items().iter().map(Json::text);
    operator.holds(values, actual)
}

/// Whether a `LabelSelector` selects an object with these labels. An empty one selects all.
pub(crate) fn selects(selector: &Value, labels: &Value) -> bool {
    let holds = |expression: &Value| {
        expression_holds(expression, labels[expression["key"].text()].as_str())
    };
    let mut wanted = selector["matchLabels"].members();
    wanted.all(|(key, value)| labels[key] == *value)
        && selector["matchExpressions"].items().iter().all(holds)
}

/// A `LabelSelector` as a query spells it.
pub(crate) fn selector_text(selector: &Value) -> String {
    let labels = selector["matchLabels"].members();
    let mut terms: Vec<_> = labels
        .map(|(key, value)| (key.as_str(), format!("{key}={}", value.text())))
        .collect();
    for expression in selector["matchExpressions"].items() {
        let key = expression["key"].text();
        let mut values: Vec<_> = expression["values"]
            .items()
            .iter()
            .map(Json::text)
            .collect();
        values.sort_unstable();
        let term = match expression["operator"].text() {
            "Exists" => key.to_owned(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        };
        terms.push((key, term));
    }
    terms.sort_by_key(|(key, _)| *key);
    let terms: Vec<_> = terms.into_iter().map(|(_, term)| term).collect();
    terms.join(",")
}
