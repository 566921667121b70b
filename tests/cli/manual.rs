//! The manual is true: its commands run, its links lead somewhere, and its generated page is current.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<PathBuf> {
    let in_folder = |folder| fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let all = [".", "docs", "docs/course"].into_iter().flat_map(in_folder);
    all.filter(|path| path.extension().is_some_and(|ending| ending == "md")).collect()
}

/// Runs a page's `hopsim` commands in order, in a folder that holds only the written-out examples and,
/// for a page that speaks of a clone, the validation sets.
fn run_page(page: &Path) -> usize {
    let text = fs::read_to_string(page).unwrap().replace("\\\n", "");
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let commands: Vec<_> = blocks.flat_map(str::lines).filter(|line| line.starts_with("hopsim ")).collect();
    let (scratch, binary) = (Scratch::new(), Path::new(env!("CARGO_BIN_EXE_hopsim")));
    hopsim("examples {}", &[&scratch.path("examples")]).succeeds();
    if text.contains("In a clone of the repository") {
        std::os::unix::fs::symlink(root().join("validation"), scratch.path("validation")).unwrap();
    }
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    for line in &commands {
        let output = Command::new("sh")
            .args(["-c", line])
            .current_dir(scratch.path(""))
            .env("PATH", &path)
            .output()
            .unwrap();
        let wanted = line.split_once("# exits with ").map_or(0, |(_, code)| code[..1].parse().unwrap());
        assert_eq!(
            output.status.code(),
            Some(wanted),
            "{}: {line}\n{}",
            page.display(),
            String::from_utf8_lossy(&output.stderr)
        );
    }
    commands.len()
}

#[test]
#[ignore = "takes a minute"]
fn the_commands_in_the_manual_run() {
    let ran: usize = pages().iter().map(|page| run_page(page)).sum();
    assert!(ran > 40, "only {ran} commands were found");
}

#[test]
fn the_commands_in_the_readme_and_the_tutorial_run() {
    assert!(run_page(&root().join("README.md")) + run_page(&root().join("docs/tutorial.md")) > 8);
}

#[test]
fn links_lead_to_files() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(page.parent().unwrap().join(target).exists(), "{}: {target}", page.display());
        }
    }
}

#[test]
fn the_key_reference_is_current() {
    let page = hopsim("schema --markdown", &[]).succeeds();
    assert!(page.contains("| `machine.mpi.eager_limit` | size | `unlimited` |"));
    assert!(
        page == fs::read_to_string(root().join("docs/keys.md")).unwrap(),
        "run: hopsim schema --markdown > docs/keys.md"
    );
}

#[test]
fn every_command_has_an_example_in_its_help_and_is_completed() {
    let (help, completions) = (hopsim("--help", &[]).succeeds(), hopsim("completions bash", &[]).succeeds());
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    for name in listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        assert!(
            hopsim(&format!("{name} --help"), &[]).succeeds().contains(&format!("hopsim {name}")),
            "{name}"
        );
        assert!(hopsim(&format!("{name} --help"), &[]).succeeds().contains("Example"), "{name}");
        assert!(completions.contains(&format!("hopsim,{name})")), "{name}");
    }
}
