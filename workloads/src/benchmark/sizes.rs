//! One size, a list of sizes, or a range that doubles.

use std::fmt;
use std::str::FromStr;

use hopsim_sim::Size;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smart_default::SmartDefault;

/// Sizes, written as `64KiB`, `[8, 1KiB]` or `1..4MiB`. Never empty.
#[derive(Clone, Debug, SmartDefault, PartialEq, JsonSchema)]
#[schemars(with = "serde_json::Value", description = "")]
#[schemars(extend("type" = ["string", "number", "array"], "items" = {"type": ["string", "number"]}))]
pub struct Sizes(#[default(vec![Size(8)])] pub Vec<Size>);

impl FromStr for Sizes {
    type Err = String;
    fn from_str(text: &str) -> Result<Sizes, String> {
        let size = |text: &str| match text.parse()? {
            Size::UNLIMITED => Err("a message cannot be unlimited; give a size such as 64KiB".to_owned()),
            size => Ok(size),
        };
        let Some((first, last)) = text.split_once("..") else { return Ok(Sizes(vec![size(text)?])) };
        let (first, last) = (size(first)?, size(last)?);
        if first > last {
            return Err(format!("`{text}` is empty; put the smaller size first"));
        }
        let doubled = std::iter::successors(Some(first), |size| Some(Size((size.0 * 2).max(1))));
        Ok(Sizes(doubled.take_while(|size| *size < last).chain([last]).collect()))
    }
}

impl<'de> Deserialize<'de> for Sizes {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Sizes, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Sizes;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a size such as 64KiB, a list of sizes or a range such as 1..4MiB")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Sizes, E> {
                text.parse().map_err(E::custom)
            }
            fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<Sizes, E> {
                self.visit_str(&bytes.to_string())
            }
            fn visit_f64<E: de::Error>(self, bytes: f64) -> Result<Sizes, E> {
                self.visit_str(&bytes.to_string())
            }
            fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Sizes, A::Error> {
                let mut sizes = Vec::new();
                while let Some(Sizes(more)) = items.next_element()? {
                    sizes.extend(more);
                }
                if sizes.is_empty() { Err(de::Error::invalid_length(0, &self)) } else { Ok(Sizes(sizes)) }
            }
        }
        input.deserialize_any(Visitor)
    }
}

impl Serialize for Sizes {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [size] => size.serialize(output),
            sizes => sizes.serialize(output),
        }
    }
}
