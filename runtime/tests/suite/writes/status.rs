//! `set_status` and conditions.

use std::time::Duration;

use http::Method;
use serde_json::json;

use crate::{probe::*, server::*, world::*};

on_both_servers![
    an_unchanged_status_sends_nothing_and_conditions_keep_their_time,
    two_controllers_that_reorder_conditions_come_to_rest,
    entries_keep_the_fields_that_the_type_lacks,
    a_type_that_lacks_nothing_is_read_from_the_server_once,
    unchanged_floats_send_nothing,
];

async fn an_unchanged_status_sends_nothing_and_conditions_keep_their_time(server: Server) {
    server.put("a", 1).await;
    let reconcile: Hook = hook!(|widget, cx, _| {
        let conditions = vec![cx.condition("Ready", widget.spec.size < 3, "Sized", "By its size")];
        let status = WidgetStatus {
            note: (widget.spec.size == 1).then(|| "first".into()),
            conditions,
        };
        cx.set_status(&status).await?;
        cx.set_status(&status).await?
    });
    let (controller, runs) = probe(server.mode, reconcile, IDLE);
    let controller = controller
        .resync(Duration::from_millis(100))
        .namespaces([&server.namespace]);
    // It follows tokio's clock, which is paused on the fake.
    let clock = trimtab::Clock::simulated(Default::default(), 0);
    let _manager = Running::start(
        trimtab::Manager::new(server.link.client())
            .clock(clock)
            .controller(controller),
    );

    let mut statuses = Vec::new();
    for size in 1..=3 {
        server.put("a", size).await;
        let is_current = |widget: &serde_json::Value| {
            widget["status"]["conditions"][0]["observedGeneration"] == size
        };
        statuses.push(server.of::<Widget>().when("a", is_current).await["status"].clone());
        runs.reach("a", runs.count("a") + 15).await;
    }
    let since = |at: usize| {
        statuses[at]["conditions"][0]["lastTransitionTime"]
            .as_str()
            .unwrap()
    };
    assert_eq!(since(0), since(1));
    assert!(since(2) > since(1) && statuses[2]["conditions"][0]["status"] == "False");
    assert_eq!(
        (statuses[0].get("note"), statuses[1].get("note")),
        (Some(&json!("first")), None)
    );
    assert_eq!(server.link.writes().len(), 3);
}

async fn two_controllers_that_reorder_conditions_come_to_rest(server: Server) {
    async fn push(
        name: &str,
        widget: &Widget,
        cx: &trimtab::Context<Widget>,
    ) -> Result<(), trimtab::Error> {
        let mut status = widget.status.clone().unwrap_or_default();
        status
            .conditions
            .retain(|condition| condition.type_ != name);
        status.conditions.push(cx.condition(name, true, "Fine", ""));
        cx.set_status(status).await
    }
    server.put("a", 1).await;
    let _one = server.start(
        hook!(|widget, cx, _| { push("One", &widget, cx).await? }),
        |c| c,
    );
    let _two = server.start(
        hook!(|widget, cx, _| { push("Two", &widget, cx).await? }),
        |c| c,
    );
    server
        .of::<Widget>()
        .when("a", |widget| widget["status"]["conditions"][1].is_object())
        .await;
    server.settle().await;
    let stored = server
        .link
        .writes()
        .into_iter()
        .filter(|write| write.code == 200);
    assert_eq!(stored.count(), 2);
}

async fn entries_keep_the_fields_that_the_type_lacks(server: Server) {
    let fleets = server.of::<Fleet>();
    fleets.create(&server.namespace, json!({"spec": {}})).await;
    let theirs = json!([{"name": "x", "port": 1}, {"name": "y", "port": 2}]);
    fleets
        .patch_status(&server.namespace, json!({"endpoints": theirs, "load": 0.5}))
        .await;
    // The second manager's first write again starts from the cache, and not from a reply.
    for steps in [
        [["x", "y", "a"], ["b", "x", "y"]],
        [["y", "x", "c"], ["x", "d", "y"]],
    ] {
        server
            .reconciling::<SlimFleet>(
                |c| c,
                script!(|server, cx| {
                    for names in steps {
                        let endpoints = names
                            .map(|name| Named {
                                name: name.to_owned(),
                            })
                            .into();
                        cx.set_status(SlimStatus { endpoints }).await.unwrap();
                        let expected = names.map(|name| match name {
                            "x" => json!({"name": "x", "port": 1}),
                            "y" => json!({"name": "y", "port": 2}),
                            ours => json!({"name": ours}),
                        });
                        let status = &server.of::<Fleet>().get(&server.namespace).await["status"];
                        assert_eq!(
                            (&status["endpoints"], &status["load"]),
                            (&json!(expected), &json!(0.5))
                        );
                    }
                }),
            )
            .await;
    }
}

async fn a_type_that_lacks_nothing_is_read_from_the_server_once(server: Server) {
    server.put("a", 1).await;
    let condition = json!({
        "type": "Theirs", "status": "True", "reason": "Fine", "message": "",
        "lastTransitionTime": "2030-01-01T00:00:00Z",
    });
    server
        .of::<Widget>()
        .patch_status("a", json!({"conditions": [condition]}))
        .await;
    let reconcile: Hook = hook!(|widget, cx, runs| {
        let mut status = widget.status.clone().unwrap_or_default();
        status.conditions.truncate(1);
        let step = runs.count("a").min(5).to_string();
        status
            .conditions
            .push(cx.condition("Ours", true, "Step", step));
        cx.set_status(status).await?
    });
    server.link.lag("widgets", Duration::from_millis(50));
    let (_manager, runs) = server.start(reconcile, |c| c);
    runs.reach("a", 6).await;
    let requests = server.link.requests();
    let first_write = requests
        .iter()
        .position(|request| request.method == Method::PATCH)
        .unwrap();
    let methods: Vec<_> = requests[first_write - 1..]
        .iter()
        .map(|request| request.method.as_str())
        .collect();
    assert_eq!(
        methods,
        ["GET", "PATCH", "PATCH", "PATCH", "PATCH", "PATCH"]
    );
}

async fn unchanged_floats_send_nothing(server: Server) {
    server
        .of::<Fleet>()
        .create(&server.namespace, json!({"spec": {}}))
        .await;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut samples: Vec<_> = (0..100)
        .map(|_| rng.f64() * 10_f64.powi(rng.i32(-30..30)))
        .collect();
    samples.extend([
        1.0,
        -0.0,
        1e21,
        1e15,
        9_007_199_254_740_994.0,
        f64::MAX,
        f64::MIN_POSITIVE,
    ]);
    let status = FleetStatus {
        load: Some(3.0),
        samples,
        ..Default::default()
    };
    // The second manager compares with what its cache has decoded.
    for expected_writes in [1, 0] {
        let status = status.clone();
        server
            .reconciling::<Fleet>(
                |c| c,
                script!(|server, cx| {
                    cx.set_status(&status).await.unwrap();
                    cx.set_status(&status).await.unwrap();
                    assert_eq!(server.link.writes().len(), expected_writes);
                }),
            )
            .await;
    }
}
