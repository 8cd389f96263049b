//! The faults of a link, compaction and restores.

use std::time::Duration;

use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use trimtab_testing::{FakeCluster, Fault, Link};

use crate::rest::*;

const HOUR: Duration = Duration::from_secs(3600);

/// ConfigMaps, reached both through a link that has faults and through the client that has none.
struct Fixture {
    cluster: FakeCluster,
    link: Link,
    faulty: Rest,
    sound: Rest,
}

fn fixture() -> Fixture {
    let cluster = FakeCluster::new();
    let link = cluster.link("test");
    let [faulty, sound] =
        [link.client(), cluster.client()].map(|client| Scope::new(client, "default").config_maps());
    Fixture {
        cluster,
        link,
        faulty,
        sound,
    }
}

impl Fixture {
    fn once(&self, fault: Fault) {
        let mut fault = Some(fault);
        self.link.intercept(move |_| fault.take());
    }

    async fn create(&self, name: &str) -> kube::Result<u16> {
        let body = self.faulty.object(name, json!({})).to_string();
        Ok(self
            .faulty
            .open("POST", "", JSON, body.into())
            .await?
            .status()
            .as_u16())
    }

    fn has(&self, name: &str) -> bool {
        self.cluster.get::<ConfigMap>("default", name).is_some()
    }
}

