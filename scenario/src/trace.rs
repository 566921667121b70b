//! What a trace holds, its conversion, and recording one: the commands under `hopsim trace`.
//!
//! ```
//! use hopsim_scenario::trace::{self, Options};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("pair.goal");
//! let text = "num_ranks 2\nrank 0 {\na: send 8b to 1 tag 0\n}\nrank 1 {\na: recv 8b from 0 tag 0\n}\n";
//! std::fs::write(&path, text)?;
//! let summary = trace::info(&Options { path, ..Options::default() })?;
//! assert_eq!((summary.info.ranks, summary.info.p2p_bytes), (2, 8));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use hopsim_files::Durability;
use hopsim_sim::{Error, Place, Result};
use hopsim_workloads::trace;
pub use hopsim_workloads::trace::{Dialect, Info, Options};
use serde::Serialize;

/// What the trace at some path holds. In JSON it is its [`Info`].
#[derive(Clone, Debug, Serialize)]
pub struct TraceSummary {
    /// The counts.
    #[serde(flatten)]
    pub info: Info,
    /// The trace's folder or main file.
    #[serde(skip)]
    pub path: PathBuf,
}

/// Reads a whole trace and counts what it holds.
pub fn info(options: &Options) -> Result<TraceSummary> {
    Ok(TraceSummary { info: trace::info(options)?, path: options.path.clone() })
}

/// Writes a trace to `output` in hopsim's own format, whole or not at all, and gzipped if the name
/// ends in `.gz`.
pub fn convert(options: &Options, output: &Path) -> Result<TraceSummary> {
    let mut converted = Ok(Info::default());
    let written = hopsim_files::write_file(output, Durability::Synced, |out| {
        converted = trace::convert(options, out, output);
        // Any error keeps the file from being replaced. The conversion's own is the one that is reported.
        converted.as_ref().map(drop).map_err(|_| io::ErrorKind::Other.into())
    });
    let info = converted.map_err(|error| error.at(Place::File(output.to_owned())))?;
    written.map_err(|cause| Error::io(output, "cannot be written", cause))?;
    Ok(TraceSummary { info, path: output.to_owned() })
}

/// Runs `command`, such as `mpirun -n 4 app`, and records its trace in `folder`, which must be new or
/// empty and visible to all nodes.
pub fn record(folder: &Path, command: &[OsString]) -> Result<TraceSummary> {
    Ok(TraceSummary { info: trace::record(folder, command)?, path: folder.to_owned() })
}
