//! `hopsim examples`.

use std::path::PathBuf;

use hopsim_sim::{Error, Result};
use include_dir::{Dir, include_dir};

use crate::output::print;

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/examples");

/// Write the example scenarios, traces and labs into a new folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopsim examples")]
pub struct Args {
    /// The folder to create
    #[arg(default_value = "examples")]
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> Result<()> {
    if folder.exists() {
        return Err(Error::file(&folder, "it exists already; name a new folder"));
    }
    // Written beside its final place and renamed, so that it is never seen half written.
    let write = || {
        let beside = tempfile::tempdir_in(folder.parent().unwrap_or(&folder).join("."))?;
        let whole = beside.path().join("examples");
        std::fs::create_dir(&whole)?;
        EXAMPLES.extract(&whole)?;
        std::fs::rename(whole, &folder)
    };
    write().map_err(|cause| Error::file(&folder, format!("cannot be written: {cause}")))?;
    let trace = folder.join("traces/lammps-melt-4");
    print(&format!("Try: hopsim run --machine angara-desmos --trace {}\n", trace.display()))
}
