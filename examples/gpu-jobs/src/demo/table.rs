//! The nodes and jobs as text.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use trimtab_testing::FakeCluster;

use crate::{TrainingJob, pods, quantity::gpus_in};

pub(super) fn render(cluster: &FakeCluster) -> String {
    let pods = cluster.list::<Pod>();
    let mut text = format!("   {:<8} GPUS IN USE\n", "NODE");
    for node in cluster.list::<Node>() {
        let (name, all) = (
            node.name_any(),
            gpus_in(
                node.status
                    .as_ref()
                    .and_then(|status| status.allocatable.as_ref()),
            )
            .unwrap_or(0),
        );
        let here = pods
            .iter()
            .filter(|pod| pods::node(pod) == Some(&name) && !pods::is_finished(pod));
        let used: i64 = here.map(|pod| pods::gpus(pod)).sum();
        let bar: String = (0..all)
            .map(|gpu| if gpu < used { '#' } else { '.' })
            .collect();
        text += &format!("   {name:<8} {bar:<8} {used}/{all}\n");
    }
    text += &format!(
        "   {:<8} {:<8} {:<7} {:<5} NODES\n",
        "JOB", "PHASE", "WANTS", "GPUS"
    );
    for job in cluster.list::<TrainingJob>() {
        let (phase, wants) = (
            format!("{:?}", job.phase()),
            format!("{} x {}", job.spec.workers, job.spec.gpus),
        );
        let gpus = job.status.as_ref().map_or(0, |status| status.gpus);
        let nodes = job
            .placement()
            .map_or("-".to_owned(), |placement| placement.nodes.join(" "));
        text += &format!(
            "   {:<8} {phase:<8} {wants:<7} {gpus:<5} {nodes}\n",
            job.name_any()
        );
    }
    text
}
