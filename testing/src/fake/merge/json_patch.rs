//! JSON patch (RFC 6902), with the API server's leniencies and limits.

use json_patch::{AddOperation, PatchOperation};
use serde_json::Value;

use crate::fake::{failure::Failure, json::Json};

const MAX_OPERATIONS: usize = 10_000;
/// Without these two, a short patch could double an object again and again, or nest it until the stack overflows.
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
        let in_object = |target: &Value| {
            path.parent()
                .and_then(|p| target.pointer(p.as_str()))
                .is_some_and(Value::is_object)
        };
        let absent = target.pointer(path.as_str()).is_none() && in_object(target);
        let placed = match &operation {
            PatchOperation::Test(test) if test.value.is_null() && absent => continue,
            PatchOperation::Add(add) => Some(&add.value),
            PatchOperation::Replace(replace) => Some(&replace.value),
            PatchOperation::Move(moved) => target.pointer(moved.from.as_str()),
            PatchOperation::Copy(copy) => target
                .pointer(copy.from.as_str())
                .inspect(|source| copied += source.to_string().len()),
            PatchOperation::Test(_) | PatchOperation::Remove(_) => None,
        };
        if copied > MAX_COPIED_BYTES || path.count() + placed.map_or(0, depth) > MAX_DEPTH {
            return Err(rejected());
        }
        let operation = match operation {
            // The server's library lets a replace add a missing member.
            PatchOperation::Replace(r) if absent => PatchOperation::Add(AddOperation {
                path: r.path,
                value: r.value,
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
