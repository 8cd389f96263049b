//! The framers and the decoder together, on streams that are cut anywhere, and on mangled ones.

use bytes::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::cluster::{
    api::CacheOptions,
    wire::{
        frame::{Framer, ListFramer, WatchFramer},
        json::frames::{Items, Lines},
    },
};

const LIMIT: usize = 4096;

fn object(number: usize, text: &str) -> Value {
    let meta = json!({"name": format!("n{number}"), "namespace": "ns", "uid": "u", "resourceVersion": "7", "finalizers": [text]});
    json!({"metadata": meta, "data": {"items": text, text: "managedFields"}})
}

fn on_the_wire(mut object: Value) -> Value {
    object["metadata"]["managedFields"] = json!([{"manager": "a\"]}", "fieldsV1": {"f:data": {}}}]);
    object
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Watch,
    UsualWatch,
    VersionFirst,
    VersionLastAndPretty,
}

fn stream(shape: Shape, texts: &[String]) -> Vec<u8> {
    let items: Vec<_> = texts
        .iter()
        .enumerate()
        .map(|(number, text)| on_the_wire(object(number, text)))
        .collect();
    let meta = json!({"resourceVersion": "9"});
    match shape {
        Shape::Watch => items
            .iter()
            .map(|item| format!("{}\n", json!({"type": "ADDED", "object": item})))
            .collect(),
        Shape::UsualWatch => items
            .iter()
            .map(|item| format!("{{\"type\":\"ADDED\",\"object\":{item}}}\n"))
            .collect(),
        Shape::VersionFirst => format!(
            r#"{{"other":[1],"metadata":{meta},"items":{}}}"#,
            json!(items)
        ),
        Shape::VersionLastAndPretty => format!("{:#}", json!({"items": items, "metadata": meta})),
    }
    .into_bytes()
}

fn read(shape: Shape, bytes: &[u8], cuts: &[Index]) -> Option<Vec<Result<ConfigMap, String>>> {
    let mut ends: Vec<_> = cuts
        .iter()
        .map(|cut| cut.index(bytes.len() + 1))
        .chain([0, bytes.len()])
        .collect();
    ends.sort_unstable();
    let (mut lines, mut items, mut objects) = (Lines::new(LIMIT), Items::new(LIMIT), Vec::new());
    let resource = ApiResource::erase::<ConfigMap>(&());
    let policy = Policy::new(&resource, &CacheOptions::<ConfigMap>::default());
    let mut decoder = Decoder::new(&resource, policy);
    let watch = matches!(shape, Shape::Watch | Shape::UsualWatch);
    for piece in ends.windows(2) {
        let mut chunk = Bytes::copy_from_slice(&bytes[piece[0]..piece[1]]);
        while let Some(frame) = if watch {
            lines.next(&mut chunk)
        } else {
            items.next(&mut chunk)
        }
        .ok()?
        {
            assert!(frame.len() <= LIMIT);
            let event = if watch {
                decoder.line(&frame)
            } else {
                decoder.item(&frame).map(WatchFrame::Event)
            };
            let WatchFrame::<ConfigMap>::Event(event) = event.ok()? else {
                return None;
            };
            let News::Changed(_, _, content, _) = event.news else {
                return None;
            };
            objects.push(content.map(|content| content.object().unwrap().clone()));
        }
    }
    let complete = if watch {
        lines.is_between_frames()
    } else {
        items.end().is_ok()
    };
    complete.then_some(objects)
}

fn shapes() -> impl Strategy<Value = Shape> {
    prop::sample::select(vec![
        Shape::Watch,
        Shape::UsualWatch,
        Shape::VersionFirst,
        Shape::VersionLastAndPretty,
    ])
}

fn texts() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(r#"[a"\\{}\[\],:\n é😀]{0,12}"#, 0..5)
}

fn cuts() -> impl Strategy<Value = Vec<Index>> {
    prop::collection::vec(any::<Index>(), 0..200)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_stream_cut_at_any_bytes_gives_the_same_objects(shape in shapes(), texts in texts(), cuts in cuts()) {
        let expected = texts.iter().enumerate().map(|(n, text)| Ok(serde_json::from_value(object(n, text)).unwrap()));
        prop_assert_eq!(read(shape, &stream(shape, &texts), &cuts), Some(expected.collect()));
    }

    #[test]
    fn a_mangled_stream_is_an_error_or_loses_no_object(
        shape in shapes(), texts in texts(), cuts in cuts(), at: Index,
        byte in prop_oneof![any::<u8>(), prop::sample::select(b"{}[]\",:\\\n".to_vec())], insert: bool,
    ) {
        let mut bytes = stream(shape, &texts);
        let at = at.index(bytes.len() + 1);
        bytes.splice(at..(at + usize::from(!insert)).min(bytes.len()), [byte]);
        if let Some(objects) = read(shape, &bytes, &cuts) {
            prop_assert_eq!(objects.len(), texts.len());
        }
    }

    #[test]
    fn a_list_that_ends_early_is_never_complete(texts in texts(), cuts in cuts(), end: Index) {
        for shape in [Shape::VersionFirst, Shape::VersionLastAndPretty] {
            let bytes = stream(shape, &texts);
            prop_assert_eq!(read(shape, &bytes[..end.index(bytes.len())], &cuts), None);
        }
    }
}

#[test]
fn an_endless_frame_is_refused_as_soon_as_it_passes_the_limit() {
    fn chunks_taken(mut framer: impl Framer, start: &'static str, filler: u8) -> usize {
        assert_eq!(framer.next(&mut start.into()), Ok(None));
        (1..100)
            .find(|_| framer.next(&mut vec![filler; 1000].into()) == Err(FrameError::TooLarge))
            .unwrap()
    }
    assert_eq!(chunks_taken(Lines::new(LIMIT), "{", b'x'), 5);
    assert_eq!(chunks_taken(Items::new(LIMIT), r#"{"items":[{""#, b'x'), 5);
    assert_eq!(chunks_taken(Items::new(LIMIT), r#"{"items":[{"#, b'['), 5);
}

#[test]
fn a_bad_field_is_named_and_its_value_is_not() {
    let mut bad = object(0, "a");
    bad["immutable"] = json!("hunter2");
    let line = format!("{}\n", json!({"type": "ADDED", "object": bad}));
    let reason = "it does not decode at immutable: invalid type, expected a boolean";
    assert_eq!(
        read(Shape::Watch, line.as_bytes(), &[]),
        Some(vec![Err(reason.to_owned())])
    );
}

#[test]
fn an_empty_metadata_list_has_null_for_its_items() {
    assert_eq!(
        read(
            Shape::VersionFirst,
            br#"{"metadata":{"resourceVersion":"1"},"items":null}"#,
            &[]
        ),
        Some(vec![])
    );
}

#[test]
fn only_the_managed_fields_of_the_objects_own_metadata_are_found() {
    let found = |text: &'static str| find_managed_fields(text.as_bytes()).map(|range| &text[range]);
    assert_eq!(
        found(r#"{"a":{"b":1,"managedFields":[1]},"metadata":{"c":[],"managedFields":[2,"]"]}}"#),
        Some(r#"[2,"]"]"#)
    );
    assert_eq!(
        found(
            r#"{"a":1,"metadata":{"c":{"d":1,"managedFields":[1]}},"spec":{"e":1,"managedFields":[2]}}"#
        ),
        None
    );
    assert_eq!(
        found(r#"{"spec":{"a":1,"metadata":{"b":1,"managedFields":[1]}}}"#),
        None
    );
}
