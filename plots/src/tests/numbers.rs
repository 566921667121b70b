//! Units, ticks and file endings.

use crate::Unit::{Bytes, BytesPerSecond, Count, Percent, Plain, Ratio, Seconds};
use crate::{Axis, Format};

#[test]
fn values_are_written_with_readable_units() {
    for (unit, value, text) in [
        (Seconds, 850e-9, "850 ns"),
        (Seconds, 1e-6, "1 µs"),
        (Seconds, 999.9e-6, "1 ms"),
        (Seconds, 0.012_345, "12.3 ms"),
        (Seconds, 7200.0, "7,200 s"),
        (Seconds, 0.0, "0 s"),
        (Bytes, 1023.0, "1,023 B"),
        (Bytes, 1536.0, "1.5 KiB"),
        (Bytes, 4_194_304.0, "4 MiB"),
        (BytesPerSecond, 12.5e9, "12.5 GB/s"),
        (Count, 32_768.0, "32,768"),
        (Count, 2.5e6, "2.5 M"),
        (Percent, -0.051, "−5.1%"),
        (Ratio, 1.5, "1.5×"),
        (Plain, 1.234e-7, "1.23e-7"),
        (Plain, 1_234_567.0, "1,234,567"),
        (Plain, f64::NAN, "NaN"),
    ] {
        assert_eq!(unit.format(value), text);
    }
}

#[test]
fn ticks_are_round_and_distinct() {
    for (axis, range, expected) in [
        (Axis::log("", Bytes), [1.0, 1_048_576.0], "1 B|16 B|256 B|4 KiB|64 KiB|1 MiB"),
        (Axis::log("", Seconds), [1e-7, 1e-3], "100 ns|1 µs|10 µs|100 µs|1 ms"),
        (Axis::log("", Seconds), [0.9e-6, 11e-6], "1 µs|2 µs|5 µs|10 µs"),
        (Axis::log("", Seconds), [1.1e-6, 1.3e-6], "1.1 µs|1.15 µs|1.2 µs|1.25 µs|1.3 µs"),
        (Axis::log("", Count), [4.0, 64.0], "4|8|16|32|64"),
        (Axis::linear("", Count), [0.0, 2.0], "0|1|2"),
        (Axis::linear("", Percent), [-0.1, 0.1], "−10%|−5%|0|5%|10%"),
        (
            Axis::linear("", Seconds),
            [1.00001, 1.00002],
            "1.00001 s|1.000012 s|1.000014 s|1.000016 s|1.000018 s|1.00002 s",
        ),
    ] {
        let ticks = axis.scale(&mut range.into_iter()).ticks(5.0);
        assert_eq!(ticks.into_iter().map(|tick| tick.label).collect::<Vec<_>>().join("|"), expected);
    }
}

#[test]
fn the_format_follows_the_ending() {
    assert_eq!(Format::from_path("a.b.SVG".as_ref()).unwrap(), Format::Svg);
    assert_eq!(Format::from_path("out/a.png".as_ref()).unwrap(), Format::Png);
    for name in ["a.pdf", "png"] {
        let message = Format::from_path(name.as_ref()).unwrap_err().to_string();
        assert!(message.starts_with(name) && message.ends_with(".svg or .png"), "{message}");
    }
}
