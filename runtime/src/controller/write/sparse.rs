//! Turns a value into JSON as `serde_json` does, but leaves out each field that is `None`.
//!
//! To an apply, a null is a value that takes the field from its manager. Once a value is JSON,
//! `None` and an intended null look the same, so this has to be a serializer.

use serde::{
    Serialize, Serializer,
    ser::{self, Error as _},
};
use serde_json::{Error, Map, Value};

/// `serde_json` passes its raw values and big numbers as structs with a name that begins so.
const SERDE_JSON_TOKEN: &str = "$serde_json::private::";

pub(super) fn to_value(value: &(impl Serialize + ?Sized)) -> Result<Value, Error> {
    Ok(value.serialize(Sparse)?.unwrap_or(Value::Null))
}

/// Its result is `None` for a `None`, and for nothing else.
struct Sparse;

type Serialized = Result<Option<Value>, Error>;

macro_rules! as_serde_json_does {
    ($($method:ident($type:ty)),* $(,)?) => {$(
        fn $method(self, value: $type) -> Serialized {
            serde_json::value::Serializer.$method(value).map(Some)
        }
    )*};
}

impl Serializer for Sparse {
    type Ok = Option<Value>;
    type Error = Error;
    type SerializeSeq = Items;
    type SerializeTuple = Items;
    type SerializeTupleStruct = Items;
    type SerializeTupleVariant = Items;
    type SerializeMap = Members;
    type SerializeStruct = Members;
    type SerializeStructVariant = Members;

    as_serde_json_does! {
        serialize_bool(bool), serialize_char(char), serialize_str(&str), serialize_bytes(&[u8]),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_f64(f64),
        serialize_unit_struct(&'static str),
    }

    /// By way of text, as in a create. Widening would turn 0.1 into 0.10000000149011612.
    fn serialize_f32(self, value: f32) -> Serialized {
        serde_json::from_str(&serde_json::to_string(&value)?).map(Some)
    }

    fn serialize_none(self) -> Serialized {
        Ok(None)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Serialized {
        to_value(value).map(Some)
    }

    fn serialize_unit(self) -> Serialized {
        Ok(Some(Value::Null))
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Serialized {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Serialized {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Serialized {
        Ok(Some(tagged(Some(variant), to_value(value)?)))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items, Error> {
        Ok(Items::default())
    }

    fn serialize_tuple(self, _: usize) -> Result<Items, Error> {
        Ok(Items::default())
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Items, Error> {
        Ok(Items::default())
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Items, Error> {
        Ok(Items {
            variant: Some(variant),
            ..Items::default()
        })
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Members, Error> {
        // A struct with a flattened field comes as a map of unknown length.
        Ok(Members {
            keeps_none: length.is_some(),
            ..Members::default()
        })
    }

    fn serialize_struct(self, name: &str, _: usize) -> Result<Members, Error> {
        Ok(Members {
            is_serde_json_token: name.starts_with(SERDE_JSON_TOKEN),
            ..Members::default()
        })
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Members, Error> {
        Ok(Members {
            variant: Some(variant),
            ..Members::default()
        })
    }
}

fn tagged(variant: Option<&str>, content: Value) -> Value {
    match variant {
        Some(variant) => Value::Object(Map::from_iter([(variant.to_owned(), content)])),
        None => content,
    }
}

#[derive(Default)]
struct Items {
    variant: Option<&'static str>,
    items: Vec<Value>,
}

macro_rules! collects_items {
    ($($trait:ident::$method:ident),* $(,)?) => {$(
        impl ser::$trait for Items {
            type Ok = Option<Value>;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<(), Error> {
                self.items.push(to_value(item)?);
                Ok(())
            }

            fn end(self) -> Serialized {
                Ok(Some(tagged(self.variant, Value::Array(self.items))))
            }
        }
    )*};
}

collects_items! {
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field,
}

#[derive(Default)]
struct Members {
    variant: Option<&'static str>,
    /// In a map, a `None` is an entry that somebody put there.
    keeps_none: bool,
    is_serde_json_token: bool,
    next_key: String,
    members: Map<String, Value>,
}

impl Members {
    fn add(&mut self, key: String, value: Option<Value>) {
        if value.is_some() || self.keeps_none {
            self.members.insert(key, value.unwrap_or(Value::Null));
        }
    }

    fn finish(self) -> Serialized {
        let object = Value::Object(self.members);
        if self.is_serde_json_token {
            return serde_json::from_value(object).map(Some);
        }
        Ok(Some(tagged(self.variant, object)))
    }
}

impl ser::SerializeMap for Members {
    type Ok = Option<Value>;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.next_key = match to_value(key)? {
            Value::String(text) => text,
            key @ (Value::Number(_) | Value::Bool(_)) => key.to_string(),
            _ => return Err(Error::custom("a map's key must be a string")),
        };
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let key = std::mem::take(&mut self.next_key);
        self.add(key, value.serialize(Sparse)?);
        Ok(())
    }

    fn end(self) -> Serialized {
        self.finish()
    }
}

macro_rules! collects_fields {
    ($($trait:ident),*) => {$(
        impl ser::$trait for Members {
            type Ok = Option<Value>;
            type Error = Error;

            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                name: &'static str,
                value: &T,
            ) -> Result<(), Error> {
                self.add(name.to_owned(), value.serialize(Sparse)?);
                Ok(())
            }

            fn end(self) -> Serialized {
                self.finish()
            }
        }
    )*};
}

collects_fields!(SerializeStruct, SerializeStructVariant);

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;

    #[derive(Default, Serialize)]
    struct Inner {
        unset: Option<u8>,
        explicit: Value,
    }

    #[derive(Serialize)]
    enum Shape {
        Unit,
        Newtype(Option<u8>),
        Tuple(u8, Option<u8>),
        Struct { unset: Option<u8>, ratio: f32 },
    }

    #[derive(Serialize)]
    struct Outer {
        #[serde(flatten)]
        flattened: Inner,
        nested: Vec<Option<Inner>>,
        cleared: Option<Option<u8>>,
        map: BTreeMap<u8, Option<u8>>,
        shapes: [Shape; 4],
    }

    #[test]
    fn only_a_field_that_is_none_is_left_out() {
        let outer = Outer {
            flattened: Inner::default(),
            nested: vec![Some(Inner::default()), None],
            cleared: Some(None),
            map: [(1, None)].into(),
            shapes: [
                Shape::Unit,
                Shape::Newtype(None),
                Shape::Tuple(1, None),
                Shape::Struct {
                    unset: None,
                    ratio: 0.1,
                },
            ],
        };
        let expected = json!({
            "explicit": null,
            "nested": [{"explicit": null}, null],
            "cleared": null,
            "map": {"1": null},
            "shapes": ["Unit", {"Newtype": null}, {"Tuple": [1, null]}, {"Struct": {"ratio": 0.1}}],
        });
        assert_eq!(to_value(&outer).unwrap(), expected);
    }
}
