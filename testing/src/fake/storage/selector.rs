//! Which objects a list, a watch or a collection delete is about: namespace, labels and fields.

use std::borrow::Cow;

use serde_json::Value;

use super::{Object, Scope, store::Span};
use crate::fake::{
    base::{Failure, Operator, lookup, names},
    kinds::Kind,
};

pub(crate) struct Selector {
    /// `None` selects in all namespaces.
    namespace: Option<String>,
    labels: Vec<Requirement>,
    fields: Vec<Requirement>,
}

struct Requirement {
    /// The key of a label, or the stored path of a field.
    key: String,
    operator: Operator,
    values: Vec<String>,
}

impl Requirement {
    fn holds(&self, actual: Option<&str>) -> bool {
        let values = self.values.iter().map(String::as_str);
        self.operator.holds(values, actual)
    }
}

impl Selector {
    pub(crate) fn parse(
        kind: &Kind,
        scope: Scope<'_>,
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
        let namespace = match scope {
            Scope::All => (!kind.namespaced).then(String::new),
            Scope::Namespace(namespace) => Some(namespace.into()),
        };
        Ok(Self {
            namespace,
            labels: labels.collect::<Result<_, _>>()?,
            fields: fields.collect::<Result<_, _>>()?,
        })
    }

    /// Nothing outside it matches.
    pub(crate) fn span(&self) -> Span {
        let fixed = |path: &str| {
            let mut equalities = self
                .fields
                .iter()
                .filter(|field| matches!(field.operator, Operator::In));
            Some(equalities.find(|field| field.key == path)?.values[0].as_str())
        };
        Span::new(
            self.namespace.as_deref().or(fixed("metadata.namespace")),
            fixed("metadata.name"),
        )
    }

    /// Whether it selects by anything but the namespace.
    pub(crate) fn filters(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    pub(crate) fn matches(&self, object: &Object) -> bool {
        if let Some(namespace) = &self.namespace
            && namespace != object.namespace()
        {
            return false;
        }
        let label_holds =
            |label: &Requirement| label.holds(object.metadata()["labels"][&label.key].as_str());
        let field_holds = |field: &Requirement| field.holds(Some(&field_text(object, &field.key)));
        self.labels.iter().all(label_holds) && self.fields.iter().all(field_holds)
    }
}

/// A field as a selector compares it.
fn field_text<'a>(object: &'a Object, path: &str) -> Cow<'a, str> {
    match lookup(&object.value, path) {
        // An absent field has Go's zero value, and these two are booleans.
        Value::Null if matches!(path, "spec.unschedulable" | "spec.hostNetwork") => "false".into(),
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// Splits at the commas that are neither escaped nor in parentheses.
fn terms(selector: &str) -> Vec<&str> {
    if selector.trim().is_empty() {
        return Vec::new();
    }
    let mut in_set = false;
    let mut escaped = false;
    let separates = |character: char| {
        let separates = character == ',' && !in_set && !escaped;
        match character {
            '(' => in_set = true,
            ')' => in_set = false,
            _ => {}
        }
        escaped = character == '\\' && !escaped;
        separates
    };
    selector.split(separates).map(str::trim).collect()
}

/// A term of the form `key=value`, or with another sign.
struct Comparison<'a> {
    key: &'a str,
    operator: Operator,
    value: &'a str,
}

impl<'a> Comparison<'a> {
    fn split(term: &'a str, sign: &str, operator: Operator) -> Option<Self> {
        let (key, value) = term.split_once(sign)?;
        Some(Self {
            key,
            operator,
            value,
        })
    }

    fn equality(term: &'a str) -> Option<Self> {
        Self::split(term, "!=", Operator::NotIn)
            .or_else(|| Self::split(term, "==", Operator::In))
            .or_else(|| Self::split(term, "=", Operator::In))
    }

    fn any(term: &'a str) -> Option<Self> {
        Self::equality(term)
            .or_else(|| Self::split(term, ">", Operator::Gt))
            .or_else(|| Self::split(term, "<", Operator::Lt))
    }
}

fn label(term: &str) -> Option<Requirement> {
    if let Some((head, set)) = term.split_once('(') {
        let (key, word) = head.trim_end().split_once(char::is_whitespace)?;
        let operator = match word.trim() {
            "in" => Operator::In,
            "notin" => Operator::NotIn,
            _ => return None,
        };
        checked_label(key, operator, set.strip_suffix(')')?.split(','))
    } else if let Some(comparison) = Comparison::any(term) {
        checked_label(comparison.key, comparison.operator, [comparison.value])
    } else if let Some(key) = term.strip_prefix('!') {
        checked_label(key, Operator::DoesNotExist, [])
    } else {
        checked_label(term, Operator::Exists, [])
    }
}

/// `None` if the key or a value is malformed.
fn checked_label<'a>(
    key: &str,
    operator: Operator,
    values: impl IntoIterator<Item = &'a str>,
) -> Option<Requirement> {
    let key = key.trim();
    let values: Vec<String> = values
        .into_iter()
        .map(|value| value.trim().into())
        .collect();
    let fits = |value: &String| match operator {
        Operator::Gt | Operator::Lt => value.parse::<i64>().is_ok(),
        _ => names::is_label_value(value),
    };
    if !names::is_qualified(key) || !values.iter().all(fits) {
        return None;
    }
    Some(Requirement {
        key: key.into(),
        operator,
        values,
    })
}

fn field(kind: &Kind, term: &str) -> Result<Requirement, Failure> {
    let Some(Comparison {
        key: label,
        operator,
        value,
    }) = Comparison::equality(term)
    else {
        let why = format!("invalid selector: can't understand {term:?}");
        return Err(Failure::new(400, why));
    };
    let key = match kind.selectable.iter().find(|field| field.label == label) {
        Some(field) => &field.path,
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
