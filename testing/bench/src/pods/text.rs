//! Pieces of JSON that pods and custom resources both have.

use jiff::Timestamp;

use super::put;

/// Objects are created over the five weeks after this Unix time.
pub(crate) const EPOCH: u64 = 1_788_000_000;

/// Appends the field `name`: an array with one object for each item.
pub(crate) fn write_array<T>(
    out: &mut String,
    name: &str,
    items: &[T],
    mut write_fields: impl FnMut(&mut String, &T),
) {
    put!(out, r#""{name}":["#);
    for (index, item) in items.iter().enumerate() {
        out.push_str(if index == 0 { "{" } else { ",{" });
        write_fields(out, item);
        out.push('}');
    }
    out.push(']');
}

pub(crate) fn time(unix_seconds: u64) -> Timestamp {
    Timestamp::from_second(unix_seconds as i64).expect("it is close to EPOCH")
}
