//! Resource quantities: their value, and the one spelling in which the server stores each.

use serde_json::Value;

/// The value of the quantity `1`.
pub(crate) const ONE: i128 = 1_000_000_000;

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

/// The value in billionths, and 0 for anything that is not a quantity.
pub(crate) fn amount(value: &Value) -> i128 {
    value.as_str().and_then(parse).map_or(0, |(nanos, _)| nanos)
}

fn parse(text: &str) -> Option<(i128, Notation)> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let (factor, exponent, notation) =
        if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
            (1, index as i64 * 3 - 9, Notation::Decimal)
        } else if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
            (1 << (10 * index), 0, Notation::Binary)
        } else {
            (
                1,
                i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?),
                Notation::Exponent,
            )
        };
    let shift = exponent + 9 - fraction.len() as i64;
    let power = 10u128.checked_pow(u32::try_from(shift.unsigned_abs()).ok()?)?;
    let scaled = digits.checked_mul(factor)?;
    let nanos = i128::try_from(if shift < 0 {
        scaled.div_ceil(power)
    } else {
        scaled.checked_mul(power)?
    })
    .ok()?;
    Some((if text.starts_with('-') { -nanos } else { nanos }, notation))
}

/// `None` if `text` is not a quantity.
pub(crate) fn canonical(text: &str) -> Option<String> {
    let (nanos, notation) = parse(text.trim())?;
    if nanos == 0 {
        return Some("0".into());
    }
    let binary = notation == Notation::Binary && nanos % ONE == 0 && nanos.abs() >= 1024 * ONE;
    let (mut number, base, suffixes) = if binary {
        (nanos / ONE, 1024, &BINARY[..])
    } else {
        (nanos, 1000, &DECIMAL[..])
    };
    let mut steps = 0;
    while number % base == 0 && steps + 1 < suffixes.len() {
        number /= base;
        steps += 1;
    }
    Some(match notation {
        Notation::Exponent if steps != 3 => format!("{number}e{}", steps as i32 * 3 - 9),
        _ => format!("{number}{}", suffixes[steps]),
    })
}

/// Respells every quantity in the map `parent[key]`.
pub(crate) fn canonicalize(parent: &mut Value, key: &str) -> Result<(), String> {
    for (name, value) in parent
        .get_mut(key)
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        let respelled = value.as_str().and_then(canonical);
        *value = respelled
            .ok_or_else(|| format!("{key}[{name}]: {value} is not a quantity"))?
            .into();
    }
    Ok(())
}
