//! Whatever a create stores, an apply stores the same.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    strategy::ValueTree,
    test_runner::TestRunner,
};
use serde_json::{Value, from_value, json};

use crate::server::*;

on_both_servers![
    any_string_comes_back_as_from_a_create,
    any_custom_resource_comes_back_as_from_a_create
];

/// What YAML reads differently from JSON, or would without its quotes.
const AWKWARD: [&str; 24] = [
    "\u{85}", "\u{2028}", "\u{2029}", "\u{7f}", "\u{92}", "\u{a0}", "\u{feff}", "\u{fffe}",
    "\u{ffff}", "\0", "\t", "\r\n", "  ", "\\", "\"", "/", "<<", "---", ": ", " #", "null", "0o17",
    "\\u0041", "😀",
];

fn text() -> impl Strategy<Value = String> + Clone {
    let awkward = prop::sample::select(&AWKWARD[..]).prop_map(str::to_owned);
    vec(
        prop_oneof![awkward, any::<char>().prop_map(String::from)],
        0..8,
    )
    .prop_map(|pieces| pieces.concat())
}

fn gadget_spec() -> impl Strategy<Value = GadgetSpec> {
    let part = || {
        (option::of(text()), any::<Option<bool>>())
            .prop_map(|(label, enabled)| Part { label, enabled })
    };
    let scalars = (
        any::<Option<i64>>(),
        option::of(text()),
        option::of(
            prop::num::f64::NORMAL
                | prop::num::f64::ZERO
                | prop::num::f64::POSITIVE
                | prop::num::f64::NEGATIVE,
        ),
        option::of(-1e6_f32..1e6),
    );
    let containers = (
        option::of(part()),
        option::of(vec(part(), 0..3)),
        option::of(btree_map(text(), text(), 0..3)),
    );
    (scalars, containers).prop_map(|((replicas, text, ratio, small), (part, parts, map))| {
        GadgetSpec {
            replicas,
            text,
            ratio,
            small,
            part,
            parts,
            map,
            slots: Vec::new(),
        }
    })
}

/// The same values in every run.
fn sample<T>(strategy: impl Strategy<Value = T>, count: usize) -> Vec<T> {
    let mut runner = TestRunner::deterministic();
    (0..count)
        .map(|_| strategy.new_tree(&mut runner).unwrap().current())
        .collect()
}

async fn any_string_comes_back_as_from_a_create(server: Server) {
    let mut texts = sample(text(), 400);
    texts.extend(AWKWARD.map(str::to_owned));
    texts.push(('\0'..='\u{ffff}').collect());
    let data: Value = texts
        .iter()
        .enumerate()
        .map(|(number, text)| (format!("k{number}"), json!(text)))
        .collect();
    server
        .inside(
            |c| c.writes::<Secret>(&[], None),
            script!(|server, cx| {
                let content = |field: &str| json!({"metadata": {"name": "applied"}, field: data});
                let created = server
                    .of::<ConfigMap>()
                    .create("created", content("data"))
                    .await;
                let applied = cx
                    .apply_owned::<ConfigMap>(from_value(content("data")).unwrap())
                    .await
                    .unwrap();
                assert!(json!(applied.data) == created["data"] && created["data"] == data);

                let created = server
                    .of::<Secret>()
                    .create("created", content("stringData"))
                    .await;
                let applied = cx
                    .apply::<Secret>(from_value(content("stringData")).unwrap())
                    .await
                    .unwrap();
                assert!(json!(applied.data) == created["data"]);
            }),
        )
        .await;
}

async fn any_custom_resource_comes_back_as_from_a_create(server: Server) {
    let mut specs = sample(gadget_spec(), 100);
    for length in [1022, 1023, 5000] {
        let map = Some([("k".repeat(length), String::new())].into());
        specs.push(GadgetSpec {
            map,
            ..Default::default()
        });
    }
    server
        .inside(
            |c| c.writes::<Gadget>(&[], None),
            script!(|_, cx| {
                for (number, spec) in specs.into_iter().enumerate() {
                    let gadget = |name: String| Gadget::new(&name, spec.clone());
                    let created = gadget(format!("created-{number}"));
                    let created = cx
                        .api()
                        .create(&Default::default(), &created)
                        .await
                        .unwrap();
                    // The second goes over what the case before has left.
                    for name in [format!("applied-{number}"), "reused".to_owned()] {
                        let applied = cx.apply(gadget(name.clone())).await;
                        let applied = applied.unwrap_or_else(|error| panic!("{spec:?}: {error}"));
                        assert_eq!(json!(applied.spec), json!(created.spec), "{name}");
                    }
                }
            }),
        )
        .await;
}
