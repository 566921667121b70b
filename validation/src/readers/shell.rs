//! A shell's line as the words of each of its commands.

/// The most quotes within quotes that are opened.
const MAX_DEPTH: usize = 2;

/// The length of the word that `text` starts with. Quotes and `$(...)` keep a word together.
fn word_length(text: &str) -> usize {
    let (bytes, mut index) = (text.as_bytes(), 0);
    let mut unclosed = Vec::new();
    while let Some(&byte) = bytes.get(index) {
        let above = index.checked_sub(1).map(|above| bytes[above]);
        let closer = match (above, byte) {
            (_, b'"' | b'\'' | b'`') => byte,
            (Some(b'$'), b'(') => b')',
            (Some(b'>'), b'&') | (Some(b'1' | b'2' | b'>'), b'>') | (Some(b')'), b')') => 0,
            (Some(_), b'>') | (_, b';' | b'&' | b'|' | b'(' | b')' | b' ' | b'\t') => break,
            _ => 0,
        };
        index += 1;
        if closer != 0 && !unclosed.contains(&closer) {
            match memchr::memchr(closer, &bytes[index..]) {
                Some(length) => index += length + 1,
                None => unclosed.push(closer),
            }
        }
    }
    index
}

fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start();
        let length = if text.starts_with("||") { 2 } else { word_length(text).max(1) };
        let token;
        (token, text) = text.split_at_checked(length)?;
        Some(token)
    })
}

/// The commands of a line, which may go on in further `pieces`. Those that only read a program's output through
/// a pipe, and comments after a program, are left out. Quotes that hold a program, as after `bash -c`, are opened.
/// `depth` counts the quotes that are open around `pieces`.
pub fn commands<'a>(pieces: &[&'a str], is_program: fn(&str) -> bool, depth: usize) -> Vec<Vec<&'a str>> {
    let (mut found, mut words) = (Vec::new(), Vec::new());
    let (mut has_program, mut is_piped) = (false, false);
    for token in pieces.iter().flat_map(|piece| tokens(piece)) {
        if has_program && token.starts_with('#') {
            break;
        } else if [";", "&", "|", "||", "(", ")"].contains(&token) {
            is_piped = token == "|" && has_program;
            found.push(std::mem::take(&mut words));
        } else if !is_piped {
            let quoted = token.split_once(['"', '\'']).map_or("", |(_, rest)| rest);
            let quoted = quoted.strip_suffix(['"', '\'']).unwrap_or(quoted);
            if depth < MAX_DEPTH && quoted.contains(' ') && quoted.split([' ', ';']).any(is_program) {
                let mut inner = commands(&[quoted], is_program, depth + 1);
                inner.retain(|command| command.iter().any(|word| is_program(word)));
                let outer = std::mem::take(&mut words);
                // A command is far shorter than this, and so is a list of them in quotes.
                let outer = &outer[outer.len().saturating_sub(256)..];
                found.extend(inner.iter().take(16).map(|command| [outer, command].concat()));
                has_program = true;
            } else {
                words.push(token.trim_matches(['"', '\'']));
                has_program |= words.last().is_some_and(|word| is_program(word));
            }
        }
    }
    found.push(words);
    found
}
