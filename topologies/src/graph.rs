//! What works of a fabric, as lists of neighbours.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::{ChannelId, NicId, NodeId};
use rustc_hash::{FxHashMap, FxHashSet};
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
pub struct Twins {
    pub first: NodeId,
    pub count: u32,
}

#[derive(Clone, Debug)]
pub struct Graph {
    first_neighbour: Vec<u32>,
    neighbours: Vec<Neighbour>,
    channels: Vec<ChannelId>,
    /// By NIC: its switch, unless its cable is dead.
    homes: Vec<Option<u32>>,
    /// Every switch, breadth first from the root of each island in turn.
    pub order: Vec<u32>,
    /// By switch: the root of its island.
    roots: Vec<u32>,
    /// By switch: the working NICs on it.
    pub nics_on: Vec<u32>,
}

impl Graph {
    /// `dead` is by channel, or empty.
    pub fn new(fabric: &Fabric, dead: &[bool]) -> Graph {
        let works = |channel: &u32| dead.get(*channel as usize) != Some(&true);
        let ends = |id: &ChannelId| {
            let channel = fabric.channels()[id.index()];
            (channel.from, channel.to)
        };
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
        let homes: Vec<_> =
            (0..fabric.nics()).map(|nic| works(&nic).then(|| fabric.switch_of(NicId(nic)).0)).collect();
        let mut nics_on = vec![0; switches];
        homes.iter().flatten().for_each(|&home| nics_on[home as usize] += 1);
        let (order, roots) = (Vec::with_capacity(switches), vec![u32::MAX; switches]);
        let mut graph = Graph { first_neighbour, neighbours, channels, homes, order, roots, nics_on };
        graph.find_islands();
        graph
    }

    /// Roots each island at its best connected switch with nodes. Seen from such a leaf, every
    /// shortest route between the leaves of a fat-tree first nears the root and then leaves it.
    fn find_islands(&mut self) {
        let mut candidates: Vec<_> = (0..self.switches()).collect();
        candidates
            .sort_by_key(|&s| std::cmp::Reverse((self.nics_on[s as usize] > 0, self.neighbours(s).len())));
        for root in candidates {
            if self.roots[root as usize] == u32::MAX {
                let mut roots = std::mem::take(&mut self.roots);
                roots[root as usize] = root;
                let island = self.spread(vec![root], |_, to| std::mem::replace(&mut roots[to], root) != root);
                self.order.extend(island);
                self.roots = roots;
            }
        }
    }

    /// Searches breadth first from `queue`, going on wherever `enter(from, to)` is true. Returns
    /// the switches in the order of their visits.
    #[inline]
    pub fn spread(&self, mut queue: Vec<u32>, mut enter: impl FnMut(usize, usize) -> bool) -> Vec<u32> {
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

    /// By switch: its distance from the nearest that has nodes.
    pub fn levels(&self) -> Vec<usize> {
        let leaves = (0..self.switches()).filter(|&switch| self.nics_on[switch as usize] > 0).collect();
        let mut levels = vec![0; self.switches() as usize];
        self.spread(leaves, |from, to| {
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

    pub fn nics(&self) -> u32 {
        self.homes.len() as u32
    }

    /// In the order of their numbers.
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

    /// The number of working channels between switches.
    pub fn channels(&self) -> usize {
        self.channels.len()
    }

    /// A NIC's switch, unless its cable is dead.
    #[inline]
    pub fn home(&self, nic: NicId) -> Option<u32> {
        self.homes[nic.index()]
    }

    #[inline]
    pub fn joins(&self, from: NicId, to: NicId) -> bool {
        let root = |nic| self.home(nic).map(|home| self.roots[home as usize]);
        root(from).is_some() && root(from) == root(to)
    }

    pub fn islands(&self) -> usize {
        (0..).zip(&self.roots).filter(|(switch, root)| switch == *root).count()
    }

    /// For each node, how many it has a path to, itself included.
    pub fn reach(&self, fabric: &Fabric) -> Vec<u32> {
        let roots = |node| {
            let homes = fabric.nics_of(NodeId(node)).filter_map(|nic| self.home(NicId(nic)));
            let mut roots: SmallVec<[u32; 4]> = homes.map(|home| self.roots[home as usize]).collect();
            roots.sort_unstable();
            roots.dedup();
            roots
        };
        // Nodes are counted by the set of islands that they plug into.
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

    /// The nodes that have a working NIC, grouped.
    pub fn twins(&self, fabric: &Fabric) -> Vec<Twins> {
        let mut index = FxHashMap::<SmallVec<[Option<u32>; 2]>, usize>::default();
        let mut twins = Vec::new();
        for node in (0..fabric.nodes()).map(NodeId) {
            let homes: SmallVec<_> = fabric.nics_of(node).map(|nic| self.home(NicId(nic))).collect();
            if homes.iter().any(Option::is_some) {
                let group = *index.entry(homes).or_insert(twins.len());
                twins.resize(twins.len().max(group + 1), Twins { first: node, count: 0 });
                twins[group].count += 1;
            }
        }
        twins
    }
}
