//! What a reply needs of its format.

use bytes::Bytes;
use serde_json::Value;

use super::state::Change;

pub(super) const OBJECTS_PER_CHUNK: usize = 8;

pub(super) type Chunks = Box<dyn Iterator<Item = Bytes> + Send>;

/// Writes the body of one reply.
pub(super) trait Writer: Send {
    fn list(self: Box<Self>, metadata: Value, items: Vec<Change>) -> Chunks;

    /// One watch event for each change.
    fn events(&mut self, changes: &[Change]) -> Bytes;

    /// A watch event that is no change: a bookmark or an error.
    fn notice(&self, event_type: &str, object: &Value) -> Bytes;

    /// The body of a refusal.
    fn failure(&self, status: &Value) -> Bytes;

    fn content_type(&self) -> &'static str;

    fn watch_content_type(&self) -> &'static str {
        self.content_type()
    }
}
