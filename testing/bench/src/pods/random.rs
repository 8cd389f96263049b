//! Seeded draws of the things that pods and databases are made of.

use std::ops::RangeInclusive;

const WORDS: [&str; 36] = [
    "account", "alerts", "archive", "audit", "backup", "basket", "broker", "cache", "chat",
    "claims", "config", "courier", "crawler", "docs", "events", "export", "fleet", "fraud", "geo",
    "invoice", "login", "maps", "mixer", "offers", "planner", "portal", "pricing", "proxy",
    "quota", "relay", "render", "review", "router", "stock", "ticket", "vault",
];

/// What Kubernetes draws the endings of generated names from.
const NAME_ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";

pub(crate) struct Random(fastrand::Rng);

impl Random {
    /// Equal seeds give equal draws. The parts are mixed, so that neighbouring seeds do not.
    pub(crate) fn new(seed: &[u64]) -> Self {
        let mixed = seed.iter().fold(0, |mixed, part| {
            fastrand::Rng::with_seed(mixed ^ part).u64(..)
        });
        Self(fastrand::Rng::with_seed(mixed))
    }

    pub(crate) fn number(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.0.u64(range)
    }

    pub(crate) fn word(&mut self) -> &'static str {
        self.one_of(&WORDS)
    }

    pub(crate) fn one_of(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.u32(..choices.len() as u32) as usize]
    }

    pub(crate) fn distinct_words(&mut self, count: RangeInclusive<u64>) -> Vec<&'static str> {
        let count = self.number(count) as usize;
        let mut words = Vec::new();
        while words.len() < count {
            let word = self.word();
            if !words.contains(&word) {
                words.push(word);
            }
        }
        words
    }

    pub(crate) fn hex(&mut self, digits: usize) -> String {
        (0..digits).map(|_| self.0.digit(16)).collect()
    }

    pub(crate) fn uid(&mut self) -> String {
        format!(
            "{}-{}-4{}-a{}-{}",
            self.hex(8),
            self.hex(4),
            self.hex(3),
            self.hex(3),
            self.hex(12)
        )
    }

    pub(crate) fn name_ending(&mut self, length: usize) -> String {
        (0..length).map(|_| name_letter(self.0.u64(..))).collect()
    }
}

pub(super) fn name_letter(index: u64) -> char {
    NAME_ALPHABET[(index % NAME_ALPHABET.len() as u64) as usize].into()
}
