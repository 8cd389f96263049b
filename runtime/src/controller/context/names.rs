//! Names for children. Clusters store them, so the result for given arguments must never change.

const LONGEST: usize = 63;
const LONGEST_SUFFIX: usize = 30;
const HASH_LENGTH: u32 = 10;

/// A name for a child of the object named `parent`, which is valid for any kind, and as a host name
/// or label value.
///
/// It is as much of `parent` as fits, a 50-bit hash of all of it, and `suffix`. So different
/// arguments give different names, and the same ones give the same name in every release.
///
/// ```
/// assert_eq!(trimtab::child_name("llama", "0"), "llama-h7orqh2pel-0");
/// assert!(trimtab::child_name(&"3.".repeat(126), "service").len() <= 63);
/// ```
pub fn child_name(parent: &str, suffix: &str) -> String {
    let given = suffix;
    let suffix = readable(given, LONGEST_SUFFIX);
    // Siblings share their hash, and so sort by suffix, unless the suffix had to be changed.
    let hash = stable_hash(parent, if suffix == given { "" } else { given });
    let letter = if parent.starts_with(|c: char| c.is_ascii_alphabetic()) {
        ""
    } else {
        "x"
    };
    let start = readable(
        &format!("{letter}{parent}"),
        LONGEST - hash.len() - suffix.len() - 2,
    );
    format!("{start}-{hash}-{suffix}")
        .trim_end_matches('-')
        .to_owned()
}

pub(super) fn stable_hash(first: &str, second: &str) -> String {
    // FNV-1a, and then a mix, because FNV leaves its high bits nearly alone when only the last byte
    // differs.
    let bytes = first.bytes().chain([0xff]).chain(second.bytes());
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    let hash = (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let digit = |place: u32| char::from_digit(((hash >> (59 - 5 * place)) % 32) as u32, 32);
    (0..HASH_LENGTH).filter_map(digit).collect()
}

fn readable(text: &str, limit: usize) -> String {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() {
            c.to_ascii_lowercase()
        } else {
            '-'
        }
    };
    text.chars()
        .take(limit)
        .map(plain)
        .collect::<String>()
        .trim_end_matches('-')
        .to_owned()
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
