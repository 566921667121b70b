//! Reading YAML into a plain tree, within limits, and finding the line of a key in it.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use hopsim_sim::{Error, Result};
use serde::de::{self, DeserializeSeed};
use serde_json::{Map, Value};

const MAX_FILE_BYTES: u64 = 4 << 20;
/// The most bytes of memory, roughly, that a document may take once its aliases are expanded.
const MAX_EXPANDED: usize = 64 << 20;
const MAX_NESTING: usize = 64;

/// The text of a YAML file.
pub fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| {
            DecodeReaderBytesBuilder::new()
                .strip_bom(true)
                .build(file)
                .take(MAX_FILE_BYTES + 1)
                .read_to_string(&mut text)
        })
        .map_err(|cause| Error::file(path, format!("cannot be read as UTF-8 or UTF-16 text: {cause}")))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::file(
            path,
            "is larger than 4 MiB, the limit for YAML; put a large fabric or trace in a file of its own",
        ));
    }
    Ok(text)
}

/// Parses a document. On failure, gives the line and what is wrong.
pub fn parse(text: &str) -> Result<Value, (usize, String)> {
    // The scanner takes quadratic time in the depth of brackets, before any visitor can stop it.
    let mut depth = 0usize;
    for (line, number) in text.lines().zip(1..) {
        for byte in line.split(" #").next().filter(|line| !line.starts_with('#')).unwrap_or("").bytes() {
            depth = (depth + usize::from(b"[{".contains(&byte))).saturating_sub(b"]}".contains(&byte).into());
            if depth > MAX_NESTING {
                return Err((
                    number,
                    format!("brackets are nested more than {MAX_NESTING} deep; close them"),
                ));
            }
        }
    }
    walk(text, &[]).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        let tabbed =
            text.lines().nth(line - 1).is_some_and(|line| line.trim_start_matches(' ').starts_with('\t'));
        (
            line,
            if tabbed {
                "a tab indents this line; YAML allows only spaces".to_owned()
            } else {
                format!("invalid YAML: {error}")
            },
        )
    })
}

/// The line on which `key` stands, if the document has it.
pub fn line_of(text: &str, key: &[&str]) -> Option<usize> {
    Some(walk(text, key).err()?.location()?.line())
}

fn walk(text: &str, target: &[&str]) -> Result<Value, serde_yaml::Error> {
    let (mut budget, target) = (MAX_EXPANDED, Some(target).filter(|target| !target.is_empty()));
    Walker { budget: &mut budget, target }.deserialize(serde_yaml::Deserializer::from_str(text))
}

/// Builds a value. The parser tells a line only with an error, so it fails on reaching `target`.
struct Walker<'a> {
    budget: &'a mut usize,
    target: Option<&'a [&'a str]>,
}

impl Walker<'_> {
    fn below(&mut self, name: &str) -> Walker<'_> {
        let target = match self.target {
            Some([first, rest @ ..]) if *first == name => Some(rest),
            target => target.filter(|_| name == "<<"),
        };
        Walker { budget: self.budget, target }
    }

    fn spend<E: de::Error>(&mut self, bytes: usize) -> Result<(), E> {
        if self.target.is_some_and(<[_]>::is_empty) {
            return Err(E::custom("found"));
        }
        *self.budget = self
            .budget
            .checked_sub(size_of::<Value>() + bytes)
            .ok_or_else(|| E::custom("aliases expand to more than 64 MiB; repeat less"))?;
        Ok(())
    }

    fn scalar<E: de::Error>(mut self, value: impl Into<Value>) -> Result<Value, E> {
        let value = value.into();
        self.spend(value.as_str().map_or(0, str::len)).map(|()| value)
    }
}

impl<'de> DeserializeSeed<'de> for Walker<'_> {
    type Value = Value;
    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Walker<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a plain value, list or map, without a `!` tag")
    }
    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        self.scalar(())
    }
    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        self.scalar(())
    }
    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        self.scalar(value)
    }
    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        self.scalar(value)
    }
    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        self.scalar(value)
    }
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        if value.is_finite() {
            self.scalar(value)
        } else {
            Err(E::custom("a number must be finite; write `unlimited` for a rate or size"))
        }
    }
    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<Value, A::Error> {
        self.spend(0)?;
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(self.below(&list.len().to_string()))? {
            list.push(item);
        }
        Ok(Value::Array(list))
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        self.spend(0)?;
        let mut map = Map::new();
        while let Some(key) = entries.next_key_seed(Key { seen: &map, target: self.target })? {
            self.spend(key.len())?;
            let value = entries.next_value_seed(self.below(&key))?;
            map.insert(key, value);
        }
        let merged = match map.shift_remove("<<") {
            Some(Value::Array(maps)) => maps,
            other => other.into_iter().collect(),
        };
        for defaults in merged {
            let Value::Object(defaults) = defaults else {
                return Err(de::Error::custom("`<<` merges maps only"));
            };
            defaults.into_iter().for_each(|(key, value)| _ = map.entry(key).or_insert(value));
        }
        Ok(Value::Object(map))
    }
}

/// Reads a key, and fails there if it is repeated or is the target.
struct Key<'a> {
    seen: &'a Map<String, Value>,
    target: Option<&'a [&'a str]>,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = String;
    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<String, D::Error> {
        input.deserialize_str(self)
    }
}

impl de::Visitor<'_> for Key<'_> {
    type Value = String;
    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }
    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.seen.contains_key(key) || self.target == Some(&[key]) {
            return Err(E::custom(format!("`{key}` is given twice; remove one")));
        }
        Ok(key.to_owned())
    }
}
