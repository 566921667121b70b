//! The versions that every JSON object states.

use serde::Serialize;

/// The version of hopsim.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The version of the JSON format. It rises when a field is removed or changes its meaning.
pub const FORMAT_VERSION: u32 = 1;

/// The object that `fields` serialises to, with `format_version` and `hopsim_version` in front.
pub fn versioned(fields: impl Serialize) -> impl Serialize {
    #[derive(Serialize)]
    struct Versioned<T> {
        format_version: u32,
        hopsim_version: &'static str,
        #[serde(flatten)]
        fields: T,
    }
    Versioned { format_version: FORMAT_VERSION, hopsim_version: VERSION, fields }
}
