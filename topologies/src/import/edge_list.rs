//! hopsim's own edge list: a cable a line, as `A B [bandwidth] [latency]`.
//!
//! A line `hosts NAMES` says which names are hosts. Without one, the names with a single cable are
//! the hosts, and if there are none, every switch gets a host.

use hopsim_sim::{Rate, Result, Time};

use super::hostlist::split_outside_brackets;
use super::{Draft, MAX_PARTS, Names, Source};
use crate::LinkChange;

const FORM: &str = "write a cable as `A B [bandwidth] [latency]`, and start a comment with #";

fn is_one_of(word: &str, words: &[&str]) -> bool {
    words.iter().any(|other| other.eq_ignore_ascii_case(word))
}

/// A bandwidth and a latency, in either order, each with or without a space before its unit.
fn speed(words: &[&str]) -> Result<LinkChange, String> {
    let mut speed = LinkChange::default();
    let is_unit =
        |word: &str| word.starts_with(char::is_alphabetic) && !word.eq_ignore_ascii_case("unlimited");
    for value in
        words.chunk_by(|number, unit| number.parse::<f64>().is_ok() && is_unit(unit)).map(<[_]>::concat)
    {
        let repeated = match (value.parse::<Time>(), value.parse::<Rate>()) {
            (Ok(latency), _) => speed.latency.replace(latency).is_some(),
            (_, Ok(bandwidth)) => speed.bandwidth.replace(bandwidth).is_some(),
            (_, Err(problem)) if value.contains('/') => return Err(problem),
            _ => {
                return Err(format!(
                    "`{value}` is neither a rate such as 10GB/s nor a time such as 100ns; {FORM}"
                ));
            }
        };
        if repeated {
            return Err(format!("`{value}` is a second value of its kind; {FORM}"));
        }
    }
    Ok(speed)
}

pub(super) fn read(source: &Source) -> Result<Draft> {
    let (mut names, mut declared, mut edges) = (Names::default(), Vec::new(), Vec::new());
    for (line, text) in source.lines() {
        let text = text.split('#').next().unwrap_or_default().replace('"', "");
        let words: Vec<_> =
            split_outside_brackets(&text, |c| c.is_whitespace() || c == ',' || c == ';').collect();
        match words[..] {
            [] => {}
            [keyword, ref lists @ ..] if is_one_of(keyword.trim_end_matches(':'), &["hosts", "nodes"]) => {
                let hosts = source.expand(line, &lists.join(","), declared.len())?;
                declared.extend(hosts.iter().map(|host| (names.number(host), line)));
            }
            [a, b, ..]
                if is_one_of(a, &["from", "source", "src"])
                    && is_one_of(b, &["to", "target", "destination", "dst"]) => {}
            [_, b, ..] if b.parse::<Rate>().is_ok() => {
                return Err(source.error(line, format!("`{b}` stands where a second name belongs; {FORM}")));
            }
            [a, b, ref rest @ ..] => {
                let speed = speed(rest).map_err(|problem| source.error(line, problem))?;
                let others = source.expand(line, b, edges.len())?;
                // Each name on the left makes a cable to every one on the right.
                let room = (MAX_PARTS - edges.len()) / others.len().max(1);
                for one in source.expand(line, a, MAX_PARTS - room)? {
                    let one = names.number(&one);
                    edges.extend(others.iter().map(|other| (one, names.number(other), speed, line)));
                }
            }
            [word] => return Err(source.error(line, format!("`{word}` has no other end; {FORM}"))),
        }
    }

    let mut draft = Draft { format: "an edge list", ..Draft::default() };
    let mut degrees = vec![0; names.list.len()];
    edges.iter().flat_map(|edge| [edge.0, edge.1]).for_each(|end| degrees[end as usize] += 1);
    if let Some(&(host, line)) = declared.iter().find(|(host, _)| degrees[*host as usize] == 0) {
        return Err(source.error(
            line,
            format!("host `{}` has no cable; add one or remove it", names.list[host as usize]),
        ));
    }
    let mut is_host: Vec<_> = degrees.iter().map(|&degree| declared.is_empty() && degree == 1).collect();
    declared.iter().for_each(|&(host, _)| is_host[host as usize] = true);
    let mut numbers = Vec::new();
    for (name, &is_host) in names.list.iter().zip(&is_host) {
        let list = if is_host { &mut draft.nodes } else { &mut draft.switches };
        numbers.push(list.len() as u32);
        list.push(name.clone());
    }
    for (a, b, speed, line) in edges {
        let (a, b) = (a as usize, b as usize);
        let refuse = |problem| {
            Err(source.error(line, format!("`{}` and `{}` {problem}", names.list[a], names.list[b])))
        };
        match (is_host[a], is_host[b]) {
            _ if a == b => return refuse("are the same; remove the cable"),
            (true, true) => {
                return refuse("are both hosts; put a switch between them, or start a comment with #");
            }
            (true, false) => draft.host_links.push((numbers[a], numbers[b], speed)),
            (false, true) => draft.host_links.push((numbers[b], numbers[a], speed)),
            (false, false) => draft.cables.push((numbers[a], numbers[b], speed)),
        }
    }
    if draft.nodes.is_empty() {
        draft.nodes.clone_from(&draft.switches);
        draft
            .host_links
            .extend((0..draft.nodes.len() as u32).map(|node| (node, node, LinkChange::default())));
        draft.notes.push(
            "with no `hosts` line and no name on a single cable, each switch was given one host".into(),
        );
    } else if declared.is_empty() {
        draft
            .notes
            .push("with no `hosts` line, the names with a single cable were taken as the hosts".into());
    }
    Ok(draft)
}
