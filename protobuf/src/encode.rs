//! Writes a JSON value as the message that Go would make of it, zero values included.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::civil::DateTime;
use serde_json::Value;

use crate::{
    error::Error,
    fields::{put_bytes, put_message, put_varint},
    scalars::{EPOCH, ZERO_SECOND},
    table::{Field, Kind, Message, Shape, Type},
};

impl Kind {
    /// The message of an object. Members that the kind does not have are left out. Times must be in
    /// UTC, as a server gives them.
    pub fn encode(&self, object: &Value) -> Result<Vec<u8>, Error> {
        let mut out = Vec::new();
        write_members(self.message, object, &mut out)?;
        Ok(out)
    }
}

pub(crate) fn write_members(
    message: &Message,
    object: &Value,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    for field in message.0 {
        let wrong = Error::WrongType(field.name);
        let value = &object[field.name];
        match (field.shape, value) {
            (Shape::Inline, _) => write(field, field.number, object, out)?,
            // In Go it is a nil slice.
            (Shape::OmitZero, Value::Null) if matches!(field.of, Type::Bytes) => {}
            (Shape::Value | Shape::RequiredTime | Shape::OmitZero, _) => {
                write(field, field.number, value, out)?
            }
            (_, Value::Null) => {}
            (Shape::Pointer | Shape::PointerOrNull, _) => write(field, field.number, value, out)?,
            (Shape::List | Shape::ListOrNull, _) => {
                for element in value.as_array().ok_or(wrong)? {
                    write_element(field, field.number, element, out)?;
                }
            }
            (Shape::Map, _) => {
                for (key, element) in value.as_object().ok_or(wrong)? {
                    put_message(out, field.number, |out| {
                        put_bytes(out, 1, key.as_bytes());
                        write_element(field, 2, element, out)
                    })?;
                }
            }
        }
    }
    Ok(())
}

/// A zero value in place of `null` would make a list or a map decode that does not from JSON.
fn write_element(
    field: &Field,
    number: u32,
    value: &Value,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let is_nullable = matches!(
        field.of,
        Type::Bytes | Type::Json | Type::Strings | Type::Time
    );
    if value.is_null() && !is_nullable {
        return Err(Error::WrongType(field.name));
    }
    write(field, number, value, out)
}

/// Writes one value of the field's type under `number`. `null` is the zero value.
fn write(field: &Field, number: u32, value: &Value, out: &mut Vec<u8>) -> Result<(), Error> {
    let wrong = Error::WrongType(field.name);
    let text = || value.as_str().or(value.as_null().map(|()| "")).ok_or(wrong);
    match field.of {
        Type::Bool | Type::Int32 | Type::Int64 if value.is_null() => put_varint(out, number, 0),
        Type::Bool => put_varint(out, number, value.as_bool().ok_or(wrong)?.into()),
        Type::Int32 => put_varint(out, number, int32(value).ok_or(wrong)?),
        Type::Int64 => put_varint(out, number, value.as_i64().ok_or(wrong)?),
        Type::Text => put_bytes(out, number, text()?.as_bytes()),
        Type::Bytes => {
            let bytes = BASE64_STANDARD.decode(text()?).map_err(|_| wrong)?;
            put_bytes(out, number, &bytes);
        }
        Type::Struct(_) if !(value.is_object() || value.is_null()) => return Err(wrong),
        Type::Struct(message) => {
            put_message(out, number, |out| write_members(message, value, out))?;
        }
        // A reader learns that the field is there, and can ask for JSON.
        Type::Retired => put_bytes(out, number, b""),
        wrapper => put_message(out, number, |out| {
            write_wrapped(wrapper, value, out).ok_or(wrong)
        })?,
    }
    Ok(())
}

fn int32(value: &Value) -> Option<i64> {
    Some(i32::try_from(value.as_i64()?).ok()?.into())
}

/// The content of a message that JSON has no object for.
fn write_wrapped(of: Type, value: &Value, out: &mut Vec<u8>) -> Option<()> {
    match (of, value) {
        (Type::Strings | Type::Time | Type::MicroTime | Type::Json, Value::Null) => {}
        (Type::Strings, Value::Array(strings)) => {
            for text in strings {
                put_bytes(out, 1, text.as_str()?.as_bytes());
            }
        }
        (Type::Time | Type::MicroTime, Value::String(text)) => {
            let time: DateTime = text.strip_suffix('Z')?.parse().ok()?;
            let whole = time.with().subsec_nanosecond(0).build().ok()?;
            let seconds = whole.duration_since(EPOCH).as_secs();
            let nanos = match of {
                Type::MicroTime => time.subsec_nanosecond() / 1000 * 1000,
                _ => 0,
            };
            if (seconds, nanos) != (ZERO_SECOND, 0) {
                put_varint(out, 1, seconds);
                put_varint(out, 2, nanos.into());
            }
        }
        (Type::Quantity, Value::Null) => put_bytes(out, 1, b"0"),
        (Type::Quantity, Value::String(text)) => put_bytes(out, 1, text.as_bytes()),
        (Type::Quantity, Value::Number(_)) | (Type::Json, _) => {
            put_bytes(out, 1, value.to_string().as_bytes());
        }
        (Type::IntOrString, Value::Null | Value::Number(_) | Value::String(_)) => {
            put_varint(out, 1, value.is_string().into());
            put_varint(out, 2, if value.is_number() { int32(value)? } else { 0 });
            put_bytes(out, 3, value.as_str().unwrap_or_default().as_bytes());
        }
        _ => return None,
    }
    Some(())
}
