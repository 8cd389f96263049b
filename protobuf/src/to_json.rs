//! Walks a message beside its table, and writes its JSON.

use serde::de::IgnoredAny;

use crate::{
    error::Error::{self, Malformed},
    fields::{Fields, Payload},
    scalars::{Discard, Sink, Time},
    table::{Field, Kind, Message, OBJECT_META, Shape, Type},
};

/// A message and its list are two levels of JSON, of which `serde_json` reads 128.
const MAX_DEPTH: usize = 50;

/// What a well-formed message holds that its reader may have to act on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// The server is newer than the table, and these fields are left out of the JSON.
    pub has_unknown_fields: bool,
    /// Unless this is set, the JSON is certain to decode as the kind's `k8s_openapi` type.
    pub may_not_decode: bool,
}

impl Kind {
    /// Appends the JSON of a message of this kind, with its `apiVersion` and `kind`.
    pub fn to_json(&self, message: &[u8], out: &mut Vec<u8>) -> Result<Findings, Error> {
        let types = [
            r#"{"kind":""#,
            self.name,
            r#"","apiVersion":""#,
            self.api_version,
            r#"","#,
        ];
        for part in types {
            out.raw(part.as_bytes());
        }
        let mut walk = Walk::new(out);
        walk.members(self.message, message)?;
        walk.out.close(b'}');
        Ok(walk.findings)
    }

    /// Gives what [`to_json`](Self::to_json) would, in a fraction of its time.
    pub fn check(&self, message: &[u8]) -> Result<Findings, Error> {
        let mut nowhere = Discard;
        let mut walk = Walk::new(&mut nowhere);
        walk.members(self.message, message)?;
        Ok(walk.findings)
    }
}

pub(crate) fn object_meta_to_json(message: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
    Walk::new(out).value(Type::Struct(&OBJECT_META), Payload::Delimited(message))
}

struct Walk<'a, S> {
    out: &'a mut S,
    depth: usize,
    findings: Findings,
}

impl<'a, S: Sink> Walk<'a, S> {
    fn new(out: &'a mut S) -> Self {
        Self {
            out,
            depth: 0,
            findings: Findings::default(),
        }
    }

