//! Names for children. Clusters store them, so the result for given arguments must never change.

/// The limit of a DNS label, and of a label's value.
const LONGEST: usize = 63;
/// Room for the hash, two dashes, and some of the parent and of the suffix.
const SHORTEST_LIMIT: usize = 16;
const LONGEST_SUFFIX: usize = 30;
const HASH_LENGTH: usize = 10;

/// A name for a child of the object named `parent`. It is a valid host name and label value of at
/// most 63 characters, which suits most kinds; for a lower limit there is [`child_name_within`].
///
/// It is as much of `parent` as fits, a 50-bit hash of all of it, and `suffix`. So different
/// arguments give different names, and the same ones give the same name in every release.
///
/// ```
/// assert_eq!(trimtab::child_name("llama", "0"), "llama-h7orqh2pel-0");
/// assert!(trimtab::child_name(&"3.".repeat(126), "service").len() <= 63);
/// ```
pub fn child_name(parent: &str, suffix: &str) -> String {
    child_name_within(parent, suffix, LONGEST)
}

/// Like [`child_name`], in at most `limit` characters. A CronJob allows 52, and a StatefulSet with a
/// longer name cannot make its Pods.
///
/// A `limit` below 16 counts as 16, and one above 63 as 63.
///
/// ```
/// use trimtab::{child_name, child_name_within};
///
/// assert_eq!(child_name_within(&"a".repeat(200), "backup", 52).len(), 52);
/// assert_eq!(child_name_within("llama", "backup", 52), child_name("llama", "backup"));
/// ```
pub fn child_name_within(parent: &str, suffix: &str, limit: usize) -> String {
    let room = limit.clamp(SHORTEST_LIMIT, LONGEST) - HASH_LENGTH - "--".len();
    let end = readable(suffix, LONGEST_SUFFIX.min(room - 1));
    // Siblings share their hash, and so sort by suffix, unless the suffix had to be changed.
    let hash = stable_hash(parent, if end == suffix { "" } else { suffix });
    let start = if parent.starts_with(|first: char| first.is_ascii_alphabetic()) {
        readable(parent, room - end.len())
    } else {
        readable(&format!("x{parent}"), room - end.len())
    };
    let name = format!("{start}-{hash}-{end}");
    name.trim_end_matches('-').to_owned()
}

/// The same in every release.
pub(crate) fn stable_bits(first: &str, second: &str) -> u64 {
    // FNV-1a. No text holds the byte that separates the two.
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for byte in first.bytes().chain([0xff]).chain(second.bytes()) {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    }
    // FNV leaves its high bits nearly alone when only the last byte differs, so they are mixed.
    (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Ten digits in base 32.
pub(super) fn stable_hash(first: &str, second: &str) -> String {
    let mut hash = stable_bits(first, second);
    let mut digits = String::new();
    for _ in 0..HASH_LENGTH {
        let highest_five_bits = (hash >> 59) as u32;
        digits.extend(char::from_digit(highest_five_bits, 32));
        hash <<= 5;
    }
    digits
}

/// The first `limit` characters in lower case, with a dash for each that a name cannot hold.
fn readable(text: &str, limit: usize) -> String {
    let mut name = String::new();
    for character in text.chars().take(limit) {
        if character.is_ascii_alphanumeric() {
            name.push(character.to_ascii_lowercase());
        } else {
            name.push('-');
        }
    }
    name.trim_end_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_gives_a_dns_label_that_starts_with_a_letter(parent in "[a-zA-Z0-9._é-]{0,253}", suffix in ".{0,80}") {
            let name = child_name(&parent, &suffix);
            prop_assert!(name.len() <= 63 && name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.ends_with('-'));
            prop_assert!(name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'));
        }

        #[test]
        fn a_limit_is_kept_and_siblings_stay_distinct(parent in ".{0,99}", suffix in ".{0,80}", limit in 0..99usize) {
            let name = child_name_within(&parent, &suffix, limit);
            prop_assert!(name.len() <= limit.clamp(16, 63));
            prop_assert!(name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.ends_with('-'));
            prop_assert_ne!(name, child_name_within(&parent, &format!("{suffix}0"), limit));
        }
    }

    #[test]
    fn names_that_look_alike_stay_distinct() {
        let long = "a".repeat(200);
        let mut names: BTreeSet<_> = (0..10_000)
            .map(|n| child_name(&format!("{long}{n}"), "0"))
            .collect();
        names.extend(
            [
                ("a-1", "0"),
                ("a", "1-0"),
                ("a.b", ""),
                ("a-b", ""),
                ("7", ""),
                ("x7", ""),
            ]
            .map(|(a, b)| child_name(a, b)),
        );
        assert_eq!(names.len(), 10_006);
    }
}
