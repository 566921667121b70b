//! The tree of a collective that runs in the switches.
//!
//! The members' routes to the root, merged where they meet, make the tree. Data streams through all
//! of it as one transfer that occupies each channel once. The packet model treats it as a subnet of
//! its own, which shares only the nodes with other traffic.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Nodes;
use super::layout::{HOST, slower};
use super::leg::{Stage, Then};
use crate::cause::{Cause, Ledger, Stamp};
use crate::routing::Draw;
use crate::{ChannelId, NicId, Rank, Rate, ResourceId, Result, SwitchId, Time};

/// Which way the data goes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Flow {
    ToRoot,
    FromRoot,
    /// In to the centre of the tree and back out to everyone.
    Both,
}

pub struct Tree {
    pub(super) channels: Vec<ChannelId>,
    pub(super) resources: Vec<ResourceId>,
    pub(super) cap: (Rate, Cause),
    /// By member: the time between its memory and the top of the tree.
    depth: Vec<Time>,
    /// The time of the deepest, by cause.
    deepest: [(Cause, f64); 6],
    pub(super) crosses_cables: bool,
    /// The nodes that put data on the network.
    pub senders: u64,
    /// The most members on one node.
    pub crowd: u32,
}

impl Tree {
    /// Spends the time between the memory of a member and the top of the tree.
    pub fn climb<L: Ledger>(&self, position: u32, stamp: &mut Stamp<L>) {
        let (depth, all) =
            (self.depth[position as usize], self.deepest.iter().map(|part| part.1).sum::<f64>());
        let end = stamp.time + depth;
        for (cause, time) in self.deepest.into_iter().filter(|part| L::KEPT && part.1 > 0.0) {
            stamp.spend(cause, depth.scaled(time / all).min(end - stamp.time));
        }
        stamp.spend_until(Cause::Offload, end);
    }
}

/// A switch of the tree. Parents come before their children; the first is the root's switch.
struct Fork {
    parent: usize,
    /// The time from the root's switch.
    depth: Time,
}

/// The time from fork `top` to every fork.
fn distances(forks: &[Fork], top: usize) -> Vec<Time> {
    let above: FxHashSet<_> =
        std::iter::successors(Some(top), |&fork| (fork > 0).then(|| forks[fork].parent)).collect();
    let mut times: Vec<Time> = Vec::with_capacity(forks.len());
    for (index, fork) in forks.iter().enumerate() {
        let step = fork.depth - forks[fork.parent].depth;
        times.push(if above.contains(&index) {
            forks[top].depth - fork.depth
        } else {
            times[fork.parent] + step
        });
    }
    times
}

/// The fork from which the farthest one is nearest.
fn centre(forks: &[Fork]) -> usize {
    let deepest = (0..forks.len()).max_by_key(|&fork| forks[fork].depth).unwrap_or(0);
    let diameter = distances(forks, deepest).into_iter().max().unwrap_or_default();
    let mut fork = deepest;
    while (forks[deepest].depth - forks[fork].depth) * 2 < diameter && fork > 0 {
        fork = forks[fork].parent;
    }
    fork
}

