//! Colours that stay distinct under the common colour-vision deficiencies.

use plotters::style::RGBColor;

pub type Color = RGBColor;

const fn hex(rgb: u32) -> Color {
    RGBColor((rgb >> 16) as u8, (rgb >> 8) as u8, rgb as u8)
}

pub const WHITE: Color = hex(0xffffff);
pub const INK: Color = hex(0x1c2430);
pub const MUTED: Color = hex(0x5b6675);
pub const RULE: Color = hex(0xa3acb8);
pub const GRID: Color = hex(0xe6e9ee);
pub const MISSING: Color = hex(0xd0d5dc);
pub const EMPTY: Color = hex(0xf0f2f5);

/// The palette of Okabe and Ito, with its faint yellow last.
const PALETTE: [u32; 8] = [0x0072b2, 0xd55e00, 0x009e73, 0xe69f00, 0xcc79a7, 0x56b4e9, 0x3a3a3a, 0xd9c81e];

/// Light to dark, so that it also reads in grey.
pub const SEQUENTIAL: &[u32] = &[0xfcdf9c, 0xf9a95d, 0xe4654f, 0xb0306d, 0x661b7c, 0x220f4b];
/// Blue below the centre, red above.
pub const DIVERGING: &[u32] = &[0x1a5a9e, 0x6aaad2, 0xfaf7f0, 0xee9468, 0xa81c28];

/// The colour of the `index`th series. Past the palette it repeats, lighter and then darker.
pub fn series(index: usize) -> Color {
    let color = hex(PALETTE[index % PALETTE.len()]);
    [color, blend(color, WHITE, 0.45), blend(color, INK, 0.5)][index / PALETTE.len() % 3]
}

/// The colour at `fraction` of the way along `stops`.
pub fn ramp(stops: &[u32], fraction: f64) -> Color {
    let position = fraction * (stops.len() - 1) as f64;
    let index = (position as usize).min(stops.len() - 2);
    blend(hex(stops[index]), hex(stops[index + 1]), position - index as f64)
}

pub fn blend(from: Color, to: Color, share: f64) -> Color {
    let mix = |from: u8, to: u8| (f64::from(from) * (1.0 - share) + f64::from(to) * share).round() as u8;
    RGBColor(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2))
}

/// A text colour that can be read on `background`.
pub fn readable_on(RGBColor(red, green, blue): Color) -> Color {
    let luma = 0.299 * f64::from(red) + 0.587 * f64::from(green) + 0.114 * f64::from(blue);
    if luma > 135.0 { INK } else { WHITE }
}
