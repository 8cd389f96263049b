//! The pods that every workload uses. A pod is a function of its number and its version, so none needs storing.
//!
//! A reference pod is a running pod of a Deployment as a busy cluster holds it: about 7,000 bytes of JSON, nearly half
//! of it `managedFields`. Ten in a row share a template, as replicas do, and each has its own ids, addresses and
//! times. How well a cache compresses depends on that mix, so keep it when changing them.

mod load;
mod random;
mod reference;
mod template;

use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) use self::load::loaded_control_plane;
use self::template::Template;

/// On a small pod: [`wall_clock_nanos`] when the source wrote it.
pub(crate) const SENT_ANNOTATION: &str = "bench.example.com/sent";

const NAMESPACES: u64 = 20;
const REPLICAS: u64 = 10;

/// `write!` for a `String`, where it cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        use std::fmt::Write as _;
        let _ = write!($out, $($format)*);
    }};
}
pub(crate) use put;

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Reference,
    /// About 300 bytes, for workloads in which decoding should count for little.
    Small,
}

/// Writes pods as JSON text. Going through a `Value` would make the source slower than the subjects that it feeds.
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

fn namespace(pod: u64) -> String {
    format!("team-{}", pod / REPLICAS % NAMESPACES)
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
            let (mut pods, mut keys) = (Pods::new(shape), BTreeSet::new());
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
        let (mut pods, mut text) = (Pods::new(Shape::Reference), String::new());
        (0..5_000).for_each(|number| pods.write(&mut text, number, number, true));
        assert!(
            (6_800..7_200).contains(&(text.len() / 5_000)),
            "{}",
            text.len() / 5_000
        );
    }
}
