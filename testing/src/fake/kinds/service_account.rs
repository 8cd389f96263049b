//! ServiceAccounts.

use super::strategy::Strategy;

pub(super) struct ServiceAccount;

impl Strategy for ServiceAccount {
    fn delete_returns_object(&self) -> bool {
        true
    }
}
