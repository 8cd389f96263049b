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
