//! The framers and the decoder together, on streams that are cut anywhere, and on mangled ones.

use bytes::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ApiResource;
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};
use trimtab_protobuf::Kind;

use super::*;
use crate::{
    cluster::{
        api::CacheOptions,
        wire::{
            WireBytes,
            error::FrameError,
            frame::{Framer, ListFramer, WatchFrame, WatchFramer},
            policy::Policy,
        },
    },
    source::News,
    store::Codec,
};

const LIMIT: usize = 4096;

fn kind() -> &'static Kind {
    Kind::find("v1", "ConfigMap").unwrap()
}

fn object(number: usize, text: &str) -> Value {
    let name = format!("n{number}");
    let metadata = json!({"name": name, "namespace": "ns", "uid": "u", "resourceVersion": "7"});
    json!({"metadata": metadata, "data": {text: text.repeat(20)}})
}

fn stream(is_watch: bool, texts: &[String]) -> Vec<u8> {
    let message = |(number, text): (usize, &String)| {
        let mut object = object(number, text);
        object["metadata"]["managedFields"] = json!([{"fieldsV1": {"f:data": {}}}]);
        kind().encode(&object).unwrap()
    };
    let messages: Vec<_> = texts.iter().enumerate().map(message).collect();
    if is_watch {
        let event = |message: &Vec<u8>| kind().event("ADDED", message);
        return messages.iter().flat_map(event).collect();
    }
    let metadata = json!({"resourceVersion": "9"});
    kind().list(&metadata, &messages).unwrap()
}

/// `None` unless the stream is complete. Each object goes through a store's codec.
fn read(is_watch: bool, bytes: &[u8], cuts: &[Index]) -> Option<Vec<Result<ConfigMap, String>>> {
    let ends = cuts.iter().map(|cut| cut.index(bytes.len() + 1));
    let mut ends: Vec<_> = ends.chain([0, bytes.len()]).collect();
    ends.sort_unstable();
    let resource = ApiResource::erase::<ConfigMap>(&());
    let policy = Policy::new(&resource, &CacheOptions::<ConfigMap>::default());
    let codec = Codec::<ConfigMap>::lazy(WireBytes { kind: Some(kind()) }, true);
    let mut events = Events::new(LIMIT);
    let mut items = Items::new(kind(), LIMIT);
    let framer: &mut dyn Framer = if is_watch { &mut events } else { &mut items };
    let mut objects = Vec::new();
    for piece in ends.windows(2) {
        let mut chunk = Bytes::copy_from_slice(&bytes[piece[0]..piece[1]]);
        while let Some(frame) = framer.next(&mut chunk).ok()? {
            assert!(frame.len() <= LIMIT);
            let decoded = if is_watch {
                event(kind(), policy, &frame)
            } else {
                item(kind(), policy, &frame).map(WatchFrame::Event)
            };
            let WatchFrame::Event(event) = decoded.ok()? else {
                return None;
            };
            let News::Changed(_, _, content, _) = event.news else {
                return None;
            };
            objects.push(content.map(|content| (*codec.read(codec.encode(content))).clone()));
        }
    }
    let is_complete = if is_watch {
        events.is_between_frames()
    } else {
        items.end().is_ok()
    };
    is_complete.then_some(objects)
}

fn texts() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(r#"[a"\\{\n é😀]{0,12}"#, 0..5)
}

fn cuts() -> impl Strategy<Value = Vec<Index>> {
    prop::collection::vec(any::<Index>(), 0..200)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_stream_cut_at_any_bytes_gives_the_same_objects(
        is_watch: bool, texts in texts(), cuts in cuts(),
    ) {
        let decode = |(n, text): (_, &String)| Ok(serde_json::from_value(object(n, text)).unwrap());
        let expected = texts.iter().enumerate().map(decode).collect();
        prop_assert_eq!(read(is_watch, &stream(is_watch, &texts), &cuts), Some(expected));
    }

    #[test]
    fn a_mangled_stream_is_an_error_or_loses_no_object(
        is_watch: bool, texts in texts(), cuts in cuts(), at: Index, byte: u8, insert: bool,
    ) {
        let mut bytes = stream(is_watch, &texts);
        let at = at.index(bytes.len() + 1);
        bytes.splice(at..(at + usize::from(!insert)).min(bytes.len()), [byte]);
        if let Some(objects) = read(is_watch, &bytes, &cuts) {
            prop_assert_eq!(objects.len(), texts.len());
        }
    }

    #[test]
    fn a_list_that_ends_early_is_never_complete(texts in texts(), cuts in cuts(), end: Index) {
        let bytes = stream(false, &texts);
        // The last four bytes are the envelope's empty fields.
        prop_assert_eq!(read(false, &bytes[..end.index(bytes.len() - 4)], &cuts), None);
    }
}

#[test]
fn a_frame_past_the_limit_is_refused_by_its_length() {
    let texts = ["x".repeat(LIMIT)];
    let mut start = Bytes::from(stream(true, &texts)).split_to(4);
    assert_eq!(
        Events::new(LIMIT).next(&mut start),
        Err(FrameError::TooLarge)
    );
    let mut start = Bytes::from(stream(false, &texts)).split_to(100);
    assert_eq!(
        Items::new(kind(), LIMIT).next(&mut start),
        Err(FrameError::TooLarge)
    );
}

#[test]
fn a_list_of_another_kind_is_no_empty_list() {
    let secrets = Kind::find("v1", "Secret").unwrap();
    let list = secrets.list(&json!({"resourceVersion": "9"}), &[]).unwrap();
    assert_eq!(read(false, &list, &[]), None);
}
