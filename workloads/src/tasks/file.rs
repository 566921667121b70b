//! The task file: a line for each task, with its name and then `key=value` words.

use std::borrow::Cow;
use std::path::Path;

use hopsim_sim::{Error, Result, Size, unknown_name};
use rustc_hash::FxHashMap;

use super::tree::{MAX_BYTES, MAX_TASKS, Task, TaskId, Tree};
use crate::input::{Lines, Source, Words, shown};

const KEYS: [&str; 7] = ["cpu", "gpu", "join", "input", "output", "parent", "needs"];
/// The first this many keys take a time or a size.
const AMOUNTS: usize = 5;

struct Reader {
    tree: Tree,
    /// The tasks by their names in lower case.
    named: FxHashMap<Box<str>, TaskId>,
}

pub fn read(path: &Path) -> Result<Tree> {
    let (source, mut count) = (Source::file(path)?, 0);
    // Count the tasks first, so that too many are refused before they fill the memory.
    Lines::decoded(&source)?.each(|_, line| {
        count += u32::from(Words(line).next().is_some());
        if count > MAX_TASKS {
            return Err(Error::input(format!("there are more than {MAX_TASKS} tasks; merge the smallest")));
        }
        Ok(true)
    })?;
    let mut reader = Reader {
        tree: Tree::new(),
        named: FxHashMap::with_capacity_and_hasher(count as usize, Default::default()),
    };
    Lines::decoded(&source)?
        .each(|_, line| reader.line(&String::from_utf8_lossy(line)).map(|()| true).map_err(Error::input))?;
    if reader.named.is_empty() {
        return Err(Error::file(path, "it holds no tasks; write a line such as `root cpu=1ms`"));
    }
    Ok(reader.tree)
}

impl Reader {
    fn find(&self, name: &str) -> Result<TaskId, String> {
        let found = self.named.get(&*name.to_lowercase()).copied();
        found.ok_or_else(|| format!("there is no task `{}` above this line; list it first", shown(name)))
    }

    fn line(&mut self, line: &str) -> Result<(), String> {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#')).peekable();
        let Some(name) = words.next() else { return Ok(()) };
        let refuse = |problem: &str| Err(format!("`{}` {problem}", shown(name)));
        if name.contains(['=', ',', ';']) || name.contains(char::is_control) {
            return refuse("is not a name; write the task's name, a space, then its keys");
        }
        let (mut task, mut needs, mut seen) = (Task::default(), Vec::new(), [false; KEYS.len()]);
        while let Some(word) = words.next() {
            let Some((key, value)) = word.split_once('=') else {
                let remedy = "write one such as cpu=1ms, with no space at the =, or start a comment with #";
                return Err(format!("`{}` is not a key with its value; {remedy}", shown(word)));
            };
            let Some(index) = KEYS.iter().position(|known| key.eq_ignore_ascii_case(known)) else {
                return Err(unknown_name("key", &shown(key), KEYS));
            };
            if std::mem::replace(&mut seen[index], true) {
                return refuse(&format!("has `{}` twice; leave one out", KEYS[index]));
            }
            // A unit may be a word of its own, as in `cpu=1 ms`.
            let unit = words.next_if(|next| index < AMOUNTS && next.chars().all(char::is_alphabetic));
            let value = unit.map_or(Cow::from(value), |unit| format!("{value} {unit}").into());
            match KEYS[index] {
                "cpu" => task.cpu = value.parse()?,
                "gpu" => task.gpu = Some(value.parse()?),
                "join" => task.join = value.parse()?,
                "input" => task.input = value.parse::<Size>()?.0,
                "output" => task.output = value.parse::<Size>()?.0,
                "parent" => task.parent = self.find(&value)?,
                _ => needs = value.split(',').map(|name| self.find(name)).collect::<Result<_, _>>()?,
            }
        }
        if !seen[0] {
            return refuse("has no CPU time; add one such as cpu=1ms, or start a comment with #");
        }
        needs.sort_unstable();
        needs.dedup();
        let needed = || needs.iter().map(|&id| &self.tree.tasks[id as usize]);
        if needed().any(|needed| needed.parent != task.parent) {
            return refuse("needs a task with another parent; a value passes only to later siblings");
        }
        let arguments = needed().fold(task.input, |sum, needed| sum.saturating_add(needed.output));
        if arguments.max(task.output) > MAX_BYTES {
            return refuse(&format!("takes or yields more than {}; give less", Size(MAX_BYTES)));
        }
        match self.named.insert(name.to_lowercase().into(), self.tree.add(task, &needs)) {
            Some(_) => refuse("names a task already; give each its own name"),
            None => Ok(()),
        }
    }
}
