//! Fabrics from files.

use std::path::Path;

use hopsim_topologies::{HostListParser, build_for_analysis, figures};
use tempfile::NamedTempFile;

use super::*;

pub fn file(text: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

pub fn from_path(path: &Path) -> Machine {
    machine(json!({"file": {"path": path}}))
}

#[track_caller]
pub fn read(text: impl AsRef<[u8]>) -> BuiltTopology {
    from_path(file(text).path()).network()
}

pub fn counts(network: &BuiltTopology) -> [u64; 4] {
    [
        network.fabric.nodes().into(),
        network.fabric.nics().into(),
        network.fabric.switches().into(),
        network.cables,
    ]
}

const DUMP: &str = r#"# Topology file
switchguid=0x1(1)
Switch	8 "S-01"		# "left" base port 0 lid 1 lmc 0
[1]	"H-0a"[1](a) 		# "n10 mlx5_0" lid 3 4xEDR
[2]	"H-0b"[1](b) 		# "n2 mlx5_0" lid 4 4xFDR
[3]	"S-02"[3]		# "right" lid 2 4xHDR
[8]	"H-0d"[1](d) 		# "Mellanox Technologies Aggregation Node" lid 6 4xEDR

Switch	8 "S-02"		# "right" base port 0 lid 2 lmc 0
[1]	"H-0c"[1](c) 		# "n2 mlx5_1" lid 5 4xEDR
[3]	"S-01"[3]		# "left" lid 1 2xHDR

Ca	1 "H-0a"		# "n10 mlx5_0"
[1](a) 	"S-01"[1]		# lid 3 lmc 0 "left" lid 1 4xEDR
Ca	1 "H-0c"		# "n2 mlx5_1"
[1](c) 	"S-02"[1]		# lid 5 lmc 0 "right" lid 2 4xEDR
Ca	1 "H-0b"		# "n2 mlx5_0"
[1](b) 	"S-01"[2]		# lid 4 lmc 0 "left" lid 1 4xFDR
Ca	1 "H-0d"		# "Mellanox Technologies Aggregation Node"
[1](d) 	"S-01"[8]		# lid 6 lmc 0 "left" lid 1 4xEDR
"#;

const PORTS: &str = "CA 3 1 0x0a 4x EDR - SW 1 1 0x01 ( 'n10 mlx5_0' - 'left' )
CA 4 1 0x0b 4x FDR - SW 1 2 0x01 ( 'n2 mlx5_0' - 'left' )
SW 2 1 0x02 4x EDR - CA 5 1 0x0c ( 'right' - 'n2 mlx5_1' )
SW 1 3 0x01 2x HDR - SW 2 3 0x02 ( 'left' - 'right' )
SW 2 3 0x02 2x HDR - SW 1 3 0x01 ( 'right' - 'left' )
SW 2 4 0x02 4x ???                 'right'
";

const SLURM: &str = "SwitchName=a Nodes=n[01-04]\nswitchname = b Nodes=n[05-07],\\\n  gpu1 # two kinds\nSwitchName=top Switches=a,b LinkSpeed=9\n";

#[test]
fn both_forms_of_ibnetdiscover_give_hosts_and_speeds() {
    for network in [read(DUMP), read(PORTS)] {
        assert_eq!(counts(&network), [2, 3, 2, 1]);
        assert_eq!(
            (&network.fabric.node_names[..], &network.fabric.switch_names[..]),
            (&["n2", "n10"].map(String::from)[..], &["left", "right"].map(String::from)[..])
        );
        let gigabits = |channel| (network.fabric.link(ChannelId(channel)).bandwidth.0 * 8e-8).round() / 10.0;
        assert_eq!([0, 1, 2, 6, 7].map(gigabits), [54.5, 100.0, 100.0, 100.0, 100.0]);
        assert!(network.notes[0].contains("3 adapters make 2 hosts"));
    }
    let ignoring = file(DUMP);
    let network = machine(json!({"file": {"path": ignoring.path(), "ignore_speeds": true}})).network();
    assert_eq!(network.fabric.common_link(), Some(LINK));
}

#[test]
fn slurm_needs_a_speed_and_takes_a_taper() {
    let conf = file(SLURM);
    let plain = from_path(conf.path());
    assert_eq!(counts(&plain.network()), [8, 8, 3, 2]);
    assert!(plain.network().notes.iter().any(|note| note.contains("for up to 4 nodes")));
    let unstated = TopologySpec { link_stated: false, ..plain.spec() };
    assert!(build(&unstated).err().unwrap().to_string().contains("give `machine.link.bandwidth`"));
    assert!(build_for_analysis(&unstated).is_ok());
    for (taper, cables) in [(1, 8), (2, 4)] {
        let tapered = machine(json!({"file": {"path": conf.path(), "taper": taper}}));
        assert_eq!(tapered.network().cables, cables);
        assert_close(tapered.permuted(|node| (node + 4) % 8).max, taper.into());
    }
    let blocks = file("BlockName=a Nodes=n[1-4]\nBlockName=b Nodes=n[5-8]\nBlockSizes=4\n");
    assert!(from_path(blocks.path()).refusal().contains("taper"));
    assert_eq!(
        counts(&machine(json!({"file": {"path": blocks.path(), "taper": 2}})).network()),
        [8, 8, 3, 4]
    );
}

#[test]
fn host_links_keep_their_own_latency_in_either_spelling() {
    for text in
        ["a s 1ns\nb s 5ns", "s b 5 ns\ns a 1ns 1 GB/s", "from,to,latency\nhosts,b,a\ns,a,1ns\nb,s,5ns"]
    {
        let fabric = read(text).fabric;
        for (from, to) in [(NicId(0), NicId(1)), (NicId(1), NicId(0))] {
            let delay =
                fabric.link(fabric.injection(from)).latency + fabric.link(fabric.ejection(to)).latency;
            assert_eq!(delay, Time::from_nanos(6));
        }
    }
}

#[test]
fn four_flows_share_the_link_between_unequal_groups() {
    let groups = file("hosts a[1-4] b[1-6]\na[1-4] left 50GB/s\nb[1-6] right 50GB/s\nleft right 10GB/s\n");
    let loads = from_path(groups.path()).permuted(|node| if node < 4 { node + 4 } else { node });
    assert_close(loads.ideal_throughput * 50.0, 2.5);
}

#[test]
fn an_imported_fat_tree_is_routed_without_collisions_or_escapes() {
    let spines =
        file("hosts n[0-15]\nn[0-3] l0\nn[4-7] l1\nn[8-11] l2\nn[12-15] l3\nl[0-3] s[0-1]\nl[0-3] s[0-1]\n");
    let imported = from_path(spines.path());
    (1..16).for_each(|shift| assert_close(imported.permuted(|node| (node + shift) % 16).max, 1.0));
    assert_eq!(figures(&imported.network()).bisection.cables, 8);
    let named = imported.failing(json!({"switches": ["s1"], "links": [["l0", "s0"]], "nodes": ["n7"]}));
    assert_eq!((named.network().cables, figures(&named.network()).unreachable_pairs), (7, 30));
}

#[test]
fn any_connected_graph_is_routed_without_deadlock() {
    for seed in 0..12 {
        let earlier = |switch: u64, salt| mix(seed, switch + salt) % switch;
        let cables = |switch| format!("s{switch} s{}\ns{switch} s{}\n", switch - 1, earlier(switch, 99));
        let graph = file((1..24).map(cables).collect::<String>());
        for routing in ["shortest-path", "up-down"] {
            let machine = from_path(graph.path()).routed(routing);
            assert!(machine.verdict().cycle.is_empty());
            assert!(
                flood(
                    &machine.network(),
                    [None, Some(1), Some(6)][seed as usize % 3],
                    &Destinations::Uniform
                )
                .is_ok()
            );
        }
        let shortest = from_path(graph.path());
        assert_close(shortest.uniform().mean_hops, figures(&shortest.network()).mean_hops);
    }
}

#[test]
fn a_damaged_grid_has_the_distances_of_what_is_left_of_it() {
    let corners = json!({"nodes": [0, 599], "switches": [29, 570], "links": [[40, 41]]});
    let mut cases = vec![mesh(&[30, 20]).failing(corners), torus(&[41]).failing(json!({"random_links": 2}))];
    for (seed, dims) in [&[25, 24][..], &[7, 1, 8, 9], &[2, 3, 4, 5]].into_iter().enumerate() {
        for links in [1, 12, 150] {
            let damage = json!({"random_links": links, "random_switches": seed, "nodes": [7], "seed": seed});
            cases.extend([torus(dims), mesh(dims)].map(|grid| grid.failing(damage.clone())));
        }
    }
    for machine in cases {
        let network = machine.network();
        let working = |id: &u32| !network.is_dead(ChannelId(*id));
        let hosts = Vec::from_iter((0..network.fabric.nics()).filter(working));
        let channels =
            network.fabric.switch_channels().filter(working).map(|id| network.fabric.channels()[id as usize]);
        let cables = channels.map(|channel| format!("s{} s{}\n", channel.from, channel.to));
        let text: String = hosts.iter().map(|n| format!("hosts n{n}\nn{n} s{n}\n")).chain(cables).collect();
        let (found, wanted) = (figures(&network), figures(&read(text)));
        let [all, left] =
            [network.fabric.nodes().into(), hosts.len() as u64].map(|nodes| nodes * (nodes - 1));
        assert_eq!((found.diameter, found.mean_hops), (wanted.diameter, wanted.mean_hops), "{machine:?}");
        assert_eq!(found.unreachable_pairs, wanted.unreachable_pairs + all - left);
    }
}

#[test]
fn files_saved_in_other_ways_read_alike() {
    for text in [DUMP, PORTS, SLURM, "h[1-3] s 10GB/s\ns t\nt u\nh4 u\n"] {
        let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let others = [format!("\u{feff}{text}"), text.replace('\n', "\r\n\r\n"), text.trim_end().to_owned()];
        for saved in others.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(counts(&read(saved)), counts(&read(text)));
        }
    }
}

