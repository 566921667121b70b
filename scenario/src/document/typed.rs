//! Turning a JSON tree into the scenario's types, with errors that name the key and the remedy.
//!
//! Serde reports a fault through the error type of the deserializer. So this file has a deserializer of its own,
//! whose error type words each kind of fault for users.

use std::fmt::Display;

use hopsim_sim::{Error, Result, unknown_name};
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, Expected, IntoDeserializer, Unexpected, Visitor};
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::key_path;

/// `value`, which stands under the dotted `key`, as a `T`.
pub(crate) fn checked<T: DeserializeOwned>(value: &Value, key: &str) -> Result<T> {
    serde_path_to_error::deserialize(Tree(value)).map_err(|error| {
        let key = error.path().iter().fold(key.to_owned(), |key, segment| match segment {
            Segment::Seq { index } => key_path::join(&key, index),
            Segment::Map { key: name } | Segment::Enum { variant: name } => key_path::join(&key, name),
            Segment::Unknown => key,
        });
        Error::key(key, error.into_inner().0)
    })
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Fault(String);

impl de::Error for Fault {
    fn custom<T: Display>(message: T) -> Fault {
        Fault(message.to_string())
    }

    fn unknown_field(name: &str, valid: &'static [&'static str]) -> Fault {
        Fault(unknown_name("key", name, valid.iter().copied()))
    }

    fn unknown_variant(name: &str, valid: &'static [&'static str]) -> Fault {
        Fault(unknown_name("name", name, valid.iter().copied()))
    }

    fn missing_field(name: &'static str) -> Fault {
        Fault(format!("`{name}` is missing; add it"))
    }

    fn invalid_length(length: usize, wanted: &dyn Expected) -> Fault {
        Fault::invalid_type(Unexpected::Other(&format!("a list of {length}")), wanted)
    }

    fn invalid_value(found: Unexpected, wanted: &dyn Expected) -> Fault {
        Fault::invalid_type(found, wanted)
    }

    fn invalid_type(found: Unexpected, wanted: &dyn Expected) -> Fault {
        // Serde describes a standard type only by its name in Rust.
        let wanted = wanted.to_string();
        let wanted = match &*wanted {
            "u8" => "a whole number from 0 to 255",
            "u16" | "u32" | "u64" | "usize" => "a whole number that is neither negative nor huge",
            "f64" => "a number",
            "a sequence" => "a list such as [4, 4]",
            "a boolean" => "true or false",
            _ if wanted.starts_with("struct ") || wanted == "newtype variant" => {
                "keys with values, as in {key: value}"
            }
            other => other,
        };
        Fault(match found {
            Unexpected::Seq => format!("found a list; write {wanted}"),
            Unexpected::Unit => format!("found null; write {wanted}"),
            Unexpected::UnitVariant => format!("found a bare name; write {wanted}"),
            Unexpected::Str(text) if wanted.contains("number") && text.parse::<f64>().is_ok() => {
                format!("found {found}; write {wanted}, without quotes")
            }
            _ => format!("found {found}; write {wanted}"),
        })
    }
}

struct Tree<'a>(&'a Value);

impl<'a> IntoDeserializer<'a, Fault> for Tree<'a> {
    type Deserializer = Self;
    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Tree<'a> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => SeqDeserializer::new(items.iter().map(Tree)).deserialize_any(visitor),
            Value::Object(map) => visitor.visit_map(MapDeserializer::new(map.iter().map(entry))),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Value::String(name) => visitor.visit_enum(name.as_str().into_deserializer()),
            Value::Object(map) if map.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(map.iter().map(entry))))
            }
            Value::Object(_) => Err(Fault("found map; write exactly one of its alternatives".to_owned())),
            Value::Array(_) => Err(Fault("found a list; write exactly one of its alternatives".to_owned())),
            other => Err(Fault(format!("found `{other}`; write exactly one of its alternatives"))),
        }
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

fn entry<'a>((key, value): (&'a String, &'a Value)) -> (&'a str, Tree<'a>) {
    (key, Tree(value))
}
