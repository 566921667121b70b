//! What the flow model takes over from the packet model's switches.

use hopsim_sim::network::{Contended, Model, NodeResources, TransferEvent};
use hopsim_sim::{Time, TransferId};
use serde_json::json;

use crate::{Machine, assert_near, message};

#[test]
fn small_buffers_slow_flows_down_as_they_do_packets() {
    // A credit takes 2.1 us to return, in which the link could send 21 packets.
    let machine = Machine::new(json!({
        "topology": {"mesh": {"dims": [4]}}, "link": {"bandwidth": "1GB/s", "latency": "1us"},
        "host_link": {"bandwidth": "1GB/s"}, "packet": {"payload": 100},
        "switch": {"buffer": 300, "virtual_channels": 2},
    }));
    for (bytes, senders) in [(600, 1), (6000, 1), (600_000, 1), (600_000, 2)] {
        let transfers: Vec<_> =
            (0..senders).map(|from| (Time::ZERO, message(from, 3 - from, bytes))).collect();
        let [flow, packet] =
            [Model::Flow, Model::Packet].map(|model| machine.run(model, &transfers).unwrap().0[0]);
        assert_near(flow.arrives.secs(), packet.arrives.secs(), 0.005);
        // The shortest fits into the buffers, and waits for no credit.
        assert_eq!(flow.contended, (bytes > 600).then_some(Contended::Buffer), "{bytes}");
    }
}

#[test]
fn buffers_take_the_tail_of_a_slowed_flow_off_its_nic() {
    // Four flows share a host link, so each moves a byte in 4 ns. Of the buffer, 100 bytes keep the link busy.
    let machine = Machine::new(json!({
        "topology": {"star": {"nodes": 5}}, "link": {"bandwidth": "1GB/s"},
        "packet": {"payload": 100}, "switch": {"buffer": 1100},
    }));
    for (bytes, nanos) in [(500, 500), (1000, 1000), (1200, 1200), (5000, 16_000)] {
        let resources = NodeResources { queue_for_engines: true, ..NodeResources::default() };
        let (mut network, mut events) = (Model::Flow.build(machine.config(), resources).unwrap(), Vec::new());
        for from in 0..4 {
            network.start(Time::ZERO, TransferId(from), &message(from, 4, bytes)).unwrap();
        }
        let mut times = Vec::new();
        while let Some(now) = network.advance(Time::NEVER, &mut events).unwrap() {
            let first = [TransferEvent::Buffered(TransferId(0)), TransferEvent::Left(TransferId(0))];
            times.extend(events.drain(..).filter(|event| first.contains(event)).map(|_| now));
        }
        assert_eq!(times, [nanos, 4 * bytes].map(Time::from_nanos), "{bytes}");
    }
}
