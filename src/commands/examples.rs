//! `hopsim examples`.

use std::path::{Path, PathBuf};
use std::{fs, io};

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

/// Hidden folders are left out: they hold the points of sweeps that were run before the build.
fn extract(folder: &Dir, root: &Path) -> io::Result<()> {
    if folder.path().file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
        return Ok(());
    }
    fs::create_dir_all(root.join(folder.path()))?;
    folder.files().try_for_each(|file| fs::write(root.join(file.path()), file.contents()))?;
    folder.dirs().try_for_each(|inner| extract(inner, root))
}

pub fn run(Args { folder }: Args) -> Result<()> {
    if folder.exists() {
        return Err(Error::file(&folder, "it exists already; name a new folder"));
    }
    // Written beside its final place and renamed, so that it is never seen half written.
    let write = || {
        let beside = tempfile::tempdir_in(folder.parent().unwrap_or(&folder).join("."))?;
        let whole = beside.path().join("examples");
        extract(&EXAMPLES, &whole)?;
        fs::rename(whole, &folder)
    };
    write().map_err(|cause| Error::io(&folder, "cannot be written", cause))?;
    let trace = folder.join("traces/lammps-melt-4");
    print(&format!("Try: hopsim run --machine angara-desmos --trace {}\n", trace.display()))
}
