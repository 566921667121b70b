//! One fabric in each form that the InfiniBand tools print.

use super::imports::{counts, file, from_path, read};
use super::*;

/// Whether it is a switch, then its GUID, LID, port and description.
type End = (bool, u64, u32, u32, &'static str);
/// Its ends, then its speed as ibnetdiscover and as iblinkinfo write it.
type Cable = (End, End, &'static str, &'static str);

const VENDOR: &str = "MT4099 ConnectX3 Mellanox Technologies";

/// Two switches with one description. `a` and the first nameless host have an adapter with two ports.
fn cables() -> Vec<Cable> {
    let (left, right) = (|port| (true, 0x100, 1, port, "switch"), |port| (true, 0x200, 2, port, "switch"));
    let one_way = [
        (left(1), (false, 0x1000, 11, 1, "a mlx5_0"), "EDR", "25.78125 Gbps"),
        (right(1), (false, 0x1008, 12, 2, "a mlx5_0"), "HDR", "53.125 Gbps"),
        (left(2), (false, 0x2001, 13, 1, "b HCA-1"), "FDR10", "10.0 Gbps (FDR10)"),
        (right(2), (false, 0x3001, 14, 1, "b HCA-2"), "QDR", "10.0 Gbps"),
        (left(3), (false, 0x4001, 15, 1, VENDOR), "NDR", "106.25 Gbps"),
        (right(3), (false, 0x4002, 16, 2, VENDOR), "NDR", "106.25 Gbps"),
        (left(4), (false, 0x5002, 17, 2, VENDOR), "SDR", "2.5 Gbps"),
        (left(9), right(9), "EDR", "25.78125 Gbps"),
    ];
    let mut all = Vec::from_iter(
        one_way.into_iter().flat_map(|(a, b, name, rate)| [(a, b, name, rate), (b, a, name, rate)]),
    );
    all.sort();
    all
}

fn ports(cables: &[Cable]) -> String {
    let end = |(is_switch, guid, lid, port, _): End| {
        format!("{} {lid:5} {port:2} {guid:#018x}", if is_switch { "SW" } else { "CA" })
    };
    cables
        .iter()
        .map(|&(a, b, name, _)| format!("{} 4x {name} - {} ( '{}' - '{}' )\n", end(a), end(b), a.4, b.4))
        .collect()
}

fn iblinkinfo(cables: &[Cable], line_form: bool) -> String {
    let mut text = String::from("ibwarn: [7] a warning\n");
    for device in cables.chunk_by(|a, b| a.0.1 == b.0.1) {
        let (is_switch, guid, lid, _, name) = device[0].0;
        let (heading, start) = match (line_form, is_switch) {
            (true, _) => (String::new(), format!("{guid:#018x} \"{name:>30}\"")),
            (false, true) => (format!("Switch: {guid:#018x} {name}:\n"), "     ".into()),
            (false, false) => (format!("CA: {name}:\n"), format!("      {guid:#018x}")),
        };
        text += &heading;
        for &(own, (_, guid, peer, port, name), _, rate) in device {
            let guid = if line_form { format!("{guid:#018x} ") } else { String::new() };
            text += &format!("{start} {lid:6} {:4}[  ] ==( 4X {rate:>18} Active/  LinkUp)==>  ", own.3);
            text += &format!("{guid}{peer:6} {port:4}[  ] \"{name}\" ( Could be 12X)\n");
        }
        if is_switch {
            text += &format!(
                "{start} {lid:6}   36[  ] ==(                Down/ Polling)==>             [  ] \"\" ( )\n"
            );
        }
    }
    text
}

#[test]
fn every_form_puts_an_adapters_ports_together() {
    let (all, of_switches) = (cables(), Vec::from_iter(cables().into_iter().filter(|cable| cable.0.0)));
    for text in [ports(&all), iblinkinfo(&all, false), iblinkinfo(&all, true), iblinkinfo(&of_switches, true)]
    {
        let network = read(&text);
        assert_eq!(counts(&network), [4, 7, 2, 1], "{text}");
        assert_eq!(network.fabric.node_names, ["a", "b", "0x0000000000004001", "0x0000000000005002"]);
        let gigabits = |channel| (network.fabric.link(ChannelId(channel)).bandwidth.0 * 8e-9).round() as u32;
        assert_eq!([0, 1, 2, 3, 4, 5, 6, 14].map(gigabits), [100, 200, 40, 32, 400, 400, 8, 100], "{text}");
    }
    // With no GUIDs of adapters, nothing says that two nameless ports belong together.
    assert_eq!(counts(&read(iblinkinfo(&of_switches, false))), [5, 7, 2, 1]);
}

#[test]
fn two_adapters_may_be_cabled_back_to_back() {
    let (a, b) = ((false, 0x11, 1, 1, "a HCA-1"), (false, 0x21, 2, 1, "b HCA-1"));
    let cables = [(a, b, "HDR", "53.125 Gbps"), (b, a, "HDR", "53.125 Gbps")];
    let full = "Ca 1 \"H-1\" # \"a HCA-1\"\n[1](11) \"H-2\"[1] (21) # lid 1 lmc 0 \"b HCA-1\" lid 2 4xHDR\nCa 1 \"H-2\" # \"b HCA-1\"";
    for text in [ports(&cables), iblinkinfo(&cables, false), iblinkinfo(&cables, true), full.into()] {
        let fabric = read(text).fabric;
        assert_eq!((fabric.nodes(), fabric.real_switches(), fabric.joints()), (2, 0, 1));
        assert_eq!(fabric.link(ChannelId(0)).bandwidth, Rate(25e9));
    }
}

#[test]
fn a_part_of_iblinkinfos_output_is_refused() {
    for line_form in [false, true] {
        let whole = iblinkinfo(&cables(), line_form);
        let without_a_switch = Vec::from_iter(cables().into_iter().filter(|cable| cable.0.1 != 0x200));
        for (text, expected) in [
            (&*iblinkinfo(&without_a_switch, line_form), "`switch` has no lines of its own"),
            (&whole[..whole.rfind("==(").unwrap()], "damaged or cut short"),
            (&whole[..whole.rfind("switch\" (").unwrap()], "damaged or cut short"),
            (&whole.replace('\n', "\n> "), "without --diff"),
        ] {
            let refusal = from_path(file(text).path()).refusal();
            assert!(refusal.contains(expected), "{refusal} lacks {expected}");
        }
    }
}
