//! The Intel MPI Benchmarks, release by release.

use super::{assert_warns, cells, validate};

const RATES: &str = "#bytes #repetitions Mbytes/sec Msg/sec\n8 1000 80.00 10000000\n";
const TIMES: &str = "#bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n64 40 2.00 4.00 3.00\n";
const LATENCY: &str = "#bytes #repetitions t[usec] Mbytes/sec\n8 1000 4.00 2.00\n";

/// The output of one test. `processes` is what follows `#processes =`.
fn output(release: &str, options: &str, test: &str, processes: &str, table: &str) -> String {
    format!(
        "#    Intel(R) MPI Benchmarks {release}, MPI-1 part\n\n# Calling sequence was:\n\n# IMB-MPI1 {options} {test}\n\n\
         #---------\n# Benchmarking {test}\n# #processes = {processes}\n#---------\n{table}"
    )
}

#[test]
fn the_window_is_that_of_the_release_or_the_option() {
    for (release, options, window) in [
        ("4.1", "", "64"),
        ("2019 Update 6", "", "64"),
        ("2021.1", "", "64"),
        ("2021.2", "", "256"),
        ("2021.10", "", "256"),
        ("2021.10", "-window_size 16", "16"),
    ] {
        assert_eq!(cells(&output(release, options, "Uniband", "2", RATES), "@2x1", "messages"), window);
    }
    let bare = format!("# Benchmarking Uniband\n# #processes = 2\n{RATES}");
    validate(&bare, "@2x1").fails(2, &["--window"]);
    assert_eq!(cells(&bare, "@2x1 --window 32", "messages"), "32");
}

#[test]
fn each_launch_has_its_own_options_and_command() {
    let first = output("2021.10", "-window_size 16", "Uniband", "2", RATES);
    let second = output("2019", "-npmin 2", "Uniband", "2", RATES);
    let text = format!("srun -N2 IMB-MPI1 -window_size 16\n{first}srun -N1 IMB-MPI1 -npmin 2\n{second}");
    assert_eq!(cells(&text, "", "nodes window"), "2 16, 1 64");
}

#[test]
fn biband_sums_both_directions_of_all_pairs() {
    let text = output("2021.10", "-npmin 4", "Biband", "4", RATES);
    assert_eq!(cells(&text, "@2x2", "benchmark value messages"), "multi-bibandwidth 80 1024");
    // Two windows of 256 MB share each 10 GB/s link. The last byte and the reply add 2 us each.
    let large = text.replace("8 1000 80.00", "1000000 1000 80.00");
    let predicted: f64 = cells(&large, "@2x2", "predicted").parse().unwrap();
    assert!((predicted - 1024.0 / (0.0512 + 4e-6)).abs() < 0.01, "{predicted}");
}

#[test]
fn the_gpu_build_says_its_buffers() {
    let text =
        |release, options| output(release, options, "PingPong", "2", LATENCY).replace("part", "part (GPU)");
    assert_eq!(cells(&text("2021.10", ""), "@2x1", "buffer"), "device");
    assert_eq!(cells(&text("2021.10", ""), "@2x1 --buffer device", "buffer"), "device");
    assert_eq!(cells(&text("2021.2", ""), "@2x1", "buffer"), "host");
    assert_eq!(cells(&text("2021.10", "-mem_alloc_type cpu"), "@2x1", "buffer"), "host");
    assert_eq!(cells(&text("2021.10", "-mem_alloc_type shared"), "@2x1", "role"), "context");
    validate(&text("2021.10", ""), "@2x1 --buffer host").fails(2, &["device", "--buffer host"]);
}

#[test]
fn the_listed_ranks_decide_the_nodes() {
    let listed =
        "2; rank order (rowwise):\n#     0    2\n#\n# ( 2 additional processes waiting in MPI_Barrier)";
    let text = output("2021.10", "-map 2x2", "PingPong", listed, LATENCY);
    assert_eq!(cells(&text, "@2x2 --mapping block", "nodes ranks_per_node"), "2 1");
    assert_eq!(cells(&text, "@2x2 --mapping cyclic", "nodes ranks_per_node"), "1 2");
    let all = output("2021.10", "-map 2x2", "Sendrecv", "4; rank order (rowwise):\n# 0 2\n# 1 3", TIMES);
    assert_eq!(cells(&all, "@2x2 --mapping block", "nodes ranks_per_node mapping"), "2 2 cyclic");
    validate(&all, "@2x2").fails(2, &["--mapping"]);
}

#[test]
fn the_first_ranks_need_not_fill_their_last_node() {
    let text =
        output("2021.10", "", "Allreduce", "8\n# ( 4 additional processes waiting in MPI_Barrier)", TIMES);
    assert_eq!(cells(&text, "@2x6 --mapping block", "nodes ranks_per_node ranks"), "2 6 8");
}

#[test]
fn reduce_scatter_counts_blocks_from_2019_update_1() {
    for (release, bytes) in
        [("2018 Update 1", "64"), ("2019", "64"), ("2019 Update 1", "1024"), ("2021.1", "1024")]
    {
        assert_eq!(cells(&output(release, "", "Reduce_scatter", "16", TIMES), "@16x1", "bytes"), bytes);
    }
}

#[test]
fn options_set_the_timing_and_the_datatype() {
    for (release, options, test, wanted) in [
        ("2021.10", "", "Bcast", "barrier-slowest-rank 1 fit"),
        ("2021.10", "-sync off -data_type int", "Bcast", "back-to-back 4 fit"),
        ("2021.10", "-red_data_type double", "Reduce", "barrier-slowest-rank 8 fit"),
        ("2021.10", "-root_shift on", "Reduce", "barrier-slowest-rank 4 context"),
        ("4.1", "", "Reduce", "back-to-back 4 context"),
        ("4.1", "-sync 1", "Allreduce", "barrier-slowest-rank 4 fit"),
    ] {
        assert_eq!(cells(&output(release, options, test, "4", TIMES), "@4x1", "timing element role"), wanted);
    }
}

#[test]
fn groups_and_sizes_that_were_given_up_are_named() {
    let text = output("2021.10", "-multi 0", "PingPong", "2", LATENCY)
        .replace("# #processes = 2", "# ( 2 groups of 2 processes each running simultaneous )");
    validate(&text, "@2x2").fails(2, &["several groups"]);
    let text = output("2021.10", "", "Alltoall", "4", TIMES) + "128 out-of-mem.; needed X= 2.1 GB\n";
    assert_warns(&text, "@4x1", "this row is left out");
}
