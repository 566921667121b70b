//! Benchmarks, and `hopsim schedule`, `guidelines` and `tune`.

use std::fs::read_to_string;

use serde_json::json as value;

use crate::support::{Scratch, assert_close, hopsim, json, shared};

const MACHINE: &str = "{topology: {star: {nodes: 16}}, link: {bandwidth: 1GB/s, latency: 500ns}}";

#[test]
fn a_schedule_lists_what_the_benchmark_sends() {
    for algorithm in ["ring", "rabenseifner", "torus", "default"] {
        let words = format!("--machine angara-desmos --ranks 8 --size 4KiB --algorithm {algorithm}");
        let listed = json(&format!("schedule allreduce {words}"), &[]);
        let ran = json(&format!("run --benchmark allreduce {words}"), &[]);
        assert_eq!((&listed["messages"], &listed["bytes"]), (&ran["messages"], &ran["bytes"]));
    }
    let listed = json("schedule scatter --ranks 4 --size 8 --root 1 --rank 1 --algorithm binomial", &[]);
    let data = value!([{"bytes": {"start": 24, "end": 32}}, {"bytes": {"start": 0, "end": 8}}]);
    assert_eq!(listed["steps"][0]["sends"], value!([{"to": 3, "bytes": 16, "data": data}]));
    let text = hopsim("schedule allreduce --ranks 32 --size 128 --rank 5 --algorithm segmented_ring", &[])
        .succeeds();
    assert!(
        text.starts_with("allreduce of 128B on 32 ranks: ring (fell back from segmented-ring)"),
        "{text}"
    );
}

#[test]
fn benchmarks_finish_on_any_number_of_ranks_and_an_unpaired_rank_idles() {
    let scratch = Scratch::new();
    let machine = scratch.file("machine.yaml", MACHINE);
    for ranks in [1u64, 2, 3, 5, 6, 7, 12] {
        let rounds = u64::from(ranks.next_power_of_two().ilog2());
        for (name, least, messages) in [
            ("pingpong", 2, 2),
            ("pingping", 2, 2),
            ("bandwidth", 2, 65),
            ("bibandwidth", 2, 128),
            ("multi-bandwidth", 2, ranks / 2 * 65),
            ("multi-pingpong", 2, ranks / 2 * 2),
            ("sendrecv-ring", 1, ranks),
            ("dissemination", 1, ranks * rounds),
            ("ring-shift", 1, ranks * ranks),
            ("permutation", 1, ranks),
        ] {
            let line = format!("run --machine {{}} --benchmark {name} --ranks {ranks}");
            if ranks < least {
                hopsim(&line, &[&machine]).fails(2, &["at least 2 ranks"]);
            } else {
                assert_eq!(json(&line, &[&machine])["messages"], messages, "{line}");
            }
        }
    }
}

#[test]
fn a_figure_says_how_it_was_averaged_and_depends_on_the_barrier() {
    let scratch = Scratch::new();
    let machine = scratch.file("machine.yaml", "{topology: {star: {nodes: 8}}, link: {latency: 500ns}}");
    let line = "run --machine {} --benchmark bcast --algorithm binomial";
    let together = &json(line, &[&machine])["benchmark"];
    assert_close(&together["mean_over_ranks"], 1.5, 1e-9);
    assert_close(&together["slowest_rank"], 3.0, 1e-9);
    let osu = |barrier| {
        format!(
            "{line} --timing barrier-mean --iterations 5 --set machine.collectives.force.barrier.algorithm={barrier}"
        )
    };
    let [level, skewed] = ["recursive-doubling", "double-ring"]
        .map(|barrier| json(&osu(barrier), &[&machine])["benchmark"]["value"].clone());
    assert_ne!(level, skewed);
    let text = hopsim(&osu("double-ring"), &[&machine]).succeeds();
    assert!(text.contains("mean over ranks") && text.contains("double-ring"), "{text}");
}

