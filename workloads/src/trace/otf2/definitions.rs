//! The anchor file, and the global and per-location definitions that MPI events refer to.

use std::path::Path;
use std::sync::Arc;

use hopsim_sim::{CommId, Error, Rank, Result};
use rustc_hash::FxHashMap;

use super::records::{BIG_ENDIAN, Fields, Records, damaged};
use super::regions::Region;
use crate::input::{Source, get_or_try};
use crate::trace::comms::{Comms, Members};
use crate::trace::limits::{MAX_STREAMED_RANKS, checked_rank, checked_ranks};

const MPI: u64 = 4;
/// The types of location after this one are GPUs and metrics.
const CPU_THREAD: u64 = 1;

/// What the anchor file says.
pub struct Anchor {
    pub event_chunk: u64,
    definition_chunk: u64,
    /// Whether Score-P wrote it, which decides what the sizes of a collective mean.
    pub score_p: bool,
}

pub fn is_anchor(start: &[u8]) -> bool {
    start.get(2..7) == Some(b"OTF2\0")
}

impl Anchor {
    pub fn read(source: &Source) -> Result<Anchor> {
        let bytes = source.bytes(0, 1 << 16)?;
        if !is_anchor(&bytes) {
            return Err(damaged("this is not an OTF2 anchor file"));
        }
        let mut fields = Fields { bytes: &bytes[7..], big_endian: bytes[1] == BIG_ENDIAN };
        fields.raw(5)?;
        let (event_chunk, definition_chunk) = (fields.raw(8)?, fields.raw(8)?);
        if (fields.raw(1)?, fields.raw(1)?) != (1, 1) {
            bail!("SION and compressed archives are not read; record with SCOREP_TRACING_USE_SION=false");
        }
        if event_chunk == 0 || definition_chunk == 0 {
            return Err(damaged("the chunk size is 0"));
        }
        let _counts_and_machine = (fields.raw(8)?, fields.raw(8)?, fields.string()?);
        Ok(Anchor { event_chunk, definition_chunk, score_p: fields.string()?.starts_with(b"Score-P") })
    }

    /// Visits the records of a definition file.
    fn each(&self, source: &Source, mut read: impl FnMut(u8, Fields) -> Result<()>) -> Result<()> {
        let mut records = Records::definitions(source, self.definition_chunk);
        let mut all = || {
            while let Some((kind, fields)) = records.next()? {
                read(kind, fields)?;
            }
            Ok(())
        };
        all().map_err(|error: Error| {
            error.at(format!("{}: byte {}", source.path.display(), records.stream.position()))
        })
    }
}

#[derive(Clone, Copy)]
pub enum Comm {
    /// With `world_ranks`, events name peers by world rank.
    Members { id: CommId, world_ranks: bool },
    /// `MPI_COMM_SELF`.
    Own,
    /// An intercommunicator, which is not modelled.
    Inter,
}

/// The global definitions.
pub struct Definitions {
    pub picos_per_tick: f64,
    /// The location of each rank's main thread.
    pub locations: Vec<u64>,
    /// The other locations that have events, by the rank of their process.
    pub threads: FxHashMap<Rank, Vec<u64>>,
    /// The regions that are MPI calls, by their global numbers.
    pub regions: FxHashMap<u64, Region>,
    pub comm_of: FxHashMap<u64, Comm>,
    pub comms: Comms,
}

/// A group's type, ranks and flags, and its members once a communicator has used it.
type Group = (u64, Vec<u64>, u64, Option<Arc<Members>>);

struct Location {
    id: u64,
    process: u64,
    /// Whether it is a CPU thread with events, and so could call MPI.
    may_call: bool,
}

/// For each rank, its threads other than the `main` one. Those of a process that is no rank count as rank
/// 0's.
fn threads(all: &[Location], main: &[u64]) -> FxHashMap<Rank, Vec<u64>> {
    let mut threads = FxHashMap::<_, Vec<_>>::default();
    if all.len() > main.len() {
        let ranks: FxHashMap<_, _> = main.iter().copied().zip((0..).map(Rank)).collect();
        let processes: FxHashMap<_, _> =
            all.iter().filter_map(|location| Some((location.process, *ranks.get(&location.id)?))).collect();
        for thread in all.iter().filter(|location| location.may_call && !ranks.contains_key(&location.id)) {
            let rank = processes.get(&thread.process).copied().unwrap_or_default();
            threads.entry(rank).or_default().push(thread.id);
        }
    }
    threads
}

