//! Compiles the recorder into a shared library for the crate to embed, since `cargo install` installs none.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn main() {
    println!("cargo::rerun-if-changed=recorder");
    let library = PathBuf::from(variable("OUT_DIR")).join("recorder.so");
    // Preloading needs a dynamic linker, and the wrappers need every argument to fill a 64-bit word.
    let supported = variable("CARGO_CFG_TARGET_OS") == "linux"
        && variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && variable("CARGO_CFG_TARGET_POINTER_WIDTH") == "64";
    if !supported {
        return fs::write(library, []).expect("cannot write to OUT_DIR");
    }
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["recorder/lib.rs", "--crate-name=recorder", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Cstrip=symbols", "--target", &variable("TARGET")]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.arg("-o").arg(library).status().expect("cannot run rustc");
    assert!(status.success(), "the recorder did not compile");
}
