//! The read of one object.

use std::sync::Arc;

use super::{
    Caches, Call, Reply,
    reply::CATCH_UP,
    view::{Cardinality, View},
};
use crate::fake::{base::Failure, kinds::Kind, server::Server};

pub(super) fn answer(
    server: &Server,
    caches: &Caches,
    kind: &Arc<Kind>,
    call: &Call,
) -> Result<Reply, Failure> {
    let view = View::negotiate(call, kind, server.clock, Cardinality::One)?;
    let cached = caches.revision(&server.storage, &kind.collection);
    if let Some(asked) = call.number::<u64>("resourceVersion")?
        && asked > cached
    {
        let failure = Failure::too_large_resource_version(asked, cached);
        return Ok(Reply::from(failure).after(CATCH_UP));
    }
    let object = server.get(kind, &call.namespace, &call.name)?;
    kind.check_convertible(&object.value)?;
    Ok(Reply::bytes(200, view.object(&object)))
}
