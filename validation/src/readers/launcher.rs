//! What the options of `srun` and `mpirun` say about the shape of a job.

use std::collections::HashSet;

use super::command::{file_name, option};
use super::getopt::Syntax;
use crate::measurement::Mapping;

/// The launchers that take the options of `mpirun`.
pub const MPIRUNS: [&str; 6] = ["mpirun", "mpiexec", "mpiexec.hydra", "mpirun_rsh", "orterun", "aprun"];
/// These have options of their own for the shape of a job, so only the benchmark's options are read.
pub const OTHER_LAUNCHERS: [&str; 4] = ["jsrun", "ibrun", "lrun", "flux"];

const SRUN: Syntax = Syntax {
    letters: "EHIKOQVXZhklsuv",
    switches: "bcast compress contiguous disable-status exact exclusive hold immediate kill-on-bad-exit label \
               multi-prog nice no-allocate no-kill overcommit overlap oversubscribe preserve-env propagate pty \
               quiet quit-on-interrupt reboot send-libs spread-job unbuffered use-min-nodes verbose whole x11",
    wanted: &[
        ("nodes", Some('N')),
        ("ntasks", Some('n')),
        ("ntasks-per-node", None),
        ("tasks-per-node", None),
        ("distribution", Some('m')),
    ],
};
/// The options of the `mpirun`s that take no value, and those that take a name and a value.
const MPIRUN_SWITCHES: &str = "B T allow-run-as-root b bind-to-core bind-to-none bind-to-socket bycore bynode byslot \
    bysocket display-allocation display-map envall envnone genvall genvnone l label line-buffer merge-stderr-to-stdout \
    no-transfer nolocal nooversubscribe ordered-output oversubscribe pernode prepend-rank print-rank-map q quiet \
    report-bindings rr rsh ssh tag-output timestamp-output use-hwthread-cpus v verbose";
const MPIRUN_PAIRS: &str = "env genv gmca mca omca pmixmca prtemca";
/// Programs that start another. One of these is not the value of an option that is in no list above.
const WRAPPERS: &str = "apptainer bash env gdb hwloc-bind likwid-pin nice nsys numactl perf sh shifter singularity \
    stdbuf taskset time timeout valgrind";

/// What a launcher was told about a job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Job {
    pub nodes: Option<u32>,
    pub ranks: Option<u32>,
    pub ranks_per_node: Option<u32>,
    pub mapping: Option<Mapping>,
    /// Whether its ranks were placed by a list or in planes, and so by neither mapping.
    pub is_irregular: bool,
    /// Whether the first host gets `ranks_per_node` more once the hosts have run out, as with Hydra's `-ppn`.
    pub may_wrap: bool,
}

pub fn is_launcher(word: &str) -> bool {
    let name = file_name(word);
    name == "srun" || MPIRUNS.contains(&name) || OTHER_LAUNCHERS.contains(&name)
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// The launcher's own options among the `words` after its name. They end at the first word that is neither an
/// option nor an option's value.
fn own_options<'a, 'b>(launcher: &str, words: &'b [&'a str]) -> &'b [&'a str] {
    let mut index = 0;
    while let Some(&word) = words.get(index) {
        let (name, next) = (word.trim_start_matches('-'), words.get(index + 1).copied().unwrap_or("-"));
        let holds_options = word.starts_with('$')
            && ["OPT", "ARG", "FLAG"].iter().any(|part| word.to_uppercase().contains(part));
        let is_wrapper = word.len() > 2 && (is_among(WRAPPERS, file_name(next)) || next.ends_with(".sh"));
        let holds_value = name.contains(|c: char| c == '=' || c.is_ascii_digit());
        index += match () {
            () if holds_options => 1,
            () if !word.starts_with('-') || name.is_empty() => break,
            () if next.starts_with('-') || is_wrapper => 1,
            () if launcher == "srun" => 1 + usize::from(SRUN.takes_next(word)),
            () if is_among(MPIRUN_PAIRS, name) && !next.contains('=') => 3,
            () if is_among(MPIRUN_SWITCHES, name) || holds_value => 1,
            () => 2,
        };
    }
    &words[..index.min(words.len())]
}

