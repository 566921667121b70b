//! Wording the errors of a scenario's types for users.

use hopsim_sim::unknown_name;

/// Serde's message in the user's terms.
pub fn reword(message: &str) -> String {
    let quoted: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    match (message.split(" `").next(), &quoted[..]) {
        (Some("unknown field"), [name, valid @ ..]) => unknown_name("key", name, valid.iter().copied()),
        (Some("unknown variant"), [name, valid @ ..]) => unknown_name("name", name, valid.iter().copied()),
        (Some("missing field"), [name]) => format!("`{name}` is missing; add it"),
        _ => {
            let Some((found, wanted)) =
                message.split_once(", expected ").filter(|_| message.starts_with("invalid "))
            else {
                return message.to_owned();
            };
            let wanted = match wanted {
                "u8" => "a whole number from 0 to 255",
                "u16" | "u32" | "u64" | "usize" => "a whole number that is neither negative nor huge",
                "f64" => "a number",
                "a sequence" => "a list such as [4, 4]",
                "a boolean" => "true or false",
                "map with a single key" | "string or map" => "exactly one of its alternatives",
                _ if wanted.starts_with("struct ") || wanted == "newtype variant" => {
                    "keys with values, as in {key: value}"
                }
                _ => wanted,
            };
            let found = found
                .split_once(": ")
                .map_or(found, |(_, found)| found)
                .replace("sequence", "a list")
                .replace("unit variant", "a bare name");
            let is_number = |text: &str| text.trim_matches('"').parse::<f64>().is_ok();
            let is_quoted = wanted.contains("number") && found.strip_prefix("string ").is_some_and(is_number);
            format!("found {found}; write {wanted}{}", if is_quoted { ", without quotes" } else { "" })
        }
    }
}
