//! Dynamic tasks.

use serde_json::Value;

use super::{IDEAL, MODELS, assert_traffic, attempt, figure, run, time};
use crate::support::{Scratch, assert_close};

fn from_file(scratch: &Scratch, text: impl AsRef<[u8]>) -> String {
    format!("tasks: {{path: '{}'}}", scratch.file("graph.tasks", text).display())
}

/// The least time on so many threads, and the most that a greedy schedule takes.
fn bounds(result: &Value, threads: u64) -> (f64, f64) {
    let (share, span) = (figure(result, "work") / threads as f64, figure(result, "span"));
    (share.max(span), share + span)
}

#[test]
fn work_and_span_are_those_of_the_tree() {
    let result = run("tasks: {tree: {count: 1023, split: even, join: 100us}}", 1, "");
    assert_close(&figure(&result, "work").into(), 1.023 + 0.0511, 1e-9);
    assert_close(&figure(&result, "span").into(), 0.010 + 0.0009, 1e-9);
    assert_close(&result["time_s"], 1.023 + 0.0511, 1e-9);
    assert_close(&figure(&result, "utilisation").into(), 1.0, 1e-9);
}

#[test]
fn an_ideal_network_comes_near_the_bounds() {
    for tree in ["split: even", "sigma: 1, join: 200us", "fanout: 8", "fanout: 3000", "fanout: 1"] {
        for (ranks, threads) in [(2, 1), (7, 1), (12, 4), (64, 1)] {
            let workload = format!("tasks: {{threads: {threads}, tree: {{count: 3000, {tree}}}}}");
            let result = run(&workload, ranks, IDEAL);
            let (least, greedy) = bounds(&result, ranks * threads);
            assert!(least <= time(&result) * (1.0 + 1e-9), "{workload} on {ranks}");
            assert!(time(&result) <= 1.01 * greedy, "{workload} on {ranks}: {} for {greedy}", time(&result));
            assert!(result["workload"].as_str().unwrap().starts_with("3000 "));
        }
    }
}

#[test]
fn a_slow_network_costs_time_in_every_model() {
    let workload = "tasks: {tree: {count: 500, cpu: 20us, input: 20kB, output: 20kB}}";
    for model in MODELS {
        let flags =
            format!("--model {model} --set machine.mpi.eager_limit=1KiB --set machine.mpi.progress=in-calls");
        let result = run(workload, 12, &flags);
        assert!(time(&result) > time(&run(workload, 12, IDEAL)));
        let payload = 2.0 * figure(&result, "migrations") * 20e3;
        let beyond_headers = result["bytes"].as_f64().unwrap() - 16.0 * result["messages"].as_f64().unwrap();
        // A task that moves twice still returns one value.
        assert!(payload / 2.0 < beyond_headers && beyond_headers <= payload);
    }
}

#[test]
fn idle_ranks_ask_once_and_the_end_takes_three_waves() {
    // Two random ranks and the lifelines 1, 2 and 4; rank 0 is busy until the end.
    let idle = 6 * 2 * (2 + 3) + 3 * 6;
    assert_traffic("tasks: {tree: {count: 1}}", 7, idle, 16 * idle);
    // Rank 1 is refused three times, gets a task, returns its value and is refused three times more.
    let scratch = Scratch::new();
    let pair = from_file(&scratch, "a cpu=1ms\nb parent=a cpu=5ms\nc parent=a cpu=1ms input=500 output=70\n");
    let messages = 2 * 3 + 2 + 2 * 3 + 3;
    assert_traffic(&pair, 2, messages, 16 * messages + 570);
}

#[test]
fn free_tasks_on_a_free_network_end() {
    for tree in ["cpu: 0ns", "cpu: 0ns, gpu: 0ns, fanout: 50"] {
        let result = run(
            &format!("tasks: {{tree: {{count: 2000, {tree}}}}}"),
            33,
            &format!("{IDEAL} --set limits.events=1000000"),
        );
        assert_eq!(time(&result), 0.0);
    }
}

#[test]
fn a_task_waits_for_the_values_that_it_needs() {
    let scratch = Scratch::new();
    let diamond =
        "a cpu=1ms\nb cpu=2ms needs=a\nc cpu=5ms needs=a\nc1 parent=c cpu=3ms\nd cpu=1ms needs=b,c\n";
    let result = run(&from_file(&scratch, diamond), 4, IDEAL);
    assert_close(&figure(&result, "span").into(), 10e-3, 1e-9);
    assert_close(&result["time_s"], 10e-3, 1e-9);
}

#[test]
fn a_task_takes_a_free_gpu_and_pays_for_its_copies() {
    let scratch = Scratch::new();
    let three = (0..3).map(|n| format!("t{n} cpu=50ms gpu=1ms input=2kB output=1kB\n")).collect::<String>();
    let flags = "--set machine.gpu.to_gpu.rate=1MB/s --set machine.gpu.to_host.rate=1MB/s";
    let two_gpus = run(&from_file(&scratch, &three), 1, flags);
    assert_eq!((figure(&two_gpus, "offloaded"), time(&two_gpus)), (2.0, 0.05));
    let three_gpus = run(&from_file(&scratch, &three), 1, &format!("{flags} --set machine.gpu.count=3"));
    assert_close(&three_gpus["time_s"], 4e-3, 1e-9);
}

#[test]
fn the_seed_decides_the_tree() {
    let span =
        |seed| figure(&run("tasks: {tree: {count: 300, sigma: 1}}", 3, &format!("--seed {seed}")), "span");
    assert_eq!(span(1), span(1));
    assert_ne!(span(1), span(2));
}

#[test]
fn a_file_reads_the_same_however_it_is_saved() {
    let (scratch, clean) = (Scratch::new(), "# two tasks\na cpu=1ms join=2ms\nb parent=a cpu=4ms\n");
    let wide: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let typed = "\u{feff}\r\n  A\tCPU=1ms  join=2ms # first\r\n\r\nb Parent=a cpu=4000 µs";
    for text in [clean.as_bytes(), &wide, typed.as_bytes()] {
        assert_close(&run(&from_file(&scratch, text), 1, "")["time_s"], 7e-3, 1e-9);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    let scratch = Scratch::new();
    for (line, word) in [
        ("b cpu=1ms parent=b", "no task `b` above"),
        ("b cpu=1ms needs=later", "no task `later` above"),
        ("b cpu=1ms parent=a needs=a", "another parent"),
        ("a cpu=1ms", "already"),
        ("b", "no CPU time"),
        ("b cpu=1", "no unit"),
        ("b cpu 1ms", "not a key with its value"),
        ("b cpu=1ms cpu=2ms", "twice"),
        ("b cpu=1ms ouput=8", "did you mean `output`"),
        ("b cpu=1ms input=unlimited", "more than"),
        ("b;cpu=1ms", "not a name"),
    ] {
        attempt(&from_file(&scratch, format!("a cpu=1ms\n{line}\n")), 2, "")
            .fails(2, &["graph.tasks:2", word]);
    }
    attempt(&from_file(&scratch, "# nothing\n"), 2, "").fails(2, &["no tasks"]);
}
