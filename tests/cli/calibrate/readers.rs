//! Each benchmark's output becomes the right rows, or a message that says what is missing.

use std::path::Path;

use serde_json::Value;

use super::STAR;
use crate::support::{Ran, Scratch, hopsim, shared};

/// Validates `file` against a machine that can run anything. `{}` in `words` is the file.
fn validate(words: &str, file: &Path) -> Ran {
    let scratch = Scratch::new();
    let machine = scratch.file("machine.yaml", format!("{STAR}gpu: {{count: 8, to_gpu: {{latency: 1us}}, to_host: {{latency: 1us}}}}\nmpi: {{send_overhead: 1ns}}\n"));
    hopsim(&format!("validate --model analytic --json --machine {{}} {words}"), &[&machine, file])
}

/// The rows of a file, each as its columns but the role, with the figure rounded.
fn rows_in(words: &str, file: &Path) -> Vec<String> {
    let result: Value = serde_json::from_str(&validate(words, file).succeeds()).unwrap();
    let text = |row: &Value| {
        let word = |key: &str| row[key].as_str().unwrap().to_owned();
        let figure = (row["value"].as_f64().unwrap() * 100.0).round() / 100.0;
        let (layout, bytes) = (format!("{}x{}", row["nodes"], row["ranks_per_node"]), &row["bytes"]);
        format!(
            "{} {layout} {} {} {bytes} {figure} {}",
            word("benchmark"),
            word("buffer"),
            word("timing"),
            word("unit")
        )
    };
    result["rows"].as_array().unwrap().iter().map(text).collect()
}

fn rows(words: &str, text: impl AsRef<[u8]>) -> Vec<String> {
    rows_in(words, &Scratch::new().file("job.out", text))
}

#[track_caller]
fn assert_refused(words: &str, text: &str, message: &[&str]) {
    validate(words, &Scratch::new().file("job.out", text)).fails(2, message);
}

const OSU: &str = "Loading modules
# OSU MPI Latency Test v5.8
# Size          Latency (us)
8                       1.50
warning: 3 more processes have sent a help message
4096                    2.75
Job step done at 12:30
# OSU MPI Put Test v5.8
8                       9.99
# OSU MPI Allreduce Latency Test v7.1
# Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations
16                      7.25              6.00              9.00        1000
# OSU MPI Barrier Latency Test v7.1
# Avg Latency(us)
             4.50
";

const IMB: &str = "#    Intel(R) MPI Benchmarks 2021.3, MPI-1 part
# Benchmarking PingPong
# #processes = 2
# ( 6 additional processes waiting in MPI_Barrier)
       #bytes #repetitions      t[usec]   Mbytes/sec
           64         1000         0.50       128.00
# Benchmarking Reduce_scatter
# #processes = 8
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
           32         1000         3.00         5.00         4.00
           64 time-out.; Time limit (secs_per_sample * msg_sizes_list_len) is over
";

