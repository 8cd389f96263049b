//! Custom resources: the kinds that a CRD defines.

use std::sync::Arc;

use serde_json::Value;

use super::{Column, Conversion, Converter, Form, Kind, ScalePaths, kind::SelectableField, rbac};
use crate::fake::{
    base::{Json, names},
    schema::Schema,
};

/// One kind for each API version that the CRD serves.
pub(crate) fn defined_by(crd: &Value, converter: &Arc<Converter>) -> Vec<Arc<Kind>> {
    let versions = crd["spec"]["versions"].items();
    let Some(stored) = versions.iter().find(|version| version["storage"] == true) else {
        return Vec::new();
    };
    let compile =
        |version: &Value| Arc::new(Schema::compile(&version["schema"]["openAPIV3Schema"]));
    let stored_schema = compile(stored);
    let define = |version: &Value| {
        let is_alike = version["schema"] == stored["schema"];
        let conversion =
            if crd["spec"]["conversion"]["strategy"] == "Webhook" && version["storage"] != true {
                Some(Conversion::Webhook {
                    converter: converter.clone(),
                    stored_as: format!("{}/{}", crd["spec"]["group"].text(), stored["name"].text()),
                    stored_schema: stored_schema.clone(),
                })
            } else {
                (!is_alike).then(|| Conversion::Schema(stored_schema.clone()))
            };
        let schema = if is_alike {
            stored_schema.clone()
        } else {
            compile(version)
        };
        Arc::new(Kind {
            conversion,
            ..kind(crd, version, schema)
        })
    };
    let mut served: Vec<_> = versions
        .iter()
        .filter(|version| version["served"] == true)
        .map(define)
        .collect();
    // As among the built-in kinds, the stored version comes first.
    served.sort_by_key(|kind| kind.conversion.is_some());
    served
}

fn kind(crd: &Value, version: &Value, schema: Arc<Schema>) -> Kind {
    let spec = &crd["spec"];
    let given = &spec["names"];
    let api_version = format!("{}/{}", spec["group"].text(), version["name"].text());
    // A kind in the group of the roles is named and updated as they are.
    let is_like_roles = spec["group"] == rbac::GROUP;
    Kind {
        singular: given["singular"].text().into(),
        short_names: strings(&given["shortNames"]),
        categories: strings(&given["categories"]),
        namespaced: spec["scope"] == "Namespaced",
        has_status: version["subresources"]["status"].is_object(),
        has_generation: true,
        scale: version["subresources"].get("scale").map(scale_paths),
        update_creates: is_like_roles,
        update_needs_resource_version: true,
        // A write of the status leaves the metadata as it is too, but its manager can come to own some.
        status_ignores: &["spec"],
        name_syntax: if is_like_roles {
            names::PATH_SEGMENT
        } else {
            names::SUBDOMAIN
        },
        collection: crd["metadata"]["name"].text().into(),
        selectable: selectable_fields(version),
        columns: columns(version),
        deprecation: deprecation(spec, version),
        ..Kind::named(
            &api_version,
            given["kind"].text(),
            given["plural"].text().into(),
            Form::Custom(schema),
        )
    }
}

fn scale_paths(scale: &Value) -> ScalePaths {
    let path = |key: &str| scale[key].text().trim_start_matches('.').to_owned();
    ScalePaths {
        wanted: path("specReplicasPath"),
        actual: path("statusReplicasPath"),
        selector: path("labelSelectorPath"),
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
