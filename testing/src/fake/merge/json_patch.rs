//! JSON patch (RFC 6902), with the API server's leniencies and limits.

use json_patch::{AddOperation, PatchOperation};
use serde_json::Value;

use crate::fake::base::{Failure, Json};

const MAX_OPERATIONS: usize = 10_000;
/// Without these two, a short patch could double an object again and again, or nest it until the
/// stack overflows.
const MAX_COPIED_BYTES: usize = 3 << 20;
const MAX_DEPTH: usize = 120;

pub(crate) fn apply(target: &mut Value, patch: Value) -> Result<(), Failure> {
    let operations: Vec<PatchOperation> =
        serde_json::from_value(patch).map_err(|error| Failure::new(400, error))?;
    if operations.len() > MAX_OPERATIONS {
        return Err(Failure::new(
            413,
            format!("a JSON patch may have at most {MAX_OPERATIONS} operations"),
        ));
    }
    let rejected = || {
        Failure::new(
            422,
            "the server rejected our request due to an error in our request",
        )
    };
    let mut copied = 0;
    for operation in operations {
        let path = operation.path();
        let parent = || target.pointer(path.parent()?.as_str());
        // The path names a member that its object does not have.
        let absent =
            target.pointer(path.as_str()).is_none() && parent().is_some_and(Value::is_object);
        let placed = match &operation {
            // To the server's library, a missing member equals null.
            PatchOperation::Test(test) if test.value.is_null() && absent => continue,
            PatchOperation::Add(add) => Some(&add.value),
            PatchOperation::Replace(replace) => Some(&replace.value),
            PatchOperation::Move(moved) => target.pointer(moved.from.as_str()),
            PatchOperation::Copy(copy) => {
                let source = target.pointer(copy.from.as_str());
                if let Some(source) = source {
                    copied += source.to_string().len();
                }
                source
            }
            PatchOperation::Test(_) | PatchOperation::Remove(_) => None,
        };
        if copied > MAX_COPIED_BYTES || path.count() + placed.map_or(0, depth) > MAX_DEPTH {
            return Err(rejected());
        }
        let operation = match operation {
            // The server's library lets a replace add a missing member.
            PatchOperation::Replace(replace) if absent => PatchOperation::Add(AddOperation {
                path: replace.path,
                value: replace.value,
            }),
            other => other,
        };
        json_patch::patch_unsafe(target, &[operation]).map_err(|_| rejected())?;
    }
    Ok(())
}

fn depth(value: &Value) -> usize {
    let inner = value
        .items()
        .iter()
        .chain(value.members().map(|(_, member)| member));
    inner.map(|inner| depth(inner) + 1).max().unwrap_or(0)
}
