//! Lists: what each `resourceVersion` means, and pages.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Caches, Call, Reply,
    reply::CATCH_UP,
    view::{Cardinality, View},
};
use crate::fake::{
    base::{Failure, Json, Reason, bad_option},
    kinds::Kind,
    server::Server,
    storage::Storage,
};

/// Where a paged list goes on: at which revision, and after which object.
#[derive(Default, Serialize, Deserialize)]
struct Token {
    #[serde(rename = "version")]
    revision: u64,
    /// The compactions so far. After another, the token is void.
    epoch: u64,
    namespace: String,
    name: String,
    /// How many objects follow, so that only the first page counts them.
    remaining: Option<usize>,
}

impl Token {
    fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(json!(self).to_string())
    }

    fn decode(text: &str) -> Result<Self, Failure> {
        let token = BASE64_URL_SAFE_NO_PAD
            .decode(text)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        token.ok_or_else(|| Failure::new(400, "invalid continue token"))
    }
}

pub(super) fn answer(
    server: &Server,
    caches: &Caches,
    kind: &Arc<Kind>,
    call: &Call,
) -> Result<Reply, Failure> {
    let storage = &server.storage;
    let view = View::negotiate(call, kind, server.clock, Cardinality::List)?;
    let selector = call.selector(kind)?;
    let asked: Option<u64> = call.number("resourceVersion")?;
    check_list_options(call, asked)?;
    let limit = page_size(call, asked)?;
    let resumed = !call.param("continue").is_empty();
    let exact = match call.param("resourceVersionMatch") {
        // For compatibility, a limit alone asks for exactly that `resourceVersion`.
        "" => limit.is_some(),
        matching => matching == "Exact",
    };

    let from_cache = asked.is_some() && !exact && !resumed;
    let reached = if from_cache {
        caches.revision(storage, &kind.collection)
    } else {
        storage.revision
    };
    if let Some(asked) = asked
        && asked > reached
    {
        let failure = Failure::too_large_resource_version(asked, reached);
        return Ok(Reply::from(failure).after(CATCH_UP));
    }

    let start = if resumed {
        Token::decode(call.param("continue"))?
    } else {
        let revision = match asked {
            Some(asked) if exact => asked,
            _ => storage.revision,
        };
        Token {
            revision,
            epoch: storage.epoch,
            ..Token::default()
        }
    };
    let listed = storage.list_at(
        &kind.collection,
        start.revision,
        &selector.span().after(&start.namespace, &start.name),
    );
    let listed = match listed {
        Ok(objects) if start.epoch == storage.epoch => objects,
        Err(expired) if !resumed => return Err(expired),
        _ => return Err(expired_token(storage, start)),
    };
    let mut listed = listed.filter(|object| selector.matches(object)).peekable();
    let objects: Vec<_> = listed.by_ref().take(limit.unwrap_or(usize::MAX)).collect();

    for object in &objects {
        kind.check_convertible(&object.value)?;
    }

    let revision = if from_cache { reached } else { start.revision };
    let mut metadata = json!({"resourceVersion": revision.to_string()});
    if let Some(last) = objects.last()
        && listed.peek().is_some()
    {
        // A real server does not read the rest, and so cannot count what a selector would match.
        let remaining = (!selector.filters()).then(|| match start.remaining {
            Some(before) => before.saturating_sub(objects.len()),
            None => listed.count(),
        });
        if let Some(remaining) = remaining {
            metadata.set("remainingItemCount", remaining);
        }
        let next = Token {
            namespace: last.namespace().into(),
            name: last.name().into(),
            remaining,
            ..start
        };
        metadata.set("continue", next.encode());
    }
    Ok(Reply::bytes(200, view.list(&objects, metadata)))
}

/// `None` if the list is not paged.
fn page_size(call: &Call, asked: Option<u64>) -> Result<Option<usize>, Failure> {
    let Some(limit @ 1..) = call.number::<i64>("limit")? else {
        return Ok(None);
    };
    // `resourceVersion=0` is answered from the cache, which knows no pages.
    if asked == Some(0) && call.param("continue").is_empty() {
        return Ok(None);
    }
    Ok(usize::try_from(limit).ok())
}

/// The 410 for a token that is too old, with one that goes on from the same object at the latest
/// revision.
fn expired_token(storage: &Storage, token: Token) -> Failure {
    let renewed = Token {
        revision: storage.revision,
        epoch: storage.epoch,
        remaining: None,
        ..token
    };
    let why = "The provided continue parameter is too old to display a consistent list";
    let mut failure = Failure::new(410, why);
    failure.continue_token = Some(renewed.encode());
    failure
}

fn check_list_options(call: &Call, asked: Option<u64>) -> Result<(), Failure> {
    const MATCH: &str = "resourceVersionMatch";
    let resumed = !call.param("continue").is_empty();
    match call.param(MATCH) {
        _ if !call.param("sendInitialEvents").is_empty() => Err(forbidden_option(
            "sendInitialEvents",
            "sendInitialEvents is forbidden for list",
        )),
        "" if resumed && asked.is_some_and(|asked| asked > 0) => Err(Failure::new(
            400,
            "specifying resource version is not allowed when using continue",
        )),
        "" => Ok(()),
        _ if asked.is_none() => Err(forbidden_option(
            MATCH,
            "it is forbidden unless resourceVersion is provided",
        )),
        _ if resumed => Err(forbidden_option(
            MATCH,
            "it is forbidden when continue is provided",
        )),
        "Exact" if asked == Some(0) => Err(forbidden_option(
            MATCH,
            "\"Exact\" is forbidden for resourceVersion \"0\"",
        )),
        "Exact" | "NotOlderThan" => Ok(()),
        other => Err(bad_option(
            "ListOptions",
            Reason::NotSupported,
            MATCH,
            format!("{other:?}"),
        )),
    }
}

pub(super) fn forbidden_option(field: &str, why: &str) -> Failure {
    bad_option("ListOptions", Reason::Forbidden, field, why)
}