#[test]
fn several_benchmarks_among_a_jobs_noise() {
    let wanted = [
        "pingpong 2x1 host back-to-back 8 1.5 us",
        "pingpong 2x1 host back-to-back 4096 2.75 us",
        "allreduce 4x2 host barrier-mean 16 7.25 us",
        "barrier 4x2 host back-to-back 0 4.5 us",
    ];
    assert_eq!(rows("{} --nodes 4 --ranks-per-node 2", OSU), wanted);
    assert_eq!(rows("{}@4x2", OSU.replace('\n', "\r\n")), wanted);
    assert_eq!(rows("{}@4x2", OSU.replace('\n', "\n[1,0]<stdout>:")), wanted);
    assert_eq!(rows("{}@4x2", OSU.replace('\n', "\x1b[0m\n\x1b[1;32m")), wanted);
    let utf16: Vec<u8> =
        "\u{feff}".encode_utf16().chain(OSU.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    assert_eq!(rows("{}@4x2", utf16), wanted);
    assert!(
        validate("{}@4x2", &Scratch::new().file("job.out", OSU))
            .stderr
            .contains("Put Test v5.8` is left out")
    );
}

#[test]
fn what_a_file_does_not_say_is_asked_for() {
    assert_refused("{}", OSU, &["job.out:2", "--nodes"]);
    assert_refused("{} --nodes 2", OSU, &["job.out:10", "--ranks-per-node"]);
    assert_refused("{} --nodes 2", IMB, &["job.out:2", "--mapping block"]);
    assert_refused("{} --nodes 3", IMB, &["8 ranks do not divide among 3 nodes"]);
    let gpu = "# OSU MPI-CUDA Bandwidth Test v7.3\n1024 900.00\n";
    assert_refused("{}@2x1", gpu, &["--buffer"]);
    let wanted = ["bandwidth 2x1 device back-to-back 1024 900 MB/s"];
    assert_eq!(rows("{}@2x1 --buffer device", gpu), wanted);
    assert_eq!(rows("{}", format!("+ srun -N 2 ./osu_bw D D\n{gpu}")), wanted);
}

#[test]
fn imb_says_which_ranks_took_part() {
    let collective = "reduce-scatter 2x4 host barrier-slowest-rank 256 5 us";
    assert_eq!(
        rows("{} --nodes 2 --mapping block", IMB),
        ["pingpong 1x2 host back-to-back 64 0.5 us", collective]
    );
    assert_eq!(
        rows("{} --nodes 2 --mapping cyclic", IMB),
        ["pingpong 2x1 host back-to-back 64 0.5 us", collective]
    );
    assert_eq!(
        rows("{}@8x1", IMB.replace("2021.3", "4.0"))[1],
        "reduce-scatter 8x1 host back-to-back 32 5 us"
    );
}

#[test]
fn netpipe_reprompi_nccl_and_copies() {
    assert_eq!(rows("{}@2x1", "1024 3906.250000 0.00000200\n"), ["pingpong 2x1 host back-to-back 1024 2 us"]);
    assert_eq!(rows("{}@2x1", "1000 4.000 3.900 4.100 2.00\n"), ["pingpong 2x1 host back-to-back 1000 2 us"]);
    let repro = "#@nprocs=4\ntest nrep count runtime_sec\nMPI_Bcast 0 8 9e-6\nMPI_Bcast 1 8 2e-6\nMPI_Bcast 2 8 3e-6\n";
    assert_eq!(rows("{} --nodes 2", repro), ["bcast 2x2 host barrier-max 8 3 us"]);
    // A launch that printed no row, and the ranks and colours of a launcher.
    let failed = "#@nprocs=8\ntest nrep count runtime_sec\n";
    let tagged = format!("{failed}{repro}").replace('\n', "\x1b[0m\n[1,0]<stdout>:\x1b[32m");
    assert_eq!(rows("{} --nodes 2", tagged), ["bcast 2x2 host barrier-max 8 3 us"]);
    let nccl = "# nThread 1 nGpus 1\n#  Rank 0 Pid 1 on a device 0\n#  Rank 1 Pid 2 on b device 0\n\
                 1024 128 float none -1 21.50 0.05 0.02 0 20.10 0.05 0.03 0\n\
                 2048 256 float none -1 12000 0.00 0.00 0 12000 0.00 0.00 0\n";
    assert_refused("{}", nccl, &["--benchmark"]);
    let wanted =
        ["allgather 2x1 device back-to-back 512 21.5 us", "allgather 2x1 device back-to-back 1024 12000 us"];
    assert_eq!(rows("{} --benchmark allgather", nccl), wanted);
    assert_eq!(rows("{}", format!("# Collective test starting: all_gather_perf\n{nccl}")), wanted);
    let copies = " Host to Device Bandwidth, 1 Device(s)\n PAGEABLE Memory Transfers\n Transfer Size (Bytes) Bandwidth(MB/s)\n 4096 1000.0\n\
                  bandwidthTest-D2H-Pinned, Bandwidth = 2.5 GB/s, Time = 0.00000 s, Size = 8000 bytes, NumDevsUsed = 1\n";
    let wanted = [
        "memcpy-h2d 1x1 pageable back-to-back 4096 1048.58 MB/s",
        "memcpy-d2h 1x1 pinned back-to-back 8000 2500 MB/s",
    ];
    assert_eq!(rows("{}", copies), wanted);
}

#[test]
fn a_csv_file_as_a_spreadsheet_saves_it() {
    let text = "\u{feff}Our cluster;;\r\n\r\nBenchmark;Nodes;Ranks per node;Bytes;Value;Unit\r\nPingPong;2;1;1KiB;1,5;ms\r\n;;;;;";
    assert_eq!(rows("{}", text), ["pingpong 2x1 host back-to-back 1024 1.5 ms"]);
    assert_refused("{}", &format!("{text}\nPingPong;2;1;8;1.500;us"), &["job.out:6", "thousands separator"]);
}

#[test]
fn bad_rows_are_refused_with_their_line() {
    for (row, message) in [
        ("pingpnog,,2,1,host,,8,1,us,", "did you mean `pingpong`"),
        ("pingpong,,2,1,host,,8,fast,us,", "`fast` is not a number"),
        ("pingpong,,2,1,host,,8,0,us,", "nothing measures 0"),
        ("pingpong,,2,1,host,,8,1,5,us,fit", "more cells"),
        ("pingpong,,2,1,host,,8,1,flops,", "not a unit"),
        ("pingpong,,2,1,host,,8,1,us,perdict", "did you mean `predict`"),
        ("pingpong,,0,1,host,,8,1,us,", "not a count"),
        ("allreduce,,64,1,host,,8,1,us,", "64"),
        ("allreduce,rung,2,1,host,,8,1,us,", "did you mean `ring`"),
    ] {
        assert_refused("{}", &format!("{}\n{row}\n", super::HEADER), &["job.out:3", message]);
    }
    assert_refused("{}@2x1", "# OSU MPI Latency Test v5.8\n8 1,50\n", &["job.out:2", "point for decimals"]);
    assert_refused("{}", "Segmentation fault\n", &["holds no measurements"]);
}

#[test]
#[ignore = "needs the shared folder"]
fn real_output_of_every_tool() {
    for (file, words, count, last) in [
        ("osu-5.6.3_latency_csd3.out", "--nodes 2", 24, "pingpong 2x1 host back-to-back 4194304 346.79 us"),
        (
            "osu-5.6.3_mbw_mr_8_csd3.out",
            "--nodes 2",
            23,
            "multi-bandwidth 2x8 host back-to-back 4194304 12343.09 MB/s",
        ),
        (
            "osu-7.5_bw_device_validation_alps.txt",
            "",
            23,
            "bandwidth 2x1 device back-to-back 4194304 23989.54 MB/s",
        ),
        ("osu-7.5_alltoall_cuda_alps.txt", "", 21, "alltoall 2x4 device barrier-mean 1048576 486.89 us"),
        (
            "osu_allreduce_polaris_8nodes.dat",
            "--nodes 8 --ranks-per-node 4",
            28,
            "allreduce 8x4 host barrier-mean 536870912 334623.94 us",
        ),
        (
            "imb-2019_pingpong_athena_really_one_node.out",
            "--nodes 2 --mapping block",
            24,
            "pingpong 1x2 host back-to-back 4194304 409.1 us",
        ),
        ("netpipe_np.out", "--nodes 2", 124, "pingpong 2x1 host back-to-back 8388611 13895.31 us"),
        (
            "nccl-tests-2.17_allreduce_alps.txt",
            "",
            25,
            "allreduce 2x4 device back-to-back 134217728 1916.4 us",
        ),
        (
            "nccl_alltoall.log",
            "--benchmark alltoall",
            34,
            "alltoall 1x8 device back-to-back 1073741824 33508 us",
        ),
        ("bandwidthtest_d2h.log", "", 81, "memcpy-d2h 1x1 pinned back-to-back 68000000 13100 MB/s"),
    ] {
        let rows = rows_in(&format!("{{}} {words}"), &shared(&format!("samples/benchmark-output/{file}")));
        assert_eq!((rows.len(), rows.last().unwrap().as_str()), (count, last), "{file}");
    }
}
