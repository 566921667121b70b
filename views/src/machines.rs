//! The list of preset machines.

use hopsim_scenario::catalogue::Catalogue;

use crate::table::Rows;

/// A line for each preset, with its name and description.
pub fn text(catalogue: &Catalogue) -> String {
    Rows::facts(catalogue.machines.iter().map(|machine| (machine.name, &machine.description))).text()
}
