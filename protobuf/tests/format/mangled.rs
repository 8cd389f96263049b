//! Input that no server would send gives an error or well-formed JSON, and never a panic.

use serde_json::{Value, json};
use trimtab_protobuf::{Error, Event, Kind, Metadata};

use crate::typed::decodes;

fn objects() -> Vec<(&'static Kind, Vec<u8>)> {
    let time = "2026-01-02T03:04:05Z";
    let metadata = json!({
        "name": "a", "namespace": "b", "uid": "c", "resourceVersion": "7", "generation": 300,
        "creationTimestamp": time, "deletionTimestamp": time, "labels": {"é": "\"x\""},
        "ownerReferences": [{"kind": "Job", "name": "j", "controller": true}],
    });
    let container = json!({
        "name": "main", "args": ["", "-v"], "resources": {"limits": {"cpu": "1"}},
        "livenessProbe": {"httpGet": {"port": "web"}}, "readinessProbe": {"tcpSocket": {"port": -1}},
    });
    let conditions = json!([{"type": "Ready", "lastTransitionTime": time}]);
    let objects = [
        ("v1", "Pod", json!({"spec": {"containers": [container]}})),
        ("v1", "Secret", json!({"data": {"key": "AP8="}})),
        ("apps/v1", "ControllerRevision", json!({"data": {"a": [1]}})),
        (
            "policy/v1",
            "PodDisruptionBudget",
            json!({"status": {"disruptedPods": {"p": time}, "conditions": conditions}}),
        ),
        (
            "certificates.k8s.io/v1",
            "CertificateSigningRequest",
            json!({"spec": {"extra": {"k": ["v"]}}}),
        ),
        (
            "coordination.k8s.io/v1",
            "Lease",
            json!({"spec": {"renewTime": "2026-01-02T03:04:05.000006Z"}}),
        ),
    ];
    let encode = |(api_version, name, mut object): (&str, &str, Value)| {
        let kind = Kind::find(api_version, name).unwrap();
        object["metadata"] = metadata.clone();
        (kind, kind.encode(&object).unwrap())
    };
    objects.map(encode).into()
}

/// Returns whether the message was accepted.
fn read(kind: &Kind, message: &[u8]) -> bool {
    if let Ok(metadata) = Metadata::of(message) {
        let _ = metadata.annotation("a");
        let _ = metadata.to_json(&mut Vec::new());
        let _ = metadata.write_object_without_managed_fields(&mut Vec::new());
    }
    let mut json = Vec::new();
    let written = kind.to_json(message, &mut json);
    assert_eq!(kind.check(message), written);
    let Ok(findings) = written else {
        return false;
    };
    serde_json::from_slice::<serde::de::IgnoredAny>(&json).unwrap();
    assert!(
        findings.may_not_decode || decodes(kind, &json) == Some(true),
        "{}",
        String::from_utf8_lossy(&json)
    );
    true
}

#[test]
fn what_passes_the_check_decodes_however_it_was_cut_or_mangled() {
    let mut random = fastrand::Rng::with_seed(1);
    for (kind, message) in objects() {
        assert!(read(kind, &message));
        for end in 0..message.len() {
            read(kind, &message[..end]);
        }
        let mut accepted = 0;
        for _ in 0..3000 {
            let mut mangled = message.clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..mangled.len());
                match random.u8(..6) {
                    0 => mangled.insert(at, random.u8(..)),
                    1 => _ = mangled.remove(at),
                    2 => mangled[at] ^= 1 << random.u8(..8),
                    3 => mangled[at] = [0, 0x7f, 0x80, 0xff][random.usize(..4)],
                    _ => mangled[at] = random.u8(..),
                }
            }
            accepted += usize::from(read(kind, &mangled));
        }
        assert!((100..2900).contains(&accepted), "{accepted}");
    }
}

#[test]
fn a_cut_event_is_refused() {
    for (kind, message) in objects() {
        let frame = &kind.event("ADDED", &message)[4..];
        let event = Event::read(frame).unwrap();
        assert!(event.object.types.is(kind) && event.object.message == message);
        for end in 0..frame.len() {
            assert!(Event::read(&frame[..end]).is_err());
        }
    }
}

#[test]
fn a_message_that_holds_itself_is_read_only_so_deep() {
    let kind = Kind::find("scheduling.k8s.io/v1beta1", "Workload").unwrap();
    for (depth, is_read) in [(40, true), (60, false)] {
        let mut spec = json!({});
        for _ in 0..depth {
            spec = json!({"compositePodGroupTemplates": [spec]});
        }
        let message = kind.encode(&json!({"spec": spec})).unwrap();
        assert_eq!(read(kind, &message), is_read);
        assert_eq!(kind.check(&message) == Err(Error::TooDeep), !is_read);
    }
}

#[test]
fn fields_that_the_table_lacks_are_reported() {
    let (pod, mut message) = objects().swap_remove(0);
    // Field 1000, a varint.
    message.extend([0xc0, 0x3e, 1]);
    assert!(pod.check(&message).unwrap().has_unknown_fields);
    let old = pod.encode(&json!({"spec": {"workloadRef": {"name": "w"}}}));
    assert_eq!(pod.check(&old.unwrap()), Err(Error::Retired("workloadRef")));
}

#[test]
fn embedded_json_cannot_add_a_member() {
    let kind = Kind::find("apps/v1", "ControllerRevision").unwrap();
    let smuggled = br#"1,"revision":9"#;
    let length = smuggled.len() as u8;
    let message = [&[0x12, length + 2, 0x0a, length], &smuggled[..]].concat();
    assert_eq!(kind.check(&message), Err(Error::Malformed));
}
