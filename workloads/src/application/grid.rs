//! Ranks as a Cartesian grid, numbered as the nodes of a torus are: rank = x + X * (y + Y * z).

use std::fmt;
use std::sync::Arc;

use hopsim_sim::{CommId, Rank, Result};

use crate::model::{Keys, checked_ranks};

/// A grid of up to three axes.
pub struct Grid {
    /// The ranks along each axis; 1 for an axis that the grid does not have.
    pub sizes: [u32; 3],
    pub axes: usize,
}

/// The factors of `ranks` that lie closest together, largest first, as `MPI_Dims_create` gives them.
fn balanced(ranks: u32, axes: usize) -> [u32; 3] {
    let divisors = |number: u32| (1..=number.isqrt()).filter(move |&divisor| number.is_multiple_of(divisor));
    let thirds = divisors(ranks).filter(|&z| axes == 3 || z == 1);
    let grids =
        thirds.flat_map(|z| divisors(ranks / z).filter(move |&y| y >= z).map(move |y| [ranks / z / y, y, z]));
    grids.min_by_key(|sizes| sizes.iter().sum::<u32>()).unwrap_or([ranks, 1, 1])
}

/// Sizes as people write them: `4x2x2`.
pub fn join_sizes(sizes: &[u32]) -> String {
    sizes.iter().map(u32::to_string).collect::<Vec<_>>().join("x")
}

/// How many of `total` items part `index` of `parts` holds. The first parts take the remainder, one item
/// each.
pub fn share(total: u32, parts: u32, index: u32) -> u64 {
    u64::from(total / parts + u32::from(index < total % parts))
}

impl Grid {
    /// The grid of `axes` axes that the key `grid` states, or else the most even one.
    pub fn new(keys: Keys, stated: Option<&[u32]>, axes: usize, ranks: u32) -> Result<Grid> {
        let usual = Grid { sizes: balanced(checked_ranks(ranks)?, axes), axes };
        let Some(stated) = stated else { return Ok(usual) };
        if stated.len() != axes {
            return keys.refuse("grid", format!("it has {} sizes; give {axes}", stated.len()));
        }
        let needed: u128 = stated.iter().map(|&size| u128::from(size)).product();
        if needed != ranks.into() {
            let problem =
                format!("a {} grid has {needed} ranks, but the run has {ranks}", join_sizes(stated));
            return keys
                .refuse("grid", format!("{problem}; change `ranks`, or leave the grid out to get {usual}"));
        }
        Ok(Grid { sizes: std::array::from_fn(|axis| stated.get(axis).copied().unwrap_or(1)), axes })
    }

    /// Refuses a problem that has fewer items than `least` along some axis. `key` also names the items.
    pub fn check_filled(&self, keys: Keys, key: &str, items: [u32; 3], least: [u32; 3]) -> Result<()> {
        if items.iter().zip(least).all(|(&items, least)| items >= least) {
            return Ok(());
        }
        let problem = format!("{} {key} leave some of {self} ranks with none", join_sizes(&items));
        keys.refuse(key, format!("{problem}; give at least {}", join_sizes(&least)))
    }

    /// The coordinates of a rank.
    pub fn position(&self, Rank(rank): Rank) -> [u32; 3] {
        let [x, y, _] = self.sizes;
        [rank % x, rank / x % y, rank / (x * y)]
    }

    /// The rank at `offset` from `position`. `None` if that is beyond the edge of a grid that is not
    /// periodic, or is the same rank.
    pub fn neighbour(&self, position: [u32; 3], offset: [i32; 3], periodic: bool) -> Option<Rank> {
        let mut there = position;
        for ((at, step), size) in there.iter_mut().zip(offset).zip(self.sizes) {
            *at = match at.checked_add_signed(step) {
                Some(inside) if inside < size => inside,
                _ if !periodic => return None,
                Some(_) => 0,
                None => size - 1,
            };
        }
        (there != position).then(|| Rank(there[0] + self.sizes[0] * (there[1] + self.sizes[1] * there[2])))
    }

    /// The neighbour along one axis, where `step` is 1 or -1.
    pub fn along(&self, position: [u32; 3], axis: usize, step: i32, periodic: bool) -> Option<Rank> {
        self.neighbour(position, std::array::from_fn(|other| if other == axis { step } else { 0 }), periodic)
    }

    /// In a grid of two axes, the communicator of the row or column that runs through `position` along
    /// `axis`. `None` if it has only one rank.
    pub fn line(&self, position: [u32; 3], axis: usize) -> Option<CommId> {
        (self.sizes[axis] > 1).then(|| CommId(1 + 2 * position[1 - axis] + axis as u32))
    }

    /// The members of a communicator from [`Grid::line`].
    pub fn members(&self, CommId(comm): CommId) -> Arc<[Rank]> {
        let ([width, height, _], across) = (self.sizes, (comm - 1) / 2);
        match (comm - 1) % 2 {
            0 => (0..width).map(|x| Rank(x + width * across)).collect(),
            _ => (0..height).map(|y| Rank(across + width * y)).collect(),
        }
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&join_sizes(&self.sizes[..self.axes]))
    }
}
