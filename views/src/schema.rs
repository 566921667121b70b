//! The reference of all keys, made from the JSON Schema so that it cannot drift from the code.

use hopsim_scenario::{grouped, key_path};
use itertools::Itertools;
use serde_json::Value;

const HEAD: &str = "# Keys

Every key of a [scenario](scenarios.md). `hopsim schema --markdown` prints this page. A key with no default here is
optional, unless its meaning says otherwise, and `[]` stands for an item of a list.
";

struct Reference<'a> {
    definitions: &'a Value,
    /// The rows so far, each with the title of its table.
    rows: Vec<(String, String)>,
    /// The sections that have been listed, each with its first key.
    listed: Vec<(&'a Value, String)>,
}

fn one_line(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|")
}

impl<'a> Reference<'a> {
    /// The forms that a value may take, with references followed, each with the name of its definition.
    fn forms(&self, schema: &'a Value, name: &'a str) -> Vec<(&'a Value, &'a str)> {
        if let Some(name) = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next()) {
            return self.forms(&self.definitions[name], name);
        }
        match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            Some(options) => options.iter().flat_map(|option| self.forms(option, name)).collect(),
            None => vec![(schema, name)],
        }
    }

    /// What a user writes for one form of a value: its allowed words, or the name of its type.
    fn kind(&self, (form, name): (&'a Value, &'a str)) -> Vec<String> {
        let words =
            form["enum"].as_array().into_iter().flatten().chain(form.get("const")).filter_map(Value::as_str);
        let words: Vec<_> = words.map(|word| format!("`{word}`")).collect();
        let kind = match (name, form["type"].as_str().or(form["type"][0].as_str())) {
            _ if !words.is_empty() => return words,
            ("Time" | "FineTime", _) => "time",
            ("Rate", _) => "rate",
            ("Size", _) => "size",
            ("Sizes", _) => "size, list or range",
            ("FlopRate", _) => "flop/s",
            ("MessageRate", _) => "messages/s",
            (_, Some("integer")) => "count",
            (_, Some("boolean")) => "true or false",
            (_, Some("string")) => "text",
            (_, Some("array")) => "list",
            (_, Some("number")) => "number",
            (_, Some("null")) => return Vec::new(),
            _ => "section",
        };
        vec![kind.to_owned()]
    }

    /// Adds a row for each key under `path`.
    fn section(&mut self, schema: &'a Value, path: &str) {
        for (form, _) in self.forms(schema, "") {
            for (inner, suffix) in [(&form["items"], "[]"), (&form["additionalProperties"], ".NAME")] {
                if inner.is_object() {
                    self.section(inner, &format!("{path}{suffix}"));
                }
            }
            let Some(properties) = form["properties"].as_object() else { continue };
            // A link's two keys are shorter to repeat than to point to.
            let first = self.listed.iter().find(|(known, _)| std::ptr::eq(*known, form));
            let is_link = properties.contains_key("latency") && properties.len() <= 2;
            if let Some((_, first)) = first.filter(|_| !is_link) {
                let row = format!("| `{path}.*` | | | As under `{first}`. |\n");
                return self.rows.push((table_of(path), row));
            }
            self.listed.push((form, path.to_owned()));
            for (name, property) in properties {
                let key = key_path::join(path, name);
                let forms = self.forms(property, "").into_iter();
                let kinds = forms.flat_map(|form| self.kind(form)).dedup().join(", ");
                let default = match &property["default"] {
                    Value::String(text) if !text.is_empty() => format!("`{text}`"),
                    value @ (Value::Number(_) | Value::Bool(_)) => format!("`{value}`"),
                    _ => String::new(),
                };
                // An alternative's description stands on the alternative, not on its one key.
                let meaning = one_line(if property.get("description").is_some() { property } else { form });
                let row = format!("| `{key}` | {kinds} | {default} | {meaning} |\n");
                self.rows.push((table_of(&key), row));
                self.section(property, &key);
            }
        }
    }
}

/// The title of the table that lists `key`. There is one for each part of a machine and each workload.
fn table_of(key: &str) -> String {
    match Vec::from_iter(key_path::parts(key))[..] {
        [section @ ("machine" | "workload"), part, _, ..] => format!("{section}.{part}"),
        [section, _, ..] => section.trim_end_matches("[]").to_owned(),
        _ => "Top level".to_owned(),
    }
}

/// A page with every key of a scenario, its unit and its default.
pub fn markdown() -> String {
    let schema = &hopsim_scenario::json_schema();
    let mut reference = Reference { definitions: &schema["$defs"], rows: Vec::new(), listed: Vec::new() };
    reference.section(schema, "");
    let header = "| Key | Takes | Default | Meaning |\n|---|---|---|---|";
    let tables = grouped(reference.rows.into_iter());
    tables.into_iter().fold(HEAD.to_owned(), |page, (title, rows)| {
        format!("{page}\n## {title}\n\n{header}\n{}", rows.concat())
    })
}
