//! Command lines: whose options are whose, and which tables a command holds for.

use super::{assert_warns, cells, validate};

const BANDWIDTH: &str = "# OSU MPI Bandwidth Test v7.4\n8 11.10\n";
const ALLREDUCE: &str = "# OSU MPI Allreduce Latency Test v7.4\n8 11.10\n";

/// The layout of an allreduce that `launch` started.
#[track_caller]
fn layout(launch: &str, words: &str) -> String {
    cells(&format!("{launch} ./osu_allreduce\n{ALLREDUCE}"), words, "nodes ranks_per_node mapping")
}

#[test]
fn a_wrappers_options_are_not_the_launchers() {
    for launch in [
        "srun -N 2 -n 8 numactl -N 1 -m 0",
        "srun -N 2 -n 8 --exclusive bind -n 4",
        "srun -lN2 -n8 -u bind -n 4",
        "srun -p debug --mpi pmix -N2 -J 'a b' -n8 ./bind.sh -n 4",
        "srun --nodes=2 --ntasks 8 --of-a-plugin nice -n 10",
        "srun -N2 -n8 $WRAPPER -N 1",
        "srun $OPTIONS -N2 -n8",
        "mpirun -np 8 -N 4 numactl -N 1 nice -n 5",
        "mpirun --hostfile ./hosts --mca pml ucx -x A=b -np 8 -N 4 --oversubscribe bind -N 1",
        "mpiexec -genv A b -genv C=d -n 8 -ppn 4 -l bind -n 5",
    ] {
        assert_eq!(layout(launch, ""), "2 4 -", "{launch}");
    }
    assert_eq!(layout("srun -n 8 numactl -N 1", " --nodes 4"), "4 2 -");
}

#[test]
fn a_command_holds_until_another_comes() {
    for (line, windows) in [
        ("$ for i in 1 2 3; do srun -N2 -n2 osu_bw -W 8; done", "8, 8, 8"),
        ("for i in 1 2 3\ndo\n  srun osu_bw -W 8\ndone", "8, 8, 8"),
        ("$ srun osu_bw -W 8 && srun osu_bw -W 16;srun osu_bw", "8, 16, 64"),
        ("$ while true; do srun osu_bw -W 8 2>&1 | tee -W 3; srun osu_bw -W 16; done", "8, 16, 8"),
        ("(srun osu_bw -W 8) # not; srun osu_bw -W 4", "8, 8, 8"),
        ("srun -N2 bash -c 'export A=b; osu_bw -W 8'", "8, 8, 8"),
    ] {
        assert_eq!(cells(&format!("{line}\n{}", BANDWIDTH.repeat(3)), "@2x1", "window"), windows, "{line}");
    }
    for other in ["srun osu_bw", "$ ./osu_bw", "srun -N2 ./run.sh"] {
        let text = format!("srun osu_bw -W 8\n{BANDWIDTH}{other}\n{BANDWIDTH}");
        assert_eq!(cells(&text, "@2x1", "window"), "8, 64", "{other}");
    }
    for line in [
        "for i in 1 2; do srun -N2 -n2 osu_bw; srun -N2 -n2 osu_allreduce; done",
        "for b in osu_bw osu_allreduce; do srun -N2 -n2 $b; done",
    ] {
        let text = format!("{line}\n{BANDWIDTH}{ALLREDUCE}{BANDWIDTH}{ALLREDUCE}");
        assert_eq!(cells(&text, "", "nodes"), "2, 2, 2, 2");
    }
    let gpu = BANDWIDTH.replace("MPI", "MPI-CUDA").repeat(2);
    assert_eq!(
        cells(&format!("for i in 1 2; do srun -N2 osu_bw D D; done\n{gpu}"), "", "buffer"),
        "device, device"
    );
    let unclear = "for i in $I; do srun osu_bw -W 8; done; srun osu_bw -W 4";
    validate(&format!("{unclear}\n{}", BANDWIDTH.repeat(3)), "@2x1").fails(2, &["its own table"]);
}

#[test]
fn ranks_are_numbered_as_the_launcher_was_told() {
    assert_eq!(layout("mpirun -np 8 --map-by ppr:2:node --rank-by node", ""), "4 2 cyclic");
    assert_eq!(layout("mpirun -np 8 --map-by node --rank-by slot", "@4x2,block"), "4 2 -");
    assert_eq!(layout("mpirun -np 8 -ppn 1 -hosts a,b,c,d", ""), "4 2 cyclic");
    assert_eq!(layout("mpirun -np 8 -ppn 1 -f hosts", "@4x2"), "4 2 cyclic");
    assert_eq!(layout("mpirun -np 8 -ppn 1", ""), "8 1 -");
    let ran = |launch, words| validate(&format!("{launch} osu_allreduce\n{ALLREDUCE}"), words);
    ran("mpirun -np 8 -ppn 1 -hosts a,b,c,d", "@8x1").fails(2, &["contradicts"]);
    ran("mpirun -np 8 -N 1", "@4x2").fails(2, &["contradicts"]);
    ran("mpirun -np 8 -ppn 2 -hosts a,b", "").fails(2, &["neither in blocks nor in turn"]);
}

#[test]
fn ranks_that_do_not_divide_get_a_remedy_that_works() {
    let ran = |launch| validate(&format!("{launch} osu_allreduce\n{ALLREDUCE}"), "");
    ran("srun -N4 -n6 --ntasks-per-node=2").fails(2, &["a multiple of 4 ranks"]);
    ran("srun -N4 -n6").fails(2, &["a multiple of 4 ranks"]);
    ran("srun -N4 -n7").fails(2, &["add --ntasks-per-node=2"]);
    assert_eq!(layout("srun -N4 -n7 --ntasks-per-node=2", ""), "4 2 -");
    assert_eq!(layout("srun -N4 -n6 --ntasks-per-node=2 -m cyclic", ""), "4 2 cyclic");
}

#[test]
fn options_count_in_any_spelling() {
    for options in ["-cW 8", "-cW8", "--window 8", "--wind=8", "-W 4 -m 8:8 --validation -W 8"] {
        assert_eq!(cells(&format!("srun osu_bw {options}\n{BANDWIDTH}"), "@2x1", "window"), "8", "{options}");
    }
    for options in ["-fd cuda -Tmpi_int", "--accel cuda --ty=mpi_int"] {
        let text = format!("srun osu_allreduce {options}\n{ALLREDUCE}");
        assert_eq!(cells(&text, "@2x1", "buffer element"), "device 4");
    }
}

#[test]
fn a_root_that_moves_is_not_scored() {
    let text =
        |options| format!("srun -N4 -n4 osu_reduce {options}\n# OSU MPI Reduce Latency Test v7.4\n8 3.00\n");
    for options in ["-k rotate", "-fkROTATE", "--root-rank rotate", "--root=rotate"] {
        assert_eq!(cells(&text(options), "", "role"), "context");
        assert_warns(&text(options), "", "the root moved");
    }
    assert_eq!(cells(&text("-k fixed:2"), "", "role"), "fit");
}
