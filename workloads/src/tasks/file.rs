//! The task file: a line for each task, with its name and then `key=value` words.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use hopsim_sim::{Error, Result, Size, unknown_name};
use rustc_hash::FxHashMap;

use super::tree::{MAIN, MAX_BYTES, MAX_TASKS, Task, TaskId, Tree};

const KEYS: [&str; 7] = ["cpu", "gpu", "join", "input", "output", "parent", "needs"];
const MAX_FILE: Size = Size(1 << 30);

struct Reader {
    tree: Tree,
    /// By their names in lower case.
    named: FxHashMap<String, TaskId>,
}

pub fn read(path: &Path) -> Result<Tree> {
    let (mut bytes, unreadable) = (Vec::new(), |error| Error::file(path, error));
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > MAX_FILE.0 {
        return Err(Error::file(path, format!("it is larger than {MAX_FILE}; merge the smallest tasks")));
    }
    DecodeReaderBytes::new(file.take(MAX_FILE.0)).read_to_end(&mut bytes).map_err(unreadable)?;
    let mut reader = Reader { tree: Tree::new(), named: FxHashMap::default() };
    for (number, line) in (1..).zip(String::from_utf8_lossy(&bytes).lines().flat_map(|line| line.split('\r')))
    {
        reader.line(line).map_err(|problem| Error::line(path, number, problem))?;
    }
    if reader.named.is_empty() {
        return Err(Error::file(path, "it holds no tasks; write a line such as `root cpu=1ms`"));
    }
    Ok(reader.tree)
}

/// A word of the file in a message: shortened, and with no control characters.
fn shown(word: &str) -> String {
    word.chars().take(40).flat_map(char::escape_debug).collect()
}

impl Reader {
    fn find(&self, name: &str) -> Result<TaskId, String> {
        let found = self.named.get(&name.to_lowercase()).copied();
        found.ok_or_else(|| format!("there is no task `{}` above this line; list it first", shown(name)))
    }

    fn line(&mut self, line: &str) -> Result<(), String> {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let Some(name) = words.next() else { return Ok(()) };
        let refuse = |problem: &str| Err(format!("`{}` {problem}", shown(name)));
        if name.contains(['=', ',', ';']) {
            return refuse("is not a name; write the task's name, a space, then its keys");
        }
        let (mut task, mut needs, mut seen) = (Task::child_of(MAIN), Vec::new(), [false; KEYS.len()]);
        for word in words {
            let Some((key, value)) = word.split_once('=') else {
                let remedy = "write one such as cpu=1ms, with no spaces, or start a comment with #";
                return Err(format!("`{}` is not a key with its value; {remedy}", shown(word)));
            };
            let Some(index) = KEYS.iter().position(|known| key.eq_ignore_ascii_case(known)) else {
                return Err(unknown_name("key", &shown(key), KEYS));
            };
            if std::mem::replace(&mut seen[index], true) {
                return refuse(&format!("has `{}` twice; leave one out", KEYS[index]));
            }
            match KEYS[index] {
                "cpu" => task.cpu = value.parse()?,
                "gpu" => task.gpu = Some(value.parse()?),
                "join" => task.join = value.parse()?,
                "input" => task.input = value.parse::<Size>()?.0,
                "output" => task.output = value.parse::<Size>()?.0,
                "parent" => task.parent = self.find(value)?,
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
        if self.named.len() == MAX_TASKS as usize {
            return Err(format!("there are more than {MAX_TASKS} tasks; merge the smallest"));
        }
        match self.named.insert(name.to_lowercase(), self.tree.add(task, &needs)) {
            Some(_) => refuse("names a task already; give each its own name"),
            None => Ok(()),
        }
    }
}
