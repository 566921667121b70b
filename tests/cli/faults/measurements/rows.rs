//! Where a table ends: rows that are cut short, and a job's later output.

use super::{assert_warns, cells, rows_of, validate};

const OSU: &str = "# OSU MPI Latency Test v7.4\n# Size Avg Latency(us)\n8 1.10\n16 1.20\n";
const IMB: &str = "#    Intel(R) MPI Benchmarks 2021.7, MPI-1 part\n# Benchmarking Bcast\n# #processes = 2\n\
                   #bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n8 1000 3.00 5.00 4.00\n";
const COPIES: &str = " Host to Device Bandwidth, 1 Device(s)\n PINNED Memory Transfers\n Transfer Size (Bytes) Bandwidth(GB/s)\n8 1.5\n";
const REPROMPI: &str = "#@nprocs=2\ntest nrep count runtime_sec\nMPI_Bcast 0 8 0.0000011000\n";
const NCCL: &str = "# Collective test starting: all_reduce_perf\n# nThread 1 nGpus 1\n\
                    8 2 float sum -1 20.00 0.05 0.05 0 21.00 0.05 0.05 0\n";

#[test]
fn a_last_row_is_read_only_if_it_is_whole() {
    let uniband = IMB.replace("Bcast", "Uniband").replace(
        "t_min[usec] t_max[usec] t_avg[usec]\n8 1000 3.00 5.00 4.00",
        "Mbytes/sec Msg/sec\n8 1000 0.80 100000",
    );
    let record = |size| {
        format!(
            "bandwidthTest-H2D-Pinned, Bandwidth = 2.5 GB/s, Time = 0.1 s, Size = {size} bytes, NumDevsUsed = 1"
        )
    };
    // Each last row is cut at every place from the given length on.
    for (above, last, shortest) in [
        (OSU, "32 31.25", 1),
        ("# OSU MPI Latency Test v7.4\n# Size Latency (us) Validation\n8 1.10 Pass\n", "32 1.25 Pass", 1),
        (IMB, "32 1000 13.00 15.00 14.00", 1),
        (&uniband, "32 1000 3.20 100000", 1),
        (COPIES, "32 12.5", 1),
        (&(record(8) + "\n"), &record(32), 24),
        (REPROMPI, "MPI_Bcast 0 32 0.0000012500", 4),
        (NCCL, "32 8 float sum -1 20.00 0.05 0.05 0 21.00 0.05 0.05 0", 1),
        ("8 2.213085 0.00002758\n", "32 8.852088 0.00002758", 1),
        (
            "0: 8 bytes 10 times --> 58.18 Mbps in 1.10 usec\n",
            "1: 32 bytes 10 times --> 58.18 Mbps in 4.40 usec",
            4,
        ),
    ] {
        let words = if above.contains("andwidth") { "" } else { "@2x1" };
        let whole = rows_of(validate(&format!("{above}{last}"), words));
        assert_eq!(whole.last().unwrap()["bytes"], 32, "{last}");
        for length in shortest..last.len() {
            let ran = validate(&format!("{above}{}", &last[..length]), words);
            assert!(ran.stderr.contains("this row is left out"), "`{}`: {}", &last[..length], ran.stderr);
            assert_eq!(rows_of(ran).len(), whole.len() - 1, "{}", &last[..length]);
        }
    }
}

#[test]
fn a_typed_row_needs_no_line_end() {
    let title = "# OSU MPI Latency Test v7.4\n";
    assert_eq!(cells(&format!("{title}8 1.1\n16 1.2"), "@2x1", "bytes"), "8, 16");
    assert_eq!(cells(&format!("{title}8 1.10"), "@2x1", "bytes"), "8");
    assert_eq!(cells(&format!("{OSU}32 2\n"), "@2x1", "bytes"), "8, 16, 32");
    let csv = "benchmark,bytes,value,unit,role\npingpong,8,1.5,us,predict\npingpong,16,1.5,us";
    assert_warns(csv, "@2x1", "job.out:3: this row is left out");
    assert_eq!(cells(&format!("{csv},predict"), "@2x1", "bytes"), "8, 16");
}

#[test]
fn a_row_that_a_message_cut_is_left_out() {
    let text = format!("{OSU}32 1.2slurmstepd: error: JOB 7 CANCELLED\n");
    assert_eq!(cells(&text, "@2x1", "bytes"), "8, 16");
    assert_warns(&text, "@2x1", "job.out:5: this row is left out: it is cut short");
}

#[test]
fn later_output_is_no_measurement() {
    for later in [
        "JobID NNodes NCPUS\n------ ------ -----\n4812345 2 256\n",
        "JobID NNodes Elapsed\n123456 2 00:00:12\n",
        "2 nodes were used\n4 5 6 7\n",
        "4 5 6 7\n",
        "Job statistics\n32 4.555\n",
        "real 0m1.2s\n128 2\n64 1 2 3 4\n",
    ] {
        for table in [OSU, IMB, COPIES, REPROMPI, NCCL] {
            let words = if table == COPIES { "" } else { "@2x1" };
            assert_eq!(
                cells(&format!("{table}{later}"), words, "bytes"),
                cells(table, words, "bytes"),
                "{table}{later}"
            );
        }
    }
    let barrier = "# OSU MPI Barrier Latency Test v7.4\n# Avg Latency(us)\nsrun: error\n4812345 2 256\n";
    validate(barrier, "@2x1").fails(2, &["no rows"]);
    assert_eq!(cells(&format!("{OSU}UCX WARN 3 events\n32 1.30\n"), "@2x1", "bytes"), "8, 16, 32");
}
