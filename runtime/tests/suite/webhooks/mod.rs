//! Admission and conversion webhooks.

mod both_servers;
mod certificates;
mod in_process;
mod notes;
mod reads;
mod sockets;

/// A manager that exports every metric of webhooks. `folder` need not hold a certificate.
pub(crate) fn serving(client: kube::Client, folder: &std::path::Path) -> trimtab::Manager {
    let webhooks = notes::webhooks()
        .listen("127.0.0.1:0")
        .certificate_files(folder);
    trimtab::Manager::new(client).webhooks(webhooks)
}
