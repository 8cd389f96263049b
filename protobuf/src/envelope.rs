//! What surrounds a message: the envelope of a body, a list, and the frame of a watch event.

use serde_json::Value;

use crate::{
    encode::write_members,
    error::Error::{self, Malformed},
    fields::{Fields, put_bytes, put_message},
    table::{Kind, LIST_META},
};

/// The `Content-Type` of a body.
pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
/// The `Content-Type` of a watch.
pub const WATCH_MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf;stream=watch";
/// What a body starts with. Its envelope follows, with the type in field 1 and the message in 2.
pub const MAGIC: &[u8] = b"k8s\0";

/// The type that an envelope names.
pub struct TypeMeta<'a> {
    /// Its `apiVersion`.
    pub api_version: &'a str,
    /// Its `kind`.
    pub kind: &'a str,
}

impl<'a> TypeMeta<'a> {
    /// Reads field 1 of an envelope.
    pub fn read(message: &'a [u8]) -> Result<Self, Error> {
        let mut fields = Fields::new(message)?;
        Ok(Self {
            api_version: fields.text(1)?,
            kind: fields.text(2)?,
        })
    }

    /// Whether it is one object of `kind`.
    pub fn is(&self, kind: &Kind) -> bool {
        self.api_version == kind.api_version && self.kind == kind.name
    }

    /// Whether it is a list of `kind`.
    pub fn is_list_of(&self, kind: &Kind) -> bool {
        self.api_version == kind.api_version && self.kind.strip_suffix("List") == Some(kind.name)
    }
}

/// An opened envelope.
pub struct Body<'a> {
    /// What it holds.
    pub types: TypeMeta<'a>,
    /// The message of that type.
    pub message: &'a [u8],
}

impl<'a> Body<'a> {
    /// Reads a whole body.
    pub fn open(body: &'a [u8]) -> Result<Self, Error> {
        let mut fields = Fields::new(body.strip_prefix(MAGIC).ok_or(Malformed)?)?;
        Ok(Self {
            types: TypeMeta::read(fields.bytes(1)?)?,
            message: fields.next(2)?.ok_or(Malformed)?.bytes()?,
        })
    }
}

/// One event of a watch.
pub struct Event<'a> {
    /// Such as `ADDED`.
    pub event_type: &'a str,
    /// Its object, or its `Status`.
    pub object: Body<'a>,
}

impl<'a> Event<'a> {
    /// Reads a frame without the four bytes of its length.
    pub fn read(frame: &'a [u8]) -> Result<Self, Error> {
        let mut fields = Fields::new(frame)?;
        Ok(Self {
            event_type: fields.text(1)?,
            object: Body::open(Fields::new(fields.bytes(2)?)?.bytes(1)?)?,
        })
    }
}

/// The metadata of a list. What it lacks is empty.
pub struct ListMeta<'a> {
    /// Its `resourceVersion`.
    pub resource_version: &'a str,
    /// Its `continue`.
    pub continue_token: &'a str,
}

impl<'a> ListMeta<'a> {
    /// Reads field 1 of a list, whose items are field 2.
    pub fn read(message: &'a [u8]) -> Result<Self, Error> {
        let mut fields = Fields::new(message)?;
        Ok(Self {
            resource_version: fields.text(2)?,
            continue_token: fields.text(3)?,
        })
    }
}

impl Kind {
    /// The body that holds one message of this kind.
    pub fn body(&self, message: &[u8]) -> Vec<u8> {
        seal(self.api_version, self.name, message)
    }

    /// The body of a list of messages of this kind.
    pub fn list(&self, metadata: &Value, items: &[Vec<u8>]) -> Result<Vec<u8>, Error> {
        let mut list = Vec::new();
        put_message(&mut list, 1, |out| write_members(&LIST_META, metadata, out))?;
        for item in items {
            put_bytes(&mut list, 2, item);
        }
        Ok(seal(self.api_version, &format!("{}List", self.name), &list))
    }

    /// The frame of a watch event, with its length.
    pub fn event(&self, event_type: &str, message: &[u8]) -> Vec<u8> {
        let mut object = Vec::new();
        put_bytes(&mut object, 1, &self.body(message));
        let mut frame = vec![0; 4];
        put_bytes(&mut frame, 1, event_type.as_bytes());
        put_bytes(&mut frame, 2, &object);
        let length = (frame.len() - 4) as u32;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        frame
    }
}

fn seal(api_version: &str, kind: &str, message: &[u8]) -> Vec<u8> {
    let mut types = Vec::new();
    put_bytes(&mut types, 1, api_version.as_bytes());
    put_bytes(&mut types, 2, kind.as_bytes());
    let mut body = Vec::with_capacity(types.len() + message.len() + 20);
    body.extend_from_slice(MAGIC);
    put_bytes(&mut body, 1, &types);
    put_bytes(&mut body, 2, message);
    // The content's encoding and type, which a server leaves empty.
    put_bytes(&mut body, 3, b"");
    put_bytes(&mut body, 4, b"");
    body
}
