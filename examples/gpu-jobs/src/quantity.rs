//! Counts of GPUs in Kubernetes quantities.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

pub(crate) const GPU: &str = "nvidia.com/gpu";

/// More than any node has, and small enough that sums cannot overflow.
const MOST: f64 = 1e9;

pub(crate) fn gpus_in(resources: Option<&BTreeMap<String, Quantity>>) -> Option<i64> {
    parse(&resources?.get(GPU)?.0)
}

/// Rounds up, as the scheduler does.
pub(crate) fn parse(text: &str) -> Option<i64> {
    let (digits, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = |names: &[&str]| {
        names
            .iter()
            .position(|name| *name == suffix)
            .map(|at| at as i32)
    };
    let number: f64 = if let Some(power) = power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        digits.parse::<f64>().ok()? * 1024f64.powi(power + 1)
    } else if let Some(power) = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        // Parsed with its exponent, so that 3000m is exactly 3.
        format!("{digits}e{}", 3 * power - 9).parse().ok()?
    } else {
        text.parse().ok().filter(|_| !digits.is_empty())?
    };
    Some(number.ceil().clamp(0.0, MOST) as i64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_counts() {
        let spellings = [
            ("2", 2),
            ("+1.0", 1),
            ("3000m", 3),
            ("1k", 1000),
            ("1Ki", 1024),
            ("1e3", 1000),
            ("2E1", 20),
        ];
        for (text, count) in
            spellings
                .into_iter()
                .chain([("1500m", 2), ("9E", 1_000_000_000), ("-1", 0)])
        {
            assert_eq!(super::parse(text), Some(count), "{text}");
        }
        for text in ["", "many", "inf", "1x", "k"] {
            assert_eq!(super::parse(text), None, "{text}");
        }
    }
}
