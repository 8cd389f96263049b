//! The certificate that the server shows: from a CA of our own, or from mounted files.

mod crypto;

mod authority;
mod bundles;
mod current;
mod files;
mod rotation;
mod secret;

pub(super) use self::crypto::crypto;
pub(super) use self::{
    bundles::Target,
    current::Current,
    files::keep_loading,
    rotation::{Lifetimes, Rotation},
    secret::secret_name,
};
