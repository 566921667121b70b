//! Finished points on disk, each in a file that is named after everything that decides it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use hopsim_sim::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::files_behind;

/// Names the folder of the files. Raise it when what they hold changes.
const FORMAT: &str = "v1";

/// A file's length and time of change.
type Stamp = Option<(u64, SystemTime)>;

/// A folder of saved points, which any number of sweeps and processes may share.
pub struct Store {
    folder: PathBuf,
    /// Tells builds of one version apart.
    program: Stamp,
    /// So that a trace is read once for all points, unless it changes meanwhile.
    digests: Mutex<HashMap<(PathBuf, Stamp), Option<u64>>>,
}

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

fn digest(path: &Path) -> io::Result<u64> {
    let (mut file, mut hasher) = (BufReader::with_capacity(1 << 20, File::open(path)?), DefaultHasher::new());
    loop {
        let bytes = file.fill_buf()?;
        if bytes.is_empty() {
            return Ok(hasher.finish());
        }
        hasher.write(bytes);
        let length = bytes.len();
        file.consume(length);
    }
}

impl Store {
    /// Opens the store in `folder`, and creates it if need be.
    pub fn open(folder: &Path) -> Result<Store> {
        let points = folder.join(FORMAT);
        fs::create_dir_all(&points)
            // This also finds out now whether points can be saved.
            .and_then(|()| fs::write(points.join(".gitignore"), "*\n"))
            .map_err(|cause| Store::failure(folder, &cause))?;
        let program = std::env::current_exe().ok().and_then(|path| stamp(&path));
        Ok(Store { folder: points, program, digests: Mutex::default() })
    }

    fn failure(folder: &Path, cause: &io::Error) -> Error {
        Error::file(
            folder,
            format!("points cannot be saved here: {cause}; choose another folder with `store=`"),
        )
    }

    /// Where its files are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The name for what follows from these keys, the contents of these files, and this program.
    pub(super) fn name(&self, keys: &Value, inputs: &[PathBuf]) -> String {
        let (files, mut hasher) = (files_behind(inputs), DefaultHasher::new());
        (env!("CARGO_PKG_VERSION"), self.program, keys.to_string()).hash(&mut hasher);
        let mut digests = self.digests.lock().unwrap_or_else(PoisonError::into_inner);
        for file in files {
            // Reading a pipe would take its contents away from the run.
            let read = || file.is_file().then(|| digest(&file).ok()).flatten();
            (&file, digests.entry((file.clone(), stamp(&file))).or_insert_with(read)).hash(&mut hasher);
        }
        format!("{:016x}.json", hasher.finish())
    }

    /// A file that is missing or damaged counts as not saved.
    pub(super) fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.folder.join(name)).ok()?).ok()
    }

    /// Saves whole or not at all.
    pub(super) fn save(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let write = || {
            // Created like any other file, so that it gets the usual permissions.
            let mut file = tempfile::Builder::new().make_in(&self.folder, |path| File::create_new(path))?;
            file.write_all(&serde_json::to_vec(value)?)?;
            file.persist(self.folder.join(name)).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|cause| Store::failure(&self.folder, &cause))
    }
}
