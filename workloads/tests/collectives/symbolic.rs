//! Runs a collective's steps on sets of contributors in place of numbers.
//!
//! Every send waits for its receive to be posted, so a schedule that needs buffering shows as stuck.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use hopsim_sim::collective::{Kind, Step};
use hopsim_workloads::collectives::{DataPart, Received, SentData, StepData};

use crate::world::Case;

/// One bit for each rank whose contribution a value holds.
type Contributors = u64;
type Payload = Vec<(usize, Contributors)>;

/// The smallest pieces that any message or result distinguishes.
struct Cells<'a> {
    case: &'a Case,
    edges: Vec<u64>,
}

impl Cells<'_> {
    fn are_private(&self) -> bool {
        matches!(self.case.kind, Kind::Alltoall | Kind::Alltoallv | Kind::Gatherv | Kind::Scatterv)
    }

    fn block_range(&self, owner: u32) -> Range<u64> {
        let start = (0..owner).map(|rank| self.case.block(rank, rank)).sum();
        start..start + self.case.block(owner, owner)
    }

    /// The cells of a piece, and its bytes.
    fn of(&self, piece: &DataPart) -> (Range<usize>, u64) {
        match *piece {
            DataPart::Block { from, to } => {
                let (cell, bytes) = ((from * self.case.ranks + to) as usize, self.case.block(from, to));
                (cell..cell + usize::from(bytes > 0), bytes)
            }
            DataPart::Bytes(Range { start, end }) => {
                let cell = |edge| self.edges.binary_search(&edge).unwrap();
                (cell(start)..cell(end), end - start)
            }
        }
    }

    /// What `me` holds at the start, and must hold at the end.
    fn contract(&self, me: u32) -> (Vec<DataPart>, Vec<(DataPart, Contributors)>) {
        let Case { kind, ranks, root, .. } = *self.case;
        let everyone = u64::MAX >> (64 - ranks);
        let block = |from, to| match kind {
            _ if self.are_private() => DataPart::Block { from, to },
            Kind::Gather | Kind::Allgather | Kind::Allgatherv => DataPart::Bytes(self.block_range(from)),
            _ => DataPart::Bytes(self.block_range(to)),
        };
        let outgoing = || (0..ranks).map(|to| block(me, to)).collect();
        let incoming = || (0..ranks).map(|from| (block(from, me), 1 << from)).collect();
        let vector = || DataPart::Bytes(0..self.case.bytes());
        let (mut start, mut end): (Vec<_>, Vec<_>) = match kind {
            Kind::Alltoall | Kind::Alltoallv => (outgoing(), incoming()),
            Kind::Allgather | Kind::Allgatherv | Kind::Gather | Kind::Gatherv => {
                (vec![block(me, root)], incoming())
            }
            Kind::Scatter | Kind::Scatterv => (outgoing(), vec![(block(root, me), 1 << root)]),
            Kind::ReduceScatter | Kind::ReduceScatterBlock => (outgoing(), vec![(block(me, me), everyone)]),
            Kind::Bcast => (vec![vector()], vec![(vector(), 1 << root)]),
            Kind::Allreduce | Kind::Reduce => (vec![vector()], vec![(vector(), everyone)]),
            Kind::Barrier | Kind::Exscan | Kind::Scan => (vec![vector()], vec![]),
        };
        match kind {
            Kind::Bcast | Kind::Scatter | Kind::Scatterv if me != root => start.clear(),
            Kind::Gather | Kind::Gatherv | Kind::Reduce if me != root => end.clear(),
            _ => {}
        }
        (start, end)
    }
}

#[derive(Clone, Default)]
struct Message {
    bytes: u64,
    payload: Payload,
    /// The ranks that the sender knows to have entered.
    entered: Contributors,
}

#[derive(Clone, Default)]
struct Member {
    values: Vec<Contributors>,
    entered: Contributors,
    /// What has come from lower ranks, which is the result of a scan.
    from_below: Contributors,
    last_received: Message,
    combined_bytes: u64,
    next_step: usize,
    open_sends: u32,
    open_recvs: u32,
}

fn add(sum: &mut Contributors, more: Contributors) {
    assert_eq!(*sum & more, 0, "a contribution arrives twice");
    *sum |= more;
}

impl Member {
    fn message(&self, cells: &Cells, sent: &SentData) -> Message {
        let SentData::Parts(pieces) = sent else { return self.last_received.clone() };
        let payload: Payload =
            pieces.iter().flat_map(|piece| cells.of(piece).0).map(|cell| (cell, self.values[cell])).collect();
        assert!(payload.iter().all(|(_, value)| *value != 0), "a rank sends what it does not have");
        Message { bytes: pieces.iter().map(|piece| cells.of(piece).1).sum(), payload, entered: self.entered }
    }

