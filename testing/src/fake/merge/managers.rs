//! Field ownership: who set which field, and what server-side apply does about it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json};

use super::{ListType, Shape, fields::Fields, list_keys};
use crate::fake::{failure::Failure, json::Json};

/// One entry of `managedFields`.
#[derive(Clone)]
pub(crate) struct Manager {
    name: String,
    applied: bool,
    status: bool,
    api_version: String,
    time: String,
    fields: Arc<Fields>,
}

impl Manager {
    fn id(&self) -> (&str, bool, bool) {
        (&self.name, self.applied, self.status)
    }

    /// Compares without the times, which a write that changes nothing else must not refresh.
    pub(crate) fn same_ownership(a: &[Self], b: &[Self]) -> bool {
        a.len() == b.len()
            && a.iter()
                .all(|a| b.iter().any(|b| a.id() == b.id() && a.fields == b.fields))
    }

    pub(crate) fn sort(managers: &mut [Self]) {
        managers.sort_by(|a, b| (!a.applied, &a.time, a.id()).cmp(&(!b.applied, &b.time, b.id())));
    }

    /// Ends the ownership of the fields that `new` no longer has.
    pub(crate) fn without_removed(
        mut managers: Vec<Self>,
        old: &Value,
        new: &Value,
        shape: Shape<'_>,
    ) -> Vec<Self> {
        disown(&mut managers, &Fields::diff(old, new, shape).1);
        managers
    }
}

fn disown(managers: &mut Vec<Manager>, fields: &Fields) {
    managers.retain_mut(|manager| {
        if !manager.fields.shared_paths(fields).is_empty() {
            Arc::make_mut(&mut manager.fields).subtract(fields);
        }
        !manager.fields.is_empty()
    });
}

impl Serialize for Manager {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("manager", &self.name)?;
        map.serialize_entry("operation", if self.applied { "Apply" } else { "Update" })?;
        map.serialize_entry("apiVersion", &self.api_version)?;
        if !self.time.is_empty() {
            map.serialize_entry("time", &self.time)?;
        }
        map.serialize_entry("fieldsType", "FieldsV1")?;
        map.serialize_entry("fieldsV1", &*self.fields)?;
        if self.status {
            map.serialize_entry("subresource", "status")?;
        }
        map.end()
    }
}

/// Takes `managedFields` out of a submitted object. `None` leaves the stored entries in force.
pub(crate) fn take_managers(value: &mut Value) -> Option<Vec<Manager>> {
    let entries = value.get_mut("metadata")?.unset("managedFields")?;
    if entries == json!([]) || entries == json!([{}]) {
        return Some(Vec::new());
    }
    let parse = |entry: &Value| {
        matches!(entry["operation"].text(), "Apply" | "Update").then(|| Manager {
            name: entry["manager"].text().into(),
            applied: entry["operation"] == "Apply",
            status: entry["subresource"] == "status",
            api_version: entry["apiVersion"].text().into(),
            time: entry["time"]
                .text()
                .parse::<jiff::Timestamp>()
                .map(|time| time.to_string())
                .unwrap_or_default(),
            fields: Arc::new(Fields::parse(&entry["fieldsV1"]).ownable()),
        })
    };
    entries
        .items()
        .iter()
        .map(parse)
        .collect::<Option<Vec<_>>>()
        .filter(|managers| !managers.is_empty())
}

/// The manager behind one write.
pub(crate) struct Editor<'a> {
    pub(crate) name: &'a str,
    pub(crate) api_version: &'a str,
    pub(crate) status: bool,
    pub(crate) time: String,
    pub(crate) shape: Shape<'a>,
}

