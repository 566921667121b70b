//! Messages that `MPI_Mprobe` has claimed, until their receives complete.
//!
//! No other receive may take such a message. Its own receive is therefore posted at `MPI_Mrecv` or, if the
//! rank posts another receive before then, just ahead of that one.

use hopsim_sim::program::Pattern;
use rustc_hash::FxHashMap;

/// A request: OTF2's number for it, or the count of matched probes before its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Handle {
    Request(u64),
    Probed(u64),
}

/// A claimed message, with the handle that its receive will have.
#[derive(Clone, Copy)]
pub struct Claim {
    pub handle: Handle,
    pub pattern: Pattern,
}

#[derive(Default)]
pub struct Probes {
    count: u64,
    /// The claims by OTF2's number for the message.
    pub by_message: FxHashMap<u64, Claim>,
    /// The claims after their `MPI_Imrecv`, by its request.
    pub by_request: FxHashMap<u64, Claim>,
    /// The claim whose receive has yet to be posted.
    pub unposted: Option<Claim>,
}

impl Probes {
    pub fn claim(&mut self, message: u64, pattern: Pattern) {
        let claim = Claim { handle: Handle::Probed(self.count), pattern };
        self.count += 1;
        self.by_message.insert(message, claim);
        self.unposted = Some(claim);
    }
}
