//! The types that are not structs: which values they take, and how they spell them.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD},
    prelude::BASE64_STANDARD,
};
use jiff::{Timestamp, civil::DateTime};
use serde_json::{Value, json};

use super::Type;
use crate::fake::base::{Json, make_whole, quantity};

/// What Go's zero time is written as, unless it is written as null.
const YEAR_ONE: &str = "0001-01-01T00:00:00";

impl Type {
    pub(super) fn zero(self) -> Value {
        match self {
            Self::Bool => json!(false),
            Self::Int32 | Self::Int64 | Self::Number | Self::IntOrString => json!(0),
            Self::Text | Self::Bytes => json!(""),
            Self::Quantity => json!("0"),
            Self::Struct(_) => json!({}),
            Self::Strings | Self::Time | Self::MicroTime | Self::Json | Self::StructOrJson(_) => {
                Value::Null
            }
        }
    }

    /// Spells `value` as Go would. Fails with what was expected in its place.
    pub(super) fn respell(self, value: &mut Value) -> Result<(), &'static str> {
        let is_int32 = || {
            value
                .as_i64()
                .is_some_and(|number| i32::try_from(number).is_ok())
        };
        let expect = |fits: bool, expected| if fits { Ok(()) } else { Err(expected) };
        match self {
            Self::Bool => expect(value.is_boolean(), "a boolean"),
            Self::Int32 => expect(is_int32(), "an integer of 32 bits"),
            Self::Int64 => expect(value.is_i64(), "an integer"),
            Self::Text => expect(value.is_string(), "a string"),
            Self::IntOrString => expect(value.is_string() || is_int32(), "an integer or a string"),
            Self::Strings => {
                let all_texts = value.is_array() && value.items().iter().all(Value::is_string);
                expect(all_texts, "a list of strings")
            }
            Self::Struct(_) => expect(value.is_object(), "an object"),
            Self::Json | Self::StructOrJson(_) => Ok(()),
            Self::Number => {
                make_whole(value);
                expect(value.is_number(), "a number")
            }
            Self::Bytes => {
                *value = value
                    .as_str()
                    .and_then(bytes)
                    .ok_or("a string in base64")?
                    .into();
                Ok(())
            }
            Self::Quantity => {
                let spelled = match &*value {
                    Value::String(text) => quantity::canonical(text),
                    other => quantity::canonical(&other.to_string()),
                };
                *value = spelled.ok_or("a quantity, such as 500m or 2Gi")?.into();
                Ok(())
            }
            Self::Time => {
                *value = time(value.text(), 0).ok_or("a time such as 2025-01-01T00:00:00Z")?;
                Ok(())
            }
            Self::MicroTime => {
                // Go reads these only with exactly six decimals.
                let text = Some(value.text()).filter(|text| decimals(text) == 6);
                let expected = "a time with microseconds, such as 2025-01-01T00:00:00.000000Z";
                *value = text.and_then(|text| time(text, 6)).ok_or(expected)?;
                Ok(())
            }
        }
    }
}

/// Go skips line breaks, and ignores the bits that are left over.
fn bytes(text: &str) -> Option<String> {
    const AS_GO: GeneralPurpose = GeneralPurpose::new(
        &alphabet::STANDARD,
        PAD.with_decode_allow_trailing_bits(true),
    );
    let decoded = AS_GO.decode(text.replace(['\r', '\n'], "")).ok()?;
    Some(BASE64_STANDARD.encode(decoded))
}

/// An RFC 3339 time in UTC, cut to so many decimals.
fn time(text: &str, precision: usize) -> Option<Value> {
    if !matches!(
        text.as_bytes().get(10..17),
        Some([b'T', _, _, b':', _, _, b':'])
    ) {
        return None;
    }
    // A `Timestamp` ends a day before the year 9999 does.
    let utc: DateTime = match text.strip_suffix('Z') {
        Some(civil) => civil.parse().ok()?,
        None => jiff::tz::Offset::UTC.to_datetime(text.parse::<Timestamp>().ok()?),
    };
    let spelled = format!("{utc:.precision$}Z");
    Some(if spelled.starts_with(YEAR_ONE) {
        Value::Null
    } else {
        spelled.into()
    })
}

/// The number of digits after the point.
fn decimals(time: &str) -> usize {
    let fraction = time.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).count()
}
