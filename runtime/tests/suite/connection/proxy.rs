//! Which proxy `Manager::infer` chooses. The patterns of NO_PROXY have a unit test.

use serde_json::json;

use super::{
    child::{CONNECTED, Home},
    gateway::{Gateway, REMOTE_NAME},
    relay::Relay,
};
use crate::world::assert_mentions;

const DIRECT: &str = "neither the server nor a proxy is on loopback";

/// A home whose cluster only the relay can reach.
async fn behind_a_proxy() -> (Home, Relay) {
    let gateway = Gateway::start().await;
    let home = Home::new(&gateway);
    let server = format!("https://{REMOTE_NAME}:6443");
    home.write(".kube/config", home.kubeconfig(&server));
    (home, Relay::start(gateway.address).await)
}

#[tokio::test]
async fn the_proxy_of_the_environment_is_used() {
    let (home, relay) = behind_a_proxy().await;
    let bare = &*relay.address.to_string();
    let url = &*format!("http://{bare}");
    for variables in [
        [("HTTPS_PROXY", url), ("NO_PROXY", "")],
        [("HTTPS_PROXY", ""), ("https_proxy", bare)],
        [("HTTPS_PROXY", url), ("NO_PROXY", "cluster.invalid:443")],
        [("HTTPS_PROXY", url), ("NO_PROXY", ",<local>,10.0.0.0/8,")],
    ] {
        assert_mentions(home.infer(&variables).await, &[CONNECTED]);
        let tunnels = relay.take_tunnels().concat();
        assert_mentions(tunnels, &["CONNECT api.cluster.invalid:6443"]);
    }
}

#[tokio::test]
async fn the_proxy_gets_its_password_and_the_log_does_not() {
    let (home, relay) = behind_a_proxy().await;
    for (scheme, outcome) in [("http", CONNECTED), ("ftp", "must start with http://")] {
        let url = format!("{scheme}://me:hunter2@{}", relay.address);
        let output = home.infer(&[("HTTPS_PROXY", &url)]).await;
        assert_mentions(&output, &[outcome]);
        assert!(!output.contains("hunter2"), "{output}");
    }
    assert_mentions(relay.take_tunnels().concat(), &["Basic bWU6aHVudGVyMg=="]);
}

#[tokio::test]
async fn a_cluster_in_no_proxy_is_reached_directly() {
    let (home, relay) = behind_a_proxy().await;
    let url = &*format!("http://{}", relay.address);
    for variables in [
        [("HTTPS_PROXY", url), ("NO_PROXY", "cluster.invalid")],
        [("https_proxy", url), ("no_proxy", "a,.invalid:6443,")],
        [("HTTPS_PROXY", "not a URL"), ("NO_PROXY", "*")],
        [("HTTP_PROXY", url), ("ALL_PROXY", url)],
    ] {
        assert_mentions(home.infer(&variables).await, &[DIRECT]);
    }
}

#[tokio::test]
async fn loopback_takes_a_proxy_only_from_proxy_url_which_ignores_no_proxy() {
    let gateway = Gateway::start().await;
    let relay = Relay::start(gateway.address).await;
    let url = format!("http://{}", relay.address);
    let home = Home::new(&gateway);
    let mut config = home.kubeconfig(&format!("https://{}", gateway.address));
    home.write(".kube/config", &config);
    assert_mentions(home.infer(&[("HTTPS_PROXY", &url)]).await, &[CONNECTED]);
    assert!(relay.take_tunnels().is_empty());

    config["clusters"][0]["cluster"]["proxy-url"] = json!(url);
    home.write(".kube/config", &config);
    assert_mentions(home.infer(&[("NO_PROXY", "*")]).await, &[CONNECTED]);
    assert_eq!(relay.take_tunnels().len(), 1);
}
