//! Dead and degraded parts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Parts that are dead or slow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Failures {}
