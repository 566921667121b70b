//! The results of hopsim as text, tables, figures and reports. Nothing here prints or writes a file.

pub mod table;

use hopsim_plots::{Figure, Report};
use hopsim_sim::Result;
use serde::Serialize;

use crate::table::Rows;

/// The version of hopsim.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A result in each of its forms. Only those that are asked for are made.
pub trait View {
    /// The fields of its JSON object.
    fn json(&self) -> impl Serialize;
    /// A short summary for people.
    fn text(&self) -> String;
    /// Its rows, for a CSV file or a data frame.
    fn rows(&self) -> Rows;
    /// Its main picture.
    fn figure(&self) -> Result<Figure>;
    /// A page with its tables and pictures.
    fn report(&self) -> Result<Report>;
}
