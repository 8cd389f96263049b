//! Checks that each item of an applied list has a key of its own, which merging depends on.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Shape, fields::spell};
use crate::fake::base::{Failure, FieldPath, Json};

pub(super) const MISSING_KEY: &str = "associative list with keys has an element that omits its key";

/// The refusal has a line for each key that is missing or repeated.
pub(super) fn check(config: &Value, shape: Shape<'_>) -> Result<(), Failure> {
    let mut problems = Vec::new();
    find_problems(config, shape, &String::new, &mut problems);
    refuse_untyped(&problems)
}

/// Fails if an applied configuration has any problem with its schema.
pub(crate) fn refuse_untyped(problems: &[String]) -> Result<(), Failure> {
    let why = match problems {
        [] => return Ok(()),
        [only] => only.clone(),
        several => format!("errors:\n  {}", several.join("\n  ")),
    };
    Err(Failure::unclassified(format!(
        "failed to create typed patch object: {why}"
    )))
}

fn find_problems(value: &Value, shape: Shape<'_>, path: FieldPath<'_>, problems: &mut Vec<String>) {
    for (key, member) in value.members() {
        find_problems(
            member,
            shape.member(key),
            &|| format!("{}.{key}", path()),
            problems,
        );
    }
    let mut seen = BTreeSet::new();
    for (index, item) in value.items().iter().enumerate() {
        if !shape.is_granular(value) {
            find_problems(
                item,
                shape.item(),
                &|| format!("{}[{index}]", path()),
                problems,
            );
            continue;
        }
        let id = shape.item_id(item);
        if id == "k:{}" {
            problems.push(format!("{}: element {index}: {MISSING_KEY}", path()));
        } else if !seen.insert(id.clone()) {
            problems.push(format!(
                "{}: duplicate entries for key {}",
                path(),
                spell(&id)
            ));
        }
        find_problems(item, shape.item(), &|| path() + &spell(&id), problems);
    }
}
