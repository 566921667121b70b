//! The files behind the paths that a scenario names.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use hopsim_topologies::included_files;
use hopsim_workloads::trace;

/// How deep a trace's folder is searched; OTF2 needs two levels.
const DEPTH: u32 = 3;

/// Every file that reading `paths` may read: a trace stands for all its files, and a Slurm
/// topology.conf also for those that it includes.
pub fn files_behind(paths: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    paths.iter().for_each(|path| gather(path, DEPTH, &mut files));
    files.extend(paths.iter().filter(|path| path.is_file()).flat_map(|path| included_files(path)));
    files
}

/// Hidden files are in no trace, and may be a sweep's store.
fn gather(path: &Path, depth: u32, files: &mut BTreeSet<PathBuf>) {
    for path in if path.is_file() { trace::inputs(path) } else { vec![path.to_owned()] } {
        match fs::read_dir(&path) {
            Ok(_) if depth == 0 => {}
            Ok(entries) => entries
                .flatten()
                .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
                .for_each(|entry| gather(&entry.path(), depth - 1, files)),
            Err(_) => _ = files.insert(path),
        }
    }
}
