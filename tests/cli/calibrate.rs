//! `hopsim calibrate` and `hopsim validate`.

mod fitting;
mod readers;
mod scoring;

use std::path::PathBuf;

use crate::support::Scratch;

const HEADER: &str = "benchmark,algorithm,nodes,ranks_per_node,buffer,timing,bytes,value,unit,role\n";

/// 32 nodes on one switch: a byte takes 0.1 ns and a message 200 ns.
const STAR: &str = "topology: {star: {nodes: 32}}\nlink: {bandwidth: 10GB/s, latency: 100ns}\n";

fn measurements(scratch: &Scratch, rows: &str) -> PathBuf {
    scratch.file("rows.csv", format!("{HEADER}{rows}"))
}
