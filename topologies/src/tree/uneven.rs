//! The uplink to take in a fat-tree whose uplinks do not divide the ports below them.
//!
//! If each destination had one fixed way down, a leaf with 24 hosts and 16 uplinks would put two hosts on
//! half of its cables, and would carry no more than with 12 uplinks. So only the first 16 hosts have a fixed
//! cable. The other 8 use cables that depend on the source, and shift by 8 from one source subtree to the
//! next.

/// With up to this many subtrees, the shift follows the distance from source to destination round a ring of
/// all subtrees. Only distance 0, which sends nothing up, is then missing. With more subtrees a shorter cycle
/// is even enough.
const FEW_SUBTREES: u32 = 32;

/// Whether a fixed cable for each of a subtree's `nics` would load some of its `cables` more than needed.
pub(crate) fn is_uneven(nics: u64, cables: u64) -> bool {
    nics > cables && !nics.is_multiple_of(cables)
}

/// How the routes that leave a switch by its ports down are shared among its uplinks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UplinkShares {
    uplinks: u32,
    /// The number of ports down that have a fixed uplink, and the number of the others.
    fixed: u32,
    left_over: u32,
    /// Subtrees this far apart make the same choices.
    pub cycle: u32,
}

impl UplinkShares {
    /// For a switch with `ports` down and `uplinks`, on a level with so many `subtrees`.
    pub fn new(ports: u32, uplinks: u32, subtrees: u32) -> UplinkShares {
        let left_over = ports % uplinks;
        let comes_round =
            |&turns: &u32| (u64::from(turns) * u64::from(left_over)).is_multiple_of(uplinks.into());
        let cycle = match left_over > 0 && subtrees <= FEW_SUBTREES {
            true => subtrees,
            false => (1..uplinks).find(comes_round).unwrap_or(uplinks),
        };
        UplinkShares { uplinks, fixed: ports - left_over, left_over, cycle }
    }

    /// The uplink of a route from the subtree `from` that will go down `port` in the subtree `to`.
    #[inline]
    pub fn uplink(&self, from: u32, to: u32, port: u32) -> u32 {
        if port < self.fixed {
            return port % self.uplinks;
        }
        let turns = (to + self.cycle - from % self.cycle) % self.cycle;
        ((u64::from(turns) * u64::from(self.left_over) + u64::from(port)) % u64::from(self.uplinks)) as u32
    }
}
