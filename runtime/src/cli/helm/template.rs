//! Turns objects into Helm templates.
//!
//! The objects are made as for plain manifests, with a stand-in for each namespace that only Helm
//! knows. A string that needs templating or escaping is swapped for a plain word while the YAML is
//! written, and that word is then replaced in its line.

use serde_json::Value;

use crate::{cli::manifests::to_yaml, error::Result};

/// Stands for the namespace that the chart is installed in.
pub(in crate::cli) const RELEASE_NAMESPACE: &str = "release-namespace-7f3a9c1e";

/// Stands for each of the value `namespaces`. The object or the list item that has it is repeated.
pub(super) const EACH_NAMESPACE: &str = "each-namespace-7f3a9c1e";

const ACTION: &str = "action-7f3a9c1e:";
const SLOT: &str = "slot7f3a9c1e";

/// A value that Helm computes as the JSON of `pipeline`.
pub(super) fn computed(pipeline: &str) -> Value {
    Value::String(format!("{ACTION}{{{{ {pipeline} | toJson }}}}"))
}

/// YAML documents, each after a `---`.
pub(super) fn render(objects: &[Value]) -> Result<String> {
    let mut template = String::new();
    for object in objects {
        let is_repeated = object["metadata"]["namespace"] == EACH_NAMESPACE;
        let mut slots = Vec::new();
        let plain = with_slots(object, &mut slots);
        let mut document = "---\n".to_owned();
        for line in to_yaml(&[plain])?.split_inclusive('\n') {
            let line = fill(line, &slots);
            if line.contains(EACH_NAMESPACE) && !is_repeated {
                document += &for_each_namespace(&line);
            } else {
                document += &line;
            }
        }
        if is_repeated {
            document = for_each_namespace(&document);
        }
        template += &document;
    }
    Ok(template.replace(RELEASE_NAMESPACE, "{{ $.Release.Namespace }}"))
}

fn for_each_namespace(lines: &str) -> String {
    // The chart's schema allows only names of namespaces here, so they need no escaping.
    let lines = lines.replace(EACH_NAMESPACE, "{{ . }}");
    format!("{{{{- range uniq $.Values.namespaces }}}}\n{lines}{{{{- end }}}}\n")
}

fn with_slots(value: &Value, slots: &mut Vec<String>) -> Value {
    match value {
        Value::String(text) => Value::String(slot(text, slots)),
        Value::Array(items) => items.iter().map(|item| with_slots(item, slots)).collect(),
        Value::Object(fields) => {
            let fields = fields.iter();
            fields
                .map(|(key, value)| (slot(key, slots), with_slots(value, slots)))
                .collect()
        }
        _ => value.clone(),
    }
}

/// `text` itself, or a word that stands for it.
fn slot(text: &str, slots: &mut Vec<String>) -> String {
    // Helm deletes `<no value>` from what it has rendered.
    let special = [RELEASE_NAMESPACE, EACH_NAMESPACE, "{{", "<no value>"];
    if !special.iter().any(|part| text.contains(part)) {
        return text.to_owned();
    }
    slots.push(match text.strip_prefix(ACTION) {
        Some(action) => action.to_owned(),
        None => quoted(text),
    });
    format!("{SLOT}{}{SLOT}", slots.len() - 1)
}

fn fill(line: &str, slots: &[String]) -> String {
    let mut filled = String::new();
    for (position, part) in line.split(SLOT).enumerate() {
        let number = part.parse::<usize>().ok().filter(|_| position % 2 == 1);
        filled += number
            .and_then(|number| slots.get(number))
            .map_or(part, String::as_str);
    }
    filled
}

/// A YAML string with no character that means something to Helm.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' => quoted.extend(character.escape_default()),
            '{' => quoted += r"\x7b",
            '<' => quoted += r"\x3c",
            ' '..='~' => quoted.push(character),
            _ => quoted += &format!(r"\U{:08x}", u32::from(character)),
        }
    }
    quoted + "\""
}
