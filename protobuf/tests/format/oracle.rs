//! The Go types are the oracle. These tests run `go`, so they are ignored unless asked for.

use std::{fs, path::Path, process::Command};

use serde_json::Value;
use trimtab_protobuf::{Body, Error, Kind, Metadata};

use crate::typed::decodes;

fn go(arguments: &[&str]) -> String {
    let output = Command::new("go")
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("generator"))
        .args(arguments)
        .output()
        .expect("`go` is not on PATH");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) struct Sample {
    pub(crate) name: String,
    pub(crate) kind: &'static Kind,
    body: Vec<u8>,
    pub(crate) json: Value,
}

/// Four objects of each kind: with every field, with some, with zero values and with nothing.
pub(crate) fn generated_samples() -> Vec<Sample> {
    let folder = tempfile::tempdir().unwrap();
    go(&["run", ".", "samples", folder.path().to_str().unwrap()]);
    samples(folder.path())
}

/// The pairs of `NAME.pb` and `NAME.json` in a folder whose kinds the table has.
fn samples(folder: &Path) -> Vec<Sample> {
    let mut samples = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.to_string_lossy().into_owned();
        if !name.ends_with(".pb") || name.contains("after_roundtrip") {
            continue;
        }
        let body = fs::read(&path).unwrap();
        let types = Body::open(&body).unwrap().types;
        if let Some(kind) = Kind::find(types.api_version, types.kind) {
            let json = fs::read(path.with_extension("json")).unwrap();
            samples.push(Sample {
                name,
                kind,
                body,
                json: serde_json::from_slice(&json).unwrap(),
            });
        }
    }
    samples
}

pub(crate) fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap()
}

fn without_nulls(mut value: Value) -> Value {
    match &mut value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            for member in members.values_mut() {
                *member = without_nulls(member.take());
            }
        }
        Value::Array(elements) => {
            for element in elements {
                *element = without_nulls(element.take());
            }
        }
        _ => {}
    }
    value
}

#[test]
#[ignore = "needs Go"]
fn the_table_is_what_the_generator_writes() {
    let is_current = go(&["run", ".", "table"]) == include_str!("../../src/table/generated.rs");
    assert!(
        is_current,
        "in protobuf/generator, run `go run . table > ../src/table/generated.rs`"
    );
}

#[test]
#[ignore = "needs Go"]
fn every_kind_with_all_some_and_none_of_its_fields_is_the_same_in_both_formats() {
    let samples = generated_samples();
    assert_eq!(samples.len(), 4 * Kind::all().len());
    let mut trusted = 0;
    for sample in samples {
        let Sample { name, kind, .. } = &sample;
        let message = Body::open(&sample.body).unwrap().message;
        let mut json = Vec::new();
        let findings = kind.to_json(message, &mut json).unwrap();
        assert_eq!(parse(&json), sample.json, "{name}");
        assert_eq!(kind.check(message), Ok(findings), "{name}");
        assert!(!findings.has_unknown_fields, "{name}");
        if let Some(decodes) = decodes(kind, &json) {
            assert!(decodes || findings.may_not_decode, "{name}");
            // Only a zero time stops one of these.
            assert!(decodes || !name.ends_with("full.pb"), "{name}");
            trusted += usize::from(!findings.may_not_decode);
        }

        let encoded = kind.encode(&sample.json).unwrap();
        json.clear();
        kind.to_json(&encoded, &mut json).unwrap();
        // A pointer to a zero value that is `null` in JSON comes back as no pointer.
        let expected = without_nulls(sample.json.clone());
        assert_eq!(without_nulls(parse(&json)), expected, "{name}");
        if name.ends_with("none.pb") {
            assert_eq!(kind.body(&encoded), sample.body, "{name}");
        }
    }
    assert!(trusted > 150, "{trusted}");
}

/// The Go module keeps an object of each kind, with every field filled, from each recent release.
#[test]
#[ignore = "needs Go"]
fn the_objects_of_every_release_are_read_whole_or_refused_for_a_retired_field() {
    go(&["mod", "download", "k8s.io/api"]);
    let module = go(&["list", "-m", "-f", "{{.Dir}}", "k8s.io/api"]);
    for release in ["v1.33.0", "v1.34.0", "v1.35.0", "v1.36.0", "HEAD"] {
        let mut read = 0;
        for sample in samples(&Path::new(module.trim()).join("testdata").join(release)) {
            let Sample { name, kind, .. } = &sample;
            let message = Body::open(&sample.body).unwrap().message;
            let mut json = Vec::new();
            match kind.to_json(message, &mut json) {
                Ok(findings) => assert!(!findings.has_unknown_fields, "{name}"),
                Err(Error::Retired(field)) if release != "HEAD" => {
                    assert!(sample.json.to_string().contains(field), "{name}");
                    continue;
                }
                Err(error) => panic!("{name}: {error}"),
            }
            let mut expected = without_nulls(sample.json.clone());
            assert_eq!(without_nulls(parse(&json)), expected, "{name}");
            read += 1;

            let Some(Value::Object(fields)) = expected.get_mut("metadata") else {
                continue;
            };
            if fields.remove("managedFields").is_some() {
                let metadata = Metadata::of(message).unwrap();
                assert_eq!(metadata.name, fields["name"]);
                assert_eq!(metadata.namespace, fields["namespace"]);
                assert_eq!(metadata.uid, fields["uid"]);
                assert_eq!(metadata.resource_version, fields["resourceVersion"]);
                assert!(metadata.is_terminating);
                let mut slim = Vec::new();
                metadata
                    .write_object_without_managed_fields(&mut slim)
                    .unwrap();
                json.clear();
                kind.to_json(&slim, &mut json).unwrap();
                assert_eq!(without_nulls(parse(&json)), expected, "{name}");
            }
        }
        assert!(read > 100, "{release}: {read}");
    }
}