#[test]
fn damaged_files_name_the_line() {
    let cases = [
        (&DUMP[..DUMP.find("Ca\t1 \"H-0b").unwrap()], ":5: H-0b has no record"),
        (&DUMP[..DUMP.find("\"[3]").unwrap()], ":6: the line is damaged"),
        (&DUMP.replace("\"S-01\"[3]", "\"S-01\"[4]"), ":11: port 3 of S-02 leads elsewhere on line 6"),
        (&PORTS[..70], ":2: the line is damaged"),
        ("SwitchName=a Node=n1", ":1: unknown key `Node`; did you mean `Nodes`?"),
        ("SwitchName=a Nodes=n1\nSwitchName=t Switches=a,b", ":2: switch `b` is not defined"),
        ("SwitchName=a Nodes=n1 Switches=a", "its own ancestor"),
        ("SwitchName=a Nodes=n[1-99999999999]", ":1: `n[1-99999999999]` makes too many names"),
        ("a s\nn[1-4096] s[1-1024]", ":2: `n[1-4096] s[1-1024]` makes too many cables"),
        ("SwitchName=a Nodes=n[4-1]", "is not a host list"),
        ("a s\nb 1GB/s", ":2: `1GB/s` stands where a second name belongs"),
        ("SwitchName= Nodes=n1", ":1: `SwitchName` has no value"),
        ("a s\nb s 100", ":2: `100` is neither a rate"),
        ("My cluster\na s\nb s", ":1: `My` and `cluster` are both hosts"),
        ("hosts a b\na s\nc s", ":1: host `b` has no cable"),
        ("", "has no hosts"),
        ("a\0b", "not plain text"),
        ("a;s;1,500ns", ":1: `1,500ns` has a comma"),
        (
            "a;s;12,5GB/s\nb;s;1.200ns",
            ":2: `1.200ns` is ambiguous in a table with decimal commas; write 1200ns or 1,20ns",
        ),
        ("from;to;latency (ns);speed (GB/s)\na;s;1.205\nb;s;9;2,5", ":2: `1.205` is ambiguous"),
        ("from;to;latency (ns)\na;s;1.200\nb;s;900", ":2: `1.200` is ambiguous in a table with semicolons"),
        ("a\ts\t1.200 ns\nb\ts\t2,5 us", ":1: `1.200` is ambiguous"),
        ("a,s,1,10GB/s", ":1: `1` is neither a rate"),
        ("from,to,bandwidth\na,s,fast", ":2: `fast` is neither a rate"),
        ("from,to,gbps\na,s,100", ":2: `100` is neither a rate"),
        ("from,to\nrack 1,s", ":2: `rack 1` has a space"),
        ("from,to,latency\n,s,1ns", ":2: the cell under `from` is empty"),
        ("a[1-3000000] s\nb[1-3000000] s", ":2: `b[1-3000000]` makes too many names"),
        (&format!("SwitchName=a Nodes={}[1-400000]", "n".repeat(200)), "take over 64 MiB"),
        (&format!("a s\n{}", "b".repeat(5 << 20)), ":2: the line is over 4 MiB"),
        (&format!("{} s", "b".repeat(1 << 20)), "bbb...bbb"),
        (&"\n".repeat((1 << 22) + 1), "over 4194304 lines"),
    ];
    for (text, expected) in cases {
        let refusal = from_path(file(text).path()).refusal();
        assert!(refusal.contains(expected), "{refusal} lacks {expected}");
    }
}

