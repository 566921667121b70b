//! The working part of a fabric as a graph, with adjacency lists and connected components.

use std::cmp::Reverse;

use hopsim_sim::fabric::Fabric;
use hopsim_sim::{ChannelId, NicId, NodeId};
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// A switch next to another, and the parallel channels that lead to it.
#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pub switch: u32,
    pub cables: u32,
    first_channel: u32,
}

/// Nodes whose NICs plug into the same switches, so that routes from any of them are alike.
#[derive(Clone, Copy, Debug)]
pub struct NodeGroup {
    pub first: NodeId,
    pub count: u32,
}

/// The switches, and the working channels between them.
#[derive(Clone, Debug)]
pub struct Graph {
    /// For each switch, where its part of `neighbours` starts; then the end of the last.
    first_neighbour: Vec<u32>,
    neighbours: Vec<Neighbour>,
    /// The working channels between switches, sorted by their ends.
    pub channels: Vec<ChannelId>,
    /// By NIC: its switch, unless its cable is dead.
    nic_switches: Vec<Option<u32>>,
    /// Every switch, breadth first from the root of each connected component in turn.
    pub order: Vec<u32>,
    /// For each switch, the root of its connected component.
    roots: Vec<u32>,
    /// The number of working NICs on each switch.
    pub nics_on: Vec<u32>,
}

impl Graph {
    /// `dead` says for each channel whether it is dead, or is empty if none is.
    pub fn new(fabric: &Fabric, dead: &[bool]) -> Graph {
        let works = |channel: &u32| dead.get(*channel as usize) != Some(&true);
        let ends = |id: &ChannelId| (fabric.channels()[id.index()].from, fabric.channels()[id.index()].to);
        let mut channels: Vec<_> = fabric.switch_channels().filter(works).map(ChannelId).collect();
        channels.sort_by_key(ends);
        let switches = fabric.switches() as usize;
        let (mut first_neighbour, mut neighbours, mut first_channel) = (vec![0; switches + 1], Vec::new(), 0);
        for bundle in channels.chunk_by(|a, b| ends(a) == ends(b)) {
            let (from, to) = ends(&bundle[0]);
            first_neighbour[from.index() + 1] += 1;
            neighbours.push(Neighbour { switch: to.0, cables: bundle.len() as u32, first_channel });
            first_channel += bundle.len() as u32;
        }
        for switch in 0..switches {
            first_neighbour[switch + 1] += first_neighbour[switch];
        }
        let nic_switches: Vec<_> =
            (0..fabric.nics()).map(|nic| works(&nic).then(|| fabric.switch_of(NicId(nic)).0)).collect();
        let mut nics_on = vec![0; switches];
        nic_switches.iter().flatten().for_each(|&switch| nics_on[switch as usize] += 1);
        let (order, roots) = (Vec::with_capacity(switches), Vec::new());
        let mut graph = Graph { first_neighbour, neighbours, channels, nic_switches, order, roots, nics_on };
        graph.find_components();
        graph
    }

    /// Finds the connected components. The root of each is its best connected switch with nodes: seen from
    /// such a leaf, every shortest route between the leaves of a fat-tree first nears the root and then
    /// leaves it, and so is an up/down route.
    fn find_components(&mut self) {
        let mut roots = vec![u32::MAX; self.nics_on.len()];
        let merit = |&switch: &u32| Reverse((self.has_nodes(switch), self.neighbours(switch).len()));
        for root in (0..self.switches()).sorted_by_key(merit) {
            if roots[root as usize] == u32::MAX {
                roots[root as usize] = root;
                let is_new = |_, to: usize| std::mem::replace(&mut roots[to], root) != root;
                self.order.extend(self.breadth_first(vec![root], is_new));
            }
        }
        self.roots = roots;
    }

    /// Searches breadth first from `queue`, going on wherever `enter(from, to)` is true. Returns
    /// the switches in the order of their visits.
    #[inline]
    pub fn breadth_first(
        &self,
        mut queue: Vec<u32>,
        mut enter: impl FnMut(usize, usize) -> bool,
    ) -> Vec<u32> {
        let mut done = 0;
        while let Some(&at) = queue.get(done) {
            done += 1;
            for next in self.neighbours(at) {
                if enter(at as usize, next.switch as usize) {
                    queue.push(next.switch);
                }
            }
        }
        queue
    }

    /// For each switch, its distance from the nearest switch that has nodes.
    pub fn levels(&self) -> Vec<usize> {
        let leaves = (0..self.switches()).filter(|&switch| self.has_nodes(switch)).collect();
        let mut levels = vec![0; self.switches() as usize];
        self.breadth_first(leaves, |from, to| {
            let new = levels[to] == 0 && self.nics_on[to] == 0;
            if new {
                levels[to] = levels[from] + 1;
            }
            new
        });
        levels
    }

