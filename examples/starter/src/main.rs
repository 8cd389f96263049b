//! An operator that runs a Deployment and a Service for each Website.

mod controller;
#[cfg(test)]
mod tests;
mod website;

use trimtab::Manager;

const NAME: &str = env!("CARGO_PKG_NAME");

/// The program, its manifests and its tests are all made from this.
fn operator(manager: Manager) -> Manager {
    manager
        .crd::<website::Website>()
        .controller(controller::Websites)
}

fn main() -> std::process::ExitCode {
    trimtab::cli::main(NAME, operator)
}