impl Editor<'_> {
    fn entry(&self, applied: bool, fields: Fields) -> Manager {
        Manager {
            name: self.name.into(),
            applied,
            status: self.status,
            api_version: self.api_version.into(),
            time: self.time.clone(),
            fields: Arc::new(fields),
        }
    }

    fn take_own(&self, managers: &mut Vec<Manager>, applied: bool) -> Option<Manager> {
        let index = managers
            .iter()
            .position(|manager| manager.id() == (self.name, applied, self.status))?;
        Some(managers.remove(index))
    }

    /// Any write but an apply: it takes over whatever it changes.
    pub(crate) fn update(
        &self,
        mut managers: Vec<Manager>,
        old: &Value,
        new: &Value,
    ) -> Vec<Manager> {
        let (changed, removed) = Fields::diff(old, new, self.shape);
        let mut changed = changed.ownable();
        disown(&mut managers, &removed);
        if !changed.is_empty() {
            disown(&mut managers, &changed);
            if let Some(own) = self.take_own(&mut managers, false) {
                changed.add(&own.fields);
            }
            managers.push(self.entry(false, changed));
        }
        managers
    }

    /// Merges `config` into `live`, and removes what this manager alone had applied and now leaves out.
    pub(crate) fn apply(
        &self,
        managers: &[Manager],
        live: &Value,
        config: &Value,
        force: bool,
    ) -> Result<(Value, Vec<Manager>), Failure> {
        list_keys::check(config, self.shape)?;
        let mut others = managers.to_vec();
        let previous = self.take_own(&mut others, true);
        let claimed = Fields::claimed(config, self.shape).ownable();
        let mut merged = live.clone();
        merge(&mut merged, config, self.shape);
        if let Some(previous) = previous.filter(|previous| *previous.fields != claimed) {
            let mut kept = claimed.clone();
            others.iter().for_each(|other| kept.add(&other.fields));
            kept.children.entry("f:metadata".into()).or_default();
            previous.fields.remove_from(&mut merged, self.shape, &kept);
        }

        let (changed, removed) = Fields::diff(live, &merged, self.shape);
        if !force {
            check_conflicts(&others, &changed)?;
        }
        disown(&mut others, &changed);
        disown(&mut others, &removed);
        if !claimed.is_empty() {
            others.push(self.entry(true, claimed));
        }
        Ok((merged, others))
    }
}

fn check_conflicts(others: &[Manager], changed: &Fields) -> Result<(), Failure> {
    let mut causes = Vec::new();
    for other in others {
        let subresource = if other.status {
            " with subresource \"status\""
        } else {
            ""
        };
        let using = if other.applied {
            String::new()
        } else {
            format!(" using {}", other.api_version)
        };
        let message = format!("conflict with {:?}{subresource}{using}", other.name);
        let paths = other.fields.shared_paths(changed).into_iter();
        causes.extend(paths.map(
            |path| json!({"reason": "FieldManagerConflict", "message": message, "field": path}),
        ));
    }
    if causes.is_empty() {
        return Ok(());
    }
    let lines: Vec<_> = causes
        .iter()
        .map(|c| format!("{}: {}", c["message"].text(), c["field"].text()))
        .collect();
    let plural = if lines.len() == 1 { "" } else { "s" };
    let message = format!(
        "Apply failed with {} conflict{plural}: {}",
        lines.len(),
        lines.join("\n")
    );
    Err(Failure::new(409, message).detail("causes", causes))
}

fn merge(live: &mut Value, config: &Value, shape: Shape<'_>) {
    match config {
        Value::Object(members) if !shape.is_atomic() => {
            if !live.is_object() {
                *live = json!({});
            }
            for (key, member) in members {
                merge(live.at(key), member, shape.member(key));
            }
        }
        Value::Array(items) if shape.list_type() != ListType::Atomic => {
            *live = merge_items(live.take(), items, shape)
        }
        // Null claims a container without saying anything about what is in it.
        Value::Null if live.is_object() && !shape.is_atomic() => {}
        Value::Null if live.is_array() && shape.list_type() != ListType::Atomic => {}
        _ => *live = config.clone(),
    }
}

/// The applied items come out in their own order, and the others stay between them where they were.
fn merge_items(live: Value, config: &[Value], shape: Shape<'_>) -> Value {
    let list = shape.list_type();
    let ids = config
        .iter()
        .map(|item| shape.item_id(&list, item).unwrap_or_default());
    let position: BTreeMap<_, _> = ids.zip(0..).collect();
    let mut applied = vec![Value::Null; config.len()];
    let mut foreign = vec![Vec::new(); config.len() + 1];
    let mut after = 0;
    for item in if let Value::Array(items) = live {
        items
    } else {
        Vec::new()
    } {
        match shape.item_id(&list, &item).and_then(|id| position.get(&id)) {
            Some(&index) => (applied[index], after) = (item, after.max(index + 1)),
            None => foreign[after].push(item),
        }
    }
    let mut foreign = foreign.into_iter();
    let mut merged = foreign.next().unwrap_or_default();
    for ((mut item, config), following) in applied.into_iter().zip(config).zip(foreign) {
        merge(&mut item, config, shape.item());
        merged.push(item);
        merged.extend(following);
    }
    merged.into()
}
