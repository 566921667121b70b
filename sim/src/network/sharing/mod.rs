//! Flows that share links max-min fairly, and the times at which they finish.
//!
//! It knows nothing of networks: a link is anything with a capacity.

mod exact;
mod links;
#[cfg(test)]
mod tests;
mod votes;

pub use self::exact::{ExactSharing, FlowKey};
pub use self::links::Capacities;
pub use self::votes::Votes;
use crate::{Rate, Time, TransferId};

/// A flow that starts.
#[derive(Clone, Copy)]
pub struct NewFlow<'r> {
    pub id: TransferId,
    pub bytes: f64,
    /// The rate that it never exceeds.
    pub cap: Rate,
    /// The numbers of the links that it crosses, each once.
    pub links: &'r [u32],
    /// The share of its bytes that crosses each of them, above 0. Empty if all bytes cross every link.
    pub weights: &'r [f32],
    /// Only kept for the caller, who gets it back in a [`Finish`].
    pub latency: Time,
}

/// A flow that has finished.
#[derive(Clone, Copy)]
pub struct Finish {
    pub id: TransferId,
    pub latency: Time,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// The error that is accepted where exact rates are dear; 0 for none.
    pub tolerance: f64,
    /// Whether to prefetch the state of flows and links.
    pub prefetch: bool,
    /// Whether to keep [`Votes`].
    pub find_bottlenecks: bool,
}

/// Flows in progress.
pub struct Sharing<'a> {
    capacities: Capacities<'a>,
    exact: ExactSharing<'a>,
}

impl<'a> Sharing<'a> {
    /// Idle links.
    pub fn new(capacities: Capacities<'a>, options: Options) -> Self {
        let _ = options.tolerance;
        Sharing { exact: ExactSharing::new(capacities.clone(), options), capacities }
    }

    #[inline]
    pub fn start(&mut self, now: Time, flow: NewFlow) {
        self.exact.start(now, flow);
    }

    /// Runs on to the next time at which flows finish, unless that lies after `until`.
    #[inline]
    pub fn advance(&mut self, until: Time) -> Option<Time> {
        self.exact.advance(until)
    }

    /// The flows that the last advance finished.
    pub fn finished(&self) -> &[Finish] {
        self.exact.finished()
    }

    pub fn capacity(&self, link: u32) -> Rate {
        Rate((self.capacities.of)(link))
    }

    /// The number of flows on a link, each counted by its weight there.
    #[inline]
    pub fn users(&self, link: u32) -> f64 {
        self.exact.users(link)
    }

    /// A measure of the work so far: the number of flows that the solver has gone over.
    pub fn visits(&self) -> u64 {
        self.exact.visits()
    }

    /// Whether any rates so far have been approximate.
    pub fn is_approximate(&self) -> bool {
        false
    }

    pub fn votes(&self) -> Option<&Votes> {
        self.exact.votes.as_ref()
    }

    /// [Prefetches](crate::prefetch) for flows that will start on these links.
    pub fn prefetch_starts(&mut self, links: &[u32]) {
        self.exact.prefetch_starts(links);
    }

    /// Appends flows that are about to finish, each once.
    pub fn finishing_soon(&mut self, flows: &mut Vec<TransferId>) {
        self.exact.finishing_soon(flows);
    }
}
