use std::sync::Arc;

use trimtab::{k8s_openapi::api::core::v1::Pod, prelude::*};

#[derive(Reconciler)]
#[reconciler(kind = Pod)]
struct NoReconcile;

#[derive(Reconciler)]
#[reconciler(kind = Pod, finalizer = "example.com/cleanup", on_deleted, reads(Disk))]
struct NoHooks;

struct Disk;

impl Reconcile<Pod> for NoHooks {
    async fn reconcile(&self, _: Arc<Pod>, _: &Context<Pod>) -> Outcome {
        Ok(Action::done())
    }
}

fn main() {
    let _ = Manager::without_cluster().controller(Disk);
}
