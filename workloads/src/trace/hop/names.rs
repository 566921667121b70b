//! The communicators of a trace, by the names that its text gives them.

use std::sync::Arc;

use hopsim_sim::collective::Counts;
use hopsim_sim::{CommId, Result};
use rustc_hash::FxHashMap;

use super::arguments::rank_list;
use crate::input::{Words, quoted};
use crate::trace::comms::{Comms, Members};
use crate::trace::recent::RecentCache;

const USAGE: &str = "write `comm NAME RANKS`, such as `comm evens 0-6:2`; `world` is taken";

type SizeListKey = (u32, [Option<Vec<u8>>; 2], bool);

/// What a trace's text has defined so far.
pub struct Names {
    pub comms: Comms,
    by_name: FxHashMap<Vec<u8>, CommId>,
    /// Lists of members by their text. Every rank repeats that text, and so does every duplicate of a
    /// communicator.
    by_text: FxHashMap<Vec<u8>, Arc<Members>>,
    /// The members of all those lists together.
    listed: usize,
    /// Recent lists of sizes, by the number of members, the text of `send=` and `recv=`, and whether they are estimated.
    pub size_lists: RecentCache<SizeListKey, Result<Arc<Counts>>>,
}

/// The most members of all lists together: 64 lists of a million ranks. A range makes a long list out of a
/// few bytes, so the size of the file is no bound.
const MAX_LISTED: usize = 1 << 26;

impl Names {
    pub fn new(ranks: u32) -> Names {
        let (by_name, by_text, listed, size_lists) = Default::default();
        Names { comms: Comms::new(ranks), by_name, by_text, listed, size_lists }
    }

    /// Reads the rest of a line `comm NAME RANKS...`.
    pub fn define(&mut self, mut words: Words) -> Result<()> {
        let (Some(name), Some(_)) = (words.next(), words.clone().next()) else { bail!("{USAGE}") };
        ensure!(!name.eq_ignore_ascii_case(b"world"), "{USAGE}");
        let members = match self.by_text.get(words.0) {
            Some(members) => members.clone(),
            None => {
                let members = Arc::new(Members::new(rank_list(words, self.comms.ranks())?.into())?);
                self.listed += members.list.len();
                if self.listed > MAX_LISTED {
                    bail!("the communicators have over {MAX_LISTED} members together; define fewer");
                }
                self.by_text.entry(words.0.into()).or_insert(members).clone()
            }
        };
        match self.by_name.get(name).map(|&comm| self.comms.members(comm)) {
            Some(known) if Arc::ptr_eq(known, &members) || known.list == members.list => {}
            Some(_) => bail!("{} has other members elsewhere; use another name", quoted(name)),
            None => _ = self.by_name.insert(name.into(), self.comms.add(members)),
        }
        Ok(())
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Result<CommId> {
        match self.by_name.get(name) {
            Some(comm) => Ok(*comm),
            None if name.eq_ignore_ascii_case(b"world") => Ok(CommId::WORLD),
            None => bail!("no communicator is called {}; define it with `comm NAME RANKS`", quoted(name)),
        }
    }
}
