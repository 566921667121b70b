//! The command lines in a job's output: the shape of the job, and the options of its benchmark.

use std::collections::VecDeque;

use hopsim_sim::collective::Kind;
use hopsim_workloads::collectives::Algorithm;

use super::{Fault, Line};
use crate::measurement::Mapping;

/// The launchers that take the options of `mpirun`.
const MPIRUNS: [&str; 6] = ["mpirun", "mpiexec", "mpiexec.hydra", "mpirun_rsh", "orterun", "aprun"];
/// These say the shape of a job in their own ways, so only the benchmark's options are read.
const OTHER_LAUNCHERS: [&str; 4] = ["jsrun", "ibrun", "lrun", "flux"];
/// What job scripts commonly launch beside a benchmark. Such a command says nothing about the next table.
const UTILITIES: [&str; 8] = ["hostname", "date", "echo", "mkdir", "cp", "rm", "lscpu", "nvidia-smi"];
/// The most commands that wait for their output, as those of a script that was printed first do.
const MAX_WAITING: usize = 256;

/// What a launcher was told about a job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Job {
    pub nodes: Option<u32>,
    pub ranks: Option<u32>,
    pub ranks_per_node: Option<u32>,
    pub mapping: Option<Mapping>,
    /// Whether its ranks were placed by a list or in planes, and so by neither mapping.
    pub is_irregular: bool,
}

/// One command line. The default stands for none.
#[derive(Clone, Default)]
pub struct Command<'a> {
    pub line: u64,
    pub job: Job,
    /// The file name of the benchmark, unless a script of the user's hides it.
    pub program: Option<&'a str>,
    /// The words before the benchmark's name.
    launch: Vec<&'a str>,
    /// The words after it.
    pub arguments: Vec<&'a str>,
}

/// The value that `words` last give to one of the options `names`.
pub fn option<'a>(words: &[&'a str], names: &[&str]) -> Option<&'a str> {
    (0..words.len()).rev().find_map(|index| {
        names.iter().find_map(|name| match words[index].strip_prefix(name)? {
            "" => words.get(index + 1).copied(),
            rest if name.len() == 2 && rest.starts_with(|c: char| c.is_ascii_digit()) => Some(rest),
            rest => rest.strip_prefix('='),
        })
    })
}

fn file_name(word: &str) -> &str {
    word.rsplit(['/', '\\']).next().unwrap_or(word).trim_end_matches(".exe")
}

fn is_benchmark(word: &str) -> bool {
    let name = file_name(word);
    let is_known =
        ["osu_", "IMB-", "NPmpi", "NPtcp", "mpibenchmark"].iter().any(|start| name.starts_with(start))
            || name.contains("_perf");
    is_known && !word.starts_with('-') && !word.contains('=') && !name.contains(['.', ':', ','])
}

fn is_launcher(word: &str) -> bool {
    let name = file_name(word);
    name == "srun" || MPIRUNS.contains(&name) || OTHER_LAUNCHERS.contains(&name)
}

/// Whether a line has an option or may name a benchmark. Most lines of a long log are ruled out so, at a glance.
fn may_be_command(line: Line) -> bool {
    let text = line.text.as_bytes();
    let starts_option = |dash: usize| text.get(dash + 1).is_some_and(|next| next.is_ascii_alphanumeric());
    memchr::memchr_iter(b'-', text).any(starts_option)
        || ["osu_", "_perf", "NPmpi", "NPtcp", "mpibenchmark"].iter().any(|name| line.text.contains(name))
}

impl Job {
    /// Its ranks, as they are stated or follow from its nodes.
    pub fn all_ranks(self) -> Option<u32> {
        self.ranks.or(self.nodes.zip(self.ranks_per_node).map(|(nodes, each)| nodes.saturating_mul(each)))
    }

    fn of(launcher: &str, options: &[&str]) -> Job {
        let count = |names: &[&str]| option(options, names)?.parse().ok();
        // A colon joins several programs, each with its own count.
        if options.contains(&":") || OTHER_LAUNCHERS.contains(&launcher) {
            return Job::default();
        }
        if launcher == "srun" {
            let order =
                option(options, &["--distribution", "-m"]).and_then(|all| all.split([':', ',']).next());
            return Job {
                nodes: count(&["--nodes", "-N"]),
                ranks: count(&["--ntasks", "-n"]),
                ranks_per_node: count(&["--ntasks-per-node", "--tasks-per-node"]),
                mapping: order.and_then(|order| super::choice(order).ok()),
                is_irregular: order.is_some_and(|order| order == "arbitrary" || order.starts_with("plane")),
            };
        }
        let policy = Vec::from_iter(option(options, &["--map-by", "-map-by"]).unwrap_or_default().split(':'));
        let has = |names: &[&str]| options.iter().any(|word| names.contains(word));
        let (per_node, mapping) = match policy[..] {
            ["ppr", count, "node", ..] => (count.parse().ok(), Some(Mapping::Block)),
            ["node", ..] => (None, Some(Mapping::Cyclic)),
            _ if has(&["--bynode", "-bynode", "-rr"]) => (None, Some(Mapping::Cyclic)),
            ["slot" | "core", ..] => (None, Some(Mapping::Block)),
            _ => (None, None),
        };
        Job {
            nodes: None,
            ranks: count(&["-np", "--np", "-n", "--n"]),
            ranks_per_node: per_node.or(count(&[
                "-N",
                "-npernode",
                "--npernode",
                "-ppn",
                "--ppn",
                "-perhost",
            ])),
            mapping,
            is_irregular: has(&["--rankfile", "-rankfile", "-rf"])
                || ["rankfile", "seq"].contains(&policy[0]),
        }
    }
}