impl Definitions {
    pub fn read(anchor: &Anchor, source: &Source) -> Result<Definitions> {
        let (mut ticks_per_second, mut all_locations, mut locations) = (0, Vec::new(), Vec::new());
        let (mut strings, mut groups) = (FxHashMap::default(), FxHashMap::<u64, Group>::default());
        let (mut regions, mut comm_groups, mut comm_of) = (Vec::new(), Vec::new(), FxHashMap::default());
        anchor.each(source, |kind, mut fields| {
            match kind {
                5 => ticks_per_second = fields.packed()?,
                10 => {
                    let (id, text) = (fields.packed()?, fields.string()?);
                    strings.extend(Region::named(text).map(|region| (id, region)));
                }
                14 => {
                    let (id, _name, kind) = (fields.packed()?, fields.packed()?, fields.raw(1)?);
                    let (events, process) = (fields.packed()?, fields.packed()?);
                    let has_events =
                        || events > 0 || source.path.with_extension("").join(format!("{id}.evt")).exists();
                    let may_call = kind <= CPU_THREAD && has_events();
                    all_locations.push(Location { id, process, may_call });
                }
                15 => regions.push((fields.packed()?, fields.packed()?)),
                18 => {
                    let (id, _name, _, count) =
                        (fields.packed()?, fields.packed()?, fields.raw(1)?, fields.packed()?);
                    let members = (0..count).map(|_| fields.packed()).collect::<Result<Vec<_>>>()?;
                    match (fields.raw(1)?, fields.raw(1)?) {
                        (4, MPI) => locations = members,
                        (kind @ (5 | 6), MPI) => {
                            groups.insert(id, (kind, members, fields.packed()?, None));
                        }
                        _ => {}
                    }
                }
                22 => comm_groups.push((fields.packed()?, fields.packed()?, fields.packed()?)),
                43 => drop(comm_of.insert(fields.packed()?, Comm::Inter)),
                _ => {}
            }
            Ok(())
        })?;
        if locations.is_empty() || ticks_per_second == 0 {
            bail!("the trace defines no MPI ranks or no clock; record an MPI program with MPI events on");
        }
        let ranks = checked_ranks(locations.len() as i64, MAX_STREAMED_RANKS)?;
        let mut comms = Comms::new(ranks);
        let mut has_world = false;
        for (id, _name, group) in comm_groups {
            let Some((kind, positions, flags, built)) = groups.get_mut(&group) else { continue };
            if *kind == 6 {
                comm_of.insert(id, Comm::Own);
                continue;
            }
            let members = get_or_try(built, || {
                let list = positions.iter().map(|&rank| checked_rank(rank as i64, ranks));
                Members::new(list.collect::<Result<_>>()?).map(Arc::new)
            })?;
            // Any communicator of all ranks in order will do as the world.
            let is_world = !has_world && members.list.iter().copied().eq((0..ranks).map(Rank));
            has_world |= is_world;
            let comm = if is_world { CommId::WORLD } else { comms.add(members.clone()) };
            comm_of.insert(id, Comm::Members { id: comm, world_ranks: *flags & 1 != 0 });
        }
        let regions =
            regions.into_iter().filter_map(|(id, name)| Some((id, strings.get(&name)?.clone()))).collect();
        let (picos_per_tick, threads) = (1e12 / ticks_per_second as f64, threads(&all_locations, &locations));
        Ok(Definitions { picos_per_tick, threads, locations, regions, comm_of, comms })
    }
}

/// A location's mapping of its own numbers to global ones, and the offsets of its clock.
#[derive(Default)]
pub struct Local {
    /// The global number for each local one, where the two differ. Of the regions, only MPI calls are kept.
    pub regions: FxHashMap<u64, u64>,
    pub comms: FxHashMap<u64, u64>,
    /// The times at which the clock was synchronised, each with its offset then.
    offsets: Vec<(u64, i64)>,
}

impl Local {
    pub fn read(anchor: &Anchor, global: &Definitions, path: &Path, rank: u32) -> Result<Local> {
        let mut local = Local::default();
        // Score-P's numbers mean nothing without its tables; other producers may write none.
        if !anchor.score_p && !path.exists() {
            return Ok(local);
        }
        anchor.each(&Source::part(path, rank)?, |kind, mut fields| {
            match kind {
                5 => {
                    let (table, count, sparse) = (fields.raw(1)?, fields.packed()?, fields.raw(1)? != 0);
                    for index in 0..count {
                        let (from, to) = (if sparse { fields.packed()? } else { index }, fields.packed()?);
                        match table {
                            _ if from == to => {}
                            3 if [from, to].iter().any(|id| global.regions.contains_key(id)) => {
                                local.regions.insert(from, to);
                            }
                            6 => drop(local.comms.insert(from, to)),
                            _ => {}
                        }
                    }
                }
                6 => local.offsets.push((fields.raw(8)?, fields.packed()? as i64)),
                _ => {}
            }
            Ok(())
        })?;
        Ok(local)
    }

    #[inline]
    pub fn region<'a>(&self, global: &'a Definitions, id: u64) -> Option<&'a Region> {
        global.regions.get(self.regions.get(&id).unwrap_or(&id))
    }

    /// The ticks from `start` to `end`, corrected for the drift of the clock. A constant offset cancels out.
    #[inline]
    pub fn ticks(&self, start: u64, end: u64) -> f64 {
        let ticks = end.saturating_sub(start) as f64;
        let passed = self.offsets.partition_point(|&(time, _)| time <= start);
        let after = passed.min(self.offsets.len().saturating_sub(1)).max(1);
        match self.offsets.get(after - 1..=after) {
            Some([(early, first), (late, second)]) if late > early => {
                ticks * (1.0 + second.saturating_sub(*first) as f64 / (late - early) as f64)
            }
            _ => ticks,
        }
    }
}
