//! Counts what a trace holds, one rank after another and without simulating.

use std::collections::BTreeMap;

use hopsim_sim::collective::Kind;
use hopsim_sim::program::Op;
use hopsim_sim::{Rank, Result, Time};
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::Remarks;
use super::reader::{Call, Reader};

/// The most rows and columns of a [`Traffic`] matrix.
const MAX_BINS: u32 = 128;

/// What a trace holds. Messages inside collectives are not point-to-point, and a sendrecv is one message.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Info {
    /// The name of the format.
    pub format: &'static str,
    /// The number of ranks.
    pub ranks: u32,
    /// Point-to-point messages sent.
    pub p2p_messages: u64,
    /// Their payload.
    pub p2p_bytes: u64,
    /// Collective calls, counted once for each calling rank.
    pub collective_calls: u64,
    /// The same, by collective.
    pub collectives: BTreeMap<&'static str, u64>,
    /// Communicators in use, the world included.
    pub communicators: u64,
    /// Receives whose sender the trace leaves open.
    pub wildcard_receives: u64,
    /// Messages beyond the number of receives that their destination posts.
    pub unmatched_sends: u64,
    /// Receives beyond the number of messages that their rank is sent.
    pub unmatched_receives: u64,
    /// The longest that any rank computes.
    pub max_compute_s: f64,
    /// The most flops of any rank.
    pub max_flops: f64,
    /// The operations that a replay performs.
    pub operations: u64,
    /// Point-to-point messages by size, in powers of two; empty classes are left out.
    pub sizes: Vec<SizeClass>,
    /// Calls that a replay refuses unless told to skip them, with how often each occurs.
    pub unmodelled: BTreeMap<String, u64>,
    /// What the recording lost or the reader assumed.
    pub warnings: Vec<String>,
    /// Who sends how much to whom.
    #[serde(skip)]
    pub traffic: Traffic,
}

/// The messages within a range of sizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct SizeClass {
    /// The smallest size in the class.
    pub min_bytes: u64,
    /// The largest.
    pub max_bytes: u64,
    /// How many messages it has.
    pub messages: u64,
    /// Their payload.
    pub bytes: u64,
}

/// Point-to-point bytes between ranks, which are binned if there are many.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traffic {
    /// Ranks in a bin.
    pub bin: u32,
    /// By the bin of the sender, then of the receiver.
    pub bytes: Vec<Vec<u64>>,
}

/// Reads the rest of every rank.
pub(super) fn count(reader: &mut dyn Reader) -> Result<(Info, Remarks)> {
    let ranks = reader.comms().ranks();
    let mut info = Info { format: reader.format(), ranks, ..Info::default() };
    let bin = ranks.div_ceil(MAX_BINS);
    let mut traffic = vec![vec![0u64; ranks.div_ceil(bin) as usize]; ranks.div_ceil(bin) as usize];
    let (mut sizes, mut kinds) = ([SizeClass::default(); 64], [0; Kind::ALL.len()]);
    let (mut remarks, mut comms) = (Remarks::default(), FxHashSet::default());
    // For each rank, the messages sent to it less its receives.
    let mut surplus = vec![0i64; ranks as usize];
    for rank in (0..ranks).map(Rank) {
        let (mut compute, mut flops, row) = (Time::ZERO, 0.0, &mut traffic[(rank.0 / bin) as usize]);
        loop {
            let op = match reader.next(rank, None)? {
                Call::Op(Op::End) => break,
                Call::Op(op) => op,
                Call::NewComm(_) => continue,
                Call::Remark(remark, text) => {
                    remarks.add(remark, text);
                    continue;
                }
            };
            info.operations += 1;
            let comm = match op {
                Op::Compute(time) | Op::Background { time, .. } => {
                    compute += time;
                    continue;
                }
                Op::Flops(more) => {
                    flops += more;
                    continue;
                }
                Op::Send { to, bytes, comm, .. } => {
                    let class = &mut sizes[(u64::BITS - bytes.leading_zeros()) as usize];
                    class.messages += 1;
                    for total in [&mut class.bytes, &mut row[(to.0 / bin) as usize], &mut info.p2p_bytes] {
                        *total = total.saturating_add(bytes);
                    }
                    surplus[to.index()] += 1;
                    comm
                }
                Op::Recv { pattern, .. } => {
                    surplus[rank.index()] -= 1;
                    info.wildcard_receives += u64::from(pattern.from.is_none());
                    pattern.comm
                }
                Op::Cancel(_) => {
                    surplus[rank.index()] += 1;
                    continue;
                }
                Op::Collective { call, .. } => {
                    kinds[call.kind as usize] += 1;
                    call.comm
                }
                _ => continue,
            };
            if comm.0 != 0 {
                comms.insert(comm);
            }
        }
        info.max_compute_s = info.max_compute_s.max(compute.secs());
        info.max_flops = info.max_flops.max(flops);
    }
    info.sizes = (0..)
        .zip(sizes)
        .filter(|(_, class)| class.messages > 0)
        .map(|(bits, class)| SizeClass { min_bytes: (1 << bits) / 2, max_bytes: (1 << bits) - 1, ..class })
        .collect();
    info.p2p_messages = info.sizes.iter().map(|class| class.messages).sum();
    info.collectives = Kind::ALL
        .iter()
        .zip(kinds)
        .filter(|(_, calls)| *calls > 0)
        .map(|((_, name), calls)| (*name, calls))
        .collect();
    info.collective_calls = kinds.iter().sum();
    info.communicators = 1 + comms.len() as u64;
    info.unmatched_sends = surplus.iter().map(|&count| count.max(0).unsigned_abs()).sum();
    info.unmatched_receives = surplus.iter().map(|&count| count.min(0).unsigned_abs()).sum();
    (info.unmodelled, info.warnings) = (remarks.gaps(), remarks.warnings());
    info.traffic = Traffic { bin, bytes: traffic };
    Ok((info, remarks))
}
