//! What a machine is built from, and what that costs.

use hopsim_sim::{Error, Result};
use hopsim_topologies::BuiltTopology;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The price of each part, in any one currency. Each defaults to 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    /// A node.
    pub node: f64,
    /// A NIC with its cable.
    pub nic: f64,
    /// A switch or router, whatever its size.
    pub switch: f64,
    /// A switch's port that is in use.
    pub port: f64,
    /// A cable between switches.
    pub cable: f64,
}

/// The parts of a machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Parts {
    pub nodes: u32,
    pub nics: u32,
    pub switches: u32,
    /// Those between switches, dead ones included.
    pub cables: u64,
}

impl Parts {
    pub(crate) fn of(BuiltTopology { fabric, cables, dead_cables, .. }: &BuiltTopology) -> Parts {
        Parts {
            nodes: fabric.nodes(),
            nics: fabric.nics(),
            switches: fabric.real_switches(),
            cables: cables + dead_cables,
        }
    }
}

impl Prices {
    pub(super) fn check(&self) -> Result<()> {
        let all = [self.node, self.nic, self.switch, self.port, self.cable];
        if all.iter().all(|price| (0.0..=1e15).contains(price)) {
            return Ok(());
        }
        Err(Error::key("prices", "a price is out of range; give 0 to 1e15"))
    }

    pub(super) fn of(&self, parts: Parts) -> f64 {
        let (nics, cables) = (f64::from(parts.nics), parts.cables as f64);
        self.node * f64::from(parts.nodes)
            + self.nic * nics
            + self.switch * f64::from(parts.switches)
            + self.port * (nics + 2.0 * cables)
            + self.cable * cables
    }
}
