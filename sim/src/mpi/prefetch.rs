//! [Prefetching](crate::prefetch) for messages, and for the ranks that they wake.

use super::Engine;
use super::envelope::{Envelope, Side};
use super::event::{MessageId, MpiEvent, Owner};
use crate::cause::Breakdown;
use crate::node::StagePrefetcher;
use crate::prefetch::is_in_order;

pub struct Prefetcher {
    stages: StagePrefetcher<MpiEvent>,
}

impl Prefetcher {
    pub fn new() -> Prefetcher {
        Prefetcher { stages: StagePrefetcher::new() }
    }

    /// To be called before each step of the scheduler.
    #[inline]
    pub(super) fn look_ahead<B: Breakdown>(&mut self, engine: &mut Engine<B>) {
        self.stages.look_ahead(&mut engine.machine.nodes, &engine.machine.scheduler);
        if !self.stages.reports.is_empty() || !self.stages.resumed.is_empty() {
            self.prefetch_batch(engine);
        }
        self.stages.prefetch_routes(&mut engine.machine.nodes);
    }

    /// Goes over the batch three times, and each time follows one more pointer.
    #[inline(never)]
    fn prefetch_batch<B: Breakdown>(&mut self, engine: &mut Engine<B>) {
        engine.collectives.match_pending_sends(&mut engine.protocol);
        let Engine { program, machine, requests, matching, protocol, collectives, .. } = &*engine;
        let (events, ranks) = (std::mem::take(&mut self.stages.reports), &self.stages.resumed);
        let messages = || events.iter().filter_map(|&event| message_of(event));

        messages().for_each(|(message, _)| protocol.prefetch(message));
        for &rank in ranks {
            machine.cpus.prefetch(rank);
            requests.prefetch_rank(rank);
            matching.prefetch(rank, rank);
            collectives.prefetch_rank(rank);
        }
        let ends = messages().map(|(message, side)| protocol.end(message, side).0);
        let are_in_order = is_in_order(ends.chain(ranks.iter().copied()).map(|rank| rank.0));

        events.iter().for_each(|&event| prefetch_owner(engine, event));
        program.prefetch(ranks);

        self.stages.resumed.drain(..).for_each(|rank| requests.prefetch_numbers(rank));
        for &event in &events {
            match event {
                MpiEvent::ClearToSendArrived(message) => {
                    let Envelope { from, to, .. } = *protocol.envelope(message);
                    self.stages.expect_message(
                        &machine.nodes,
                        from,
                        to,
                        machine.cpus.next_message_number(from),
                    );
                }
                MpiEvent::EnvelopeArrived(message) if !protocol.was_offered(message) => {
                    let Envelope { from, to, .. } = *protocol.envelope(message);
                    matching.prefetch_further(from, to);
                }
                _ => {}
            }
        }
        self.stages.reports = events;
        self.stages.reports.clear();
        if are_in_order {
            self.stages.pause();
        }
    }
}

/// Prefetches the rank at which an event happens, and the request or task that it will complete there.
#[inline]
fn prefetch_owner<B: Breakdown>(engine: &Engine<B>, event: MpiEvent) {
    let Some((message, side)) = message_of(event) else { return };
    let Engine { machine, requests, matching, protocol, collectives, .. } = engine;
    let (rank, owner) = protocol.end(message, side);
    machine.cpus.prefetch(rank);
    match (event, owner) {
        (MpiEvent::ClearToSendArrived(_), _) => {}
        (MpiEvent::EnvelopeArrived(_), Some(Owner::Task(_))) if protocol.is_rendezvous(message) => {}
        (_, Some(Owner::Task(task))) => {
            collectives.prefetch(task);
            collectives.prefetch_rank(rank);
        }
        (_, Some(Owner::Request(request))) => {
            requests.prefetch(request);
            requests.prefetch_rank(rank);
        }
        (_, None) if !protocol.was_offered(message) => {
            matching.prefetch(protocol.envelope(message).from, protocol.envelope(message).to);
        }
        (_, None) => {}
    }
}

/// The message that an event is about, and the end at which it happens.
#[inline]
fn message_of(event: MpiEvent) -> Option<(MessageId, Side)> {
    match event {
        MpiEvent::SendDone(message) | MpiEvent::ClearToSendArrived(message) => Some((message, Side::Send)),
        MpiEvent::EnvelopeArrived(message) | MpiEvent::DataArrived(message) => Some((message, Side::Receive)),
        _ => None,
    }
}
