//! Writes a database as JSON text. Its keys are sorted, as a server sorts those of a custom
//! resource.

use crate::pods::{EPOCH, Random, namespace, put, time, write_array};

/// Sorted.
const PARAMETERS: [&str; 8] = [
    "checkpoint_timeout",
    "effective_cache_size",
    "max_connections",
    "max_wal_size",
    "shared_buffers",
    "statement_timeout",
    "wal_keep_size",
    "work_mem",
];
const ROLES: [&str; 4] = ["read", "write", "replicate", "monitor"];
const STORAGE_CLASSES: [&str; 3] = ["standard", "fast-ssd", "regional-ssd"];

/// `NAMESPACE/NAME`
pub(crate) fn key(number: u64) -> String {
    format!("{}/{}", namespace(number), name(number))
}

/// Appends the database. Unlike a built-in kind, it carries its type in a list too.
pub(crate) fn write(out: &mut String, number: u64, version: u64) {
    let mut random = Random::new(&[6, number]);
    let database = Facts {
        name: name(number),
        namespace: namespace(number),
        created: EPOCH + random.number(0..=3_000_000),
        generation: random.number(1..=40),
        instances: random.number(1..=3),
        parameters: PARAMETERS
            .into_iter()
            .filter(|&name| name == "max_connections" || random.number(1..=3) == 1)
            .collect(),
    };
    out.push_str(r#"{"apiVersion":"bench.example.com/v1","kind":"Database","#);
    database.write_metadata(out, version, &mut random);
    out.push(',');
    database.write_spec(out, &mut random);
    out.push(',');
    database.write_status(out, &mut Random::new(&[7, number, version]));
    out.push('}');
}

fn name(number: u64) -> String {
    let words = Random::new(&[5, number]).distinct_words(2..=2);
    format!("{}-{number}", words.join("-"))
}

/// What more than one part of a database mentions.
struct Facts {
    name: String,
    namespace: String,
    created: u64,
    generation: u64,
    instances: u64,
    parameters: Vec<&'static str>,
}

impl Facts {
    fn write_metadata(&self, out: &mut String, version: u64, random: &mut Random) {
        let Self {
            name,
            namespace,
            generation,
            ..
        } = self;
        let created = time(self.created);
        let revision = random.hex(40);
        let team = random.word();
        let uid = random.uid();
        put!(
            out,
            r#""metadata":{{"annotations":{{"example.com/revision":"{revision}"}},"#
        );
        put!(
            out,
            r#""creationTimestamp":"{created}","generation":{generation},"#
        );
        put!(
            out,
            r#""labels":{{"app.kubernetes.io/instance":"{name}","team":"{team}"}},"#
        );
        self.write_managed_fields(out, random);
        put!(out, r#","name":"{name}","namespace":"{namespace}","#);
        put!(out, r#""resourceVersion":"{version}","uid":"{uid}"}}"#);
    }

    fn write_managed_fields(&self, out: &mut String, random: &mut Random) {
        const OPEN_ENTRY: &str =
            r#"{"apiVersion":"bench.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"#;
        out.push_str(r#""managedFields":["#);
        out.push_str(OPEN_ENTRY);
        out.push_str(concat!(
            r#""f:metadata":{"f:annotations":{".":{},"f:example.com/revision":{}},"#,
            r#""f:labels":{".":{},"f:app.kubernetes.io/instance":{},"f:team":{}}},"#,
            r#""f:spec":{".":{},"#,
            r#""f:backup":{".":{},"f:destination":{},"f:retentionDays":{},"f:schedule":{}},"#,
            r#""f:image":{},"f:instances":{},"f:parameters":{".":{}"#,
        ));
        for parameter in &self.parameters {
            put!(out, r#","f:{parameter}":{{}}"#);
        }
        out.push_str(concat!(
            r#"},"f:resources":{".":{},"f:limits":{".":{},"f:memory":{}},"#,
            r#""f:requests":{".":{},"f:cpu":{},"f:memory":{}}},"#,
            r#""f:storage":{".":{},"f:className":{},"f:size":{}},"f:users":{}}},"#,
            r#""manager":"helm","operation":"Update","#,
        ));
        put!(out, r#""time":"{}"}},"#, self.later(random));

        out.push_str(OPEN_ENTRY);
        out.push_str(concat!(
            r#""f:status":{".":{},"f:conditions":{},"f:endpoint":{},"#,
            r#""f:lastBackup":{".":{},"f:completedAt":{},"f:id":{},"f:sizeBytes":{}},"#,
            r#""f:members":{},"f:observedGeneration":{},"f:phase":{}}},"#,
            r#""manager":"database-operator","operation":"Update","subresource":"status","#,
        ));
        put!(out, r#""time":"{}"}}]"#, self.later(random));
    }

    fn write_spec(&self, out: &mut String, random: &mut Random) {
        let Self {
            name, instances, ..
        } = self;
        let bucket = random.hex(12);
        let days = random.number(3..=90);
        let minute = random.number(0..=59);
        let hour = random.number(0..=23);
        put!(
            out,
            r#""spec":{{"backup":{{"destination":"s3://backups-{bucket}/{name}","#
        );
        put!(
            out,
            r#""retentionDays":{days},"schedule":"{minute} {hour} * * *"}},"#
        );

        let major = random.number(13..=18);
        let minor = random.number(0..=12);
        put!(
            out,
            r#""image":"registry.example.com/postgres:{major}.{minor}","#
        );
        put!(out, r#""instances":{instances},"parameters":{{"#);
        for (index, parameter) in self.parameters.iter().enumerate() {
            if index > 0 {
                out.push(',');
            }
            put!(out, r#""{parameter}":"{}""#, random.number(10..=65_535));
        }

        let memory = random.number(1..=32);
        let limit = memory + random.number(0..=8);
        let cpu = random.number(1..=16);
        put!(
            out,
            r#"}},"resources":{{"limits":{{"memory":"{limit}Gi"}},"#
        );
        put!(
            out,
            r#""requests":{{"cpu":"{cpu}","memory":"{memory}Gi"}}}},"#
        );

        let class = random.one_of(&STORAGE_CLASSES);
        let size = random.number(1..=100) * 10;
        put!(
            out,
            r#""storage":{{"className":"{class}","size":"{size}Gi"}},"#
        );
        write_array(out, "users", &random.distinct_words(1..=3), |out, user| {
            let ending = random.name_ending(10);
            let role = random.one_of(&ROLES);
            put!(
                out,
                r#""name":"{user}","passwordSecret":"{user}-{ending}","#
            );
            put!(out, r#""roles":["login","{role}"]"#);
        });
        out.push('}');
    }

    fn write_status(&self, out: &mut String, random: &mut Random) {
        let Self {
            name,
            namespace,
            generation,
            instances,
            ..
        } = self;
        let position = random.hex(8).to_uppercase();
        let conditions = [
            (
                "Ready",
                "InstancesReady",
                format!("{instances} of {instances} instances are ready"),
            ),
            (
                "Archiving",
                "SegmentArchived",
                format!("The log is archived up to 0/{position}"),
            ),
            (
                "Configured",
                "ConfigurationApplied",
                format!("Applied {}", random.hex(16)),
            ),
        ];
        out.push_str(r#""status":{"#);
        write_array(
            out,
            "conditions",
            &conditions,
            |out, (kind, reason, message)| {
                put!(out, r#""lastTransitionTime":"{}","#, self.later(random));
                put!(
                    out,
                    r#""message":"{message}","observedGeneration":{generation},"#
                );
                put!(
                    out,
                    r#""reason":"{reason}","status":"True","type":"{kind}""#
                );
            },
        );
        put!(out, r#","endpoint":"{name}.{namespace}.svc:5432","#);

        let id = random.uid();
        let size = random.number(1 << 20..=1 << 38);
        put!(
            out,
            r#""lastBackup":{{"completedAt":"{}","#,
            self.later(random)
        );
        put!(out, r#""id":"{id}","sizeBytes":{size}}},"#);

        let ordinals: Vec<_> = (0..*instances).collect();
        write_array(out, "members", &ordinals, |out, &ordinal| {
            let primary = ordinal == 0;
            let lag = if primary {
                0
            } else {
                random.number(0..=99_999)
            };
            let node = random.number(0..=999);
            put!(
                out,
                r#""lagBytes":{lag},"name":"{name}-{ordinal}","node":"node-{node:04}","#
            );
            put!(
                out,
                r#""primary":{primary},"volume":"pvc-{}""#,
                random.uid()
            );
        });
        put!(
            out,
            r#","observedGeneration":{generation},"phase":"Running"}}"#
        );
    }

    /// A time in the week after its creation.
    fn later(&self, random: &mut Random) -> jiff::Timestamp {
        time(self.created + random.number(0..=600_000))
    }
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;
    use serde_json::Value;

    use super::*;
    use crate::databases::Database;

    #[test]
    fn the_rust_type_keeps_every_field_of_a_database() {
        for number in 0..200 {
            let mut text = String::new();
            write(&mut text, number, 7);
            let database: Database = serde_json::from_str(&text).unwrap();
            let sent: Value = serde_json::from_str(&text).unwrap();
            assert_eq!(serde_json::to_value(&database).unwrap(), sent);
            let namespace = database.namespace().unwrap();
            assert_eq!(key(number), format!("{namespace}/{}", database.name_any()));
        }
    }

    #[test]
    fn a_database_is_about_3000_bytes() {
        let mut text = String::new();
        for number in 0..1_000 {
            write(&mut text, number, number);
        }
        let mean = text.len() / 1_000;
        assert!((2_850..3_150).contains(&mean), "{mean}");
    }
}
