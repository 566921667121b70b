//! The HTML page, as text and in a browser.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use super::pictures::every_kind;
use super::{HOSTILE, gallery};
use crate::{Axis, Figure, Panels, Report, Table, Unit};

fn example(ranks: usize) -> Report {
    let row = |rank: usize| {
        let finish = Unit::Seconds.format(7e-3 + gallery::noise(rank) * 1e-3);
        vec![
            rank.to_string(),
            format!("node{:05}", rank / 4),
            finish,
            Unit::Percent.format(gallery::noise(rank + 9)),
        ]
    };
    Report::new(
        "Halo exchange on a torus",
        "The run takes 7.96 ms. Compute is the largest part of it.",
        "0.1.0",
    )
    .seed(42)
    .fact("Time", "7.96 ms")
    .fact("Ranks", &Unit::Count.format(ranks as f64))
    .fact("Limited by", "machine.link.bandwidth")
    .figure(gallery::breakdown())
    .figure(gallery::panels())
    .table(Table::new("Ranks", ["Rank", "Node", "Finish", "Waiting"], (0..ranks).map(row)))
    .note("The switches are ideal.")
    .configuration("machine:\n  topology:\n    torus: {dims: [8, 8, 8]}\nmodel: flow\n")
}

/// Adds hostile text in every place that takes text.
fn hostile() -> Report {
    let panels =
        Panels::new(HOSTILE, 2, every_kind(HOSTILE, &[1.0, 2.0], &Axis::linear(HOSTILE, Unit::Plain)));
    Report::new(HOSTILE, HOSTILE, HOSTILE)
        .fact(HOSTILE, HOSTILE)
        .figure(Figure::from(panels).noted(HOSTILE))
        .table(Table::new(HOSTILE, [HOSTILE], [vec![], vec![HOSTILE.to_owned(); 2]]))
        .note(HOSTILE)
        .configuration(HOSTILE)
}

#[test]
fn the_answer_comes_first_and_the_configuration_last() {
    let html = example(8).html().unwrap();
    let parts =
        ["The run takes", "<svg", "<table", "switches are ideal", "hopsim 0.1.0, seed 42", "model: flow"];
    assert!(parts.map(|part| html.find(part).unwrap()).is_sorted());
    assert!(!html.contains("Showing the first"));
}

#[test]
fn a_report_for_32768_ranks_is_under_5_mb() {
    let report = example(32_768)
        .figure(gallery::traffic(32_768, 150))
        .figure(gallery::torus(181))
        .figure(gallery::timeline(32_768, 12))
        .figure(gallery::timeline(64, 3000));
    let html = report.html().unwrap();
    assert!(html.len() < 5_000_000, "{} bytes", html.len());
    assert!(html.contains("Showing the first 500 of 32,768 rows."));
}

#[test]
fn users_text_stays_text() {
    let html = hostile().html().unwrap();
    assert!(!html.contains("<script") && !html.contains(['\0', '\u{1b}', '\u{202e}']));
    assert!(html.contains("&#60;script&#62;alert(&#34;x&#34;)"));
}

/// The document as Chromium has built it.
fn dom(report: &Report, name: &str) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("HOPSIM_GALLERY").map_or(scratch.path().to_owned(), Into::into);
    let page = folder.join(name);
    std::fs::write(&page, report.html().unwrap()).unwrap();
    // Chromium will not start its sandbox as root.
    let as_root = scratch.path().metadata().unwrap().uid() == 0;
    let output = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update", "--dump-dom"])
        .args(as_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", scratch.path().join("profile").display()))
        .arg(page)
        .output()
        .expect("chromium is on PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_builds_the_intended_document() {
    let page = dom(&example(600), "report.html");
    assert!(page.contains("<p id=\"answer\">The run takes 7.96 ms."));
    assert_eq!([page.matches("<svg ").count(), page.matches("<tr>").count()], [2, 501]);
    // Only an element that was parsed gets a closing tag in place of `/>`.
    assert!(page.contains("</polyline>") && page.contains("100×"));

    let page = dom(&hostile(), "hostile.html");
    let shown = "&lt;/text&gt;&lt;script&gt;alert(\"x\")&lt;/script&gt; &amp; 'a' \u{fffd}\u{fffd}\u{fffd}";
    for tag in ["h1", "p", "dt", "dd", "h3", "th", "td", "li", "pre"] {
        assert!(page.contains(&format!("{shown}</{tag}>")), "{tag}");
    }
    assert!(page.contains(&format!("{shown}\n</text>")));
    assert_eq!(page.matches("</script>").count(), 0);
}
