//! The default and the rules of a Database that its schema cannot express.

use trimtab::webhook::{Admission, Denial, Mutate, Validate};

use crate::resources::{DEFAULT_IMAGE, Database, bytes};

/// Stores the image, so that a newer operator with another default upgrades no running Database.
pub(crate) struct Defaults;

impl Mutate<Database> for Defaults {
    async fn mutate(
        &self,
        database: &mut Database,
        old: Option<&Database>,
        _: &Admission,
    ) -> Result<(), Denial> {
        let running = old.map_or(DEFAULT_IMAGE, |old| old.spec.image());
        database
            .spec
            .image
            .get_or_insert_with(|| running.to_owned());
        Ok(())
    }
}

pub(crate) struct Rules;

impl Validate<Database> for Rules {
    async fn validate(
        &self,
        new: &Database,
        old: Option<&Database>,
        cx: &Admission,
    ) -> Result<(), Denial> {
        let Some(wanted) = bytes(&new.spec.storage).filter(|bytes| *bytes > 0.0) else {
            return Err(Denial::field(
                "spec.storage",
                "must be a size, such as 10Gi",
            ));
        };
        if let Some(old) = old
            && bytes(&old.spec.storage).is_some_and(|before| wanted < before)
        {
            let message = format!("cannot shrink below {}", old.spec.storage.0);
            return Err(Denial::field("spec.storage", message));
        }
        if new.spec.instances == 1 {
            cx.warn("with one instance, the database is down during each update");
        }
        Ok(())
    }
}
