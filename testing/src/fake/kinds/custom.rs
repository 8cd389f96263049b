//! Custom resources: the kinds that a CRD defines, and the strategy that follows their schema.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Column, Form, Kind,
    kind::SelectableField,
    rbac,
    strategy::{NameRule, Strategy},
};
use crate::fake::{
    base::{Causes, Json},
    schema::Schema,
};

struct CustomResource {
    schema: Arc<Schema>,
    /// A kind in the group of the roles is named and updated as they are.
    in_rbac_group: bool,
}

impl Strategy for CustomResource {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        self.schema.fill_defaults(value);
        Ok(())
    }

    fn update_creates(&self) -> bool {
        self.in_rbac_group
    }

    fn update_needs_resource_version(&self) -> bool {
        true
    }

    fn name_rule(&self) -> NameRule {
        if self.in_rbac_group {
            NameRule::PathSegment
        } else {
            NameRule::Subdomain
        }
    }

    fn validate(&self, old: Option<&Value>, new: &Value, causes: &mut Causes) {
        self.schema.validate(new, old, &String::new, causes);
    }
}

/// One kind for each API version that the CRD serves.
pub(crate) fn defined_by(crd: &Value) -> impl Iterator<Item = Arc<Kind>> {
    let versions = crd["spec"]["versions"].items().iter();
    versions
        .filter(|version| version["served"] == true)
        .map(|version| Arc::new(kind(crd, version)))
}

fn kind(crd: &Value, version: &Value) -> Kind {
    let spec = &crd["spec"];
    let names = &spec["names"];
    let group = spec["group"].text();
    let schema = Arc::new(Schema::compile(&version["schema"]["openAPIV3Schema"]));
    Kind {
        group: group.into(),
        version: version["name"].text().into(),
        api_version: format!("{group}/{}", version["name"].text()),
        kind: names["kind"].text().into(),
        plural: names["plural"].text().into(),
        singular: names["singular"].text().into(),
        short_names: strings(&names["shortNames"]),
        categories: strings(&names["categories"]),
        namespaced: spec["scope"] == "Namespaced",
        has_status: version["subresources"]["status"].is_object(),
        has_generation: true,
        collection: crd["metadata"]["name"].text().into(),
        renames: &[],
        selectable: selectable_fields(version),
        columns: columns(version),
        form: Form::Custom(schema.clone()),
        strategy: Box::new(CustomResource {
            schema,
            in_rbac_group: group == rbac::GROUP,
        }),
        deprecation: deprecation(spec, version),
    }
}

fn strings(list: &Value) -> Vec<String> {
    list.items().iter().map(|item| item.text().into()).collect()
}

fn selectable_fields(version: &Value) -> Vec<SelectableField> {
    let fields = version["selectableFields"].items().iter();
    fields
        .map(|field| SelectableField::at(field["jsonPath"].text().trim_start_matches('.')))
        .collect()
}

fn columns(version: &Value) -> Vec<Column> {
    let columns = version["additionalPrinterColumns"].items();
    if columns.is_empty() {
        return vec![Column::age()];
    }
    let column = |column: &Value| Column {
        name: column["name"].text().into(),
        data_type: column["type"].text().into(),
        json_path: column["jsonPath"].text().into(),
        priority: column["priority"].as_i64().unwrap_or(0),
    };
    columns.iter().map(column).collect()
}

fn deprecation(spec: &Value, version: &Value) -> Option<String> {
    if version["deprecated"] != true {
        return None;
    }
    if let Some(warning) = version["deprecationWarning"].as_str() {
        return Some(warning.to_owned());
    }
    let api_version = format!("{}/{}", spec["group"].text(), version["name"].text());
    Some(format!(
        "{api_version} {} is deprecated",
        spec["names"]["kind"].text()
    ))
}
