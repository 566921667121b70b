//! Where the ranks of a table ran, from what its benchmark, its command line and the user say.

use std::collections::HashMap;
use std::hash::Hash;

use super::hints::HintTracker;
use super::launcher::Job;
use super::table::Table;
use crate::measurement::Mapping;

/// The nodes that took part in a measurement, and their ranks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub nodes: u32,
    /// The most on one node.
    pub ranks_per_node: u32,
    pub ranks: u32,
    pub mapping: Mapping,
}

impl Layout {
    /// The layout that puts rank r on `hosts[r]`, if either mapping does.
    pub fn of<Host: Hash + Eq>(hosts: impl Iterator<Item = Host>) -> Option<Layout> {
        let mut numbers = HashMap::new();
        let number = |host| {
            let next = numbers.len() as u32;
            *numbers.entry(host).or_insert(next)
        };
        let node_of: Vec<u32> = hosts.map(number).collect();
        let (nodes, ranks) = (numbers.len() as u32, node_of.len() as u32);
        let ranks_per_node = node_of.iter().filter(|node| **node == 0).count() as u32;
        let layout = |mapping| Layout { nodes, ranks_per_node, ranks, mapping };
        let fits = |layout: &Layout| (0..ranks).map(|rank| layout.node_of(rank)).eq(node_of.iter().copied());
        [Mapping::Block, Mapping::Cyclic].map(layout).into_iter().find(fits)
    }

    fn node_of(self, rank: u32) -> u32 {
        self.mapping.node_of(rank, self.nodes, self.ranks_per_node)
    }

    /// The layout of its first `ranks` ranks.
    fn first(self, ranks: u32) -> Layout {
        let (nodes, ranks_per_node) = match self.mapping {
            Mapping::Block => (ranks.div_ceil(self.ranks_per_node), ranks.min(self.ranks_per_node)),
            Mapping::Cyclic => (ranks.min(self.nodes), ranks.div_ceil(self.nodes)),
        };
        let mapping = if nodes > 1 && ranks > nodes { self.mapping } else { Mapping::Block };
        Layout { nodes, ranks_per_node, ranks, mapping }
    }
}

/// The message that asks for `hints` because the output does not say `what`.
fn ask(what: &str, hints: &str) -> String {
    format!("the output does not say {what}; give {hints}, or name the file as FILE@NODESxRANKS")
}

impl Table {
    /// What the file says of the whole job, idle ranks included.
    fn stated_job(&self, &HintTracker { hints, job_is_shared, .. }: &HintTracker) -> Job {
        if let Some(Layout { nodes, ranks_per_node, ranks, mapping }) = self.hosts {
            let [nodes, ranks_per_node, ranks] = [nodes, ranks_per_node, ranks].map(Some);
            return Job { nodes, ranks, ranks_per_node, mapping: Some(mapping), ..Job::default() };
        }
        let (own, job) = (self.ranks.map(|ranks| ranks.saturating_add(self.idle)), self.job);
        let fits = |own: u32| {
            job.ranks.is_none_or(|ranks| ranks == own)
                && job.nodes.is_none_or(|nodes| nodes <= own)
                && job.room().is_none_or(|room| room >= own)
        };
        // A command for another number of ranks started something else.
        let job = if own.is_none_or(fits) { job } else { Job::default() };
        let job = Job { ranks: own.or(job.ranks), ..job };
        // A command that lists no hosts leaves open how many there were.
        let each = hints.ranks_per_node.filter(|_| !job_is_shared);
        let hosts = hints.nodes.or(job.ranks.zip(each).and_then(|(ranks, each)| ranks.checked_div(each)));
        hosts.map_or(job, |hosts| job.on(hosts))
    }

