//! The encoding of a packed store: the JSON that each object's own type writes.

use std::sync::OnceLock;

use serde::{Serialize, de::DeserializeOwned};

use super::codec::{Codec, Encoding};
use crate::error::contain;

impl<K: Serialize + DeserializeOwned> Codec<K> {
    pub(crate) fn packed() -> Self {
        Self::always_encoded(OwnJson::default())
    }
}

#[derive(Default)]
struct OwnJson {
    warned: OnceLock<()>,
}

impl<K: Serialize + DeserializeOwned> Encoding<K> for OwnJson {
    fn decode(&self, bytes: &[u8]) -> Option<K> {
        // Checking UTF-8 once is faster than letting the parser check each string.
        serde_json::from_str(str::from_utf8(bytes).ok()?).ok()
    }

    fn encode(&self, object: &K) -> Option<Vec<u8>> {
        let checked = || {
            let mut json = Vec::with_capacity(8192);
            serde_json::to_writer(&mut json, object).ok()?;
            // Serde attributes can make a type unable to read what it wrote, and a read has no way
            // to fail. The built-in kinds have generated code that can, and the check would be a
            // quarter of their cost.
            if !std::any::type_name::<K>().starts_with("k8s_openapi") {
                Encoding::<K>::decode(self, &json)?;
            }
            Some(json)
        };
        let json = contain(checked).flatten();
        if json.is_none() {
            self.warned.get_or_init(|| {
                let kind = std::any::type_name::<K>();
                tracing::warn!(
                    kind,
                    "some objects do not decode from their own JSON, so they are cached unpacked"
                );
            });
        }
        json
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_cannot_read_its_own_json_is_not_packed() {
        #[derive(Serialize, serde::Deserialize)]
        struct Lossy {
            #[serde(skip_serializing_if = "Vec::is_empty")]
            items: Vec<u8>,
        }
        let format = OwnJson::default();
        assert!(format.encode(&Lossy { items: vec![1] }).is_some());
        assert!(format.encode(&Lossy { items: vec![] }).is_none());
    }
}
