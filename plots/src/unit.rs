//! Numbers written the way people read them: `1.5 µs`, `64 KiB`, `12.5 GB/s`.

/// What a value measures, and so how it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Seconds, written as ps, ns, µs, ms or s.
    Seconds,
    /// Bytes, written as B, KiB, MiB and so on.
    Bytes,
    /// Bytes per second, written with decimal prefixes, as in GB/s.
    BytesPerSecond,
    /// A number of things: `32,768`, `2.5 M`.
    Count,
    /// A share of one: 0.25 is written as `25%`.
    Percent,
    /// A factor: `1.5×`.
    Ratio,
    /// A bare number.
    Plain,
}

impl Unit {
    /// The value with its unit, to at least three significant digits.
    pub fn format(self, value: f64) -> String {
        if !value.is_finite() {
            return value.to_string();
        }
        // The factor of 1.0005 writes 999.9 ns as 1 µs rather than as 1000 ns.
        let (factor, suffix) = self.prefix(value.abs() * 1.0005);
        let scaled = value / factor;
        write(scaled, 10f64.powf(scaled.abs().log10().floor() - 2.0), suffix)
    }

    /// The multiple of the base unit that suits `magnitude`, and its name.
    pub(crate) fn prefix(self, magnitude: f64) -> (f64, &'static str) {
        let (first, step, names): (f64, f64, &[&str]) = match self {
            Self::Seconds if magnitude == 0.0 => return (1.0, " s"),
            Self::Seconds => (1e-12, 1e3, &[" ps", " ns", " µs", " ms", " s"]),
            Self::Bytes => (1.0, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB", " PiB"]),
            Self::BytesPerSecond => (1.0, 1e3, &[" B/s", " kB/s", " MB/s", " GB/s", " TB/s", " PB/s"]),
            Self::Count if magnitude >= 1e6 => (1e6, 1e3, &[" M", " G", " T", " P"]),
            Self::Count | Self::Plain => return (1.0, ""),
            Self::Percent => return (0.01, "%"),
            Self::Ratio => return (1.0, "×"),
        };
        let index = (((magnitude / first).log(step) + 1e-9) as usize).min(names.len() - 1);
        (first * step.powi(index as i32), names[index])
    }
}

/// `value` with the digits that tell multiples of `resolution` apart, followed by `suffix`.
pub(crate) fn write(value: f64, resolution: f64, suffix: &str) -> String {
    if value == 0.0 {
        return format!("0{suffix}");
    }
    let sign = if value < 0.0 { "−" } else { "" };
    let value = value.abs();
    let last_digit = (resolution.log10() + 1e-9).floor().max(-330.0);
    if !(1e-4..1e9).contains(&value) {
        let decimals = (value.log10().floor() - last_digit).clamp(0.0, 15.0) as usize;
        let text = format!("{value:.decimals$e}");
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        return format!("{sign}{}e{exponent}{suffix}", trim_zeros(mantissa));
    }
    let mut text = trim_zeros(&format!("{value:.*}", (-last_digit).max(0.0) as usize)).to_owned();
    let whole_digits = text.find('.').unwrap_or(text.len());
    for comma in (1..whole_digits.saturating_sub(2)).rev().step_by(3) {
        text.insert(comma, ',');
    }
    format!("{sign}{text}{suffix}")
}

fn trim_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}

/// A whole number in full, with thousands separated.
pub(crate) fn count(number: usize) -> String {
    write(number as f64, 1.0, "")
}
