//! The releases of Open MPI that can be followed, and what differs between them.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::Algorithm;

/// A release of Open MPI 4.1 or 5.0, the two series that share their fixed rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "Value", description = "", extend("type" = ["string", "number"]))]
pub struct Version {
    major: u32,
    /// `None` stands for the newest of the series.
    patch: Option<u32>,
}

impl Version {
    pub(super) const V4_1_4: Version = Version { major: 4, patch: Some(4) };
    pub(super) const V5_0: Version = Version { major: 5, patch: None };

    /// Whether this algorithm of alltoallv sends no message for an empty block. From the history of
    /// `coll_base_alltoallv.c`: the linear one does so since 4.1.6 and 5.0.0, the pairwise one since 5.0.3.
    pub(super) fn skips_empty_blocks(self, algorithm: Algorithm) -> bool {
        let first = if algorithm == Algorithm::Linear { (4, 6) } else { (5, 3) };
        (self.major, self.patch.unwrap_or(u32::MAX)) >= first
    }

    /// `4.1` or `5.0`.
    pub(super) fn series(self) -> &'static str {
        if self.major == 4 { "4.1" } else { "5.0" }
    }
}

impl FromStr for Version {
    type Err = String;
    fn from_str(text: &str) -> Result<Version, String> {
        let numbers: Result<Vec<u32>, _> = text.trim_start_matches('v').split('.').map(str::parse).collect();
        match numbers.unwrap_or_default()[..] {
            [major @ (4 | 5)] | [major @ 4, 1] | [major @ 5, 0] => Ok(Version { major, patch: None }),
            [major @ 4, 1, patch] | [major @ 5, 0, patch] => Ok(Version { major, patch: Some(patch) }),
            _ => Err("only Open MPI 4.1 and 5.0 are modelled; give one of those, or a release such as 5.0.3"
                .to_owned()),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.series())?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

/// Accepts a number or text, since YAML reads `5` and `4.1` as numbers and `4.1.4` as text.
impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Version, D::Error> {
        Value::deserialize(input)?.to_string().trim_matches('"').parse().map_err(D::Error::custom)
    }
}