    fn deliver(&mut self, message: Message, received: Received, is_scanned: bool) {
        for &(cell, value) in &message.payload {
            match received {
                Received::Stored => self.values[cell] = value,
                Received::Combined => add(&mut self.values[cell], value),
            }
        }
        if let Some((_, value)) = message.payload.first().filter(|_| is_scanned) {
            add(&mut self.from_below, *value);
        }
        self.combined_bytes += if received == Received::Combined { message.bytes } else { 0 };
        self.entered |= message.entered;
        self.last_received = message;
    }
}

/// Panics unless the steps finish and leave every contribution exactly once where it belongs.
pub fn check(case: &Case, steps: &[Vec<(Step, StepData)>]) {
    let mut cells = Cells { case, edges: Vec::new() };
    let contracts: Vec<_> = (0..case.ranks).map(|me| cells.contract(me)).collect();
    let sent = steps.iter().flatten().flat_map(|(_, listing)| &listing.sends).flat_map(|sent| match sent {
        SentData::Parts(pieces) => &pieces[..],
        SentData::Relayed => &[],
    });
    let promised =
        contracts.iter().flat_map(|(start, end)| start.iter().chain(end.iter().map(|(piece, _)| piece)));
    let edges = sent.chain(promised).flat_map(|piece| match piece {
        DataPart::Bytes(range) => [range.start, range.end],
        DataPart::Block { .. } => [0, 0],
    });
    cells.edges = edges.collect::<BTreeSet<_>>().into_iter().collect();

    let count = if cells.are_private() { case.ranks.pow(2) as usize } else { cells.edges.len() };
    let mut members = vec![Member { values: vec![0; count], ..Member::default() }; case.ranks as usize];
    for (me, member) in members.iter_mut().enumerate() {
        member.entered = 1 << me;
        contracts[me].0.iter().for_each(|piece| member.values[cells.of(piece).0].fill(1 << me));
    }
    run(&cells, steps, &mut members);

    for (me, member) in members.iter().enumerate() {
        for (piece, expected) in &contracts[me].1 {
            let values = &member.values[cells.of(piece).0];
            assert!(
                values.iter().all(|value| value == expected),
                "rank {me} ends with {values:?} in {piece:?}"
            );
        }
        let reduced: u64 = steps[me].iter().map(|(step, _)| step.reduce).sum();
        match case.kind {
            Kind::Barrier => assert_eq!(member.entered.count_ones(), case.ranks, "rank {me} leaves early"),
            Kind::Exscan | Kind::Scan if case.count > 0 => assert_eq!(member.from_below, (1 << me) - 1),
            _ => assert_eq!(reduced, member.combined_bytes, "rank {me} is charged for another reduction"),
        }
    }
}

fn run(cells: &Cells, steps: &[Vec<(Step, StepData)>], members: &mut [Member]) {
    let is_scan = matches!(cells.case.kind, Kind::Exscan | Kind::Scan);
    let mut links = HashMap::<(usize, usize), (VecDeque<Message>, VecDeque<Received>)>::new();
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for me in 0..members.len() {
            let member = &mut members[me];
            let open = member.next_step.checked_sub(1).map_or(0, |last| steps[me][last].0.open);
            let is_waiting = member.open_sends.max(member.open_recvs) > open;
            let Some((step, listing)) = steps[me].get(member.next_step).filter(|_| !is_waiting) else {
                continue;
            };
            has_moved = true;
            member.next_step += 1;
            member.open_sends += step.sends.len() as u32;
            member.open_recvs += step.recvs.len() as u32;
            for (&from, &received) in step.recvs.iter().zip(&listing.recvs) {
                links.entry((from as usize, me)).or_default().1.push_back(received);
            }
            for (&(to, bytes), sent) in step.sends.iter().zip(&listing.sends) {
                let message = member.message(cells, sent);
                assert_eq!(message.bytes, bytes, "a message's size is not that of its data");
                assert_ne!(to as usize, me);
                links.entry((me, to as usize)).or_default().0.push_back(message);
            }
            let incoming = step.recvs.iter().map(|from| (*from as usize, me));
            for (from, to) in incoming.chain(step.sends.iter().map(|(to, _)| (me, *to as usize))) {
                let (messages, receives) = links.get_mut(&(from, to)).unwrap();
                while !messages.is_empty() && !receives.is_empty() {
                    let (message, received) = (messages.pop_front().unwrap(), receives.pop_front().unwrap());
                    members[to].deliver(message, received, is_scan && from < to);
                    members[to].open_recvs -= 1;
                    members[from].open_sends -= 1;
                }
            }
        }
    }
    for (me, member) in members.iter().enumerate() {
        let is_done = member.next_step == steps[me].len() && member.open_sends + member.open_recvs == 0;
        assert!(is_done, "rank {me} is stuck in step {} of {:?}", member.next_step, steps[me]);
    }
}
