//! Communicators. All members give a communicator the same name, without exchanging a message.
//!
//! The name is a hash of the parent, the members, and how many communicators with that parent and those
//! members came before.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use crate::call::{Call, State};
use crate::log::Log;
use crate::mpi::Mpi;

pub struct Comm {
    /// 0 for the world.
    name: u64,
    /// World ranks.
    pub members: Vec<u32>,
}

impl Comm {
    /// Ends a statement's options with this communicator.
    pub fn write(&self, log: &mut Log) {
        if self.name != 0 {
            log.number(" comm=c", self.name);
        }
    }
}

pub struct Comms {
    pub rank: u32,
    /// `None` for one that the format cannot describe.
    by_handle: BTreeMap<usize, Option<Arc<Comm>>>,
    /// How many communicators came before, by the hash of their parent and members.
    made: BTreeMap<u64, u64>,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Comms {
    pub fn new(mpi: &Mpi) -> Comms {
        let world = Comm { name: 0, members: (0..mpi.size(mpi.world) as u32).collect() };
        let by_handle = [(mpi.world, Some(Arc::new(world)))].into();
        Comms { rank: mpi.rank(mpi.world) as u32, by_handle, made: BTreeMap::new() }
    }
}

impl State {
    /// Names a new communicator, and writes its `comm` line.
    fn define(&mut self, handle: usize, parent: Option<u64>, members: Option<Vec<u32>>) -> Option<Arc<Comm>> {
        let State { comms, log, .. } = self;
        let comm = members.map(|members| {
            let kind = hash((parent, &members));
            let earlier = comms.made.entry(kind).and_modify(|count| *count += 1).or_default();
            let name = hash((kind, *earlier)) | 1;
            log.number("comm c", name);
            for run in members.chunk_by(|a, b| a + 1 == *b) {
                log.number(" ", run[0].into());
                if let [_, .., last] = run {
                    log.number("-", (*last).into());
                }
            }
            log.text("\n");
            Arc::new(Comm { name, members })
        });
        comms.by_handle.insert(handle, comm.clone());
        comm
    }

    /// The communicator with this handle. One whose creation was not seen, such as `MPI_COMM_SELF`, is
    /// defined on first use.
    fn find(&mut self, word: usize) -> Option<Arc<Comm>> {
        let handle = self.mpi.handle(word);
        match self.comms.by_handle.get(&handle) {
            Some(comm) => comm.clone(),
            None => self.define(handle, None, self.mpi.members(handle)),
        }
    }

    /// The communicator at argument `index`; `None`, and a line that says so, for an intercommunicator.
    pub fn comm(&mut self, call: &Call, index: usize) -> Option<Arc<Comm>> {
        let comm = self.find(call.word(index));
        if comm.is_none() {
            self.log.line(&format!("unmodelled MPI_{} on an intercommunicator", call.name));
        }
        comm
    }
}

/// Every blocking call that makes a communicator.
pub fn create(call: &mut Call) {
    call.run(|call, state| {
        let (parent, handle) = (state.find(call.word(0)), state.mpi.handle_at(call.last(), 0));
        let name = parent.as_ref().map(|parent| parent.name);
        let made =
            (handle != state.mpi.null_comm).then(|| state.define(handle, name, state.mpi.members(handle)));
        // These two are called by the members of the new communicator, and not by all of the parent.
        let is_among_members = matches!(call.name, "Comm_create_group" | "Intercomm_merge");
        if let Some(comm) = if is_among_members { made.flatten() } else { parent } {
            state.log.begin("newcomm");
            comm.write(&mut state.log);
            state.log.text("\n");
        }
    });
}

/// `MPI_Comm_idup`. The duplicate cannot be asked for its members until its request completes, so it takes
/// those of its parent.
pub fn duplicate_later(call: &mut Call) {
    call.run(|call, state| {
        let (parent, handle) = (state.find(call.word(0)), state.mpi.handle_at(call.word(call.len - 2), 0));
        let (name, members) = parent.map(|parent| (parent.name, parent.members.clone())).unzip();
        state.define(handle, name, members);
    });
}

pub fn free(call: &mut Call) {
    let handles = call.handles(0, 1);
    call.run(|_, state| handles.iter().for_each(|handle| drop(state.comms.by_handle.remove(handle))));
}
