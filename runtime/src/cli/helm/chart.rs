//! What a chart holds.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    folder::{self, CHART_FILE, MARK},
    template::{EACH_NAMESPACE, RELEASE_NAMESPACE, computed, render},
};
use crate::{
    cli::manifests::{
        PORT, check_image, check_name, crd_objects, deployment, installation, pod_labels, to_yaml,
    },
    cluster::is_dns_label,
    error::{Error, Result},
    manager::Manager,
};

/// An upgrade that fails at a Role has narrowed the ClusterRole already. Without a cluster, `lookup`
/// finds nothing.
const CHECK_NAMESPACES: &str = r#"{{- if and .Values.namespaces (lookup "v1" "Namespace" "" "kube-system") }}
{{- range without .Values.namespaces .Release.Namespace }}
{{- if not (lookup "v1" "Namespace" "" .) }}
{{- fail (printf "the value `namespaces` has %s, which does not exist" .) }}
{{- end }}
{{- end }}
{{- end }}
"#;

/// What the command line says about a chart.
pub(in crate::cli) struct Chart {
    pub(in crate::cli) name: &'static str,
    /// The default of the value `image`.
    pub(in crate::cli) image: Option<String>,
    /// The default of the value `namespaces`.
    pub(in crate::cli) namespaces: Vec<String>,
    /// The other flags of the container.
    pub(in crate::cli) args: Vec<String>,
}

impl Chart {
    pub(in crate::cli) fn write(&self, manager: Manager, folder: &Path) -> Result<()> {
        self.check()?;
        let name = self.name;
        let mut manager = manager.with_some_election(name);
        // Helm changes the RBAC together with the Deployment. After an upgrade or a rollback to an
        // election, the sharded replicas must still be allowed to release their Leases.
        if manager.has_a_sharded_controller() {
            manager = manager.with_some_sharding(name);
        }
        let mut crds = crd_objects(RELEASE_NAMESPACE, &manager)?;
        // They are templates, because Helm never upgrades what is in `crds/`.
        for crd in &mut crds {
            crd["metadata"]["annotations"]["helm.sh/resource-policy"] = json!("keep");
        }
        let everywhere = self.objects(&manager)?;
        let limited = self.objects(&manager.in_namespaces(&[EACH_NAMESPACE.to_owned()]))?;
        let by_namespaces = |kinds: &[&str]| -> Result<String> {
            let everywhere = render(&of_kinds(&everywhere, kinds))?;
            let limited = render(&of_kinds(&limited, kinds))?;
            if everywhere == limited {
                return Ok(everywhere);
            }
            Ok(format!(
                "{{{{- if .Values.namespaces }}}}\n{limited}{{{{- else }}}}\n{everywhere}{{{{- end }}}}\n"
            ))
        };
        let rbac = by_namespaces(&["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"])?;
        let webhooks = by_namespaces(&[
            "MutatingWebhookConfiguration",
            "ValidatingWebhookConfiguration",
        ])?;

        let mut workload = of_kinds(&everywhere, &["ServiceAccount", "Deployment", "Service"]);
        let mut values = json!({
            "env": [],
            "image": self.image.as_deref().unwrap_or_default(),
            "imagePullSecrets": [],
            "namespaces": self.namespaces,
            "serviceMonitor": {"enabled": false, "labels": {}},
        });
        for object in &mut workload {
            if object["kind"] == "Deployment" {
                move_into_values(object, &mut values);
            }
        }
        let monitoring = render(&monitoring(name))?;
        let monitoring =
            format!("{{{{- if .Values.serviceMonitor.enabled }}}}\n{monitoring}{{{{- end }}}}\n");

        let about = json!({"apiVersion": "v2", "name": name, "version": "0.1.0"});
        let template = |text: String| format!("{{{{- /* {MARK} */}}}}\n{text}");
        // A template is written even if it is empty, so that none of an earlier run stays.
        let files = [
            (CHART_FILE, to_yaml(&[about])?),
            ("values.yaml", format!("# {MARK}\n{}", to_yaml(&[values])?)),
            ("values.schema.json", format!("{:#}\n", schema())),
            ("templates/crds.yaml", template(render(&crds)?)),
            ("templates/deployment.yaml", template(render(&workload)?)),
            ("templates/monitoring.yaml", template(monitoring)),
            (
                "templates/rbac.yaml",
                template(CHECK_NAMESPACES.to_owned() + &rbac),
            ),
            ("templates/webhooks.yaml", template(webhooks)),
        ];
        folder::write(folder, &files)
    }

