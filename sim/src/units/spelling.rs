//! Reading and writing values with their units.
//!
//! Letter case carries meaning only where it must: `b` is a bit and `B` a byte.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{FineTime, FlopRate, MessageRate, Rate, Size, Time};

const TIME_UNITS: [(&str, f64); 5] = [("ps", 1.0), ("ns", 1e3), ("us", 1e6), ("ms", 1e9), ("s", 1e12)];
const PREFIXES: [&str; 6] = ["", "k", "M", "G", "T", "P"];

/// Splits `12.5 GB/s` into its number and its unit.
fn split(text: &str) -> Result<(f64, &str), String> {
    let text = text.trim();
    let end = text.find(|c: char| !(c.is_ascii_digit() || ".eE+-_".contains(c))).unwrap_or(text.len());
    let (number, unit) = text.split_at(end);
    if unit.starts_with(',') {
        return Err(format!("`{text}` has a comma; write decimals with a point and no thousands separator"));
    }
    match number.replace('_', "").parse::<f64>() {
        Ok(value) if value < 0.0 => Err(format!("`{text}` is negative; give zero or more")),
        Ok(value) if value.is_finite() => Ok((value, unit.trim_start())),
        _ => Err(format!("`{text}` does not start with a number")),
    }
}

/// The factor of a decimal (`G`) or binary (`Gi`) prefix.
fn prefix_factor(prefix: &str) -> Option<f64> {
    let (letter, base) = match prefix.strip_suffix(['i', 'I']) {
        Some(letter) if !letter.is_empty() => (letter, 1024f64),
        _ => (prefix, 1000f64),
    };
    PREFIXES.iter().position(|p| p.eq_ignore_ascii_case(letter)).map(|power| base.powi(power as i32))
}

/// The bytes in one `GB`, `KiB` or `Gbit`.
fn data_factor(unit: &str) -> Option<f64> {
    const ENDINGS: [(&str, f64); 8] = [
        ("bits", 0.125),
        ("bit", 0.125),
        ("bytes", 1.0),
        ("byte", 1.0),
        ("Bytes", 1.0),
        ("Byte", 1.0),
        ("B", 1.0),
        ("b", 0.125),
    ];
    ENDINGS.iter().find_map(|(ending, bytes)| Some(prefix_factor(unit.strip_suffix(ending)?)? * bytes))
}

/// Parses a positive amount per second; `factor` reads what stands before the `/s`.
fn per_second(text: &str, examples: &str, factor: impl Fn(&str) -> Option<f64>) -> Result<f64, String> {
    let remedy = |problem: String| format!("{problem}; write a rate such as {examples}");
    let (value, unit) = split(text).map_err(remedy)?;
    let amount = ["/s", "/S", "/sec", "ps"].iter().find_map(|per| unit.strip_suffix(per)).unwrap_or("?");
    match factor(amount) {
        Some(factor) if value * factor >= 1.0 && (value * factor).is_finite() => Ok(value * factor),
        Some(_) => Err(remedy(format!("`{text}` is out of range: a rate is at least 1 per second"))),
        None => Err(remedy(unit_problem(text, unit))),
    }
}

fn unit_problem(text: &str, unit: &str) -> String {
    if unit.is_empty() { format!("`{text}` has no unit") } else { format!("`{text}` has the wrong unit") }
}

fn is_unlimited(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("unlimited")
}

impl FromStr for FineTime {
    type Err = String;
    fn from_str(text: &str) -> Result<FineTime, String> {
        let remedy = |problem: String| format!("{problem}; write a time such as 100ns, 1.5us or 2ms");
        let (value, unit) = split(text).map_err(remedy)?;
        let unit = unit.to_lowercase().replace(['µ', 'μ'], "u").replace("sec", "s");
        match TIME_UNITS.iter().chain(&[("min", 60e12), ("h", 3600e12)]).find(|(name, _)| *name == unit) {
            Some((_, picos)) if Time::from_picos(value * picos) < Time::NEVER => Ok(FineTime(value * picos)),
            Some(_) => Err(format!("`{text}` is out of range: the clock holds 213 days")),
            None if unit.is_empty() && value == 0.0 => Ok(FineTime(0.0)),
            None => Err(remedy(unit_problem(text, &unit))),
        }
    }
}

impl FromStr for Time {
    type Err = String;
    fn from_str(text: &str) -> Result<Time, String> {
        text.parse().map(|FineTime(picos)| Time::from_picos(picos))
    }
}

impl FromStr for Rate {
    type Err = String;
    fn from_str(text: &str) -> Result<Rate, String> {
        if is_unlimited(text) {
            return Ok(Rate::UNLIMITED);
        }
        // All in lower case, `gb/s` is as likely to mean bytes as bits.
        let factor =
            |unit: &str| data_factor(unit).filter(|_| !matches!(unit, "mb" | "gb" | "tb" | "gib" | "mib"));
        per_second(text, "10GB/s (bytes), 100Gb/s (bits) or unlimited", factor).map(Rate)
    }
}

