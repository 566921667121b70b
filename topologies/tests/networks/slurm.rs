//! Slurm's `Include` and topology.yaml.

use hopsim_topologies::included_files;

use super::imports::{counts, file, from_path, read};
use super::*;

const YAML: &str = "---
- topology: racks
  block:
    block_sizes: [2]
    blocks:
      - block: b1
        nodes: n[1-2]
      - {block: b2, nodes: 'n[3-6]'}
- topology: cables # the real one
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: s[1-2]
      - switch: s1
        nodes: n[1-2]
      - switch: s2
        nodes: n3,n4
- topology: none
  flat: true
";

#[test]
fn a_topology_yaml_gives_its_default_or_the_one_named() {
    let network = read(YAML);
    assert_eq!(counts(&network), [4, 4, 3, 2]);
    assert!(network.notes[0].contains("`cables` was read"));
    assert_eq!(counts(&read(format!("\u{feff}{}", YAML.replace('\n', "\r\n")))), [4, 4, 3, 2]);
    let yaml = file(YAML);
    let named = |name| machine(json!({"file": {"path": yaml.path(), "name": name, "taper": 2}}));
    assert_eq!(counts(&named("racks").network()), [6, 6, 3, 3]);
    assert!(named("none").refusal().contains(":19: in this Slurm topology.yaml, `none` is flat"));
    assert!(named("rack").refusal().contains("did you mean `racks`?"));
    for (from, to, expected) in [
        ("s[1-2]", "s[1-3]", ":13: switch `s3` is not defined"),
        ("n3,n4", "n[4-3]", ":17: `n[4-3]` is not a host list"),
        ("nodes: n3", "node: n3", ":18: as Slurm's topology.yaml"),
        ("n3,n4", "*list", ":18: `*` is an alias"),
        ("n3,n4", &"[".repeat(100_000), ":18: too many brackets"),
        ("cluster_default: true", "cluster_default: false", "blocks say nothing of switches"),
    ] {
        let refusal = from_path(file(YAML.replace(from, to)).path()).refusal();
        assert!(refusal.contains(expected), "{refusal} lacks {expected}");
    }
}

#[test]
fn included_files_are_read_in_place() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    std::fs::create_dir(folder.path().join("racks")).unwrap();
    let main = write("main.conf", "# all racks\ninclude racks/a.conf\n");
    let a = write(
        "racks/a.conf",
        "SwitchName=a Nodes=n[1-2]\nINCLUDE b.conf # beside this one\nInclude top.conf",
    );
    let b = write("racks/b.conf", "SwitchName=b Nodes=m1");
    let top = write("top.conf", "SwitchName=top Switches=a,b");
    let network = from_path(&main).network();
    assert_eq!((counts(&network), &*network.fabric.node_names[2]), ([3, 3, 3, 2], "m1"));
    assert_eq!(included_files(&main), [a, b, top]);
    for (text, expected) in [
        ("\nInclude main.conf", "top.conf:2: `main.conf` is included twice, or in a loop"),
        ("Include ./top.conf", "in a loop"),
        ("Include gone.conf", "top.conf:1: there is no file"),
        ("Include %c.conf", "the cluster's name"),
        ("SwitchName=top Switches=c", "top.conf:1: switch `c` is not defined"),
        ("SwitchName=b", "top.conf:1: `b` is defined twice"),
    ] {
        write("top.conf", text);
        let refusal = from_path(&main).refusal();
        assert!(refusal.contains(expected), "{refusal} lacks {expected}");
    }
}
