//! How long `guidelines` and `tune` take for 64 ranks at their default sizes: `cargo bench --bench collectives`.

use std::io::{Write, stdout};
use std::process::Command;
use std::time::Instant;

const TARGET_SECONDS: f64 = 10.0;

fn main() -> std::io::Result<()> {
    let machines = [
        ("angara-desmos", "2"),
        ("fugaku", "1"),
        ("generic-edr", "1"),
        ("ibm-sp2", "1"),
        ("summit", "1"),
        ("summit", "6"),
    ];
    for (machine, per_node) in machines {
        for command in ["guidelines", "tune"] {
            let started = Instant::now();
            let arguments = [command, "--machine", machine, "--ranks", "64", "--ranks-per-node", per_node];
            let output = Command::new(env!("CARGO_BIN_EXE_hopsim")).args(arguments).output()?;
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let seconds = started.elapsed().as_secs_f64();
            let verdict = if seconds < TARGET_SECONDS { "under" } else { "OVER" };
            writeln!(
                stdout(),
                "{seconds:6.2} s, {verdict} {TARGET_SECONDS} s: hopsim {}",
                arguments.join(" ")
            )?;
        }
    }
    Ok(())
}