    /// The nodes of the whole job, the most ranks on one, and its ranks.
    fn shape(&self, job: Job, tracker: &mut HintTracker) -> Result<(u32, u32, u32), String> {
        let (hints, line) = (tracker.hints, self.line);
        let counts = [job.nodes, job.ranks, job.ranks_per_node, hints.nodes, hints.ranks_per_node];
        if counts.contains(&Some(0)) {
            return Err("a job has at least one node with one rank; give 1 or more".to_owned());
        }
        let resolve = |tracker: &mut HintTracker, nodes, each| {
            let nodes = tracker.resolve("nodes", line, nodes, hints.nodes);
            (nodes, tracker.resolve("ranks_per_node", line, each, hints.ranks_per_node))
        };
        let Some(ranks) = job.ranks else {
            return match resolve(tracker, job.nodes, job.ranks_per_node) {
                (Some(nodes), Some(each)) => Ok((nodes, each, nodes.saturating_mul(each))),
                _ => Err(ask("how many nodes and ranks ran", "`nodes=` and `ranks_per_node=`")),
            };
        };
        let uneven = |nodes| format!("its {ranks} ranks do not divide among {nodes} nodes");
        let may_be_uneven = job.is_irregular || job.mapping == Some(Mapping::Cyclic);
        let stated = match (job.nodes, job.ranks_per_node) {
            (nodes, Some(each)) if nodes.is_none_or(|nodes| nodes == ranks.div_ceil(each)) => {
                Some((ranks.div_ceil(each), each.min(ranks)))
            }
            (Some(nodes), _) if ranks % nodes == 0 => Some((nodes, ranks / nodes)),
            (Some(nodes), _) if ranks > nodes && may_be_uneven => Some((nodes, ranks.div_ceil(nodes))),
            (Some(nodes), limit) => {
                // Slurm gives every node a rank, and a row can only state that the last node is not full.
                let each = ranks.div_ceil(nodes);
                let remedy = match limit.is_none() && ranks.div_ceil(each) == nodes {
                    true => format!("add --ntasks-per-node={each} to its command if they lay so"),
                    false => format!("measure again with a multiple of {nodes} ranks, or delete this table"),
                };
                return Err(format!("{}; {remedy}", uneven(nodes)));
            }
            _ => None,
        };
        if let Some((nodes, each)) = stated {
            resolve(tracker, Some(nodes), Some(each));
            return Ok((nodes, each, ranks));
        }

        let Some(nodes) = hints.nodes.or(hints.ranks_per_node.map(|each| ranks.div_ceil(each))) else {
            return Err(ask(&format!("on how many nodes its {ranks} ranks ran"), "`nodes=`"));
        };
        let said = u64::from(nodes) * u64::from(hints.ranks_per_node.unwrap_or((ranks / nodes).max(1)));
        if said == u64::from(ranks) {
            resolve(tracker, None, None);
            return Ok((nodes, ranks / nodes, ranks));
        }
        let how =
            format!("{ranks} ranks ran, which contradicts the {said} of the flags or of the file's name");
        if ranks == 2 && self.idle == 0 && said > 2 {
            // A test of two ranks is often one step of a larger job, which the hints then describe.
            let nodes = nodes.min(2);
            let name = if hints.nodes.is_some() { "nodes" } else { "ranks_per_node" };
            tracker.needed.extend(tracker.job_is_shared.then_some(name));
            tracker.contradict(name, line, || format!("{how} (read as {nodes}x{})", 2 / nodes));
            return Ok((nodes, 2 / nodes, 2));
        }
        let problem = if hints.ranks_per_node.is_none() { uneven(nodes) } else { how };
        Err(problem + "; check `nodes=` and `ranks_per_node=`, or name the file as FILE@NODESxRANKS")
    }

    /// Where the ranks that took part ran; `None` if a row cannot describe that.
    pub(super) fn layout(&self, tracker: &mut HintTracker) -> Result<Option<Layout>, String> {
        if let Some((nodes, ranks)) = self.all_groups {
            // The hints describe the whole job, and the rows one group.
            let [nodes, ranks, ranks_per_node] = [nodes, ranks, ranks.div_ceil(nodes)].map(Some);
            self.shape(Job { nodes, ranks, ranks_per_node, ..Job::default() }, tracker)?;
            return Ok(self.hosts);
        }
        let job = self.stated_job(tracker);
        let (nodes, ranks_per_node, all) = self.shape(job, tracker)?;
        let ranks = self.ranks.unwrap_or(all);
        let mut whole = Layout { nodes, ranks_per_node, ranks: all, mapping: Mapping::Block };
        if nodes > 1 && nodes < all {
            if job.is_irregular {
                return Ok(None);
            }
            let mapping = tracker.resolve("mapping", self.line, job.mapping, tracker.hints.mapping);
            if mapping.is_none() && (ranks != all || !self.order.is_empty()) {
                return Err(format!(
                    "{ranks} of {all} ranks took part, and the output does not say where they ran; give \
                     `mapping=block` if ranks fill a node before the next, or `mapping=cyclic`"
                ));
            }
            whole.mapping = mapping.unwrap_or(Mapping::Block);
        }
        Ok(match &self.order[..] {
            [] => (ranks > 0).then(|| whole.first(ranks)),
            order => Layout::of(order.iter().map(|&rank| whole.node_of(rank))),
        })
    }
}
