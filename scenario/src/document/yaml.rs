//! Reading YAML into a plain tree, within limits, with the place of each key.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use hopsim_sim::Result;
use serde::de::{self, DeserializeSeed};
use serde_json::{Map, Value};

use super::screen::{TOO_DEEP, screen};

/// The most bytes of memory, roughly, that a document may take once its aliases are expanded.
const MAX_EXPANDED: usize = 64 << 20;
const TOO_LARGE: &str = "its values and aliases expand to more than the limit of 64 MiB; repeat less";

/// The text of a YAML file.
pub fn read(path: &Path) -> Result<String> {
    hopsim_files::read_text(path, 4, "put a large fabric or trace in a file of its own")
}

/// A key, or an item of a list.
#[derive(Debug, Default)]
struct Place {
    /// Where in the text the key stands, or the item's first key or word.
    offset: Option<usize>,
    /// The numbers of its own items.
    items: Vec<usize>,
}

/// Where the keys of a document stand.
#[derive(Debug)]
pub struct Places {
    /// By number. The root is 0.
    all: Vec<Place>,
    /// The number of each key, by its parent's number and its name.
    keys: HashMap<(usize, String), usize>,
    line_starts: Vec<usize>,
}

impl Places {
    /// Where in the text `key` stands, if the document has it; for a number in a list, where that starts.
    pub fn offset(&self, key: &[&str]) -> Option<usize> {
        let step = |(parent, offset): (usize, usize), name: &&str| {
            let item = name.parse().ok().and_then(|index: usize| self.all[parent].items.get(index));
            let number = *item.or(self.keys.get(&(parent, (*name).to_owned())))?;
            Some((number, self.all[number].offset.unwrap_or(offset)))
        };
        Some(key.iter().try_fold((0, 0), step)?.1)
    }

    /// The line of `key`, if the document has it.
    pub fn line(&self, key: &[&str]) -> Option<usize> {
        self.offset(key).map(|offset| self.line_starts.partition_point(|start| *start <= offset))
    }
}

/// Parses a document. On failure, gives the line and what is wrong.
pub fn parse(text: &str) -> Result<(Value, Places), (usize, String)> {
    screen(text)?;
    let breaks = text.match_indices(['\n', '\r']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
    let line_starts = [0].into_iter().chain(breaks.map(|(at, _)| at + 1)).collect();
    let places = Places { all: vec![Place::default()], keys: HashMap::new(), line_starts };
    let mut reading = Reading { text, budget: MAX_EXPANDED, places };
    let walker = Walker { reading: &mut reading, number: 0, is_merged: false };
    match walker.deserialize(serde_yaml::Deserializer::from_str(text)) {
        Ok(value) => Ok((value, reading.places)),
        Err(error) => Err(explained(&error, text)),
    }
}

fn explained(error: &serde_yaml::Error, text: &str) -> (usize, String) {
    let (line, message) = (error.location().map_or(1, |location| location.line()), error.to_string());
    let written = text.lines().nth(line - 1).unwrap_or_default();
    let problem = match () {
        () if written.trim_start_matches(' ').starts_with('\t') => {
            "a tab indents this line; YAML allows only spaces"
        }
        () if message.starts_with("recursion limit") => TOO_DEEP,
        () if message.starts_with("repetition limit") || message.contains(TOO_LARGE) => TOO_LARGE,
        () => return (line, format!("invalid YAML: {message}")),
    };
    (line, problem.to_owned())
}

struct Reading<'a> {
    text: &'a str,
    budget: usize,
    places: Places,
}

impl Reading<'_> {
    /// The parser tells a place only with an error. But it lends what has no escapes from the text itself.
    fn offset_of(&self, lent: &str) -> Option<usize> {
        lent.as_ptr().addr().checked_sub(self.text.as_ptr().addr()).filter(|offset| *offset < self.text.len())
    }
}

/// Builds the value of one key or item.
struct Walker<'a, 'text> {
    reading: &'a mut Reading<'text>,
    number: usize,
    /// Whether it stands under `<<`, and so gives way to a key of the same name.
    is_merged: bool,
}

impl<'text> Walker<'_, 'text> {
    fn key(&mut self, name: &str, offset: Option<usize>) -> Walker<'_, 'text> {
        if name == "<<" {
            return Walker { reading: self.reading, number: self.number, is_merged: true };
        }
        let Places { all, keys, .. } = &mut self.reading.places;
        let number = *keys.entry((self.number, name.to_owned())).or_insert(all.len());
        all.resize_with(all.len().max(number + 1), Place::default);
        all[number].offset = all[number].offset.filter(|_| self.is_merged).or(offset);
        self.starts_at(offset);
        Walker { reading: self.reading, number, is_merged: self.is_merged }
    }

    fn starts_at(&mut self, offset: Option<usize>) {
        let known = &mut self.reading.places.all[self.number].offset;
        *known = known.or(offset);
    }

    fn spend<E: de::Error>(&mut self, bytes: usize) -> Result<(), E> {
        // As much again as a value goes to noting its place.
        let left = self.reading.budget.checked_sub(2 * size_of::<Value>() + bytes);
        self.reading.budget = left.ok_or_else(|| E::custom(TOO_LARGE))?;
        Ok(())
    }

    fn scalar<E: de::Error>(mut self, value: impl Into<Value>) -> Result<Value, E> {
        let value = value.into();
        self.spend(value.as_str().map_or(0, str::len)).map(|()| value)
    }
}

impl<'de> DeserializeSeed<'de> for Walker<'_, '_> {
    type Value = Value;
    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Walker<'_, '_> {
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
    fn visit_str<E: de::Error>(mut self, value: &str) -> Result<Value, E> {
        self.starts_at(self.reading.offset_of(value));
        self.scalar(value)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<Value, A::Error> {
        self.spend(0)?;
        let mut list = Vec::new();
        loop {
            let number = self.reading.places.all.len();
            self.reading.places.all.push(Place::default());
            let walker = Walker { reading: self.reading, number, is_merged: false };
            let Some(item) = items.next_element_seed(walker)? else { return Ok(Value::Array(list)) };
            self.reading.places.all[self.number].items.push(number);
            list.push(item);
        }
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        self.spend(0)?;
        let mut map = Map::new();
        while let Some((key, offset)) = entries.next_key_seed(Key { seen: &map, reading: self.reading })? {
            self.spend(key.len())?;
            let value = entries.next_value_seed(self.key(&key, offset))?;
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

/// Reads a key with its offset, and fails there if it is repeated.
struct Key<'a> {
    seen: &'a Map<String, Value>,
    reading: &'a Reading<'a>,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = (String, Option<usize>);
    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_str(self)
    }
}

impl de::Visitor<'_> for Key<'_> {
    type Value = (String, Option<usize>);
    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }
    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        if self.seen.contains_key(key) {
            return Err(E::custom(format!("`{key}` is given twice; remove one")));
        }
        Ok((key.to_owned(), self.reading.offset_of(key)))
    }
}
