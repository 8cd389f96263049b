//! Seeding a cluster from YAML, and the one place where YAML is parsed.

use serde_json::Value;

use super::{
    FakeCluster,
    failure::Failure,
    helpers::{not_served, seed},
    json::Json,
    server::{Server, Validation},
};
use crate::{Error, Result};

impl FakeCluster {
    /// Creates the objects of a multi-document YAML text, in order and as [`create`](Self::create) does.
    ///
    /// A `List` stands for its items. Objects keep their uids, so the owner references in the output of
    /// `kubectl get -o yaml` still hold. An unknown field is an error.
    ///
    /// After a syntax error nothing is created. If an object is refused, those before it stay.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// let cluster = trimtab_testing::FakeCluster::new();
    /// cluster.load_yaml("
    /// apiVersion: v1
    /// kind: ConfigMap
    /// metadata: {name: settings}
    /// ")?;
    /// assert_eq!(cluster.list::<ConfigMap>().len(), 1);
    /// # Ok::<(), trimtab_testing::Error>(())
    /// ```
    pub fn load_yaml(&self, text: &str) -> Result<()> {
        let mut parsed = Vec::new();
        for (document, (first_line, text)) in (1..).zip(documents(text)) {
            let value = parse(&text).map_err(|(line, message)| Error::Yaml {
                document,
                line: first_line + line - 1,
                message,
            })?;
            parsed.push((document, first_line, value));
        }
        self.transact(|state| {
            parsed.into_iter().try_for_each(|(document, line, value)| {
                load(&mut state.server, value).map_err(|failure| Error::Yaml {
                    document,
                    line,
                    message: failure.message,
                })
            })
        })
    }
}

fn load(server: &mut Server, mut value: Value) -> Result<(), Failure> {
    if value.is_null() {
        return Ok(());
    }
    let (Some(api_version), Some(kind)) = (value["apiVersion"].as_str(), value["kind"].as_str())
    else {
        return Err(Failure::new(
            400,
            "a document must be an object with apiVersion and kind",
        ));
    };
    if (api_version, kind) == ("v1", "List") {
        return value
            .items_mut("items")
            .iter_mut()
            .try_for_each(|item| load(server, item.take()));
    }
    let kind = server
        .find_by_type(api_version, kind)
        .cloned()
        .ok_or_else(|| not_served(api_version, kind))?;
    seed(server, &kind, value, Validation::Strict).map(drop)
}

/// Splits at the document markers, which YAML allows nowhere else at the start of a line. Returns each document that
/// has content, from its first such line on, with the number of that line.
fn documents(text: &str) -> Vec<(usize, String)> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut documents: Vec<(usize, String)> = Vec::new();
    let mut inside = false;
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        // Files that were joined can each bring a byte order mark.
        let mut line = line.trim_start_matches('\u{feff}');
        let after_marker = line
            .strip_prefix("---")
            .or_else(|| line.strip_prefix("..."));
        if let Some(rest) =
            after_marker.filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\n']))
        {
            (inside, line) = (false, rest.trim_start());
        }
        let content = line.trim_start();
        if !inside && !content.is_empty() && !content.starts_with('#') && !line.starts_with('%') {
            inside = true;
            documents.push((number, String::new()));
        }
        if let Some((_, document)) = documents.last_mut().filter(|_| inside) {
            document.push_str(line);
        }
    }
    documents
}

/// Parses one document. An error comes with its line, from 1.
pub(super) fn parse(text: &str) -> Result<Value, (usize, String)> {
    // Kubernetes reads YAML 1.1, in which a file mode such as 0644 is octal.
    let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error
            .location()
            .map_or(1, |location| location.line().max(1) as usize);
        // The parser's own position counts from the start of the document, and so would mislead.
        let message = error.to_string();
        (
            line,
            message
                .rsplit_once(" at line ")
                .map_or(&*message, |(what, _)| what)
                .to_owned(),
        )
    })
}
