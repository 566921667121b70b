//! Running the binary from the repository's root.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

/// What a run of the binary left behind.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The binary with the words of `line` as arguments. Each `{}` among them is the next of `paths`.
pub fn command(line: &str, paths: &[&Path]) -> Command {
    let (mut command, mut paths) = (Command::new(env!("CARGO_BIN_EXE_hopsim")), paths.iter());
    for word in line.split_whitespace() {
        if word.contains("{}") {
            command.arg(word.replace("{}", paths.next().unwrap().to_str().unwrap()));
        } else {
            command.arg(word);
        }
    }
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

/// As [`command`], after a shell has set `limits`.
#[cfg(target_os = "linux")]
pub fn limited(limits: &str, line: &str, paths: &[&Path]) -> Command {
    let (inner, mut shell) = (command(line, paths), Command::new("sh"));
    shell
        .args(["-c", &format!("{limits}; exec \"$0\" \"$@\"")])
        .arg(inner.get_program())
        .args(inner.get_args());
    shell
}

pub fn hopsim(line: &str, paths: &[&Path]) -> Ran {
    Ran::of(command(line, paths))
}

/// What a command that succeeds prints with `--json`.
#[track_caller]
pub fn json(line: &str, paths: &[&Path]) -> Value {
    serde_json::from_str(&hopsim(&format!("{line} --json"), paths).succeeds()).unwrap()
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    pub fn of(mut command: Command) -> Ran {
        command.output().unwrap().into()
    }

    /// Its stdout.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// It exits with `code`, prints no result and says all of `words`.
    #[track_caller]
    pub fn fails(self, code: i32, words: &[&str]) {
        assert_eq!((self.code, &*self.stdout), (Some(code), ""), "{}", self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "no `{word}` in: {}", self.stderr);
        }
    }
}

/// A folder that is removed after the test.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }
}

/// A path in the folder of samples and reference results, which `HOPSIM_SHARED` names.
pub fn shared(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("HOPSIM_SHARED").expect("set HOPSIM_SHARED to the shared folder")).join(path)
}

#[track_caller]
pub fn assert_close(found: &Value, wanted: f64, tolerance: f64) {
    let found = found.as_f64().unwrap();
    assert!((found - wanted).abs() <= tolerance * wanted.abs(), "found {found}, wanted {wanted}");
}
