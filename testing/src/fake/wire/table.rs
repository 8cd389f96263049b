//! Table replies, which `kubectl get` prints.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use jsonpath_rust::JsonPath;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::fake::{
    base::Json,
    kinds::{Column, Kind},
    storage::Object,
};

/// How much of its object a row carries.
#[derive(Clone, Copy)]
pub(super) enum RowObject {
    Nothing,
    Metadata,
    Whole,
}

impl RowObject {
    pub(super) fn parse(include_object: &str) -> Self {
        match include_object {
            "None" => Self::Nothing,
            "Object" => Self::Whole,
            _ => Self::Metadata,
        }
    }
}

pub(super) fn render(
    kind: &Kind,
    objects: &[&Arc<Object>],
    metadata: Value,
    rows: RowObject,
    now: Timestamp,
) -> Vec<u8> {
    let define = |name: &str, data_type: &str, format: &str, priority: i64| {
        json!({
            "name": name, "type": data_type, "format": format,
            "description": "", "priority": priority,
        })
    };
    let mut columns = vec![define("Name", "string", "name", 0)];
    columns.extend(
        kind.columns
            .iter()
            .map(|column| define(&column.name, &column.data_type, "", column.priority)),
    );
    let row = |object: &&Arc<Object>| {
        let mut cells = vec![Value::from(object.name())];
        cells.extend(
            kind.columns
                .iter()
                .map(|column| cell(column, &object.value, now)),
        );
        let mut json = Vec::new();
        match rows {
            RowObject::Nothing => {}
            RowObject::Metadata => object.write_metadata(&mut json),
            RowObject::Whole => object.write(kind, &mut json),
        }
        json!({"cells": cells, "object": serde_json::from_slice::<Value>(&json).ok()})
    };
    let rows: Vec<_> = objects.iter().map(row).collect();
    json!({
        "kind": "Table", "apiVersion": "meta.k8s.io/v1", "metadata": metadata,
        "columnDefinitions": columns, "rows": rows,
    })
    .to_string()
    .into_bytes()
}

fn cell(column: &Column, object: &Value, now: Timestamp) -> Value {
    let found = object
        .query(&standard_path(&column.json_path))
        .unwrap_or_default();
    match (found.first().copied(), column.data_type.as_str()) {
        (None | Some(Value::Null), _) => Value::Null,
        (Some(time), "date") => match time.text().parse::<Timestamp>() {
            Ok(time) => age(now.as_second() - time.as_second()).into(),
            Err(_) => "<invalid>".into(),
        },
        (Some(value), "string") if !value.is_string() => value.to_string().into(),
        (Some(value), _) => value.clone(),
    }
}

/// Kubernetes lets a key such as `app\.example\.com/part-of` follow a dot, whereas RFC 9535 wants
/// it in brackets.
fn standard_path(path: &str) -> String {
    static ODD_KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""[^"]*"|'[^']*'|\.(\w*(?:\\\.|[-/])(?:\\\.|[-/\w])*)"#)
            .expect("the pattern is valid")
    });
    let bracket = |found: &Captures<'_>| match found.get(1) {
        Some(key) => format!("['{}']", key.as_str().replace('\\', "")),
        // Quoted text is matched only so that it is skipped.
        None => found[0].to_owned(),
    };
    format!("${}", ODD_KEY.replace_all(path, bracket))
}

fn age(seconds: i64) -> String {
    match seconds {
        ..120 => format!("{}s", seconds.max(0)),
        120..10_800 => format!("{}m", seconds / 60),
        10_800..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_read_odd_keys_and_leave_quoted_text_alone() {
        let object =
            json!({"labels": {"x.io/part-of": "shop"}, "list": [{"type": "a.b-c", "on": true}]});
        let read = |path| {
            cell(
                &Column::new("", "string", path),
                &object,
                Timestamp::UNIX_EPOCH,
            )
        };
        assert_eq!(read(r".labels.x\.io/part-of"), "shop");
        assert_eq!(read(r#".list[?(@.type=="a.b-c")].on"#), "true");
        assert_eq!(read(".list[[["), Value::Null);
    }
}
