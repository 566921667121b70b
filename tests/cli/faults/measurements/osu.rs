//! The OSU Micro-Benchmarks.

use super::{assert_warns, cells, rows_of, validate};
use crate::support::{Scratch, assert_close, hopsim, json};

const BANDWIDTH: &str = "# OSU MPI Bandwidth Test v7.4\n# Size Bandwidth (MB/s)\n8 11.10\n";
const PAIRS: &str = "# OSU MPI Multiple Bandwidth / Message Rate Test v7.4\n# [ pairs: 2 ] [ window size: 64 ]\n8192 3000.00 366210.94\n";

#[test]
fn the_datatype_decides_the_algorithm() {
    let scratch = Scratch::new();
    let file =
        scratch.file("job.out", "# OSU MPI Allreduce Latency Test v7.4\n# Datatype: MPI_CHAR.\n32 30.00\n");
    let row = &rows_of(hopsim("validate --json --machine generic-edr {}@16x1", &[&file]))[0];
    // A ring of 2 x 15 steps, and a barrier of 4 rounds.
    assert_eq!((&row["element"], &row["messages"]), (&1.into(), &(16 * (30 + 4)).into()));
    let run = "run --machine generic-edr --ranks 16 --benchmark allreduce --size 32 --timing barrier-mean \
               --set workload.benchmark.warmup=1 --set workload.benchmark.element=1";
    assert_close(&row["predicted"], json(run, &[])["benchmark"]["value"].as_f64().unwrap(), 1e-9);
}

#[test]
fn each_version_has_its_datatypes() {
    let old =
        "# OSU MPI Allreduce Latency Test v5.8\n8 3.00\n# OSU MPI Broadcast Latency Test v7.0\n8 3.00\n";
    assert_eq!(cells(old, "@4x1", "element"), "4, 1");
    let all =
        "# OSU MPI Reduce Latency Test v7.4\n# Datatype: MPI_CHAR.\n8 3.00\n# Datatype: MPI_INT.\n8 3.00\n";
    assert_eq!(cells(all, "@4x1", "element"), "1, 4");
}

#[test]
fn blocks_are_rounded_down() {
    let text =
        "# OSU MPI Reduce_scatter_block Latency Test v7.4\n# Datatype: MPI_CHAR.\n4 0.05\n8 3.00\n16 3.00\n";
    assert_eq!(cells(text, "@8x1", "bytes role"), "0 context, 8 fit, 16 fit");
    assert_warns(text, "@8x1", "job.out:3: this row counts as `context`");
    assert_eq!(cells(text, "@3x1", "bytes"), "3, 6, 15");
    assert_eq!(cells(&text.replace("CHAR", "FLOAT"), "@3x1", "bytes role"), "0 context, 0 context, 12 fit");
}

#[test]
fn a_row_that_failed_its_validation_is_left_out() {
    let text = "# OSU MPI Latency Test v7.4\n# Size Latency (us) Validation\n8 1.10 Pass\n16 0.2 Fail\n";
    assert_eq!(cells(text, "@2x1", "bytes"), "8");
    assert_warns(text, "@2x1", "job.out:4: this row is left out");
}

#[test]
fn the_tests_with_many_pairs_do_not_say_their_buffers() {
    assert_eq!(cells(PAIRS, "@2x2 --buffer device", "buffer"), "device");
    assert_eq!(cells(PAIRS, "@2x2", "buffer"), "host");
    assert_eq!(cells(&format!("srun -N2 osu_mbw_mr -d cuda D D\n{PAIRS}"), "", "buffer"), "device");
    assert_eq!(cells("# OSU MPI Multi Latency Test v7.4\n8 2.00\n", "@2x2,device", "buffer"), "device");
    validate(BANDWIDTH, "@2x1 --buffer device").fails(2, &["job.out:1", "host", "--buffer device"]);
}

#[test]
fn naming_an_accelerator_moves_only_a_collectives_buffers() {
    let text = format!("srun -N2 osu_bw -d cuda\n{}", BANDWIDTH.replace("MPI", "MPI-CUDA"));
    assert_eq!(cells(&text, "", "buffer"), "host");
    let text = "srun -N2 -n2 osu_bcast -d cuda\n# OSU MPI-CUDA Broadcast Latency Test v7.4\n8 3.00\n";
    assert_eq!(cells(text, "", "buffer"), "device");
}

#[test]
fn managed_memory_is_not_scored() {
    for text in [
        "# OSU MPI-CUDA Latency Test v5.9\n# Send Buffer on MANAGED (M) and Receive Buffer on MANAGED (M)\n8 4.10\n",
        "srun osu_latency MD MH\n# OSU MPI-CUDA Latency Test v7.4\n8 4.10\n",
        "srun osu_allreduce -d managed\n# OSU MPI Allreduce Latency Test v7.4\n8 4.10\n",
    ] {
        assert_eq!(cells(text, "@2x1", "role"), "context");
        assert_warns(text, "@2x1", "managed memory");
    }
}

#[test]
fn the_window_comes_from_the_command_or_the_flag() {
    for command in [
        "srun -n 2 -N 2 osu_bw -W 8",
        "+ mpirun -np 2 --map-by ppr:1:node ./pt2pt/osu_bw -W8 | tee -W 3",
        "$ srun -J osu_bw --nodes=2 \\\n  /opt/osu_bw --window-size=8 > osu_bw.out",
    ] {
        assert_eq!(cells(&format!("{command}\n{BANDWIDTH}"), "", "nodes window messages"), "2 8 8");
    }
    assert_eq!(cells(&format!("./osu_bw -W 8\n{BANDWIDTH}{BANDWIDTH}"), "@2x1", "window"), "8, 8");
    assert_eq!(cells(BANDWIDTH, "@2x1 --window 8", "messages"), "8");
    validate(&format!("srun osu_bw -W $W\n{BANDWIDTH}"), "@2x1").fails(2, &["--window"]);
    validate(PAIRS, "@2x2 --window 8").fails(2, &["64", "--window 8"]);
}

#[test]
fn fewer_pairs_than_the_job_holds_run_on_its_first_ranks() {
    let text = format!("srun -N2 -n8 -m block osu_mbw_mr -p 2\n{PAIRS}");
    assert_eq!(cells(&text, "", "nodes ranks_per_node"), "1 4");
    validate(PAIRS, "@2x4").fails(2, &["4 ranks ran"]);
}

#[test]
fn pairs_that_were_dealt_in_turn_share_their_node() {
    // On two nodes, ranks r and r + 2 then talk through shared memory.
    let text = "# OSU MPI Multi Latency Test v7.4\n0 2.00\n";
    assert_eq!(cells(text, "@2x2", "predicted"), "2");
    assert_eq!(cells(text, "@2x2 --mapping cyclic", "mapping predicted"), "cyclic 0.2");
    assert_eq!(cells(&format!("srun -N2 -n4 -m cyclic osu_multi_lat\n{text}"), "", "predicted"), "0.2");
}
