//! Agreement with the results of other simulators.

use std::collections::BTreeMap;

use hopsim_sim::network::Model;
use hopsim_sim::program::{Op, Status};
use hopsim_sim::{Rank, RequestId, Time};

use crate::support::*;

/// The finish times that SimGrid 3.32 gives for flows on tori, x first, with no latency or injection limit.
const SIMGRID: &str = include_str!("data/simgrid-maxmin.csv");

#[test]
fn the_flow_model_agrees_with_simgrid() {
    type Row = (String, String, f64, u32, u32, u64, f64, f64);
    let mut cases: BTreeMap<String, Vec<Row>> = BTreeMap::new();
    for row in csv::Reader::from_reader(SIMGRID.as_bytes()).deserialize::<Row>().map(Result::unwrap) {
        cases.entry(row.0.clone()).or_default().push(row);
    }
    assert_eq!(cases.len(), 8);
    for (name, mut rows) in cases {
        rows.sort_by(|a, b| a.6.total_cmp(&b.6));
        let dims: Vec<u32> = rows[0].1.split('x').map(|size| size.parse().unwrap()).collect();
        // Each node has a rank that only sends and, after it, one that only receives.
        let mut ops = vec![Vec::new(); 2 * dims.iter().product::<u32>() as usize];
        let mut clocks = vec![Time::ZERO; ops.len()];
        for (tag, &(_, _, _, from, to, bytes, start, _)) in (0..).zip(&rows) {
            let (from, to, request) = (2 * from as usize, 2 * to as usize + 1, Some(RequestId(tag)));
            let pause = Time::from_secs(start) - std::mem::replace(&mut clocks[from], Time::from_secs(start));
            ops[from].extend([Op::Sleep(pause), Op::send(Rank(to as u32), tag, bytes, request)]);
            ops[to].insert(0, Op::recv(Rank(from as u32), tag, request));
            ops[to].push(Op::WaitAny(Box::default()));
        }
        let machine = format!(
            "topology: {{torus: {{dims: {dims:?}}}}}, link: {{bandwidth: {}B/s}}, host_link: {{bandwidth: unlimited}}",
            rows[0].2
        );
        let script = Script::new(ops).run(&machine, "ranks_per_node: 2", Model::Flow).unwrap().1;
        let received: Vec<&Status> =
            script.seen.iter().skip(1).step_by(2).flat_map(|seen| &seen[seen.len() / 2..]).collect();
        assert_eq!(received.len(), rows.len());
        received
            .iter()
            .for_each(|status| assert_near(status.now.secs(), rows[status.tag as usize].7, 1e-6, &name));
    }
}

#[test]
fn one_byte_ping_pongs_agree_with_loggopsim() {
    let script = Script::new([vec![send(1, 1), recv(1)], vec![recv(0), send(0, 1)]]);
    for ([l, o, g, per_byte], finish) in [
        ([2500, 1500, 1000, 6], [11.0, 7.0]),
        ([1000, 200, 500, 2], [2.8, 1.6]),
        ([1000, 0, 0, 1], [2.0, 1.0]),
    ] {
        script.assert_finish(
            &format!("loggp: {{L: {l}ns, o: {o}ns, g: {g}ns, G: {per_byte}ns}}"),
            "",
            &finish,
        );
    }
}
