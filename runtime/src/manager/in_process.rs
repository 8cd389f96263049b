//! How the test kit's fake calls a manager's webhooks. It is no part of the API, and is here without
//! the feature too, because the kit cannot know whether a program turns that on.

use std::{any::Any, sync::Arc};

use futures::future::BoxFuture;
use serde_json::Value;

/// From a path with its query, and the body of a request, to the body of the reply.
type Review =
    Arc<dyn Fn(String, Vec<u8>) -> BoxFuture<'static, Result<String, String>> + Send + Sync>;
/// From an object and an API version to that object in that version.
type Convert = Arc<dyn Fn(&Value, &str) -> Result<Value, String> + Send + Sync>;

/// Gets the webhooks' objects and handlers. What it returns is dropped when the manager ends.
pub(super) type Host =
    Box<dyn FnOnce(Vec<Value>, Review, Convert) -> Result<Box<dyn Any + Send>, String> + Send>;
