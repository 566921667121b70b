//! The bucket algorithms for a torus: rings along one dimension after another.
//!
//! The data is divided into two streams for each dimension. Each stream starts in a different dimension or
//! direction, so that all links of a node work at once. In every stream, the first ring is that of the ranks
//! within a node. Empty messages are not sent.

use std::ops::Range;

use smallvec::SmallVec;

use crate::collectives::placement::{Axis, Grid};
use crate::collectives::step_builder::{
    DataPart, Layout, Partition, SentData, StepBuilder, Subgroup, length,
};

/// One round of one ring in one stream. A stream numbers the cells with its first axis as the highest digit,
/// so that every message holds the data of consecutive cells.
struct RingRound {
    stream: u64,
    streams: u64,
    /// The axes in the order in which the stream takes them.
    axes: SmallVec<[Axis; 8]>,
    /// The index in `axes` of the present ring.
    ring: usize,
    round: u32,
}

impl RingRound {
    /// The rounds of all streams in step `index` of the scatter.
    fn all(grid: &Grid, index: u32) -> impl Iterator<Item = RingRound> {
        let streams = 2 * grid.axes.len();
        (0..streams).map(move |stream| {
            let (later, sooner) = grid.axes.split_at(stream / 2);
            let axes: SmallVec<[Axis; 8]> =
                [&grid.within_node].into_iter().chain(sooner).chain(later).copied().collect();
            let (mut ring, mut round) = (0, index);
            while round >= axes[ring].size - 1 {
                round -= axes[ring].size - 1;
                ring += 1;
            }
            RingRound { stream: stream as u64, streams: streams as u64, axes, ring, round }
        })
    }

    fn axis(&self) -> Axis {
        self.axes[self.ring]
    }

    /// The coordinate `by` places upstream of `cell` along the ring; `by` is at most the ring's size. Even
    /// streams flow towards higher coordinates, and odd ones towards lower.
    fn upstream(&self, cell: u32, by: u32) -> u32 {
        let axis = self.axis();
        (coordinate(cell, axis) + if self.stream.is_multiple_of(2) { axis.size - by } else { by }) % axis.size
    }

    fn member_upstream(&self, cell: u32, by: u32) -> u32 {
        let axis = self.axis();
        cell - coordinate(cell, axis) * axis.stride + self.upstream(cell, by) * axis.stride
    }

    /// How many places `cell` lies downstream of the member at which the root's data enters its ring. `None`
    /// if that data does not reach this ring.
    fn distance_from_root(&self, root: u32, cell: u32) -> Option<u32> {
        let axis = self.axis();
        let ahead = (coordinate(cell, axis) + axis.size - coordinate(root, axis)) % axis.size;
        let has_root_data =
            self.axes[self.ring + 1..].iter().all(|axis| coordinate(cell, *axis) == coordinate(root, *axis));
        has_root_data
            .then(|| if self.stream.is_multiple_of(2) { ahead } else { (axis.size - ahead) % axis.size })
    }

    /// The cells in the share of the member `by` places upstream, as the first and their number.
    fn share(&self, step: &StepBuilder, by: u32) -> (u64, u64) {
        let prefix =
            self.axes[..self.ring].iter().fold(0, |sum, axis| sum * axis.size + coordinate(step.me, *axis));
        let count: u32 = self.axes[self.ring + 1..].iter().map(|axis| axis.size).product();
        (((prefix * self.axis().size + self.upstream(step.me, by)) * count).into(), count.into())
    }

    /// The bytes in that share, and a function that says which parts of the data they are.
    fn data<'a>(
        &'a self,
        step: &StepBuilder,
        by: u32,
    ) -> (u64, impl FnOnce(&StepBuilder) -> SentData + use<'a>) {
        let (first, count) = self.share(step, by);
        let slice = Partition::balanced(0..step.call.bytes, self.streams, step.element).block(self.stream);
        let range = (step.layout == Layout::Vector).then(|| {
            Partition::balanced(slice.clone(), step.size.into(), step.element).blocks(first, first + count)
        });
        let bytes = range.as_ref().map_or(length(&slice).saturating_mul(count), length);
        let content = move |step: &StepBuilder| {
            let slice_of = |number: u64| {
                let start = u64::from(step.subgroup.position(self.cell(number as u32))) * step.call.bytes;
                DataPart::Bytes(start + slice.start..start + slice.end)
            };
            SentData::Parts(match range {
                Some(range) => vec![DataPart::Bytes(range)],
                None => (first..first + count).map(slice_of).collect(),
            })
        };
        (bytes, content)
    }

    /// The cell that has this number in the stream's own numbering.
    fn cell(&self, number: u32) -> u32 {
        let digit =
            |(cell, rest): (u32, u32), axis: &Axis| (cell + rest % axis.size * axis.stride, rest / axis.size);
        self.axes.iter().rfold((0, number), digit).0
    }

    /// Sends the share of the member `by` places upstream, and receives the one before it. With `senders`,
    /// only the members at those distances from the root send.
    fn write(&self, step: &mut StepBuilder, by: u32, is_reducing: bool, senders: Option<Range<u32>>) {
        let root = step.root;
        let sends = |cell| match &senders {
            Some(senders) => self.distance_from_root(root, cell).is_some_and(|at| senders.contains(&at)),
            None => true,
        };
        let (from, to) =
            (self.member_upstream(step.me, 1), self.member_upstream(step.me, self.axis().size - 1));
        let (incoming, _) = self.data(step, by + 1);
        match incoming > 0 && sends(from) {
            true if is_reducing => step.combine(from, incoming),
            true => step.recv(from),
            false => {}
        }
        let (bytes, content) = self.data(step, by);
        if bytes > 0 && sends(step.me) {
            step.send(to, bytes, content);
        }
    }
}

fn coordinate(cell: u32, axis: Axis) -> u32 {
    cell / axis.stride % axis.size
}

/// The rounds of all rings of one stream.
fn steps(grid: &Grid) -> u32 {
    grid.axes.iter().chain([&grid.within_node]).map(|axis| axis.size - 1).sum()
}

/// Moves each share to its owner: from the root alone, or from all members while reducing it.
pub fn scatter(step: &mut StepBuilder, is_rooted: bool) -> bool {
    let (Subgroup::Grid(grid), index) = (step.subgroup, step.index as u32) else { return false };
    for ring in RingRound::all(grid, index) {
        // The root's data advances by one member in each round.
        ring.write(step, ring.round + 1, !is_rooted, is_rooted.then_some(0..ring.round + 1));
    }
    index + 1 < steps(grid)
}

/// Retraces the scatter, and moves each share from its owner to the root alone or to all members.
pub fn gather(step: &mut StepBuilder, is_rooted: bool) -> bool {
    let (Subgroup::Grid(grid), index) = (step.subgroup, step.index as u32) else { return false };
    for ring in RingRound::all(grid, steps(grid) - 1 - index) {
        let round = ring.axis().size - 2 - ring.round;
        // A share goes no further than the root.
        ring.write(step, round, false, is_rooted.then_some(round + 1..ring.axis().size));
    }
    index + 1 < steps(grid)
}
