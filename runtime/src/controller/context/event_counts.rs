//! The counts of recent Events, which save a repeat two requests.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::cluster::Key;

#[derive(Default)]
pub(crate) struct EventCounts(pub(super) Mutex<HashMap<Key, i64>>);
