//! Takes on the webhooks of a manager, in place of its server and its manifests.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Link,
    base::{Failure, Json},
    helpers::not_served,
    kinds::{CRDS, Convert, SERVICES},
    merge::Conflicts,
    replicas::{Replica, Review},
    server::{Patch, Server, Submission, Write},
};

impl Link {
    /// Installs `objects`. The cluster calls the webhooks for as long as the result lives.
    pub(crate) fn host(
        &self,
        objects: Vec<Value>,
        review: Review,
        convert: Convert,
    ) -> Result<Arc<Replica>, String> {
        let name_of = |object: &Value| object["metadata"]["name"].text().to_owned();
        let replica = Arc::new(Replica {
            link: self.index,
            names: objects.iter().map(name_of).collect(),
            review,
        });
        self.cluster.transact(|state| {
            for object in objects {
                install(&mut state.server, object, &convert).map_err(|failure| {
                    format!(
                        "the fake cluster refuses the webhooks' objects: {}",
                        failure.message
                    )
                })?;
            }
            state.replicas.add(&replica);
            Ok(replica)
        })
    }
}

fn install(server: &mut Server, config: Value, convert: &Convert) -> Result<(), Failure> {
    let api_version = config["apiVersion"].text();
    let name = config["kind"].text();
    let kind = server
        .find_by_type(api_version, name)
        .cloned()
        .ok_or_else(|| not_served(api_version, name))?;
    // No call goes through it, and its namespace may not exist.
    if kind.is(&SERVICES) {
        return Ok(());
    }
    let name = config["metadata"]["name"].text().to_owned();
    if kind.is(&CRDS) {
        server
            .converters
            .entry(name.clone())
            .or_default()
            .set_function(convert.clone());
    } else {
        server.hosted.insert(name.clone());
    }
    let conflicts = Conflicts::Force;
    let write = Write::internal(&kind, "", &name, "trimtab-webhooks");
    server.write(write, Submission::Patch(Patch::Apply { config, conflicts }))?;
    server.convert_stored(&name);
    Ok(())
}
