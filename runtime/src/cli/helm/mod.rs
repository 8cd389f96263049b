//! The command `manifests --helm`.

mod chart;
mod folder;
mod template;
#[cfg(test)]
mod tests;

pub(super) use self::{chart::Chart, template::RELEASE_NAMESPACE};