#[tokio::test(start_paused = true)]
async fn each_way_to_end_a_watch_looks_different_and_spares_other_links() {
    let f = fixture();
    let mut other = f.sound.watch("").await;

    let mut watch = f.faulty.watch("").await;
    f.link.drop_watches();
    watch.expect_end().await;

    let mut watch = f.faulty.watch("").await;
    f.link.cut_watches();
    assert!(watch.next().await.is_err());
    assert!(watch.unread.starts_with(br#"{"type":"#));

    let mut watch = f.faulty.watch("").await;
    f.link.expire_watches();
    assert_eq!(watch.expect("ERROR").await["code"], 410);
    watch.expect_end().await;

    f.sound.add("a", json!({})).await;
    other.expect("ADDED a").await;
}

#[tokio::test(start_paused = true)]
async fn silenced_watch_outlasts_its_timeout_and_every_other_verb() {
    let f = fixture();
    let mut watch = f
        .faulty
        .watch("timeoutSeconds=5&allowWatchBookmarks=true")
        .await;
    f.link.silence_watches();
    f.sound.add("a", json!({})).await;
    f.link.drop_watches();
    f.link.clear_faults();
    watch.expect_silence(100_000).await;
    f.faulty.watch("").await.expect("ADDED a").await;
}

#[tokio::test(start_paused = true)]
async fn held_events_arrive_in_order_on_release_and_no_bookmark_passes_them() {
    let f = fixture();
    f.link.hold("configmaps");
    let mut watch = f
        .faulty
        .watch("allowWatchBookmarks=true&resourceVersion=1")
        .await;
    let mut pods = Scope::new(f.link.client(), "default")
        .pods()
        .watch("")
        .await;
    f.sound.add("b", json!({})).await;
    f.sound.add("a", json!({})).await;
    Scope::new(f.cluster.client(), "default")
        .pods()
        .add("p", json!({}))
        .await;
    pods.expect("ADDED p").await;
    watch.expect_silence(200).await;
    assert_eq!(f.faulty.names("").await, ["a", "b"]);
    f.link.release("*");
    watch.expect("ADDED b").await;
    watch.expect("ADDED a").await;
}

#[tokio::test(start_paused = true)]
async fn lag_counts_from_the_change_also_on_a_resumed_watch() {
    let f = fixture();
    let first = f.sound.add("a", json!({})).await;
    f.link.lag("*", Duration::from_secs(5));
    let start = Instant::now();
    f.sound.add("b", json!({})).await;
    sleep(Duration::from_secs(2)).await;
    let mut watch = f.faulty.watch_after(&first).await;
    watch.expect("ADDED b").await;
    assert_eq!(start.elapsed(), Duration::from_secs(5));

    f.sound.add("c", json!({})).await;
    f.link.lag("configmaps", Duration::ZERO);
    watch.expect("ADDED c").await;
    assert_eq!(start.elapsed(), Duration::from_secs(5));
}

#[tokio::test(start_paused = true)]
async fn partition_breaks_watches_and_refuses_requests_until_healed() {
    let f = fixture();
    let mut watch = f.faulty.watch("").await;
    f.cluster.link("test").partition();
    assert!(watch.next().await.is_err());
    assert!(f.create("a").await.is_err());
    assert!(f.sound.names("").await.is_empty());
    f.link.heal();
    assert_eq!(f.create("a").await.unwrap(), 201);
}

#[tokio::test(start_paused = true)]
async fn no_name_leads_to_the_link_of_the_plain_client() {
    let f = fixture();
    f.cluster.link("client").partition();
    assert!(f.sound.names("").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn each_fault_acts_and_answers_as_documented() {
    for (fault, code, stored) in [
        (Fault::Status(503), Some(503), false),
        (Fault::WatchError(500), Some(500), false),
        (Fault::Unreachable, None, false),
        (Fault::Hang, None, false),
        (Fault::Delay(Duration::from_secs(1)), Some(201), true),
        (Fault::LoseReply, None, true),
        (Fault::ActThenStatus(504), Some(504), true),
    ] {
        let f = fixture();
        f.once(fault);
        let outcome = timeout(HOUR, f.create("a")).await;
        assert_eq!(outcome.is_err(), fault == Fault::Hang);
        assert_eq!(
            (outcome.ok().and_then(Result::ok), f.has("a")),
            (code, stored),
            "{fault:?}"
        );
        let [logged] = &f.cluster.requests()[..] else {
            panic!("not one request")
        };
        assert_eq!(
            (logged.fault, logged.code, logged.changed),
            (Some(fault), code, stored)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn injected_errors_read_like_real_ones() {
    let f = fixture();
    f.once(Fault::RetryAfter(429, Duration::from_millis(6500)));
    let reply = f.faulty.get("").await;
    assert_eq!(
        reply.fails(429, "TooManyRequests")["details"]["retryAfterSeconds"],
        7
    );
    assert_eq!(reply.headers["retry-after"], "7");
    f.once(Fault::Status(409));
    assert!(
        f.faulty
            .merge("/a", json!({}))
            .await
            .text
            .contains("the object has been modified")
    );
    f.once(Fault::Status(403));
    assert_eq!(
        f.faulty.get("").await.fails(403, "Forbidden")["details"]["kind"],
        "configmaps"
    );
    f.once(Fault::WatchError(410));
    assert_eq!(
        f.faulty.watch("").await.expect("ERROR").await["reason"],
        "Expired"
    );
}

#[tokio::test(start_paused = true)]
async fn delayed_request_acts_late_and_not_at_all_if_dropped() {
    let f = fixture();
    f.link
        .intercept(|_| Some(Fault::Delay(Duration::from_secs(10))));
    assert!(
        timeout(Duration::from_secs(9), f.create("a"))
            .await
            .is_err()
    );
    f.create("b").await.unwrap();
    assert_eq!((f.has("a"), f.has("b")), (false, true));
    assert_eq!(f.cluster.requests()[0].elapsed, Duration::from_secs(19));
}

#[tokio::test(start_paused = true)]
async fn body_is_cut_stalled_or_ended_at_the_exact_byte() {
    let f = fixture();
    f.sound.add("a", json!({})).await;
    f.sound.add("b", json!({})).await;
    for query in ["", "?watch=true"] {
        for (fault, ending) in [
            (Fault::CutBody(250), "error"),
            (Fault::StallBody(250), "stall"),
            (Fault::EndBody(250), "end"),
        ] {
            f.once(fault);
            let mut body = f
                .faulty
                .open("GET", query, JSON, Vec::new())
                .await
                .unwrap()
                .into_body();
            let mut length = 0;
            let ended = loop {
                match timeout(HOUR, body.frame()).await {
                    Ok(Some(Ok(frame))) => length += frame.into_data().unwrap().len(),
                    Ok(Some(Err(_))) => break "error",
                    Ok(None) => break "end",
                    Err(_) => break "stall",
                }
            };
            assert_eq!((length, ended), (250, ending));
        }
    }
    f.once(Fault::CutBody(100_000));
    assert_eq!(f.faulty.names("").await, ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn interceptor_can_compact_between_pages_and_the_new_token_goes_on() {
    let f = fixture();
    f.sound.add("a", json!({})).await;
    f.sound.add("b", json!({})).await;
    let (cluster, link) = (f.cluster.clone(), f.link.clone());
    f.link.intercept(move |request| {
        if request.path.contains("continue=") {
            cluster.compact();
            link.clear_faults();
        }
        None
    });
    let after = |page: serde_json::Value| {
        format!(
            "?limit=1&continue={}",
            page["metadata"]["continue"].as_str().unwrap()
        )
    };
    let first = f.faulty.get("?limit=1").await.is(200);
    let expired = f.faulty.get(&after(first)).await.fails(410, "Expired");
    assert_eq!(f.faulty.names(&after(expired)).await, ["b"]);
}

#[tokio::test(start_paused = true)]
async fn compaction_expires_old_versions_but_not_the_latest() {
    let f = fixture();
    let old = f.sound.add("a", json!({})).await;
    let latest = f.sound.add("b", json!({})).await;
    f.cluster.compact();
    assert_eq!(
        f.sound.watch_after(&old).await.expect("ERROR").await["code"],
        410
    );
    let at = format!("?resourceVersion={}", version(&old));
    f.sound
        .get(&format!("{at}&limit=1"))
        .await
        .fails(410, "Expired");
    assert_eq!(f.sound.names(&at).await, ["a", "b"]);
    f.sound.add("c", json!({})).await;
    f.sound.watch_after(&latest).await.expect("ADDED c").await;
}

#[tokio::test(start_paused = true)]
async fn restore_turns_versions_back_and_leaves_a_resumed_watch_silent() {
    let f = fixture();
    let kept = f.sound.add("kept", json!({})).await;
    let snapshot = f.cluster.snapshot();
    let lost = f.sound.add("lost", json!({})).await;
    let mut open = f.sound.watch_after(&lost).await;
    f.cluster.restore(&snapshot);
    assert!(open.next().await.is_err());
    let list = f.sound.get("").await.is(200);
    assert_eq!(
        (names(&list).concat(), version(&list)),
        ("kept".into(), version(&kept))
    );

    let mut resumed = f
        .sound
        .watch(&format!(
            "resourceVersion={}&allowWatchBookmarks=true",
            version(&lost)
        ))
        .await;
    resumed.expect_silence(200).await;
    assert_eq!(
        version(&f.sound.add("skipped", json!({})).await),
        version(&lost)
    );
    f.sound.add("seen", json!({})).await;
    resumed.expect("ADDED seen").await;
}

#[tokio::test(start_paused = true)]
async fn bookmarks_and_the_timeout_follow_the_paused_clock() {
    let (f, start) = (fixture(), Instant::now());
    let mut watch = f
        .sound
        .watch("allowWatchBookmarks=true&resourceVersion=1&timeoutSeconds=130")
        .await;
    for seconds in [60, 120, 128] {
        watch.expect("BOOKMARK").await;
        assert_eq!(start.elapsed(), Duration::from_secs(seconds));
    }
    watch.expect_end().await;
    assert_eq!(start.elapsed(), Duration::from_secs(130));
}

#[tokio::test(start_paused = true)]
async fn requests_beyond_the_seats_are_refused_unread_and_open_watches_hold_none() {
    let f = fixture();
    f.link.limit_requests(2, Duration::from_millis(10));
    let _open = [f.faulty.watch("").await, f.faulty.watch("").await];
    let start = Instant::now();
    let (a, b, c) = tokio::join!(f.create("a"), f.create("b"), f.create("c"));
    let mut codes = [a, b, c].map(Result::unwrap);
    codes.sort_unstable();
    assert_eq!(codes, [201, 201, 429]);
    assert_eq!(start.elapsed(), Duration::from_millis(10));
    assert_eq!(f.cluster.list::<ConfigMap>().len(), 2);
    assert_eq!(f.create("later").await.unwrap(), 201);

    f.link.clear_faults();
    let (d, e, g) = tokio::join!(f.create("d"), f.create("e"), f.create("g"));
    assert_eq!([d, e, g].map(Result::unwrap), [201; 3]);
}
