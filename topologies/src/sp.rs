//! The IBM SP's High Performance Switch: boards of eight 8-port chips, with source routing.
//!
//! A board has two sides of four chips, each joined to all four opposite. A frame's board has its 16
//! nodes on one side and cables to other boards on the other, the link side. Up to five frames are
//! cabled directly; more need intermediate boards. Link chip `k` of every frame lies in plane `k`,
//! and the planes meet only at node chips. The service network and shadow chips are left out.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::routing::{Choice, Draw, Hop, Hops, Load, RouteState, Routing, RoutingInfo};
use hopsim_sim::{ChannelId, Error, NicId, Result, SwitchId};
use itertools::iproduct;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BuiltTopology, Chooser, Router, TopologySpec, check_size, refuse_if};

/// IBM SP frames of 16 nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sp {
    /// The number of nodes, up to 512.
    pub nodes: u32,
    /// How many of a frame's 16 ports to other boards carry data: 4, 8, 12 or 16. Default: 16.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame_cables: Option<u32>,
}

/// Ports below this leave the board; port `INNER + j` leads to chip `j` opposite.
const INNER: u32 = 4;
const NODE_SIDE: u32 = 0;
const LINK_SIDE: u32 = 1;

/// The switch number of a chip.
fn chip(board: u32, side: u32, index: u32) -> u32 {
    board * 8 + side * 4 + index
}

#[derive(Clone, Debug)]
struct SpRouter {
    frames: u32,
    planes: u32,
    /// The intermediate boards in each plane: none, 1 or 4.
    boards: u32,
    nics_per_node: u32,
    nics: u32,
    /// By chip and port.
    channels: Vec<[ChannelId; 8]>,
}

impl Sp {
    pub(crate) fn build(&self, spec: &TopologySpec) -> Result<BuiltTopology> {
        spec.options().choose_simple("SP", &[("four-routes", ())])?;
        let key = "machine.topology.sp.nodes";
        refuse_if(self.nodes > 512, key, "an SP has at most 512 nodes; give fewer, or use a `fat_tree`")?;
        check_size(key, self.nodes.into(), spec.nics, 0)?;
        let cables @ (4 | 8 | 12 | 16) = self.frame_cables.unwrap_or(16) else {
            return Err(Error::key("machine.topology.sp.frame_cables", "give 4, 8, 12 or 16"));
        };
        let frames = self.nodes.div_ceil(16);
        let boards = match frames {
            ..=5 => 0,
            6..=8 => 1,
            _ => 4,
        };
        let all_boards = frames + cables / 4 * boards;
        let mut router = SpRouter {
            frames,
            planes: cables / 4,
            boards,
            nics_per_node: spec.nics,
            nics: self.nodes * spec.nics,
            channels: vec![Default::default(); 8 * all_boards as usize],
        };
        let nics = |node| vec![SwitchId(chip(node / 16, NODE_SIDE, node / 4 % 4)); spec.nics as usize];
        let mut fabric = Fabric::new(8 * all_boards, (0..self.nodes).map(nics), spec.host_link);
        for [a, b] in router.cables(all_boards) {
            for ((from, port), (to, _)) in [(a, b), (b, a)] {
                router.channels[from as usize][port as usize] =
                    fabric.connect(SwitchId(from), SwitchId(to), spec.link);
            }
        }
        let mut network = BuiltTopology::new(fabric, router, format!("{}-node SP switch", self.nodes));
        let is_alone = self.frame_cables.is_some() && frames == 1;
        network.unused_if(is_alone, "machine.topology.sp.frame_cables", "there is only one frame");
        Ok(network)
    }
}