#[test]
fn bad_arguments_are_refused() {
    for (line, word) in [
        ("schedule bcast --ranks 4 --algorithm ring", "choose from: default, linear, chain"),
        ("schedule broadcast --ranks 4", "bcast"),
        ("schedule bcast --ranks 4 --root 4", "no rank 4"),
        ("schedule bcast --ranks 0", "--ranks"),
        ("schedule bcast --ranks 4 --segment 8", "--algorithm"),
        ("schedule alltoall --ranks 100000", "--rank"),
        ("guidelines --machine angara-desmos", "--ranks"),
        ("guidelines --machine angara-desmos --ranks 1", "two ranks"),
        ("guidelines --machine angara-desmos --ranks 4,100000", "100000"),
        ("guidelines --machine angara-desmos --ranks 4 --collective barrier", "choose from: allgather"),
        ("guidelines --machine angara-desmos --ranks 4 --tolerance 0.05", "5%"),
        ("guidelines no-such-file.txt", "no-such-file.txt"),
        ("tune --machine angara-desmos --ranks 4 --size 0,8", "from 1"),
        ("tune --machine angara-desmos --ranks 4 -o no-such-folder/rules", "folder"),
    ] {
        hopsim(line, &[]).fails(2, &[word]);
    }
}

#[test]
fn a_bad_rule_is_found_and_tuned_away() {
    let scratch = Scratch::new();
    let machine = scratch.file("machine.yaml", MACHINE);
    let (bad, good) = (scratch.file("bad.rules", "1\n7 1\n16 1\n0 3 0 0\n"), scratch.path("good.rules"));
    let words =
        "--machine {} --ranks 16 --collective bcast --size 16..1KiB --set machine.collectives.rules={}";
    let found = json(&format!("guidelines {words}"), &[&machine, &bad]);
    let worst =
        found["violations"].as_array().unwrap().iter().find(|violation| violation["wins"] == true).unwrap();
    assert_eq!(
        (&worst["collective"], &worst["bytes"], &worst["algorithm"]),
        (&value!("bcast"), &value!(16), &value!("pipeline"))
    );
    assert!(
        worst["guideline"].as_str().unwrap().starts_with("bcast <= ")
            && worst["slowdown"].as_f64() > Some(1.5)
    );

    hopsim(&format!("tune {words} -o {{}}"), &[&machine, &bad, &bad]).fails(2, &["is an input"]);
    let tuned = json(&format!("tune {words} -o {{}}"), &[&machine, &bad, &good]);
    assert!(tuned["mean_gain"].as_f64() > Some(2.0));
    assert_eq!(json(&format!("guidelines {words}"), &[&machine, &good])["violations"], value!([]));

    let broken = scratch.file("broken.rules", "1\n7 1\n16 1\n0 12 0 0\n");
    hopsim(&format!("guidelines {words}"), &[&machine, &broken])
        .fails(2, &["broken.rules:4", "9 scatter-ring"]);
}

#[test]
fn every_output_is_written() {
    let scratch = Scratch::new();
    let files = ["rows.csv", "map.svg", "report.html"].map(|name| scratch.path(name));
    for (line, header, title) in [
        (
            "guidelines --ranks 4,6 --size 8,64KiB",
            "guideline,collective,ranks,bytes,slowdown",
            "Mock-ups on 6 ranks",
        ),
        ("tune --ranks 4,6 --size 8,64KiB", "collective,ranks,bytes,algorithm,segment", "on 6 ranks"),
        ("schedule alltoall --ranks 6", "rank,step,copy,from,to", "alltoall of 1KiB on 6 ranks"),
    ] {
        let line = format!("{line} --machine angara-desmos --csv {{}} --plot {{}} --report {{}}");
        hopsim(&line, &files.each_ref().map(|file| &**file)).succeeds();
        let [csv, svg, html] = files.each_ref().map(|file| read_to_string(file).unwrap());
        assert!(csv.starts_with(header) && csv.lines().count() > 30, "{csv}");
        assert!(svg.contains(title) && html.contains(title) && html.contains("<table"), "{line}");
    }
}

#[test]
fn noise_brings_the_rank_sum_test() {
    let line = "guidelines --machine angara-desmos --ranks 8 --collective alltoall --size 64,128 \
        --set machine.collectives.force.alltoall.algorithm=pairwise --set machine.noise.latency.mean=200ns";
    let found = json(line, &[]);
    assert_eq!(
        (&found["simulated"]["repetitions"], &found["rank_sum_test"]["significance"]),
        (&value!(10), &value!(0.05))
    );
    assert!(found["violations"][0]["p_value"].as_f64().unwrap() < 0.001);
    assert_eq!(found, json(line, &[]));
}

#[test]
#[ignore = "needs the shared folder"]
fn measurements_are_checked() {
    // The medians of 1000 and 10000 bytes are 10.5 and 30.3 us; no size is slower than the next.
    let found = json("guidelines {}", &[&shared("samples/benchmark-output/reprompi_allreduce_summary.txt")]);
    assert_eq!((&found["checks"], &found["violations"]), (&value!(8), &value!([])));
}
