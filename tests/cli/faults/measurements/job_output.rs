//! Labels and command lines in a job's output, and the smaller formats.

use super::{cells, validate};

const OSU: &str = "# OSU MPI Latency Test v7.4\n# Size Latency (us)\n8 1.10\n";
const NETPIPE: &str = "  0:     8 bytes 1000 times -->  58.18 Mbps in 1.10 usec\n";

#[test]
fn labels_before_each_line_are_ignored() {
    let imb = "# Benchmarking PingPong\n# #processes = 2\n#bytes #repetitions t[usec]\n8 1000 1.10\n";
    let reprompi = "#@nprocs=2\ntest nrep count runtime_sec\nMPI_Bcast 0 8 1.1e-6\n";
    let labelled = |text: &str, label: &str| -> String {
        let lines =
            text.lines().zip(8..).map(|(line, tick)| label.replace('%', &tick.to_string()) + line + "\n");
        lines.collect()
    };
    let known = [
        "0: ",
        "  0: ",
        "[0] ",
        "[1,0]<stderr>:",
        "2024-05-01T12:00:%.1234567Z ",
        "[2024-05-01 12:00:%] 0: ",
        "12:00:% [0] ",
        "May  1 12:00:% ",
    ];
    for label in known {
        for text in [OSU, imb, reprompi, NETPIPE] {
            assert_eq!(cells(&labelled(text, label), "@2x1", "bytes value"), "8 1.1", "{label}{text}");
        }
    }
    for label in ["node7: ", "x3c0 0: ", "build\trun\t%.5s | "] {
        assert_eq!(cells(&labelled(OSU, label), "@2x1", "bytes value"), "8 1.1", "{label}");
    }
}

#[test]
fn a_command_belongs_to_the_table_of_its_program() {
    let bandwidth = "# OSU MPI Bandwidth Test v7.4\n8 11.10\n";
    let script = "srun -N1 -n2 osu_latency\nsrun -N2 -n2 osu_bw -W 8\nmpirun noticed that osu_bw is slow\n";
    assert_eq!(cells(&format!("{script}{OSU}{bandwidth}"), "", "nodes window"), "1 -, 2 8");
    assert_eq!(cells(&format!("srun -N1 hostname\n{OSU}"), "@2x1", "nodes"), "2");
    let twice = format!("srun -N2 osu_bw -W 8\nsrun -N2 osu_bw -W 16\n{bandwidth}{bandwidth}");
    validate(&twice, "@2x1").fails(2, &["job.out:1", "its own table"]);
}

#[test]
fn open_mpis_parameters_name_the_algorithm() {
    let table = "# OSU MPI Broadcast Latency Test v5.8\n4096 9.00\n";
    let forced = "--mca coll_tuned_bcast_algorithm 3 --mca coll_tuned_bcast_algorithm_segmentsize 1024";
    let text = format!("mpirun -np 4 -N 1 --mca coll_tuned_use_dynamic_rules 1 {forced} osu_bcast\n{table}");
    // Four segments pass three links, after a barrier with two messages for each of three ranks.
    assert_eq!(cells(&text, "", "algorithm segment messages"), "pipeline 1024 18");
    validate(&text, " --algorithm binomial").fails(2, &["pipeline", "--algorithm binomial"]);
    assert_eq!(cells(&text.replace("rules 1", "rules 0"), "", "algorithm segment"), "default -");
}

#[test]
fn netpipe_prints_in_the_units_of_its_version() {
    let text = "  0:     1 bytes 1000 times -->  4.00 Mbps in 0.000002000 sec
  1:       8  B   24999 times -->  37.165 Mbps  in  215.250 nsecs
  2:  16.384 KB    1000 times -->  21.845 Gbps  in    6.000 usecs
  3:   8.000 MB      10 times -->  21.333 Gbps  in    3.000 msecs
  4:   9.000 MB      10 times -->  21.333 Gbps  in    3.000 msecs   2 failures
";
    assert_eq!(cells(text, "@2x1", "bytes value"), "1 2, 8 0.2153, 16384 6, 8000000 3000");
}

#[test]
fn netpipe_says_its_hosts_and_its_mode() {
    let on = |second| format!("0: n1\n1: {second}\nNow starting the main loop\n{NETPIPE}");
    assert_eq!(cells(&on("n2"), "", "nodes"), "2");
    validate(&on("n1"), "@2x1").fails(2, &["contradicts"]);
    for mode in ["Passing data in both directions simultaneously.", "Streaming in one direction only."] {
        validate(&format!("{mode}\n{NETPIPE}"), "@2x1").fails(2, &["NetPIPE", "left out"]);
    }
}

#[test]
fn bandwidth_test_sums_its_devices() {
    let text = " Host to Device Bandwidth, 4 Device(s)\n PINNED Memory Transfers\n Transfer Size (Bytes) Bandwidth(GB/s)\n 32000000 100.0
bandwidthTest-D2H-Pinned, Bandwidth = 50.0 GB/s, Time = 0.00064 s, Size = 32000000 bytes, NumDevsUsed = 2\n";
    assert_eq!(cells(text, "", "value"), "25000, 25000");
    validate(text, " --buffer pageable").fails(2, &["pinned", "--buffer pageable"]);
}

#[test]
fn reprompi_says_its_datatype_and_its_barrier() {
    let text = "#@datatype_size_bytes=8\n#@nprocs=4\n#@procsync=MPI_Barrier\ntest nrep count runtime_sec\nMPI_Allreduce 0 2 9e-6\n";
    assert_eq!(cells(text, "@4x1", "bytes element role"), "16 8 fit");
    assert_eq!(cells(&text.replace("MPI_Barrier", "None"), "@4x1", "role"), "context");
}
