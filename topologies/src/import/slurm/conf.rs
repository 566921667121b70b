//! Slurm's topology.conf, with the files that it includes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hopsim_sim::{Result, unknown_name};
use itertools::Itertools;

use super::{Location, SwitchList};
use crate::import::hostlist::split_outside_brackets;
use crate::import::text_file::{LONG_LINE, MAX_FILE_BYTES, MAX_LINE_BYTES};
use crate::import::{Imported, PATH_KEY, TextFile};

const KEYS: [&str; 6] = ["SwitchName", "Switches", "Nodes", "LinkSpeed", "BlockName", "BlockSizes"];
/// The most files that one may include, directly or not, and how deep.
const MAX_INCLUDED: usize = 1 << 16;
const MAX_DEPTH: usize = 64;

fn starts_record(line: &str) -> bool {
    let key = line.split_once('=').map(|(key, _)| key.trim());
    key.is_some_and(|key| KEYS.iter().chain(&["RingName"]).any(|known| known.eq_ignore_ascii_case(key)))
}

/// The name in a line such as `Include leaves.conf`.
fn included_name(line: &str) -> Option<&str> {
    let (word, name) = line.split_once(char::is_whitespace)?;
    word.eq_ignore_ascii_case("include").then(|| name.trim().trim_matches('"'))
}

pub fn is_statement(line: &str) -> bool {
    starts_record(line) || included_name(line).is_some()
}

/// The lines without their comments, joined where one ends in a backslash.
fn records(source: &TextFile) -> Vec<(u64, String)> {
    let (mut records, mut continued) = (Vec::<(u64, String)>::new(), false);
    for (number, line) in source.statements() {
        let text = line.strip_suffix('\\').unwrap_or(line);
        match records.last_mut() {
            Some((_, record)) if continued => {
                // A list may break anywhere, but a new key needs a space before it.
                record.push_str(if starts_record(text) { " " } else { "" });
                record.push_str(text.trim_end());
            }
            _ => records.push((number, text.trim_end().to_owned())),
        }
        continued = line.ends_with('\\');
    }
    records
}

/// A record's value for each of [`KEYS`].
fn values(record: &str) -> Result<[Option<String>; 6], String> {
    if record.len() > MAX_LINE_BYTES {
        return Err(LONG_LINE.into());
    }
    let tight = record.split('=').map(str::trim).join("=").replace(", ", ",").replace('"', "");
    let mut values = [const { None }; 6];
    for pair in split_outside_brackets(&tight, char::is_whitespace) {
        let Some((key, value)) = pair.split_once('=') else {
            return Err(format!("`{pair}` is not Key=value; correct it, or start the line with #"));
        };
        if value.contains('=') && !value.starts_with('=') {
            return Err(format!("`{key}` has no value; give it one or remove it"));
        }
        let index = KEYS.iter().position(|known| known.eq_ignore_ascii_case(key)).ok_or_else(|| {
            format!("{}; for rings use the `torus` topology", unknown_name("key", key, KEYS))
        })?;
        if values[index].replace(value.to_owned()).is_some() {
            return Err(format!("`{key}` is given twice; put each switch on a line of its own"));
        }
    }
    Ok(values)
}

/// Receives a record and its place.
type TakeRecord<'a> = dyn FnMut(Location, &str) -> Result<()> + 'a;

/// Goes through a file and those that it includes.
struct Includes<'a> {
    main: &'a Path,
    /// The included files so far, as they were named.
    files: Vec<PathBuf>,
    /// The same and the main file, by their true paths.
    seen: BTreeSet<PathBuf>,
    bytes: u64,
}

impl Includes<'_> {
    fn of(main: &Path) -> Includes<'_> {
        Includes { main, files: Vec::new(), seen: main.canonicalize().into_iter().collect(), bytes: 0 }
    }

    /// Gives `take` each record, with an included file's in place of the line that names it.
    fn visit(&mut self, source: &TextFile, depth: usize, take: &mut TakeRecord) -> Result<()> {
        let file = Rc::<Path>::from(source.path);
        self.bytes += source.text.len() as u64;
        for (line, record) in records(source) {
            let Some(name) = included_name(&record) else {
                take(Location { file: file.clone(), line }, &record)?;
                continue;
            };
            let path =
                self.locate(source.path, name, depth).map_err(|problem| source.error(line, problem))?;
            self.visit(&TextFile::read(&path, PATH_KEY)?, depth + 1, take)?;
        }
        Ok(())
    }

    /// Finds a file that `includer` names: beside the main file, or else beside `includer`.
    fn locate(&mut self, includer: &Path, name: &str, depth: usize) -> Result<PathBuf, String> {
        if self.files.len() == MAX_INCLUDED || depth == MAX_DEPTH || self.bytes > MAX_FILE_BYTES {
            return Err(format!(
                "the limits of {MAX_INCLUDED} included files, {MAX_DEPTH} levels and 256 MiB are reached; include less"
            ));
        }
        let beside = [self.main, includer].map(|file| file.parent().unwrap_or(Path::new("")).join(name));
        let Some(path) = beside.iter().find(|path| path.is_file()) else {
            let remedy = match name {
                _ if name.contains("%c") => "write the cluster's name in place of %c",
                _ if name.contains('*') => "name each file on a line of its own",
                _ => "copy it there, or correct the name",
            };
            return Err(format!("there is no file {} to include; {remedy}", beside[0].display()));
        };
        if !self.seen.insert(path.canonicalize().map_err(|cause| format!("cannot read {name}: {cause}"))?) {
            return Err(format!("`{name}` is included twice, or in a loop; remove this line"));
        }
        self.files.push(path.clone());
        Ok(path.clone())
    }
}

/// The files that a Slurm topology.conf includes, directly or not. A file of any other kind has none.
pub fn included_files(path: &Path) -> Vec<PathBuf> {
    let mut includes = Includes::of(path);
    let may_include = |head: TextFile| head.lines().next().is_none_or(|(_, line)| is_statement(line));
    if TextFile::head(path).is_some_and(may_include) {
        // A fault is reported when the fabric is read.
        _ = TextFile::read(path, "").and_then(|source| includes.visit(&source, 0, &mut |_, _| Ok(())));
    }
    includes.files
}

pub fn read(source: &TextFile, taper: Option<f64>) -> Result<Imported> {
    let (mut list, mut speeds) = (SwitchList::default(), false);
    Includes::of(source.path).visit(source, 0, &mut |place, record| {
        let [switch, children, hosts, speed, block, sizes] =
            values(record).map_err(|problem| place.error(problem))?;
        speeds |= speed.is_some();
        list.blocks += usize::from(block.is_some());
        match switch.or(block).filter(|name| !name.is_empty()) {
            Some(name) => list.add(place, &name, &hosts.unwrap_or_default(), &children.unwrap_or_default()),
            None if sizes.is_some() => Ok(()),
            None => Err(place.error("the line names no switch; start it with SwitchName=NAME")),
        }
    })?;
    let notes = Vec::from_iter(speeds.then(|| "LinkSpeed has no unit and was ignored".to_owned()));
    list.finish(source, Imported { format: "Slurm topology.conf", notes, ..Imported::default() }, taper)
}