    /// Writes each member with a comma after it, and no braces.
    fn members(&mut self, message: &Message, bytes: &[u8]) -> Result<(), Error> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let mut input = Fields::new(bytes)?;
        for field in message.0 {
            if input.skip_to(field.number)? {
                self.findings.has_unknown_fields = true;
            }
            if input.number == field.number {
                self.member(field, &mut input)?;
            } else if field.shape.is_null_if_absent() {
                self.name(field);
                self.out.raw(b"null,");
            } else if field.shape == Shape::RequiredTime {
                self.findings.may_not_decode = true;
            }
        }
        if input.skip_to(Fields::END)? {
            self.findings.has_unknown_fields = true;
        }
        self.depth -= 1;
        Ok(())
    }

    fn name(&mut self, field: &Field) {
        self.out.raw(b"\"");
        self.out.raw(field.name.as_bytes());
        self.out.raw(b"\":");
    }

    /// Takes all that `input` has of `field`.
    #[inline]
    fn member(&mut self, field: &Field, input: &mut Fields<'_>) -> Result<(), Error> {
        if matches!(field.of, Type::Retired) {
            return Err(Error::Retired(field.name));
        }
        match field.shape {
            Shape::List | Shape::ListOrNull => {
                self.name(field);
                self.list(field.of, field.number, input)?;
            }
            Shape::Map => {
                self.name(field);
                self.map(field, input)?;
            }
            single => {
                let payload = input.advance()?;
                // It would be a duplicate key.
                if input.number == field.number {
                    return Err(Malformed);
                }
                match (single, field.of) {
                    (Shape::Inline, Type::Struct(message)) => {
                        return self.members(message, payload.bytes()?);
                    }
                    (Shape::OmitZero, _) if is_zero(payload) => return Ok(()),
                    (Shape::RequiredTime, _) => self.require_time(payload.bytes()?)?,
                    _ => {}
                }
                self.name(field);
                self.value(field.of, payload)?;
            }
        }
        self.out.raw(b",");
        Ok(())
    }

    fn list(&mut self, of: Type, number: u32, input: &mut Fields<'_>) -> Result<(), Error> {
        self.out.raw(b"[");
        while let Some(element) = input.next(number)? {
            self.value(of, element)?;
            self.out.raw(b",");
        }
        self.out.close(b']');
        Ok(())
    }

    fn map(&mut self, field: &Field, input: &mut Fields<'_>) -> Result<(), Error> {
        self.out.raw(b"{");
        while let Some(entry) = input.next(field.number)? {
            let mut entry = Fields::new(entry.bytes()?)?;
            self.out.text(entry.bytes(1)?);
            self.out.raw(b":");
            let value = entry.bytes(2)?;
            if matches!(field.of, Type::Time) {
                self.require_time(value)?;
            }
            self.value(field.of, Payload::Delimited(value))?;
            self.out.raw(b",");
        }
        self.out.close(b'}');
        Ok(())
    }

    #[inline]
    fn value(&mut self, of: Type, payload: Payload<'_>) -> Result<(), Error> {
        match of {
            Type::Bool if payload.varint()? == 0 => self.out.raw(b"false"),
            Type::Bool => self.out.raw(b"true"),
            Type::Int32 => self.out.integer((payload.varint()? as i32).into()),
            Type::Int64 => self.out.integer(payload.varint()? as i64),
            Type::Text => self.out.text(payload.bytes()?),
            Type::Bytes => self.out.base64(payload.bytes()?),
            Type::Struct(message) => {
                self.out.raw(b"{");
                self.members(message, payload.bytes()?)?;
                self.out.close(b'}');
            }
            Type::Strings => self.list(Type::Text, 1, &mut Fields::new(payload.bytes()?)?)?,
            Type::Time => self.time(payload.bytes()?, 0)?,
            Type::MicroTime => self.time(payload.bytes()?, 6)?,
            Type::Quantity => match Fields::new(payload.bytes()?)?.bytes(1)? {
                [] => self.out.text(b"0"),
                quantity => self.out.text(quantity),
            },
            Type::IntOrString => self.int_or_string(payload.bytes()?)?,
            Type::Json => self.json(payload.bytes()?)?,
            Type::Retired => return Err(Malformed),
        }
        Ok(())
    }

    /// For the places where a Rust type cannot hold `null`.
    fn require_time(&mut self, message: &[u8]) -> Result<(), Error> {
        self.findings.may_not_decode |= Time::read(message)?.is_none();
        Ok(())
    }

    fn time(&mut self, message: &[u8], digits: usize) -> Result<(), Error> {
        match Time::read(message)? {
            None => self.out.raw(b"null"),
            Some(time) => {
                self.findings.may_not_decode |= !time.is_timestamp();
                self.out.time(time, digits);
            }
        }
        Ok(())
    }

    fn int_or_string(&mut self, message: &[u8]) -> Result<(), Error> {
        let mut fields = Fields::new(message)?;
        match fields.varint(1)? {
            0 => self.out.integer((fields.varint(2)? as i32).into()),
            1 => self.out.text(fields.bytes(3)?),
            _ => return Err(Malformed),
        }
        Ok(())
    }

    fn json(&mut self, message: &[u8]) -> Result<(), Error> {
        let json = Fields::new(message)?.text(1)?;
        if json.is_empty() {
            self.out.raw(b"null");
            return Ok(());
        }
        // Anything but one value could change the JSON round it.
        serde_json::from_str::<IgnoredAny>(json).map_err(|_| Malformed)?;
        // It may still be too deep, or hold a number that is too large.
        self.findings.may_not_decode = true;
        self.out.raw(json.as_bytes());
        Ok(())
    }
}

fn is_zero(payload: Payload<'_>) -> bool {
    matches!(payload, Payload::Varint(0) | Payload::Delimited([]))
}