#[test]
fn an_edge_list_is_read_as_a_spreadsheet_saves_it() {
    let links = |text| {
        let network = read(text);
        (network.fabric.node_names.clone(), [0, 1].map(|nic| network.fabric.link(ChannelId(nic))))
    };
    for text in [
        "a;s;12.5GB/s;1.500us\nb;s;1GB/s",
        "a s 12.500GB/s 1.500us\nb s 1.000GB/s",
        "a;s;12,5GB/s;1,5us\rb\ts\t1 GB/s",
        "sep=;\nOur cables;;\n\nFrom;To;Bandwidth (GB/s);Latency [us]\na;s;12,5;1,5\n;;;\nb;s;1;",
        "latency,remark,to,,from,bandwidth\n1.5us,\"new, short\",s,,a,\"12,5 GB/s\"\n,,s,,b,1GB/s",
    ] {
        assert_eq!(links(text), links("a s 12.5GB/s 1.5us\nb s 1GB/s"), "{text}");
    }
}

#[test]
fn host_lists_expand_as_in_slurm() {
    let mut parser = HostListParser::default();
    let list = parser.parse("r[1-2]n[09-10,3]x,login").unwrap();
    assert_eq!(Vec::from_iter(list.names()).join(" "), "r1n09x r1n10x r1n3x r2n09x r2n10x r2n3x login");
    assert_eq!((list.count, parser.parse("n[8-4194304]").unwrap().count), (7, (1 << 22) - 7));
    assert!(parser.parse("m").is_err() && HostListParser::default().parse("n[1-3").is_err());
}

