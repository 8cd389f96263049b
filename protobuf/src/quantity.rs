//! Resource quantities: their value, and the one spelling in which the server stores each.

use serde_json::Value;

/// The value of the quantity `1`.
pub const ONE: i128 = 1_000_000_000;

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

struct Quantity {
    /// The value in billionths.
    nanos: i128,
    notation: Notation,
}

/// A suffix multiplies its number by `factor` and by ten to the power of `exponent`.
struct Suffix {
    factor: u128,
    exponent: i64,
    notation: Notation,
}

impl Suffix {
    fn parse(text: &str) -> Option<Self> {
        if let Some(index) = DECIMAL.iter().position(|known| *known == text) {
            return Some(Self {
                factor: 1,
                exponent: index as i64 * 3 - 9,
                notation: Notation::Decimal,
            });
        }
        if let Some(index) = BINARY.iter().position(|known| *known == text) {
            return Some(Self {
                factor: 1 << (10 * index),
                exponent: 0,
                notation: Notation::Binary,
            });
        }
        let exponent: i32 = text.strip_prefix(['e', 'E'])?.parse().ok()?;
        Some(Self {
            factor: 1,
            exponent: exponent.into(),
            notation: Notation::Exponent,
        })
    }
}

/// The value in billionths, and 0 for anything that is not a quantity.
pub fn amount(value: &Value) -> i128 {
    let quantity = value.as_str().and_then(parse);
    quantity.map_or(0, |quantity| quantity.nanos)
}

fn parse(text: &str) -> Option<Quantity> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let suffix = Suffix::parse(suffix)?;

    // The power of ten that turns the digits into billionths.
    let shift = suffix.exponent + 9 - fraction.len() as i64;
    let power = 10u128.checked_pow(u32::try_from(shift.unsigned_abs()).ok()?)?;
    let scaled = digits.checked_mul(suffix.factor)?;
    let magnitude = if shift < 0 {
        // What is finer than a billionth is rounded up.
        scaled.div_ceil(power)
    } else {
        scaled.checked_mul(power)?
    };
    let magnitude = i128::try_from(magnitude).ok()?;
    let nanos = if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    };
    Some(Quantity {
        nanos,
        notation: suffix.notation,
    })
}

/// The one spelling of a quantity. `None` if `text` is not one.
pub fn canonical(text: &str) -> Option<String> {
    parse(text.trim()).map(spell)
}

/// Rounds up to thousandths, as in every list of resources.
pub fn round_up(value: &mut Value) {
    const MILLI: i128 = ONE / 1000;
    if let Some(mut quantity) = value.as_str().and_then(parse)
        && quantity.nanos % MILLI != 0
    {
        let whole = quantity.nanos / MILLI + quantity.nanos.signum();
        quantity.nanos = whole.saturating_mul(MILLI);
        *value = spell(quantity).into();
    }
}

fn spell(Quantity { nanos, notation }: Quantity) -> String {
    if nanos == 0 {
        return "0".into();
    }
    // A binary suffix is kept only for a whole number of at least 1Ki.
    let binary = notation == Notation::Binary && nanos % ONE == 0 && nanos.abs() >= 1024 * ONE;
    let mut number = if binary { nanos / ONE } else { nanos };
    let base = if binary { 1024 } else { 1000 };
    let suffixes: &[&str] = if binary { &BINARY } else { &DECIMAL };
    let mut steps = 0;
    while number % base == 0 && steps + 1 < suffixes.len() {
        number /= base;
        steps += 1;
    }
    match notation {
        // Three steps up from billionths, the exponent is 0 and is left out.
        Notation::Exponent if steps != 3 => format!("{number}e{}", steps as i32 * 3 - 9),
        _ => format!("{number}{}", suffixes[steps]),
    }
}

/// The number in a text such as `25%`.
pub fn percentage(value: &Value) -> Option<u32> {
    let digits = value.as_str()?.strip_suffix('%')?;
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}
