//! Slurm's host lists, such as `rack[1-2]n[01-16,20],login`.

const MAX_NAME_BYTES: usize = 255;

/// Splits at `separators` outside square brackets, and drops empty pieces.
pub(super) fn split_outside_brackets(
    text: &str,
    separator: impl Fn(char) -> bool,
) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let splits = move |c| {
        inside = c == '[' || (inside && c != ']');
        !inside && separator(c)
    };
    text.split(splits).filter(|piece| !piece.is_empty())
}

/// The names in a host list, in order. The error, for a malformed list or one of over `limit` names,
/// gives the problem and the remedy.
pub fn expand_hostlist(list: &str, limit: usize) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    for pattern in split_outside_brackets(list, |c| c == ',' || c.is_whitespace()) {
        let malformed = || format!("`{pattern}` is not a host list; write it like node[01-16,20]");
        let too_many = || format!("`{pattern}` makes too many names; check its ranges");
        let mut pieces = pattern.split('[');
        let mut stems =
            vec![pieces.next().filter(|stem| !stem.contains(']')).ok_or_else(malformed)?.to_owned()];
        for piece in pieces {
            let (ranges, suffix) =
                piece.split_once(']').filter(|(_, rest)| !rest.contains(']')).ok_or_else(malformed)?;
            let ranges: Vec<_> = ranges.split(',').map(range).collect::<Option<_>>().ok_or_else(malformed)?;
            let count = ranges
                .iter()
                .map(|(first, last, _)| (last - first).saturating_add(1))
                .fold(0, u64::saturating_add);
            if count.saturating_mul(stems.len() as u64) > limit.saturating_sub(names.len()) as u64 {
                return Err(too_many());
            }
            if stems[0].len() + suffix.len() > MAX_NAME_BYTES {
                return Err(format!("a name in `{pattern}` is over {MAX_NAME_BYTES} bytes; shorten it"));
            }
            let numbers =
                || ranges.iter().flat_map(|&(first, last, width)| (first..=last).map(move |n| (n, width)));
            let longer = stems
                .iter()
                .flat_map(|stem| numbers().map(move |(n, width)| format!("{stem}{n:0width$}{suffix}")));
            stems = longer.collect();
        }
        names.extend(stems);
        if names.len() > limit {
            return Err(too_many());
        }
    }
    Ok(names)
}

/// The first and last number of `01-16` or `7`, and the digits to write.
fn range(text: &str) -> Option<(u64, u64, usize)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (width, first, last) = (first.trim().len(), first.trim().parse().ok()?, last.trim().parse().ok()?);
    (first <= last && width <= 20).then_some((first, last, width))
}
