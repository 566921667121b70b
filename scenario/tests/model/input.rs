//! Scenario files as people write them, and what a wrong one is told.

use hopsim_scenario::{ErrorKind, Place, Placement, Platform, Scenario, ScenarioBuilder};
use hopsim_sim::{Rate, Size, Time};
use hopsim_topologies::Topology;
use serde_json::json;

const CLEAN: &str = "machine:
  topology: {star: {nodes: 4}}
  link:
    bandwidth: 10GB/s
    latency: 1.5us
  host_link: {bandwidth: 10GB/s, latency: 1.5us}
workload:
  benchmark: {name: pingpong, size: 1KiB}
";

fn read(bytes: &[u8]) -> Scenario {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("s.yaml"), bytes).unwrap();
    ScenarioBuilder::open(&folder.path().join("s.yaml")).unwrap().scenario().unwrap()
}

fn refusal(text: &str) -> String {
    let run = || {
        let merged = ScenarioBuilder::parse(text, "s.yaml".as_ref())?.merge()?;
        hopsim_scenario::check(&merged.scenario()?).map_err(|error| merged.locate(error))
    };
    let error = run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    error.to_string()
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let utf16: Vec<u8> =
        "\u{feff}".encode_utf16().chain(CLEAN.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(&utf16), read(CLEAN.as_bytes()));
    for variant in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace(' ', "\u{a0}"),
        CLEAN.replace(": ", ":\t"),
        format!("# A title\n---\n\n{}", CLEAN.replace('\n', "  \r\n\r\n").trim_end()),
        CLEAN
            .replace("1.5us", "1.5 µs")
            .replace("10GB/s", "80 Gbit/s")
            .replace("1KiB", "1024")
            .replace("pingpong", "PingPong"),
        CLEAN
            .replace("  link:", "  link: &cable")
            .replace("{bandwidth: 10GB/s, latency: 1.5us}", "{<<: *cable, latency: 1500ns}"),
    ] {
        assert_eq!(read(variant.as_bytes()), read(CLEAN.as_bytes()), "{variant}");
    }
}