    fn check(&self) -> Result<()> {
        check_name(self.name)?;
        if let Some(image) = &self.image {
            check_image(image)?;
        }
        match self.namespaces.iter().find(|name| !is_dns_label(name)) {
            Some(bad) => Err(Error::config(format!("{bad:?} is not a valid namespace"))),
            None => Ok(()),
        }
    }

    fn objects(&self, manager: &Manager) -> Result<Vec<Value>> {
        // Before the others, which may end in `--` and positional arguments.
        let args = [&[format!("--namespace={EACH_NAMESPACE}")], &*self.args].concat();
        let deployment = deployment(self.name, RELEASE_NAMESPACE, "", &args);
        let mut objects = installation(self.name, RELEASE_NAMESPACE, manager, deployment)?;
        for object in &mut objects {
            name_role_by_place(object);
        }
        Ok(objects)
    }
}

fn of_kinds(objects: &[Value], kinds: &[&str]) -> Vec<Value> {
    let is_wanted = |object: &&Value| kinds.iter().any(|kind| object["kind"] == *kind);
    objects.iter().filter(is_wanted).cloned().collect()
}

/// The release's namespace, a watched one and one that the program names can turn out to be the
/// same, and then holds a Role for each.
fn name_role_by_place(object: &mut Value) {
    let suffix = match object["metadata"]["namespace"].as_str() {
        Some(RELEASE_NAMESPACE) => "own",
        Some(EACH_NAMESPACE) => "watched",
        _ => return,
    };
    let fields: &[&str] = match object["kind"].as_str() {
        Some("Role") => &["metadata"],
        Some("RoleBinding") => &["metadata", "roleRef"],
        _ => return,
    };
    for field in fields {
        if let Value::String(name) = &mut object[field]["name"] {
            *name = format!("{name}:{suffix}");
        }
    }
}

fn move_into_values(deployment: &mut Value, values: &mut Value) {
    let spec = &mut deployment["spec"];
    values["replicas"] = spec["replicas"].take();
    spec["replicas"] = computed(".Values.replicas");
    let pod = &mut spec["template"]["spec"];
    pod["imagePullSecrets"] = computed(".Values.imagePullSecrets");
    let container = &mut pod["containers"][0];
    values["resources"] = container["resources"].take();
    container["resources"] = computed(".Values.resources");
    container["env"] = computed(".Values.env");
    container["image"] = computed(r#"required "the value `image` is not set" .Values.image"#);
}

fn monitoring(name: &str) -> [Value; 2] {
    let mut labels = pod_labels(name);
    labels["app.kubernetes.io/component"] = json!("metrics");
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": RELEASE_NAMESPACE, "labels": labels},
        "spec": {
            "clusterIP": "None",
            "selector": pod_labels(name),
            "ports": [{"name": "metrics", "port": PORT, "targetPort": "metrics"}],
        },
    });
    let monitor = json!({
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "ServiceMonitor",
        "metadata": {
            "name": name,
            "namespace": RELEASE_NAMESPACE,
            "labels": computed(".Values.serviceMonitor.labels"),
        },
        "spec": {"selector": {"matchLabels": labels}, "endpoints": [{"port": "metrics"}]},
    });
    [service, monitor]
}

/// `enabled` and `global` are for a parent chart, and `extra` for templates that the user adds.
fn schema() -> Value {
    let namespace = json!({"type": "string", "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"});
    json!({
        "$comment": MARK,
        "type": "object",
        "required": ["namespaces", "replicas", "serviceMonitor"],
        "additionalProperties": false,
        "properties": {
            "enabled": {"type": "boolean"},
            "env": {"type": "array", "items": {"type": "object", "required": ["name"]}},
            "extra": {"type": "object"},
            "global": {"type": "object"},
            "image": {"type": "string"},
            "imagePullSecrets": {"type": "array", "items": {"type": "object", "required": ["name"]}},
            "namespaces": {"type": "array", "items": namespace},
            "replicas": {"type": "integer", "minimum": 0},
            "resources": {"type": "object"},
            "serviceMonitor": {
                "type": "object",
                "additionalProperties": false,
                "properties": {
                    "enabled": {"type": "boolean"},
                    "labels": {"type": "object", "additionalProperties": {"type": "string"}},
                },
            },
        },
    })
}
