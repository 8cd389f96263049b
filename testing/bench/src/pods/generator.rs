//! Writes a pod of either shape from its number.

use std::time::{SystemTime, UNIX_EPOCH};

use super::placement::{REPLICAS, namespace};
use super::template::Template;
use super::{put, reference};

/// On a small pod: [`wall_clock_nanos`] when the source wrote it.
pub(crate) const SENT_ANNOTATION: &str = "bench.example.com/sent";

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Reference,
    /// About 300 bytes, for workloads in which decoding should count for little.
    Small,
}

/// Writes pods as JSON text. Going through a `Value` would make the source slower than the subjects
/// that it feeds.
pub(crate) struct Pods {
    shape: Shape,
    /// The last one used, which the next pod is likely to share.
    template: Template,
}

impl Pods {
    pub(crate) fn new(shape: Shape) -> Self {
        Self {
            shape,
            template: Template::new(0),
        }
    }

    /// `NAMESPACE/NAME`
    pub(crate) fn key(&mut self, number: u64) -> String {
        let name = match self.shape {
            Shape::Reference => reference::name(self.template(number), number),
            Shape::Small => format!("pod-{number}"),
        };
        format!("{}/{name}", namespace(number))
    }

    /// Appends the pod as a watch event carries it or, without `typed`, as an item of a list.
    pub(crate) fn write(&mut self, out: &mut String, number: u64, version: u64, typed: bool) {
        out.push_str(if typed {
            r#"{"kind":"Pod","apiVersion":"v1","#
        } else {
            "{"
        });
        match self.shape {
            Shape::Reference => {
                reference::write_fields(out, self.template(number), number, version)
            }
            Shape::Small => {
                put!(
                    out,
                    r#""metadata":{{"name":"pod-{number}","namespace":"{}","#,
                    namespace(number)
                );
                put!(
                    out,
                    r#""uid":"00000000-0000-4000-8000-{number:012x}","resourceVersion":"{version}","#
                );
                put!(
                    out,
                    r#""annotations":{{"{SENT_ANNOTATION}":"{}"}}}},"#,
                    wall_clock_nanos()
                );
                out.push_str(r#""spec":{"containers":[{"name":"main","image":"registry.example.com/idle:1"}]}"#);
            }
        }
        out.push('}');
    }

    fn template(&mut self, number: u64) -> &Template {
        if self.template.number != number / REPLICAS {
            self.template = Template::new(number / REPLICAS);
        }
        &self.template
    }
}

#[expect(
    clippy::disallowed_methods,
    reason = "it is the one clock that Rust and Go processes can both read"
)]
pub(crate) fn wall_clock_nanos() -> u128 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use k8s_openapi::api::core::v1::Pod;
    use kube::ResourceExt;

    use super::*;

    #[test]
    fn pods_decode_and_have_the_distinct_keys_promised() {
        for shape in [Shape::Reference, Shape::Small] {
            let mut pods = Pods::new(shape);
            let mut keys = BTreeSet::new();
            for number in 0..200 {
                let mut text = String::new();
                pods.write(&mut text, number, 7, true);
                let pod: Pod = serde_json::from_str(&text).unwrap();
                assert_eq!(
                    pods.key(number),
                    format!("{}/{}", pod.namespace().unwrap(), pod.name_any())
                );
                assert!(keys.insert(pods.key(number)));
            }
        }
    }

    #[test]
    fn a_reference_pod_is_about_7000_bytes() {
        let mut pods = Pods::new(Shape::Reference);
        let mut text = String::new();
        for number in 0..5_000 {
            pods.write(&mut text, number, number, true);
        }
        assert!(
            (6_800..7_200).contains(&(text.len() / 5_000)),
            "{}",
            text.len() / 5_000
        );
    }
}