impl SpRouter {
    /// The chip and port at both ends of every cable.
    fn cables(&self, all_boards: u32) -> Vec<[(u32, u32); 2]> {
        let mut cables = Vec::new();
        for (board, i, j) in iproduct!(0..all_boards, 0..4, 0..4) {
            cables.push([(chip(board, NODE_SIDE, i), INNER + j), (chip(board, LINK_SIDE, j), INNER + i)]);
        }
        for (frame, plane) in iproduct!(0..self.frames, 0..self.planes) {
            let link_chip = |frame| chip(frame, LINK_SIDE, plane);
            if self.boards == 0 {
                let end = |from, to, cable| (link_chip(from), self.direct_port(from, to, cable));
                for (other, cable) in iproduct!(0..frame, 0..self.direct_cables()) {
                    cables.push([end(frame, other, cable), end(other, frame, cable)]);
                }
                continue;
            }
            for port in 0..4 {
                let (board, index) = if self.boards == 1 { (0, port) } else { (port, frame / 4 % 4) };
                let board = self.frames + plane * self.boards + board;
                cables.push([(link_chip(frame), port), (chip(board, self.side(frame), index), frame % 4)]);
            }
        }
        cables
    }

    /// The cables in one plane between two frames that are cabled directly.
    fn direct_cables(&self) -> u32 {
        4 / (self.frames - 1).max(1)
    }

    fn direct_port(&self, from: u32, to: u32, cable: u32) -> u32 {
        (to - u32::from(to > from)) * self.direct_cables() + cable
    }

    /// The side of the intermediate boards that a frame is cabled to.
    fn side(&self, frame: u32) -> u32 {
        frame / (4 * self.boards)
    }

    /// The ports from a link chip of node `from`'s frame to one of node `to`'s, another frame.
    /// Where there is a choice, the destination's number spreads the routes.
    fn between_frames(&self, from: u32, to: u32, mut take: impl FnMut(u32)) {
        let (source, frame, spread, further) = (from / 16, to / 16, to % 4, to / 4 % 4);
        if self.boards == 0 {
            return take(self.direct_port(source, frame, to % self.direct_cables()));
        }
        let last_chip = INNER + if self.boards == 1 { further } else { frame / 4 % 4 };
        if source / 4 == frame / 4 {
            take(spread);
        } else if self.side(source) != self.side(frame) {
            take(spread);
            take(last_chip);
        } else {
            // If the frames of both sides turned back inside the same board, their routes could deadlock.
            take(if self.frames > 16 { spread & 2 | self.side(frame) } else { spread });
            take(INNER + further);
            take(last_chip);
        }
        take(frame % 4);
    }
}

impl Router for SpRouter {
    /// The state is the packet's source route: three bits for each port, the first port lowest, and a 1 bit
    /// above the last.
    fn start_with(&self, from: NicId, to: NicId, chooser: &mut Chooser, _: Load) -> Option<RouteState> {
        let (from, to) = (from.0 / self.nics_per_node, to.0 / self.nics_per_node);
        let (mut route, mut bits) = (0, 0);
        let mut take = |port: u32| (route, bits) = (route | u64::from(port) << bits, bits + 3);
        if from / 4 != to / 4 {
            let same_frame = from / 16 == to / 16;
            let routes = if same_frame { 4 } else { self.planes };
            // The nodes of one chip start on different routes.
            take(INNER + (from + chooser.in_turn(routes)) % routes);
            if !same_frame {
                self.between_frames(from, to, &mut take);
            }
            take(INNER + to / 4 % 4);
        }
        Some(route | 1 << bits)
    }
}

impl Routing for SpRouter {
    fn info(&self) -> RoutingInfo {
        // The pieces divide evenly among the four routes inside a frame, and among the planes.
        let pieces = if self.planes == 3 { 12 } else { 4 };
        RoutingInfo { choice: Choice::InTurn, ..crate::router::info("four-routes", 1, pieces) }
    }

    fn start(&self, from: NicId, to: NicId, draw: Draw, load: Load) -> Option<RouteState> {
        self.start_with(from, to, &mut Chooser::from_draw(draw), load)
    }

    #[inline]
    fn next(&self, at: SwitchId, to: NicId, state: RouteState, hops: &mut Hops) {
        hops.push(match state {
            1 => Hop::new(ChannelId(self.nics + to.0), 0, 0),
            _ => Hop::new(self.channels[at.index()][state as usize % 8], 0, state >> 3),
        });
    }
}