impl Job {
    /// The ranks that fill its nodes.
    pub fn room(self) -> Option<u32> {
        Some(self.nodes?.saturating_mul(self.ranks_per_node?))
    }

    /// The job as it ran if it had only this number of `hosts`.
    pub fn on(self, hosts: u32) -> Job {
        let job = Job { may_wrap: false, ..self };
        let Some((ranks, each)) = self.ranks.zip(self.ranks_per_node) else { return job };
        if !self.may_wrap || hosts == 0 || hosts.saturating_mul(each) >= ranks {
            return job;
        }
        let is_irregular = self.is_irregular || each > 1;
        Job { nodes: Some(hosts), ranks_per_node: None, mapping: Some(Mapping::Cyclic), is_irregular, ..job }
    }

    /// The job that `launcher` starts when `words` follow its name.
    pub fn of(launcher: &str, words: &[&str]) -> Job {
        match launcher {
            // A colon joins several programs, each with its own count.
            _ if words.contains(&":") || OTHER_LAUNCHERS.contains(&launcher) => Job::default(),
            "srun" => Job::of_srun(own_options(launcher, words)),
            _ => Job::of_mpirun(own_options(launcher, words)),
        }
    }

    fn of_srun(options: &[&str]) -> Job {
        let options = SRUN.read(options);
        let count = |name| options.get(name)?.parse().ok();
        let order = options.get("distribution").and_then(|all| all.split([':', ',']).next());
        Job {
            nodes: count("nodes"),
            ranks: count("ntasks"),
            ranks_per_node: count("ntasks-per-node").or(count("tasks-per-node")),
            mapping: order.and_then(|order| super::parse_choice(order).ok()),
            is_irregular: order.is_some_and(|order| order == "arbitrary" || order.starts_with("plane")),
            may_wrap: false,
        }
    }

    fn of_mpirun(options: &[&str]) -> Job {
        let count = |names: &[&str]| option(options, names)?.parse().ok();
        let has = |names: &[&str]| options.iter().any(|word| names.contains(word));
        let [map_by, rank_by] = [["--map-by", "-map-by"], ["--rank-by", "-rank-by"]]
            .map(|names| option(options, &names).unwrap_or_default().to_lowercase());
        let policy = Vec::from_iter(map_by.split(':'));
        let (per_node, placed) = match policy[..] {
            ["ppr", count, "node", ..] => (count.parse().ok(), Some(Mapping::Block)),
            ["node", ..] => (None, Some(Mapping::Cyclic)),
            _ if has(&["--bynode", "-bynode", "-rr"]) => (None, Some(Mapping::Cyclic)),
            ["slot" | "core", ..] => (None, Some(Mapping::Block)),
            _ => (None, None),
        };
        // Open MPI places processes first, and then numbers them.
        let mapping = match rank_by.split(':').next() {
            Some("") => placed,
            Some("node") => Some(Mapping::Cyclic),
            // The order then depends on the sockets or cores of a node.
            _ if rank_by.contains("span") || rank_by.contains('$') => None,
            _ => Some(Mapping::Block),
        };
        let per_turn = count(&["-ppn", "--ppn", "-perhost", "-grr"]);
        let job = Job {
            nodes: None,
            ranks: count(&["-np", "--np", "-n", "--n"]),
            ranks_per_node: per_node.or(count(&["-N", "-npernode", "--npernode"])).or(per_turn),
            mapping,
            is_irregular: has(&["--rankfile", "-rankfile", "-rf"])
                || ["rankfile", "seq"].contains(&policy[0]),
            may_wrap: per_turn.is_some(),
        };
        let list = option(options, &["-hosts", "--hosts", "-hostlist", "-host", "--host"]);
        let is_literal = |list: &&str| !list.contains(['$', '`', '[', '/']);
        let Some(list) = list.filter(|list| job.may_wrap && is_literal(list)) else { return job };
        let hosts: HashSet<_> = list.split(',').map(|host| host.split(':').next()).collect();
        match hosts.len() == list.split(',').count() {
            true => job.on(hosts.len() as u32),
            // A host that is named twice gets two turns.
            false => Job { ranks: job.ranks, ..Job::default() },
        }
    }
}
