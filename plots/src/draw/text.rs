//! Measuring, shortening and cleaning text. Widths are those of DejaVu Sans, which is as wide as any
//! font that a browser is likely to put in its place.

use std::sync::LazyLock;

use ab_glyph::{Font as _, FontRef, GlyphId};

/// A size in pixels per em, and a weight.
#[derive(Clone, Copy)]
pub struct Font {
    pub size: f64,
    pub bold: bool,
}

pub const TITLE: Font = Font { size: 15.0, bold: true };
pub const LABEL: Font = Font { size: 12.0, bold: false };
pub const SMALL: Font = Font { size: 11.0, bold: false };

/// The design units in one em of DejaVu Sans.
pub const UNITS_PER_EM: f64 = 2048.0;

impl Font {
    pub fn face(self) -> &'static FontRef<'static> {
        static FACES: LazyLock<[FontRef<'static>; 2]> = LazyLock::new(|| {
            [dejavu::sans::regular(), dejavu::sans::bold()]
                .map(|bytes| FontRef::try_from_slice(bytes).expect("the embedded font is valid"))
        });
        &FACES[usize::from(self.bold)]
    }

    pub fn advance(self, character: char) -> f64 {
        match self.face().glyph_id(character) {
            // A browser finds the character in another font, where it is usually square.
            GlyphId(0) => self.size,
            glyph => f64::from(self.face().h_advance_unscaled(glyph)) * self.size / UNITS_PER_EM,
        }
    }

    pub fn width(self, text: &str) -> f64 {
        text.chars().map(|character| self.advance(visible(character))).sum()
    }

    pub fn line_height(self) -> f64 {
        (self.size * 1.35).round()
    }

    /// `text`, cut in the middle if it is wider than `room`: similar names tend to differ at their ends.
    pub fn fit(self, text: &str, room: f64) -> String {
        if self.width(text) <= room + 1e-6 {
            return text.to_owned();
        }
        let half = (room - self.advance('…')) / 2.0;
        let take = |characters: &mut dyn Iterator<Item = char>| -> usize {
            let mut used = 0.0;
            let fits = |character: &char| {
                used += self.advance(visible(*character));
                used <= half
            };
            characters.take_while(fits).map(char::len_utf8).sum()
        };
        let (head, tail) = (take(&mut text.chars()), take(&mut text.chars().rev()));
        format!("{}…{}", &text[..head], &text[text.len() - tail..])
    }

    /// `text` broken at spaces into at most `most` lines, each of which fits `room`.
    pub fn wrap(self, text: &str, room: f64, most: usize) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split_whitespace() {
            let full = lines.len() >= most;
            match lines.last_mut() {
                Some(line) if full || self.width(line) + self.advance(' ') + self.width(word) <= room => {
                    line.extend([" ", word]);
                }
                _ => lines.push(word.to_owned()),
            }
        }
        lines.iter().map(|line| self.fit(line, room)).collect()
    }
}

/// Replaces what XML forbids, what shows as nothing, and what would reverse the text around it.
pub fn visible(character: char) -> char {
    match character {
        '\t' | '\n' | '\r' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        _ if character.is_control() => '\u{fffd}',
        _ => character,
    }
}
