//! The bucket algorithms for a torus: rings along one dimension after another.
//!
//! The data is divided into two strands for each dimension. Each strand starts in another dimension or
//! direction, so that all of a node's links work at once. The ranks of a node form the first ring of
//! every strand. Nothing empty is sent.

use smallvec::SmallVec;

use crate::collectives::placement::{Axis, Grid};
use crate::collectives::turn::{Cut, DataPart, Layout, SentData, Team, Turn, length};

/// One strand at one round of one ring. It numbers the cells with its first axis as the highest digit,
/// so that every message holds consecutive ones.
struct Hop {
    strand: u64,
    strands: u64,
    /// The axes in the strand's order.
    axes: SmallVec<[Axis; 8]>,
    ring: usize,
    round: u32,
}

impl Hop {
    /// The hops of all strands in step `index` of the scatter.
    fn all(grid: &Grid, index: u32) -> impl Iterator<Item = Hop> {
        let strands = 2 * grid.axes.len();
        (0..strands).map(move |strand| {
            let (later, sooner) = grid.axes.split_at(strand / 2);
            let axes: SmallVec<[Axis; 8]> =
                [&grid.within_node].into_iter().chain(sooner).chain(later).copied().collect();
            let (mut ring, mut round) = (0, index);
            while round >= axes[ring].size - 1 {
                round -= axes[ring].size - 1;
                ring += 1;
            }
            Hop { strand: strand as u64, strands: strands as u64, axes, ring, round }
        })
    }

    fn axis(&self) -> Axis {
        self.axes[self.ring]
    }

    /// The coordinate `by` places upstream of `cell`; `by` is at most the ring's size.
    fn upstream(&self, cell: u32, by: u32) -> u32 {
        let axis = self.axis();
        (coordinate(cell, axis) + if self.strand.is_multiple_of(2) { axis.size - by } else { by }) % axis.size
    }

    fn member_upstream(&self, cell: u32, by: u32) -> u32 {
        let axis = self.axis();
        cell - coordinate(cell, axis) * axis.stride + self.upstream(cell, by) * axis.stride
    }

    /// How far upstream the ring's member in line with the root lies, if the ring has any of the root's data.
    fn past_root(&self, turn: &Turn, cell: u32) -> Option<u32> {
        let (axis, root) = (self.axis(), turn.root);
        let ahead = (coordinate(cell, axis) + axis.size - coordinate(root, axis)) % axis.size;
        let is_in_line =
            self.axes[self.ring + 1..].iter().all(|axis| coordinate(cell, *axis) == coordinate(root, *axis));
        is_in_line
            .then(|| if self.strand.is_multiple_of(2) { ahead } else { (axis.size - ahead) % axis.size })
    }

    /// The cells in the share of the member `by` places upstream, as the first and their number.
    fn share(&self, turn: &Turn, by: u32) -> (u64, u64) {
        let prefix =
            self.axes[..self.ring].iter().fold(0, |sum, axis| sum * axis.size + coordinate(turn.me, *axis));
        let count: u32 = self.axes[self.ring + 1..].iter().map(|axis| axis.size).product();
        (((prefix * self.axis().size + self.upstream(turn.me, by)) * count).into(), count.into())
    }

    /// Its bytes, and a function that says where they lie.
    fn data<'a>(&'a self, turn: &Turn, by: u32) -> (u64, impl FnOnce(&Turn) -> SentData + use<'a>) {
        let (first, count) = self.share(turn, by);
        let slice = Cut::balanced(0..turn.call.bytes, self.strands, turn.element).block(self.strand);
        let range = (turn.layout == Layout::Vector).then(|| {
            Cut::balanced(slice.clone(), turn.size.into(), turn.element).blocks(first, first + count)
        });
        let bytes = range.as_ref().map_or(length(&slice).saturating_mul(count), length);
        let content = move |turn: &Turn| {
            let slice_of = |number: u64| {
                let start = u64::from(turn.team.position(self.cell(number as u32))) * turn.call.bytes;
                DataPart::Bytes(start + slice.start..start + slice.end)
            };
            SentData::Parts(match range {
                Some(range) => vec![DataPart::Bytes(range)],
                None => (first..first + count).map(slice_of).collect(),
            })
        };
        (bytes, content)
    }

    /// The cell that the strand calls `number`.
    fn cell(&self, number: u32) -> u32 {
        let digit =
            |(cell, rest): (u32, u32), axis: &Axis| (cell + rest % axis.size * axis.stride, rest / axis.size);
        self.axes.iter().rfold((0, number), digit).0
    }

    /// Sends the share of the member `by` places upstream, and receives the one before it. `sends` says
    /// which members send.
    fn write(&self, turn: &mut Turn, by: u32, is_reducing: bool, sends: impl Fn(&Turn, u32) -> bool) {
        let (from, to) =
            (self.member_upstream(turn.me, 1), self.member_upstream(turn.me, self.axis().size - 1));
        let (incoming, _) = self.data(turn, by + 1);
        match incoming > 0 && sends(turn, from) {
            true if is_reducing => turn.combine(from, incoming),
            true => turn.recv(from),
            false => {}
        }
        let (bytes, content) = self.data(turn, by);
        if bytes > 0 && sends(turn, turn.me) {
            turn.send(to, bytes, content);
        }
    }
}

fn coordinate(cell: u32, axis: Axis) -> u32 {
    cell / axis.stride % axis.size
}

fn steps(grid: &Grid) -> u32 {
    grid.axes.iter().chain([&grid.within_node]).map(|axis| axis.size - 1).sum()
}

pub fn scatter(turn: &mut Turn, is_rooted: bool) -> bool {
    let (Team::Grid(grid), index) = (turn.team, turn.index as u32) else { return false };
    for hop in Hop::all(grid, index) {
        // From the root, a share has come only as many members as there have been rounds.
        let sends =
            |turn: &Turn, cell| !is_rooted || hop.past_root(turn, cell).is_some_and(|far| far <= hop.round);
        hop.write(turn, hop.round + 1, !is_rooted, sends);
    }
    index + 1 < steps(grid)
}

pub fn gather(turn: &mut Turn, is_rooted: bool) -> bool {
    let (Team::Grid(grid), index) = (turn.team, turn.index as u32) else { return false };
    for hop in Hop::all(grid, steps(grid) - 1 - index) {
        let round = hop.axis().size - 2 - hop.round;
        // A share goes no further than the root.
        let sends =
            |turn: &Turn, cell| !is_rooted || hop.past_root(turn, cell).is_some_and(|far| far > round);
        hop.write(turn, round, false, sends);
    }
    index + 1 < steps(grid)
}
