//! The fields of every built-in kind: their numbers in protobuf, and their names and shapes in JSON.
//!
//! The table comes from the tags of the Go types. The `.proto` files do not say when JSON leaves a
//! field out.

#[rustfmt::skip]
mod generated;

pub(crate) use self::generated::{
    META_V1_LISTMETA as LIST_META, META_V1_OBJECTMETA as OBJECT_META,
};

/// A kind that a server can send as protobuf.
pub struct Kind {
    /// Such as `apps/v1`.
    pub api_version: &'static str,
    /// Such as `Deployment`.
    pub name: &'static str,
    pub(crate) message: &'static Message,
}

impl Kind {
    const fn new(api_version: &'static str, name: &'static str, message: &'static Message) -> Self {
        Self {
            api_version,
            name,
            message,
        }
    }

    /// `None` for a custom resource, and for the kinds of the extension and aggregation layers.
    pub fn find(api_version: &str, name: &str) -> Option<&'static Self> {
        let kinds = generated::KINDS;
        let place =
            kinds.binary_search_by(|kind| (kind.api_version, kind.name).cmp(&(api_version, name)));
        kinds.get(place.ok()?)
    }

    /// Every kind of the table.
    pub fn all() -> &'static [Self] {
        generated::KINDS
    }

    /// What any kind is when only its metadata is asked for.
    pub fn partial_object_metadata() -> &'static Self {
        static KIND: Kind = Kind::new(
            "meta.k8s.io/v1",
            "PartialObjectMetadata",
            &generated::META_V1_PARTIALOBJECTMETADATA,
        );
        &KIND
    }

    /// What an error is.
    pub fn status() -> &'static Self {
        static KIND: Kind = Kind::new("v1", "Status", &generated::META_V1_STATUS);
        &KIND
    }
}

/// The fields of a Go struct, by ascending number.
pub(crate) struct Message(pub(crate) &'static [Field]);

pub(crate) struct Field {
    pub(crate) number: u32,
    /// Empty if it is inline.
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    /// That of an element, for a list or a map.
    pub(crate) of: Type,
}

const fn field(number: u32, name: &'static str, shape: Shape, of: Type) -> Field {
    Field {
        number,
        name,
        shape,
        of,
    }
}

/// When each format has a field. The shapes that end in `OrNull` lack `omitempty`, so JSON has
/// `null` where protobuf has nothing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// Both always have it.
    Value,
    /// Like `Value`, but its Rust type may refuse the `null` that stands for the zero time.
    RequiredTime,
    /// Protobuf has its zero value, and JSON leaves that out.
    OmitZero,
    /// In JSON its members are those of the struct that holds it.
    Inline,
    Pointer,
    PointerOrNull,
    List,
    ListOrNull,
    /// Its keys are strings.
    Map,
}

impl Shape {
    pub(crate) fn is_null_if_absent(self) -> bool {
        matches!(self, Self::PointerOrNull | Self::ListOrNull)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Bool,
    Int32,
    Int64,
    Text,
    Bytes,
    Struct(&'static Message),
    /// A list of strings as the value of a map, where protobuf wraps it in a message.
    Strings,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    /// A `RawExtension` or a `FieldsV1`.
    Json,
    /// An earlier release had this field, and the Go types no longer describe it.
    Retired,
}