    pub fn switches(&self) -> u32 {
        self.nics_on.len() as u32
    }

    /// Whether a working NIC plugs into a switch.
    pub fn has_nodes(&self, switch: u32) -> bool {
        self.nics_on[switch as usize] > 0
    }

    pub fn nics(&self) -> u32 {
        self.nic_switches.len() as u32
    }

    /// A switch's neighbours, in the order of their numbers.
    #[inline]
    pub fn neighbours(&self, switch: u32) -> &[Neighbour] {
        let [first, end] = [switch, switch + 1].map(|s| self.first_neighbour[s as usize] as usize);
        &self.neighbours[first..end]
    }

    /// One of the channels to a neighbour; `choice` may be any number.
    #[inline]
    pub fn channel(&self, neighbour: &Neighbour, choice: u32) -> ChannelId {
        self.channels[(neighbour.first_channel + choice % neighbour.cables) as usize]
    }

    /// All the channels to a neighbour.
    pub fn bundle(&self, neighbour: &Neighbour) -> &[ChannelId] {
        &self.channels[neighbour.first_channel as usize..][..neighbour.cables as usize]
    }

    /// A NIC's switch, unless its cable is dead.
    #[inline]
    pub fn switch_of(&self, nic: NicId) -> Option<u32> {
        self.nic_switches[nic.index()]
    }

    /// Whether there is a path between two NICs.
    #[inline]
    pub fn joins(&self, from: NicId, to: NicId) -> bool {
        let root = |nic| self.switch_of(nic).map(|switch| self.roots[switch as usize]);
        root(from).is_some() && root(from) == root(to)
    }

    /// The number of connected components.
    pub fn components(&self) -> usize {
        (0..).zip(&self.roots).filter(|(switch, root)| switch == *root).count()
    }

    /// For each node, the number of nodes that it has a path to, itself included.
    pub fn reach(&self, fabric: &Fabric) -> Vec<u32> {
        let roots = |node| {
            let switches = self.switches_of(fabric, NodeId(node));
            let mut roots: SmallVec<[u32; 4]> = switches.map(|switch| self.roots[switch as usize]).collect();
            roots.sort_unstable();
            roots.dedup();
            roots
        };
        // Nodes are counted by the set of components that they plug into.
        let mut counts = FxHashMap::<_, u32>::default();
        (0..fabric.nodes()).for_each(|node| *counts.entry(roots(node)).or_default() += 1);
        let mut sets_with = FxHashMap::<u32, Vec<_>>::default();
        for set in counts.keys() {
            set.iter().for_each(|&root| sets_with.entry(root).or_default().push(set));
        }
        let reach = |set: &SmallVec<_>| {
            let overlapping: FxHashSet<_> = set.iter().flat_map(|root| &sets_with[root]).collect();
            overlapping.into_iter().map(|other| counts[*other]).sum::<u32>()
        };
        let reach: FxHashMap<_, _> = counts.keys().map(|set| (set, reach(set))).collect();
        (0..fabric.nodes()).map(|node| reach[&roots(node)]).collect()
    }

    /// The switches of a node's working NICs.
    pub fn switches_of(&self, fabric: &Fabric, node: NodeId) -> impl Iterator<Item = u32> {
        fabric.nics_of(node).filter_map(|nic| self.switch_of(NicId(nic)))
    }

    /// The nodes that have a working NIC, grouped.
    pub fn node_groups(&self, fabric: &Fabric) -> Vec<NodeGroup> {
        let mut groups = IndexMap::<SmallVec<[Option<u32>; 2]>, NodeGroup, FxBuildHasher>::default();
        for node in (0..fabric.nodes()).map(NodeId) {
            let nic_switches: SmallVec<_> =
                fabric.nics_of(node).map(|nic| self.switch_of(NicId(nic))).collect();
            if nic_switches.iter().any(Option::is_some) {
                groups.entry(nic_switches).or_insert(NodeGroup { first: node, count: 0 }).count += 1;
            }
        }
        groups.into_values().collect()
    }

    /// By switch: the indices of the `groups` that have a working NIC on it.
    pub fn groups_on(&self, fabric: &Fabric, groups: &[NodeGroup]) -> Vec<SmallVec<[u32; 2]>> {
        let mut groups_on = vec![SmallVec::new(); self.switches() as usize];
        for (index, group) in (0..).zip(groups) {
            self.switches_of(fabric, group.first).for_each(|switch| groups_on[switch as usize].push(index));
        }
        groups_on
    }
}
