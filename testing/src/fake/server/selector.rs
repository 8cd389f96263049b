//! Which objects a list, a watch or a collection delete is about: namespace, labels and fields.

use serde_json::Value;

use super::{Kind, Object};
use crate::fake::{
    failure::Failure,
    json::{Json, lookup},
    rules::names,
};

pub(crate) struct Selector {
    namespace: String,
    labels: Vec<Requirement>,
    fields: Vec<Requirement>,
}

struct Requirement {
    key: String,
    /// Spelled as in `matchExpressions`.
    operator: &'static str,
    values: Vec<String>,
}

impl Selector {
    pub(crate) fn parse(
        kind: &Kind,
        namespace: &str,
        labels: &str,
        fields: &str,
    ) -> Result<Self, Failure> {
        let malformed =
            |term: &str| Failure::new(400, format!("unable to parse requirement: {term:?}"));
        let labels = terms(labels)
            .into_iter()
            .map(|term| label(term).ok_or_else(|| malformed(term)));
        let fields = terms(fields)
            .into_iter()
            .filter(|term| !term.is_empty())
            .map(|term| field(kind, term));
        Ok(Self {
            namespace: namespace.into(),
            labels: labels.collect::<Result<_, _>>()?,
            fields: fields.collect::<Result<_, _>>()?,
        })
    }

    /// Whether it selects by anything but the namespace.
    pub(crate) fn filters(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    pub(crate) fn matches(&self, object: &Object) -> bool {
        let holds = |r: &Requirement, actual| {
            requirement_holds(r.operator, r.values.iter().map(String::as_str), actual)
        };
        (self.namespace.is_empty() || self.namespace == object.namespace())
            && self
                .labels
                .iter()
                .all(|r| holds(r, object.metadata()["labels"][&r.key].as_str()))
            && self.fields.iter().all(|r| {
                let actual = match lookup(&object.value, &r.key) {
                    Value::Null if matches!(&*r.key, "spec.unschedulable" | "spec.hostNetwork") => {
                        "false".into()
                    }
                    value @ (Value::Null | Value::String(_)) => value.text().to_owned(),
                    value => value.to_string(),
                };
                requirement_holds(
                    r.operator,
                    r.values.iter().map(String::as_str),
                    Some(&actual),
                )
            })
    }
}

/// Evaluates one entry of `matchExpressions` on a value that may be absent.
pub(crate) fn requirement_holds<'a>(
    operator: &str,
    mut values: impl Iterator<Item = &'a str>,
    actual: Option<&str>,
) -> bool {
    let number = |text: Option<&str>| text?.parse::<i64>().ok();
    match operator {
        "In" => values.any(|value| Some(value) == actual),
        "NotIn" => values.all(|value| Some(value) != actual),
        "Exists" => actual.is_some(),
        "DoesNotExist" => actual.is_none(),
        "Gt" => number(actual)
            .zip(number(values.next()))
            .is_some_and(|(actual, bound)| actual > bound),
        "Lt" => number(actual)
            .zip(number(values.next()))
            .is_some_and(|(actual, bound)| actual < bound),
        _ => false,
    }
}

/// Splits at the commas that are neither escaped nor in parentheses.
fn terms(selector: &str) -> Vec<&str> {
    if selector.trim().is_empty() {
        return Vec::new();
    }
    let (mut in_set, mut escaped) = (false, false);
    let separates = |c: char| {
        let separates = c == ',' && !in_set && !escaped;
        in_set = c == '(' || (in_set && c != ')');
        escaped = c == '\\' && !escaped;
        separates
    };
    selector.split(separates).map(str::trim).collect()
}

fn label(term: &str) -> Option<Requirement> {
    const SIGNS: [(&str, &str); 5] = [
        ("!=", "NotIn"),
        ("==", "In"),
        ("=", "In"),
        (">", "Gt"),
        ("<", "Lt"),
    ];
    let (key, operator, values) = if let Some((head, set)) = term.split_once('(') {
        let (key, word) = head.trim_end().split_once(char::is_whitespace)?;
        let operator = match word.trim() {
            "in" => "In",
            "notin" => "NotIn",
            _ => return None,
        };
        (key, operator, set.strip_suffix(')')?.split(',').collect())
    } else if let Some(((key, value), operator)) = SIGNS
        .iter()
        .find_map(|(s, op)| Some((term.split_once(s)?, *op)))
    {
        (key, operator, vec![value])
    } else if let Some(key) = term.strip_prefix('!') {
        (key, "DoesNotExist", Vec::new())
    } else {
        (term, "Exists", Vec::new())
    };
    let values: Vec<String> = values
        .into_iter()
        .map(|value| value.trim().into())
        .collect();
    let numeric = matches!(operator, "Gt" | "Lt");
    let fits = |value: &String| {
        if numeric {
            value.parse::<i64>().is_ok()
        } else {
            names::is_label_value(value)
        }
    };
    (names::is_qualified(key.trim()) && values.iter().all(fits)).then(|| Requirement {
        key: key.trim().into(),
        operator,
        values,
    })
}

fn field(kind: &Kind, term: &str) -> Result<Requirement, Failure> {
    let ((label, value), operator) = [("!=", "NotIn"), ("==", "In"), ("=", "In")]
        .iter()
        .find_map(|(sign, operator)| Some((term.split_once(sign)?, *operator)))
        .ok_or_else(|| Failure::new(400, format!("invalid selector: can't understand {term:?}")))?;
    let key = match kind.selectable.iter().find(|(known, _)| known == label) {
        Some((_, path)) => path,
        None if matches!(label, "metadata.name" | "metadata.namespace") => label,
        None => {
            return Err(Failure::new(
                400,
                format!("field label not supported: {label}"),
            ));
        }
    };
    let value = value
        .replace("\\,", ",")
        .replace("\\=", "=")
        .replace("\\\\", "\\");
    Ok(Requirement {
        key: key.into(),
        operator,
        values: vec![value],
    })
}
