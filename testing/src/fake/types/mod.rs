//! The Go types of the built-in kinds: which fields they have, and how each is written and merged.

mod decode;
#[rustfmt::skip]
mod generated;
mod scalars;
mod table;

pub(crate) use self::{
    generated::{
        AUTOSCALING_V2_HORIZONTALPODAUTOSCALER as AUTOSCALER, CORE_V1_EVENT as EVENT,
        META_V1_OBJECTMETA as OBJECT_META,
    },
    table::{Field, Presence, Struct, Type},
};

/// The Go type of a kind.
pub(crate) fn find(api_version: &str, kind: &str) -> Option<&'static Struct> {
    let mut kinds = generated::KINDS.iter();
    let found = kinds.find(|(version, of)| *version == api_version && of.name == kind);
    found.map(|(_, of)| *of)
}
