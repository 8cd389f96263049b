//! A kind in three API versions, and the webhooks that the tests share.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Resource, ResourceExt, core::ObjectMeta};
use serde::{Deserialize, Serialize};
use trimtab::{
    Key, Watch,
    webhook::{Admission, Denial, Mutate, Validate, ValidateDelete, Webhooks},
};

macro_rules! version {
    ($module:ident, $version:literal { $($field:ident: $type:ty),* }) => {
        pub(super) mod $module {
            #[derive(kube::CustomResource, Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema, serde::Serialize)]
            #[kube(group = "notes.example.com", version = $version, kind = "Note", namespaced)]
            pub(crate) struct NoteSpec {
                $(pub(crate) $field: $type),*
            }
        }
    };
}

version!(v1, "v1" { pages: i64, title: Option<String> });
version!(v1beta1, "v1beta1" { length: i64, title: Option<String> });
version!(v1alpha1, "v1alpha1" { size: i64 });

pub(super) use v1::Note;

/// It has no title, and keeps that in an annotation.
impl From<Note> for v1alpha1::Note {
    fn from(mut note: Note) -> Self {
        assert_ne!(note.spec.pages, 13, "it does not convert");
        if let Some(title) = note.spec.title.take() {
            note.annotations_mut().insert("title".to_owned(), title);
        }
        let spec = v1alpha1::NoteSpec {
            size: note.spec.pages,
        };
        Self {
            metadata: note.metadata,
            spec,
        }
    }
}

impl From<v1alpha1::Note> for Note {
    fn from(mut note: v1alpha1::Note) -> Self {
        let title = note.annotations_mut().remove("title");
        let spec = v1::NoteSpec {
            pages: note.spec.size,
            title,
        };
        Self {
            metadata: note.metadata,
            spec,
        }
    }
}

/// These two forget the metadata, and one of them the title.
impl From<Note> for v1beta1::Note {
    fn from(note: Note) -> Self {
        Self::new(
            "",
            v1beta1::NoteSpec {
                length: note.spec.pages,
                title: note.spec.title,
            },
        )
    }
}

impl From<v1beta1::Note> for Note {
    fn from(note: v1beta1::Note) -> Self {
        Self::new(
            "",
            v1::NoteSpec {
                pages: note.spec.length,
                title: None,
            },
        )
    }
}

pub(super) fn note(name: &str, pages: i64) -> Note {
    Note::new(name, v1::NoteSpec { pages, title: None })
}

pub(super) struct Rules;

impl Mutate<Note> for Rules {
    async fn mutate(&self, note: &mut Note, _: Option<&Note>, _: &Admission) -> Result<(), Denial> {
        note.spec.title.get_or_insert("untitled".to_owned());
        Ok(())
    }
}

impl Validate<Note> for Rules {
    async fn validate(&self, new: &Note, old: Option<&Note>, cx: &Admission) -> Result<(), Denial> {
        cx.warn(format!(
            "{} as {}\nin a dry run: {}",
            new.name_any(),
            cx.user().username.as_deref().unwrap(),
            cx.is_dry_run()
        ));
        match new.spec.pages {
            ..0 => Err(Denial::field("spec.pages", "must not be negative")
                .and("spec.title", "is not to blame")),
            pages if old.is_some_and(|old| pages < old.spec.pages) => {
                Err(Denial::field("spec.pages", "cannot shrink"))
            }
            666 => panic!("hunter2"),
            777 => std::future::pending().await,
            888 => match cx
                .get::<ConfigMap>(Key::new("default", "long-notes"))
                .await?
            {
                Some(_) => Ok(()),
                None => Err(Denial::new("long notes are not allowed")),
            },
            _ => Ok(()),
        }
    }
}

impl ValidateDelete<Note> for Rules {
    async fn validate_delete(&self, old: &Note, _: &Admission) -> Result<(), Denial> {
        if old.labels().contains_key("kept") {
            return Err(Denial::new(format!("{} is kept", old.name_any())));
        }
        Ok(())
    }
}

/// It knows of a Pod only the names and images of its containers.
#[derive(Clone, Deserialize, Resource, Serialize)]
#[resource(inherit = Pod)]
pub(super) struct SlimPod {
    metadata: ObjectMeta,
    spec: SlimSpec,
}

#[derive(Clone, Deserialize, Serialize)]
struct SlimSpec {
    containers: Vec<SlimContainer>,
}

#[derive(Clone, Deserialize, Serialize)]
struct SlimContainer {
    name: String,
    image: String,
}

pub(super) struct Sidecar;

impl Mutate<SlimPod> for Sidecar {
    async fn mutate(
        &self,
        pod: &mut SlimPod,
        _: Option<&SlimPod>,
        _: &Admission,
    ) -> Result<(), Denial> {
        let containers = &mut pod.spec.containers;
        if containers[0].name != "proxy" {
            containers[0].image.insert_str(0, "mirror/");
            containers.insert(
                0,
                SlimContainer {
                    name: "proxy".to_owned(),
                    image: "proxy:1".to_owned(),
                },
            );
        }
        let name = pod.metadata.name.clone().unwrap_or_default();
        pod.annotations_mut()
            .insert("example.com/name-seen".to_owned(), name);
        Ok(())
    }
}

pub(super) fn webhooks() -> Webhooks {
    Webhooks::new("notes")
        .mutate::<Note>(Rules)
        .validate::<Note>(Rules)
        .timeout(std::time::Duration::from_secs(3))
        .validate_delete::<Note>(Rules)
        .mutate(Sidecar)
        .labels("proxy")
        .ignore_failure()
        .convert::<Note, v1alpha1::Note>()
        .convert::<Note, v1beta1::Note>()
        .reads(Watch::<ConfigMap>::new().namespaces(["default"]))
        .shutdown_delay(std::time::Duration::from_secs(1))
}
