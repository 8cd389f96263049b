//! Reads an object's metadata, which is field 1 of every kind, without touching the rest.

use crate::{
    error::Error,
    fields::{Fields, put_header},
    scalars::Time,
    to_json::object_meta_to_json,
};

const NAME: u32 = 1;
const NAMESPACE: u32 = 3;
const UID: u32 = 5;
const RESOURCE_VERSION: u32 = 6;
const DELETION_TIMESTAMP: u32 = 9;
const ANNOTATIONS: u32 = 12;
const MANAGED_FIELDS: u32 = 17;

/// Says which state of which object a message holds. What it lacks is empty.
pub struct Metadata<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its namespace.
    pub namespace: &'a str,
    /// Its uid.
    pub uid: &'a str,
    /// Its `resourceVersion`.
    pub resource_version: &'a str,
    /// Whether it has a `deletionTimestamp`.
    pub is_terminating: bool,
    message: &'a [u8],
    /// The object's other fields.
    rest: &'a [u8],
}

impl<'a> Metadata<'a> {
    /// `object` is the message of a whole object.
    pub fn of(object: &'a [u8]) -> Result<Self, Error> {
        let mut object = Fields::new(object)?;
        let message = object.bytes(1)?;
        if object.number == 1 {
            return Err(Error::Malformed);
        }
        let mut fields = Fields::new(message)?;
        Ok(Self {
            name: fields.text(NAME)?,
            namespace: fields.text(NAMESPACE)?,
            uid: fields.text(UID)?,
            resource_version: fields.text(RESOURCE_VERSION)?,
            is_terminating: Time::read(fields.bytes(DELETION_TIMESTAMP)?)?.is_some(),
            message,
            rest: object.unread,
        })
    }

    /// The value of one annotation.
    pub fn annotation(&self, key: &str) -> Result<Option<&'a [u8]>, Error> {
        let mut fields = Fields::new(self.message)?;
        while let Some(entry) = fields.next(ANNOTATIONS)? {
            let mut entry = Fields::new(entry.bytes()?)?;
            if entry.bytes(1)? == key.as_bytes() {
                return entry.bytes(2).map(Some);
            }
        }
        Ok(None)
    }

    /// Appends the JSON of the metadata alone.
    pub fn to_json(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        object_meta_to_json(self.message, out)
    }

    /// Appends the message of the whole object, without its `managedFields`.
    pub fn write_object_without_managed_fields(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        let mut fields = Fields::new(self.message)?;
        fields.skip_to(MANAGED_FIELDS)?;
        let before = &self.message[..self.message.len() - fields.unread.len()];
        fields.skip_to(MANAGED_FIELDS + 1)?;
        let after = fields.unread;
        let length = before.len() + after.len();
        out.reserve(length + self.rest.len() + 8);
        put_header(out, 1, length);
        for part in [before, after, self.rest] {
            out.extend_from_slice(part);
        }
        Ok(())
    }
}
