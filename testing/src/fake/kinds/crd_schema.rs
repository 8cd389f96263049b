//! Validation of the schema in a CRD.

use crate::fake::{
    base::{Causes, Check, Json, Reason},
    schema::{self, Nulls, Pattern, Schema},
};

pub(super) fn validate(root: &Check<'_>) {
    if root.get("type").is_set() && root.value["type"] != "object" {
        root.get("type").invalid("must be object at the root");
    }
    let metadata = root.renamed(
        "properties[metadata]",
        &root.value["properties"]["metadata"],
    );
    if metadata.value["properties"]
        .members()
        .any(|(key, _)| key != "name" && key != "generateName")
    {
        metadata.forbidden("must not specify anything other than name and generateName, but metadata is implicitly specified");
    }
    node(root);
    schema::rules::validate_definitions(root);
}

/// Every node must say its type, or pruning could not know what to keep.
fn node(schema: &Check<'_>) {
    let is = |key: &str| schema.value[key] == true;
    let data_type = schema.get("type");
    if !is("x-kubernetes-int-or-string") && !is("x-kubernetes-preserve-unknown-fields") {
        data_type.required();
    }
    data_type.one_of(&["array", "boolean", "integer", "number", "object", "string"]);
    if data_type.text() == "array" && !schema.value["items"].is_object() {
        schema
            .get("items")
            .refuse(Reason::Required, "must be specified");
    }
    for key in [
        "$ref",
        "patternProperties",
        "definitions",
        "dependencies",
        "additionalItems",
        "id",
    ] {
        schema
            .get(key)
            .forbidden(format_args!("{key} is not supported"));
    }
    if is("uniqueItems") {
        schema
            .get("uniqueItems")
            .forbidden("uniqueItems cannot be set to true");
    }
    if schema.get("properties").is_set() && !is("additionalProperties") {
        schema
            .get("additionalProperties")
            .forbidden("additionalProperties and properties are mutual exclusive");
    }
    if let Some(pattern) = schema.find("pattern")
        && !Pattern::is_valid(pattern.text())
    {
        pattern.invalid("must be a valid regular expression");
    }
    list_type(schema);
    default(schema);
    for key in ["allOf", "anyOf", "oneOf"] {
        for alternative in schema.get(key).items() {
            // This one pair of types is how `x-kubernetes-int-or-string` used to be spelled.
            if !is("x-kubernetes-int-or-string") {
                only_validates(&alternative);
            }
        }
    }

    schema
        .get("properties")
        .entries()
        .for_each(|(_, property)| node(&property));
    for key in ["items", "additionalProperties"] {
        if schema.value[key].is_object() {
            node(&schema.get(key));
        }
    }
}

/// An alternative may restrict values, but not describe them.
fn only_validates(schema: &Check<'_>) {
    for key in [
        "type",
        "default",
        "description",
        "nullable",
        "additionalProperties",
    ] {
        schema.get(key).forbidden("must be empty to be structural");
    }
    schema
        .get("properties")
        .entries()
        .for_each(|(_, property)| only_validates(&property));
}

fn list_type(schema: &Check<'_>) {
    let (list_type, keys) = (
        schema.get("x-kubernetes-list-type"),
        schema.get("x-kubernetes-list-map-keys"),
    );
    list_type.one_of(&["atomic", "set", "map"]);
    if list_type.is_set() && schema.value["type"] != "array" {
        schema
            .get("type")
            .invalid("must be array if x-kubernetes-list-type is specified");
    }
    if list_type.text() != "map" {
        return keys.forbidden("must be empty if x-kubernetes-list-type is not map");
    }
    let item = &schema.value["items"];
    for key in keys.required().value.items() {
        let property = &item["properties"][key.text()];
        if property.is_null() {
            keys.invalid("entries must all be names of item properties");
        } else if property["default"].is_null() && !item["required"].items().contains(key) {
            let path = format!("items.properties[{}].default", key.text());
            let why = "this property is in x-kubernetes-list-map-keys, so it must have a default or be a required property";
            schema
                .renamed(&path, property)
                .refuse(Reason::Required, why);
        }
    }
}

fn default(source: &Check<'_>) {
    let default = source.get("default");
    if default.value.is_null() {
        return;
    }
    let schema = Schema::compile(source.value);
    let (mut value, mut unknown, causes) = (default.value.clone(), Vec::new(), Causes::default());
    schema.prune(&mut value, &String::new, Nulls::Keep, &mut unknown);
    schema.validate(&value, None, &|| "default".into(), &causes);
    if !unknown.is_empty() || !causes.is_empty() {
        default.invalid("must fit the schema, and have no unknown fields");
    }
}
