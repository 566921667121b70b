//! The results of hopsim as text, tables, figures and reports. Nothing here prints or writes a file.

pub mod machines;
pub mod run;
mod schedule;
pub mod schema;
pub mod study;
pub mod sweep;
pub mod table;
mod topology;
mod trace;
pub mod validation;

use hopsim_plots::{Figure, Report};
pub use hopsim_scenario::VERSION;
use hopsim_sim::Result;
use serde::Serialize;

use crate::table::Rows;

/// A result in each of its forms. Only those that are asked for are made.
pub trait View {
    /// The fields of its JSON object.
    fn json(&self) -> impl Serialize;
    /// Its whole JSON object, as the command line prints it: the versions, then those fields.
    fn versioned_json(&self) -> impl Serialize {
        hopsim_scenario::versioned(self.json())
    }
    /// What may make it mislead, to be shown beside any of its forms.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
    /// What was assumed, likewise, as far as its text does not say so.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
    /// A short summary for people.
    fn text(&self) -> String;
    /// Its rows, for a CSV file or a data frame.
    fn rows(&self) -> Rows;
    /// Its main picture.
    fn figure(&self) -> Result<Figure>;
    /// A page with its tables and pictures.
    fn report(&self) -> Result<Report>;
}