#[test]
fn a_misspelt_name_among_many_gets_the_right_one() {
    let many = file("n[001-500]-ib s");
    let refusal = from_path(many.path()).failing(json!({"nodes": ["n317ib"]})).refusal();
    assert!(refusal.contains("did you mean `n317-ib`?"), "{refusal}");
}

#[test]
fn names_stay_text_in_dot() {
    let mut dot = Vec::new();
    read(DUMP.replace("\"left\" base", "\"a\"];x\\\" base")).write_dot(&mut dot, None).unwrap();
    let dot = String::from_utf8(dot).unwrap();
    assert!(dot.contains(r#"[shape=box, label="a\"];x\\"];"#), "{dot}");
    assert_eq!(dot.matches(" -- ").count(), 4);
}

#[test]
#[ignore = "needs the shared folder"]
fn sample_fabrics_give_their_counts() {
    let folder = Path::new(&std::env::var_os("HOPSIM_SHARED").unwrap()).join("samples/fabrics");
    let table = std::fs::read_to_string(folder.join("COUNTS.tsv")).unwrap();
    for row in table.lines().skip(1).map(|row| row.split('\t').collect::<Vec<_>>()) {
        let machine = from_path(&folder.join(row[0]));
        let network = build_for_analysis(&machine.spec()).unwrap();
        let aggregation = network.notes.iter().find(|note| note.starts_with("aggregation nodes"));
        let left_out: u64 = aggregation.map_or(0, |note| note.rsplit(' ').next().unwrap().parse().unwrap());
        let [hosts, nics, switches, cables] = counts(&network);
        let expected = [1, 3, 4, 5, 6].map(|column| row[column].parse::<u64>().unwrap());
        assert_eq!(
            [hosts, switches, nics + left_out + cables, nics + left_out, cables],
            expected,
            "{}",
            row[0]
        );
        assert_eq!(figures(&network).unreachable_pairs == 0, row[7] == "1", "{}", row[0]);
        assert!(check_deadlock(&machine.spec(), &network, None).unwrap().cycle.is_empty());
        let pairs = (0..nics as u32).flat_map(|from| (0..nics as u32).map(move |to| (from, to)));
        assert!(row[7] != "1" || pairs.into_iter().all(|(from, to)| route(&network, from, to, 0).is_some()));
    }
}
