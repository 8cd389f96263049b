//! The alert rules and the dashboard, on a real Prometheus that scrapes the program.

use std::{fs, net::TcpListener};

use serde_json::{Value, json};
use trimtab::Sharding;
use trimtab_testing::{ControlPlane, TestManager};

use crate::{command_line::served, process::*};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/monitoring");

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus and promtool"]
async fn prometheus_evaluates_every_rule_and_every_query_of_the_dashboard() {
    let (cluster, kubeconfig, _serving) = served().await;
    let controller = Process::start(gpu_jobs(
        &kubeconfig,
        "run --metrics-addr 127.0.0.1:0 --leader-elect",
    ));
    let target = controller.prints("address=").await;
    controller.prints("starting").await;
    // This program is not sharded, so another target has those series.
    let sharded = cluster
        .manager()
        .sharding(Sharding::new("sharded"))
        .serve("127.0.0.1:0")
        .unwrap();
    let sharded_target = sharded.address().unwrap().to_string();
    let _sharded = TestManager::start(sharded);
    let tool = |name, arguments: &str| {
        command(ControlPlane::program(name).unwrap(), &kubeconfig, arguments)
    };

    let [metrics, config, data] =
        ["metrics", "prometheus.yaml", "data"].map(|name| kubeconfig.with_file_name(name));
    fs::write(&metrics, get(&target, "/metrics")).unwrap();
    output(tool("promtool", "check metrics").stdin(fs::File::open(&metrics).unwrap()));
    output(tool("promtool", "check rules alerts.yaml").current_dir(FOLDER));
    output(tool("promtool", "test rules alerts-test.yaml").current_dir(FOLDER));

    let scrape =
        json!({"job_name": "gpu-jobs", "static_configs": [{"targets": [target, sharded_target]}]});
    let often = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
    let settings = json!({"global": often, "rule_files": [format!("{FOLDER}/alerts.yaml")], "scrape_configs": [scrape]});
    fs::write(&config, settings.to_string()).unwrap();
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let mut prometheus = tool(
        "prometheus",
        &format!("--web.listen-address {address} --config.file"),
    );
    prometheus.arg(config).arg("--storage.tsdb.path").arg(data);
    let _prometheus = Process::start(prometheus);
    let api = |path: &str| {
        serde_json::from_str::<Value>(&get(&address, &format!("/api/v1/{path}")))
            .unwrap_or_default()
    };

    let dashboard: Value =
        serde_json::from_str(&fs::read_to_string(format!("{FOLDER}/dashboard.json")).unwrap())
            .unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    for query in targets.map(|target| target["expr"].as_str().unwrap()) {
        let query = query
            .replace("$__rate_interval", "1m")
            .replace("$job", "gpu-jobs");
        let path = format!(
            "query?query={}",
            form_urlencoded::byte_serialize(query.as_bytes()).collect::<String>()
        );
        until(&query, async || {
            api(&path)["data"]["result"]
                .as_array()
                .is_some_and(|series| !series.is_empty())
        })
        .await;
    }
    let quiet = |rule: &Value| rule["health"] == "ok" && rule["state"] == "inactive";
    until("every rule evaluates, and none fires", async || {
        api("rules")["data"]["groups"][0]["rules"]
            .as_array()
            .is_some_and(|rules| rules.len() >= 4 && rules.iter().all(quiet))
    })
    .await;
}
