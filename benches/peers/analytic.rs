//! The analytic model against LogGOPSim, with its default parameters and one-byte messages.

use std::fmt::Write;

use crate::Args;
use crate::measure::{Bench, table};

const MACHINE: &str = "loggp: {L: 2500ns, o: 1500ns, g: 1000ns, G: 6ns}";

/// One rank's statements.
type Block = fn(u32, u32, &mut String) -> std::fmt::Result;

fn dissemination(rank: u32, ranks: u32, out: &mut String) -> std::fmt::Result {
    for round in 0..ranks.ilog2() {
        writeln!(out, "s{round}: send 1b to {} tag 0", (rank + (1 << round)) % ranks)?;
        writeln!(out, "r{round}: recv 1b from {} tag 0", (rank + ranks - (1 << round)) % ranks)?;
        if round > 0 {
            writeln!(out, "s{round} requires r{}", round - 1)?;
        }
    }
    Ok(())
}

fn broadcast(rank: u32, ranks: u32, out: &mut String) -> std::fmt::Result {
    let first = rank.checked_ilog2().map_or(0, |bit| bit + 1);
    if rank > 0 {
        writeln!(out, "r: recv 1b from {} tag 0", rank - (1 << (first - 1)))?;
    }
    for bit in first..ranks.ilog2() {
        writeln!(out, "s{bit}: send 1b to {} tag 0", rank + (1 << bit))?;
        // LogGOPSim issues sends that are ready together in no fixed order.
        if bit > first {
            writeln!(out, "s{bit} requires s{}", bit - 1)?;
        } else if rank > 0 {
            writeln!(out, "s{bit} requires r")?;
        }
    }
    Ok(())
}

pub fn run(bench: &Bench, args: &Args) {
    let cases: [(&str, u32, Block, &str); 2] = [
        ("dissemination", 1 << 16, dissemination, "dissemination"),
        ("binomial broadcast", 1 << 20, broadcast, "bcast --algorithm binomial"),
    ];
    bench.write("machine.yaml", MACHINE);
    table(
        "Analytic model against LogGOPSim",
        "Workload | Ranks | Input | hopsim s | LogGOPSim s | Ratio | hopsim MiB | LogGOPSim MiB | Simulated time, against LogGOPSim's",
    );
    for (name, ranks, block, benchmark) in cases {
        let mut goal = format!("num_ranks {ranks}\n");
        for rank in 0..ranks {
            writeln!(goal, "\nrank {rank} {{")
                .and_then(|()| block(rank, ranks, &mut goal))
                .and_then(|()| writeln!(goal, "}}"))
                .unwrap();
        }
        bench.write("schedule.goal", goal);
        // LogGOPSim changes its binary schedule as it runs, so each runs once.
        let peer = args.loggopsim.as_ref().map(|folder| {
            let converted = bench
                .run(folder.join("txt2bin"), "-i schedule.goal -o schedule.bin")
                .expect("no txt2bin there");
            (converted, bench.run(folder.join("LogGOPSim"), "-f schedule.bin").expect("no LogGOPSim there"))
        });
        for (input, from_text, line) in [
            (
                "generated; LogGOPSim's ready binary",
                false,
                format!("--benchmark {benchmark} --size 1 --ranks {ranks}"),
            ),
            ("the same GOAL text, with txt2bin", true, "--trace schedule.goal".to_owned()),
        ] {
            let ours = bench.hopsim(&format!("run --machine machine.yaml --model analytic {line}"));
            let start = format!("| {name} | {ranks} | {input} | {:.2}", ours.cpu);
            let Some((converted, theirs)) = &peer else {
                println!("{start} | skipped: no --loggopsim | | {:.0} | | |", ours.mib);
                continue;
            };
            let last = theirs
                .stdout
                .lines()
                .find(|line| line.starts_with("Maximum finishing time"))
                .expect("LogGOPSim failed");
            let nanos: f64 =
                last.split(": ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok()).unwrap();
            let (cpu, mib) = if from_text {
                (theirs.cpu + converted.cpu, theirs.mib.max(converted.mib))
            } else {
                (theirs.cpu, theirs.mib)
            };
            let percent = (ours.number("time_s") * 1e9 / nanos - 1.0) * 100.0;
            println!(
                "{start} | {cpu:.2} | {:.1}x | {:.0} | {mib:.0} | {percent:+.1}% |",
                cpu / ours.cpu,
                ours.mib
            );
        }
    }
}
