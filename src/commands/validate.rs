//! `hopsim validate`.

use hopsim_sim::{Error, Result};

/// Not built yet
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<()> {
    Err(Error::input("this command is not built yet"))
}