impl<E: Copy, L: Ledger> Nodes<'_, E, L> {
    pub fn tree(&self, number: u32) -> &Tree {
        &self.trees[number as usize]
    }

    /// Streams `bytes` through a tree; `done` comes when the last byte has passed its top.
    pub fn stream(&mut self, tree: u32, bytes: u64, start: &Stamp<L>, done: E) -> Result<()> {
        self.network_bytes = self.network_bytes.saturating_add(bytes.saturating_mul(self.tree(tree).senders));
        self.launch(Stage::Tree(tree), bytes, 0, start, Then::Tell { left: None, arrived: done })
    }

    /// Lays a tree over the nodes of `members` and returns its number.
    pub fn grow_tree(&mut self, members: &[Rank], root: Rank, flow: Flow) -> Result<u32> {
        let (wire, host) = (self.setup.network, self.host);
        let (fabric, offload) = (wire.fabric, host.offload.clone().unwrap_or_default());
        let nic_of = |rank: Rank| NicId(fabric.nics_of(self.seats.node(rank)).start);
        let (root_nic, per_switch) = (nic_of(root), wire.switch.latency + offload.latency);
        let mut tree = Tree {
            channels: Vec::new(),
            resources: Vec::new(),
            cap: (offload.rate, Cause::OffloadRate),
            depth: Vec::new(),
            deepest: [(Cause::Offload, 0.0); 6],
            crosses_cables: false,
            senders: 0,
            crowd: 1,
        };
        let mut forks = vec![Fork { parent: 0, depth: Time::ZERO }];
        let mut fork_of = FxHashMap::from_iter([(fabric.switch_of(root_nic), 0)]);
        let (mut crowds, mut inward, mut path) = (FxHashMap::default(), Vec::new(), Vec::new());
        for &member in members {
            let (node, nic) = (self.seats.node(member), nic_of(member));
            let crowd = crowds.entry(node).or_insert(0);
            *crowd += 1;
            tree.crowd = tree.crowd.max(*crowd);
            if *crowd > 1 {
                continue;
            }
            let sends = flow == Flow::Both || (flow == Flow::FromRoot) == (nic == root_nic);
            for (used, way, channel) in [
                (sends, self.layout.sending(0, HOST), fabric.injection(nic)),
                (!sends || flow == Flow::Both, self.layout.receiving(0, HOST), fabric.ejection(nic)),
            ] {
                if used {
                    tree.resources.extend(self.layout.occupied(node, way));
                    tree.channels.push(channel);
                    tree.cap = slower(tree.cap, way.cap);
                }
            }
            tree.senders += u64::from(sends);
            path.clear();
            if !wire.routing.walk(fabric, nic, root_nic, Draw::default(), &|_| 0, &mut path) {
                return Err(wire.unreachable(nic, root_nic));
            }
            let ends = |channel: &ChannelId| fabric.channels()[channel.index()];
            let new = path.iter().take_while(|channel| !fork_of.contains_key(&ends(channel).from)).count();
            for channel in path[..new].iter().rev() {
                let parent = fork_of[&ends(channel).to];
                fork_of.entry(ends(channel).from).or_insert_with(|| {
                    forks.push(Fork {
                        parent,
                        depth: forks[parent].depth + fabric.link(*channel).latency + per_switch,
                    });
                    inward.push(*channel);
                    forks.len() - 1
                });
            }
        }
        tree.resources.sort_unstable();
        tree.resources.dedup();
        if flow != Flow::FromRoot {
            tree.channels.extend(&inward);
        }
        if flow != Flow::ToRoot {
            if self.channel_between.is_empty() {
                let all =
                    fabric.switch_channels().rev().map(|id| (fabric.channels()[id as usize], ChannelId(id)));
                self.channel_between = all.map(|(channel, id)| ((channel.from, channel.to), id)).collect();
            }
            let back = |id: &ChannelId| -> (SwitchId, SwitchId) {
                (fabric.channels()[id.index()].to, fabric.channels()[id.index()].from)
            };
            tree.channels.extend(inward.iter().filter_map(|id| self.channel_between.get(&back(id))));
        }
        if crowds.len() == 1 {
            // All on one node: nothing needs the network.
            (tree.channels, tree.resources, tree.cap.0, tree.senders) =
                (Vec::new(), Vec::new(), Rate::UNLIMITED, 0);
        }
        for &channel in &tree.channels {
            tree.cap =
                slower(tree.cap, (fabric.link(channel).bandwidth, self.setup.cause_of_channel(channel)));
        }

        let times = distances(&forks, if flow == Flow::Both { centre(&forks) } else { 0 });
        // The top switch is passed once, so each way is charged half of it.
        let in_node = host.nic.latency + host.pcie.latency + per_switch.scaled(0.5);
        let depth = |&member: &Rank| {
            let nic = nic_of(member);
            let time =
                times[fork_of[&fabric.switch_of(nic)]] + fabric.link(fabric.injection(nic)).latency + in_node;
            if crowds.len() == 1 { Time::ZERO } else { time }
        };
        tree.depth = members.iter().map(depth).collect();
        tree.crosses_cables = !inward.is_empty();
        let on_links: Time = inward.iter().map(|&channel| fabric.link(channel).latency).sum();
        let link = on_links.secs() / inward.len().max(1) as f64;
        let farthest = times.iter().max().copied().unwrap_or_default();
        let hops = if farthest > Time::ZERO { farthest.secs() / (link + per_switch.secs()) } else { 0.0 };
        tree.deepest = [
            (Cause::NicLatency, host.nic.latency.secs()),
            (Cause::PcieLatency, host.pcie.latency.secs()),
            (Cause::HostLinkLatency, fabric.link(fabric.injection(root_nic)).latency.secs()),
            (Cause::LinkLatency, hops * link),
            (Cause::SwitchLatency, (hops + 0.5) * wire.switch.latency.secs()),
            (Cause::Offload, (hops + 0.5) * offload.latency.secs()),
        ];
        self.trees.push(tree);
        Ok(self.trees.len() as u32 - 1)
    }
}