#[test]
fn a_wrong_file_is_told_its_line_and_the_remedy() {
    for (from, to, words) in [
        (
            "    bandwidth:",
            "    bandwith:",
            "s.yaml:4: machine.link.bandwith: unknown key `bandwith`; did you mean `bandwidth`?",
        ),
        ("10GB/s\n", "100\n", "s.yaml:4: machine.link.bandwidth: `100` has no unit; write a rate such as"),
        ("10GB/s\n", "10gb/s\n", "10GB/s (bytes), 100Gb/s (bits)"),
        (" 10GB/s\n", "\n", "s.yaml:4: `machine.link.bandwidth` has no value"),
        ("10GB/s\n", "0GB/s\n", "out of range"),
        ("1.5us\n", "1,5us\n", "s.yaml:5: machine.link.latency: `1,5us` has a comma"),
        ("1.5us\n", "-1us\n", "is negative"),
        (
            "1.5us\n",
            "1.5us\n    latency: 2us\n",
            "s.yaml:6: invalid YAML: machine.link: `latency` is given twice",
        ),
        ("    latency", "\tlatency", "s.yaml:5: a tab indents this line"),
        (
            "{star: {nodes: 4}}",
            "{torus: {dims: 4}}",
            "s.yaml:2: machine.topology.torus.dims: found integer `4`; write a list",
        ),
        ("{star: {nodes: 4}}", "{tors: {dims: [4]}}", "did you mean `torus`?"),
        ("nodes: 4", "nodes: '4'", "without quotes"),
        ("nodes: 4", "nodes: 0", "s.yaml:2: machine.topology.star"),
        (
            "pingpong",
            "pinpong",
            "s.yaml:8: workload.benchmark.name: unknown benchmark `pinpong`; did you mean `pingpong`?",
        ),
        ("name: pingpong", "name: bcast, algorithm: binomal", "s.yaml:8: workload.benchmark.algorithm:"),
        ("1KiB", "64K", "write a size such as"),
        ("workload:", "ranks: 5\nworkload:", "s.yaml:7: ranks: 5 ranks do not fit on 4 nodes"),
        (
            "machine:",
            "machine:\n  base: sumit",
            "s.yaml:2: machine.base: unknown machine `sumit`; did you mean `summit`?",
        ),
    ] {
        let message = refusal(&CLEAN.replacen(from, to, 1));
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_key_is_found_in_lists_behind_merges_and_with_any_line_end() {
    let job = "- ranks: 2\n  workload: {benchmark: {name: bcast}}\n";
    for (text, words) in [
        (
            format!("machine: summit\njobs:\n{job}{}", job.replace("bcast", "bkast")),
            "s.yaml:6: jobs.1.workload",
        ),
        (format!("machine: summit\njobs:\n{job}- ranks: 2"), "s.yaml:5: jobs.1: `workload` is missing"),
        ("machine:\n link:\n  latency: 5\n  <<: {latency: 1us}".into(), "s.yaml:3: machine.link.latency"),
        ("machine:\n link:\n  bandwidth: 1GB/s\n  <<: {latency: 5}".into(), "s.yaml:4: machine.link.latency"),
        ("machine:\r\n\r\n link:\r  latency: 5".into(), "s.yaml:4: machine.link.latency"),
        (
            "seed: null\nmachine: {base: ~, link: , switch: null}".into(),
            "s.yaml:2: `machine.link` has no value",
        ),
    ] {
        assert!(refusal(&text).contains(words), "{}", refusal(&text));
    }
}

#[test]
fn an_anchor_that_is_given_twice_is_refused_but_text_is_no_anchor() {
    let text = "machine:\n link: {latency: &a 1us}\n host_link: {latency: &a 2us}\n \
                switch: {latency: &b 30us}\n nic: {latency: *a}";
    assert!(refusal(text).contains("s.yaml:3: the anchor `&a` is given twice"), "{}", refusal(text));
    for words in ["R&D &D, 6' [[ &D # &a, &a", &format!("'it''s: &a, &a {}'", "[".repeat(100))] {
        let text = CLEAN.replace("machine:", &format!("machine:\n  description: {words}"));
        assert!(read(text.as_bytes()).machine.description.is_some());
    }
}

#[test]
fn a_base_is_overridden_key_by_key_and_another_topology_drops_its_routing() {
    let text = "machine: {base: angara-desmos, link: {latency: 1us}}";
    let mut builder = ScenarioBuilder::parse(text, "s.yaml".as_ref()).unwrap();
    let machine = builder.assign("machine.topology.torus.dims=[4, 4]").unwrap().scenario().unwrap().machine;
    assert_eq!((machine.link.bandwidth, machine.link.latency), (Some(Rate(7.5e9)), Some(Time(1_000_000))));
    assert!(machine.routing.is_some());
    let machine = builder.assign("machine.topology.star.nodes=4").unwrap().scenario().unwrap().machine;
    assert!(matches!(machine.topology, Some(Topology::Star(_))) && machine.routing.is_none());
    assert_eq!(machine.packet.payload, Size(256));
}

#[test]
fn machine_files_are_found_beside_the_file_that_names_them() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    std::fs::create_dir(folder.path().join("machines")).unwrap();
    write("s.yaml", "machine: machines/a.yaml");
    write("machines/a.yaml", "base: b.yaml");
    write("machines/b.yaml", "link:\n  latency: 5");
    let error =
        || ScenarioBuilder::open(&folder.path().join("s.yaml")).unwrap().scenario().unwrap_err().to_string();
    assert!(error().contains("b.yaml:2: machine.link.latency"), "{}", error());
    write("machines/b.yaml", "base: a.yaml");
    assert!(error().contains("in a circle"), "{}", error());
}

#[test]
fn values_are_those_that_libyaml_gives() {
    let scalars = "~ null Null nULL true TRUE yes on 0 -0 +1 007 0x1F -0x1f 0o17 0b11 1_000 1. .5 1e3 1e999 -1.5E-3 \
                   inf nan 1:30 2001-01-01 18446744073709551615 '1' \"true\" '' \"\\u00e9\\t\" a#b";
    let tagged =
        ["!!str 5", "!!int '5'", "!!float 1", "!!bool \"true\"", "!!null ~", "!!binary aGk=", "!!str"];
    let layouts = [
        "[4, 4]# no space\n",
        "'a'# no space\n",
        "\n  - {a: 1,\n\tb: [\n\t\t2]}\n",
        "[1,\n2\n]\n",
        "|\n  &a &a\n  ' [\n",
        ">\n  no line break at the end",
        "\t!!map {1: a, ~: b, 'c d': [e: f], ? g : h}",
        "\n  a: 1 # a comment\u{2028}  b: 2\r  c: 3\r\n...\n",
        "\n  a: &a {x: 1, y: &y k}\n  b: &b {<<: *a, y: 2, z: 3}\n  c: {x: 0, <<: [*b, *a], *y : *a}",
    ];
    let brackets = format!("|\n  {}", "[".repeat(100));
    for text in scalars.split(' ').chain(tagged).chain(layouts).chain([&*brackets]) {
        let text = format!("sweep: {text}");
        let mut expected: serde_yaml::Value = serde_yaml::from_str(&text).unwrap();
        // It applies one level of merges at a time.
        (0..2).for_each(|_| expected.apply_merge().unwrap());
        let expected = match text.contains("!!map") {
            true => json!({"1": "a", "~": "b", "c d": [{"e": "f"}], "g": "h"}),
            false => json!(expected["sweep"]),
        };
        let merged = ScenarioBuilder::parse(&text, "s.yaml".as_ref()).unwrap().merge().unwrap();
        assert_eq!(merged.value["sweep"], expected, "{text}");
    }
}

#[test]
fn yaml_that_no_scenario_needs_is_refused_with_its_line() {
    for (text, words) in [
        ("ranks: !big 4", "a `!` tag is not allowed"),
        ("ranks: ! 4", "a `!` tag is not allowed"),
        ("ranks: !!int four", "`four` is no int"),
        ("rate_tolerance: .inf", "must be finite"),
        ("[a]: b", "cannot be a key"),
        ("limits: {<<: 4}", "`<<` merges maps only"),
        ("jobs: &a [*a]", "more than 64 deep"),
        ("jobs: *missing", "invalid YAML"),
        ("--- {ranks: 2}", "a second document"),
    ] {
        let message = refusal(&format!("seed: 1\n{text}"));
        assert!(message.starts_with("s.yaml:2: ") && message.contains(words), "{message}");
    }
}

#[test]
fn a_json_value_reads_like_its_file() {
    let keys: serde_json::Value = serde_yaml::from_str(CLEAN).unwrap();
    let scenario = |keys| ScenarioBuilder::from_value(&keys, "data".as_ref())?.scenario();
    assert_eq!(scenario(keys).unwrap(), read(CLEAN.as_bytes()));
    let placed = scenario(json!({"version": 1, "placement": {"hostfile": "hosts"}, "ranks": null})).unwrap();
    assert_eq!(placed.placement, Placement::Hostfile("data/hosts".into()));
    assert!(
        scenario(json!({"ranks": -1})).unwrap_err().to_string().starts_with("the scenario: ranks: found")
    );
    assert!(scenario(json!([])).is_err());
}

#[test]
fn every_kind_of_file_may_state_its_version_and_a_later_one_is_refused_first() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let files = [
        ("s.yaml", "workload: {benchmark: {name: pingpong}}\nVERSION\nmachine: other.yaml"),
        ("other.yaml", "machine:\n VERSION\n base: machine.yaml\nversion: 1"),
        ("machine.yaml", "base: base.yaml\nVERSION"),
        ("base.yaml", "base: summit\nVERSION"),
    ];
    let open = |odd: &str, version: &str| {
        for (name, text) in files {
            let line = if name == odd { version } else { "version: 1" };
            std::fs::write(path(name), text.replace("VERSION", line)).unwrap();
        }
        ScenarioBuilder::open(&path("s.yaml"))?.scenario()
    };
    let scenario = open("", "").unwrap();
    assert_eq!(hopsim_scenario::run(&scenario).unwrap().unused, []);
    for (name, _) in files {
        assert_eq!(open(name, "").unwrap(), scenario);
        let indent = if name == "other.yaml" { " " } else { "" };
        for (version, words) in [("2", "upgrade hopsim"), ("0", "`0`"), ("'1'", "`\"1\"`"), ("1.1", "`1.1`")]
        {
            let error = open(name, &format!("version: {version}\n{indent}future:")).unwrap_err();
            assert_eq!(error.place(), Some(&Place::Line(path(name), 2)));
            assert!(error.message().contains(words) && error.message().ends_with("`version: 1`"), "{error}");
        }
    }
    let error = ScenarioBuilder::default().set("version", 2, "an override").scenario().unwrap_err();
    assert!(error.to_string().starts_with("an override: version: 2 is newer"), "{error}");
}

#[test]
fn unused_node_names_are_mentioned_once() {
    let scenario = read(format!("{CLEAN}node_names: n[1-4]").as_bytes());
    let result = hopsim_scenario::run(&scenario).unwrap();
    assert_eq!(result.unused.last(), Some(&("node_names", "no placement names hosts").into()));
    assert_eq!(result.notes, [""; 0]);
    let remarks = scenario.remarks([&Platform::new(&scenario, None).unwrap()], &[]);
    assert_eq!(remarks.concat().matches("node_names").count(), 1);
}

#[test]
fn a_base_that_is_set_in_the_struct_is_not_ignored() {
    let mut scenario = read(CLEAN.as_bytes());
    scenario.machine.base = Some("summit".into());
    assert_eq!(hopsim_scenario::run(&scenario).unwrap_err().faulty_key(), Some("machine.base"));
}

#[test]
fn an_assignment_is_the_place_of_its_error() {
    let mut builder = ScenarioBuilder::default();
    let error = builder.assign("machine.nic.gap=5").unwrap().scenario().unwrap_err();
    assert_eq!(error.place(), Some(&"machine.nic.gap=5".into()));
    assert_eq!(builder.assign_from("ranks", "mine").unwrap_err().place(), Some(&"mine".into()));
}
