//! What has to be refused before the YAML parser sees it.
//!
//! Its scanner takes quadratic time in the depth of brackets, before any visitor can stop it. And once
//! an anchor is defined again, it gives that anchor's aliases the value of the next one.

use std::collections::HashSet;

/// The deepest that brackets, or the parts of a dotted key, may go.
pub const MAX_NESTING: usize = 64;
pub const TOO_DEEP: &str = "lists and sections are nested more than 64 deep; close them";

/// The length of the quoted text at the start of `rest`, if it ends on this line.
fn quoted(rest: &[u8]) -> Option<usize> {
    let mut at = 1;
    while *rest.get(at)? != rest[0] {
        at += if (rest[0], rest[at]) == (b'"', b'\\') { 2 } else { 1 };
    }
    Some(at + 1)
}

/// On failure, gives the line and what is wrong.
pub fn screen(text: &str) -> Result<(), (usize, String)> {
    let (mut depth, mut anchors) = (0usize, HashSet::new());
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        // Quotes and anchors count only where a value can start.
        let (bytes, mut at, mut starts_value) = (line.as_bytes(), 0, true);
        while let Some(&byte) = bytes.get(at) {
            let mut length = 1;
            match byte {
                b'#' if at == 0 || bytes[at - 1].is_ascii_whitespace() => break,
                b'"' | b'\'' if starts_value => length = quoted(&bytes[at..]).unwrap_or(1),
                b'&' if starts_value => {
                    let mut words = line[at + 1..].split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
                    let name = words.next().unwrap_or_default();
                    if !name.is_empty() && !anchors.insert(name) {
                        return Err((number, format!("the anchor `&{name}` is given twice; rename one")));
                    }
                    at += 1 + name.len();
                    continue;
                }
                b'[' | b'{' if depth == MAX_NESTING => return Err((number, TOO_DEEP.to_owned())),
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            // Within single quotes, two of them stand for one.
            let goes_on = byte == b'\'' && length > 1;
            starts_value = goes_on || b"[{,:-?".contains(&byte) || starts_value && byte.is_ascii_whitespace();
            at += length;
        }
    }
    Ok(())
}
