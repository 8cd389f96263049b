//! Which format a cache asks for, and which one it got.

use std::{
    any::type_name,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use http::{HeaderMap, header};
use kube::core::ApiResource;
use trimtab_protobuf::{Kind, MEDIA_TYPE};

/// The format of one reply.
#[derive(Clone, Copy)]
pub(crate) enum Format {
    Json,
    /// Its objects must be of this kind.
    Protobuf(&'static Kind),
}

/// Whether `K` is generated from Kubernetes' own types. Such a type has no field that the protobuf
/// table lacks, and is known to decode what passes the table's check.
pub(crate) fn is_generated<K>() -> bool {
    let name = type_name::<K>();
    name.starts_with("k8s_openapi::") || name.starts_with("kube_core::metadata::PartialObjectMeta<")
}

/// What the requests of one cache may ask for.
pub(crate) struct Formats {
    /// `None` if whole objects must come as JSON. Any type but a generated one could tell the
    /// formats apart: protobuf does not name a newer server's fields, nor tell `[]` from `null`.
    whole: Option<&'static Kind>,
    json_only: AtomicBool,
}

impl Formats {
    pub(crate) fn new<K>(resource: &ApiResource, json_only: bool) -> Self {
        let whole = Kind::find(&resource.api_version, &resource.kind);
        Self {
            whole: whole.filter(|_| is_generated::<K>()),
            json_only: AtomicBool::new(json_only),
        }
    }

    /// The kind of the objects, if they come as protobuf.
    pub(super) fn protobuf_kind(&self, metadata_only: bool) -> Option<&'static Kind> {
        if metadata_only {
            Some(Kind::partial_object_metadata())
        } else {
            self.whole
        }
    }

    pub(super) fn preferred(&self, metadata_only: bool) -> Format {
        match self.protobuf_kind(metadata_only) {
            Some(kind) if !self.json_only.load(SeqCst) => Format::Protobuf(kind),
            _ => Format::Json,
        }
    }

    /// The format of the reply to a request that preferred `asked`.
    pub(super) fn of_reply(&self, asked: Format, headers: &HeaderMap) -> Format {
        let content_type = headers.get(header::CONTENT_TYPE);
        let is =
            |name: &str| content_type.is_some_and(|it| it.as_bytes().starts_with(name.as_bytes()));
        if is(MEDIA_TYPE) {
            return asked;
        }
        if !is("application/json") {
            // Something on the way hides the type, so protobuf could never be told from JSON.
            self.give_up_protobuf();
        }
        Format::Json
    }

    pub(super) fn give_up_protobuf(&self) {
        self.json_only.store(true, SeqCst);
    }
}

impl Format {
    /// Asks for this format, and then for JSON. `partial` is the kind that holds only metadata.
    pub(super) fn accept(self, partial: Option<&str>) -> String {
        let form = partial.map_or(String::new(), |kind| {
            format!(";as={kind};g=meta.k8s.io;v=v1")
        });
        let mut offers = Vec::new();
        if matches!(self, Self::Protobuf(_)) {
            offers.push(format!("{MEDIA_TYPE}{form}"));
        }
        if partial.is_some() {
            offers.push(format!("application/json{form}"));
        }
        offers.push("application/json".to_owned());
        offers.join(",")
    }
}