impl FromStr for Size {
    type Err = String;
    fn from_str(text: &str) -> Result<Size, String> {
        if is_unlimited(text) {
            return Ok(Size::UNLIMITED);
        }
        let remedy = |problem: String| format!("{problem}; write a size such as 512, 64KiB or 1MB");
        let (value, unit) = split(text).map_err(remedy)?;
        // Nobody sizes a message in kibibits, so `kib` is bytes; `kb` and `K` stay ambiguous.
        let factor = match unit.strip_suffix("ib") {
            Some(letter) => data_factor(&format!("{letter}iB")),
            None if unit.is_empty() => Some(1.0),
            None => data_factor(unit).filter(|_| !unit.ends_with('b')),
        };
        let bytes = value * factor.ok_or_else(|| remedy(unit_problem(text, unit)))?;
        if bytes > (1u64 << 53) as f64 {
            return Err(format!("`{text}` is out of range: a size is at most 8PiB"));
        }
        if bytes.fract() != 0.0 && factor <= Some(1.0) {
            return Err(remedy(format!("`{text}` is not a whole number of bytes")));
        }
        Ok(Size(bytes.round() as u64))
    }
}

impl FromStr for FlopRate {
    type Err = String;
    fn from_str(text: &str) -> Result<FlopRate, String> {
        let text = text.to_lowercase().replace("flops/s", "flop/s").replace("flops", "flop/s");
        per_second(&text, "10Gflop/s", |unit| prefix_factor(unit.strip_suffix("flop")?)).map(FlopRate)
    }
}

impl FromStr for MessageRate {
    type Err = String;
    fn from_str(text: &str) -> Result<MessageRate, String> {
        let factor = |unit: &str| prefix_factor(unit.strip_suffix("msg").unwrap_or(unit));
        per_second(text, "100M/s", factor).map(MessageRate)
    }
}

/// Writes `value` in the largest of `units` that it reaches. A precision (`{:.3}`) asks for that
/// many significant digits and a space, for people; without one the text parses back unchanged.
fn write_scaled<U: fmt::Display>(f: &mut fmt::Formatter, value: f64, units: &[(U, f64)]) -> fmt::Result {
    let (unit, factor) = units.iter().rfind(|(_, factor)| value >= *factor).unwrap_or(&units[0]);
    let number = value / factor;
    match f.precision() {
        None => write!(f, "{number}{unit}"),
        Some(digits) => {
            let whole = (number.max(1.0).log10() as usize) + 1;
            let exact = number.fract() == 0.0;
            write!(f, "{number:.*} {unit}", if exact { 0 } else { digits.saturating_sub(whole) })
        }
    }
}

fn write_decimal(f: &mut fmt::Formatter, value: f64, unit: &str) -> fmt::Result {
    let units: Vec<_> =
        (0..).zip(PREFIXES).map(|(power, p)| (format!("{p}{unit}"), 1000f64.powi(power))).collect();
    write_scaled(f, value, &units)
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        FineTime(self.0 as f64).fmt(f)
    }
}

impl fmt::Display for FineTime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_scaled(f, self.0, &TIME_UNITS[usize::from(self.0 == 0.0)..])
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_limited() { write_decimal(f, self.0, "B/s") } else { f.write_str("unlimited") }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if *self == Size::UNLIMITED {
            return f.write_str("unlimited");
        }
        let mut units: Vec<_> =
            (0..).zip(["B", "KiB", "MiB", "GiB", "TiB"]).map(|(power, u)| (u, 1024f64.powi(power))).collect();
        if f.precision().is_none() {
            units.retain(|(_, factor)| self.0.is_multiple_of(*factor as u64));
        }
        write_scaled(f, self.0 as f64, &units)
    }
}

impl fmt::Display for FlopRate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_decimal(f, self.0, "flop/s")
    }
}

impl fmt::Display for MessageRate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_decimal(f, self.0, "/s")
    }
}

/// Reads text or a bare number as text, so that a missing unit gets the unit's own message.
struct Spelling(&'static str);

impl de::Visitor<'_> for Spelling {
    type Value = String;
    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }
    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }
    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }
    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

macro_rules! spelt_with_unit {
    ($($unit:ident: $what:literal,)*) => {$(
        impl<'de> Deserialize<'de> for $unit {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_any(Spelling($what))?.parse().map_err(de::Error::custom)
            }
        }

        impl Serialize for $unit {
            fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }

        impl JsonSchema for $unit {
            fn schema_name() -> Cow<'static, str> {
                stringify!($unit).into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": ["string", "number"], "description": $what})
            }
        }
    )*};
}

spelt_with_unit! {
    Time: "a time such as 100ns",
    FineTime: "a time such as 0.8ns",
    Rate: "a rate such as 10GB/s",
    Size: "a size such as 64KiB",
    FlopRate: "a rate such as 10Gflop/s",
    MessageRate: "a rate such as 100M/s",
}