impl<'a> Command<'a> {
    /// The command that `words` hold, if they start a benchmark or give a launcher options.
    fn of(line: u64, mut words: Vec<&'a str>) -> Option<Command<'a>> {
        let launcher = words.iter().position(|word| is_launcher(word));
        let start = launcher.or(words.iter().position(|word| is_benchmark(word)))?;
        let ends = |word: &&str| word.trim_start_matches(['1', '2']).starts_with(['|', '>', ';', '&', '#']);
        words.truncate(start + words[start..].iter().position(ends).unwrap_or(words.len() - start));
        words.iter_mut().for_each(|word| *word = word.trim_matches(['"', '\'', ';']));
        let program = words.iter().rposition(|word| is_benchmark(word)).filter(|&index| index >= start);
        // These two repeat their own arguments in their output, which is no further launch.
        let repeats = |name: &str| name.starts_with("IMB-") || name.starts_with("mpibenchmark");
        if launcher.is_none() && words.first()?.starts_with('#') && repeats(file_name(words.get(start)?)) {
            return None;
        }
        // Prose names these programs too, but gives them no options.
        let takes_options = |word: &&str| word.starts_with('-') || ["D", "H", "M", "MD", "MH"].contains(word);
        let is_launched = launcher.is_some()
            && program.is_some_and(|index| index == start + 1 || words[start..].iter().any(takes_options));
        if !(is_launched || words.get(start + 1).is_some_and(takes_options)) {
            return None;
        }
        if program.is_none() && words[start..].iter().any(|word| UTILITIES.contains(&file_name(word))) {
            return None;
        }
        let is_script = |&index: &usize| words[index].starts_with("./") || words[index].ends_with(".sh");
        let end = program.or((start + 1..words.len()).find(is_script)).unwrap_or(words.len());
        Some(Command {
            line,
            job: launcher.map_or(Job::default(), |_| Job::of(file_name(words[start]), &words[start..end])),
            program: program.map(|index| file_name(words[index])),
            arguments: program.map_or(Vec::new(), |index| words[index + 1..].to_vec()),
            launch: words[..end].to_vec(),
        })
    }

    /// Whether a variable of the shell stands where it could hold any of the benchmark's options.
    pub fn has_variables(&self) -> bool {
        let above = std::iter::once(&"").chain(&self.arguments);
        self.arguments.iter().zip(above).any(|(word, above)| word.starts_with('$') && !above.starts_with('-'))
    }

    /// The algorithm and segment size that Open MPI was made to use for `kind`.
    pub fn forced(&self, kind: Kind) -> Option<(String, Option<u64>)> {
        let parameter = |name: &str| {
            option(&self.launch, &[&format!("coll_tuned_{name}"), &format!("OMPI_MCA_coll_tuned_{name}")])
        };
        // Open MPI ignores the others without this one.
        parameter("use_dynamic_rules").filter(|value| ["1", "true"].contains(value))?;
        let key = format!("{}_algorithm", kind.name().replace('-', "_"));
        let value =
            parameter(&key).filter(|value| !["0", "ignore"].contains(value) && !value.contains('$'))?;
        let numbered = value
            .parse::<usize>()
            .ok()
            .and_then(|number| Algorithm::numbered(kind).get(number.checked_sub(1)?));
        let segment = parameter(&format!("{key}_segmentsize")).and_then(|bytes| bytes.parse().ok());
        let name = numbered.map_or(value, |algorithm| algorithm.name());
        Some((name.replace('_', "-"), segment.filter(|bytes| *bytes > 0)))
    }
}

/// The commands whose output has not been seen yet.
#[derive(Default)]
pub struct Commands<'a> {
    waiting: VecDeque<Command<'a>>,
    /// The last command that was passed over for a later one of the same program.
    passed_over: Option<Command<'a>>,
}

impl<'a> Commands<'a> {
    /// Notes those in the lines between two headings.
    pub fn read(&mut self, lines: &[Line<'a>]) {
        // A command that does not name its benchmark can only belong to the next table.
        self.waiting.retain(|command| command.program.is_some());
        let joined_lines = lines.chunk_by(|above, _| above.text.ends_with('\\'));
        for joined in joined_lines.filter(|lines| lines.len() > 1 || may_be_command(lines[0])) {
            let words = joined.iter().flat_map(|line| line.text.trim_end_matches('\\').split_whitespace());
            self.waiting.extend(Command::of(joined[0].number, words.collect()));
            if self.waiting.len() > MAX_WAITING {
                self.waiting.pop_front();
            }
        }
    }

    /// The last command that started a program for which `is_own` holds, or else one that names none.
    pub fn take(&mut self, is_own: impl Fn(&str) -> bool) -> Result<Option<Command<'a>>, Fault> {
        let is_own = |command: &Command| command.program.is_some_and(&is_own);
        let Some(index) = self.waiting.iter().rposition(is_own) else {
            if let Some(index) = self.waiting.iter().rposition(|command| command.program.is_none()) {
                return Ok(self.waiting.remove(index));
            }
            let problem = "several commands start this benchmark before any of its tables, so they cannot \
                           be paired; put each command above its own table";
            return self
                .passed_over
                .iter()
                .find(|command| is_own(command))
                .map_or(Ok(None), |command| Err((command.line, problem.to_owned())));
        };
        let taken = self.waiting.remove(index).unwrap_or_default();
        let is_rival = |other: &Command| other.program == taken.program;
        let differs =
            |other: &Command| (&other.launch, &other.arguments) != (&taken.launch, &taken.arguments);
        if let Some(rival) = self.waiting.iter().find(|other| is_rival(other) && differs(other)) {
            self.passed_over = Some(rival.clone());
            self.waiting.retain(|other| !is_rival(other));
        }
        Ok(Some(taken))
    }
}
