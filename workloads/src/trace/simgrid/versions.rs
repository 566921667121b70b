//! The collectives that SimGrid's tracer wrote differently in some versions, from 3.19 to 4.1.
//!
//! A trace names no version. The forms are those of `TIData::print` in `src/instr/instr_private.hpp`, as
//! called from `src/smpi/bindings/smpi_pmpi_coll.cpp`.

use hopsim_sim::Result;
use hopsim_sim::collective::Kind;

use super::action::size_of_type;
use super::scan::Line;
use super::{Action, SimGrid, dialect};
use crate::input::{NOT_WHOLE, lowercase};
use crate::trace::Dialect;

/// Whether a line of a trace of `n` ranks shows it to be older than SimGrid 3.29; `None` if it shows nothing.
pub fn is_before_3_29(line: &Line, n: usize) -> Option<bool> {
    let (len, mut buffer) = (line.words.len(), [0; 24]);
    match lowercase(line.name, &mut buffer) {
        _ if dialect::is_old_name(line.name) => Some(true),
        // A wait named process ids, which are one above the ranks.
        b"wait" if len == 3 && line.value(2) >= 0 => {
            let names = |id| line.value(0) == id || line.value(1) == id;
            (names(line.rank) != names(line.rank + 1) || names(0)).then(|| !names(line.rank) && !names(0))
        }
        b"isendrecv" => Some(false),
        b"scan" | b"exscan" if len == 4 => Some(true),
        b"gatherv" | b"scatterv" if len == n + 5 => Some(true),
        b"allgatherv" if len == n + 4 && n != 1 && n != 3 => Some(true),
        b"reducescatter"
            if len == n + 2 && line.value(0) == 1 && line.value(n) != 0 && line.ends_in_blank =>
        {
            Some(true)
        }
        _ => None,
    }
}

impl SimGrid {
    fn is_untagged(&mut self) -> Result<bool> {
        self.dialect
            .map_or_else(|| self.scan.is_untagged(&self.texts), |dialect| Ok(dialect == Dialect::Untagged))
    }

    /// If a line has an older or a shortened form, its kind and its arguments in the usual form.
    pub(super) fn usual_form(&mut self, kind: Kind, action: &Action) -> Result<Option<(Kind, Vec<i64>)>> {
        let (n, values) = (self.comms.ranks() as usize, action.values);
        let zeros = || vec![0; n];
        let is_old = |reader: &mut SimGrid| reader.scan.is_before_3_29(&reader.texts);
        let usual = match (kind, values) {
            // Since 3.28 a receive count of 0 is left out. Before 3.20, it was the datatype of bytes.
            (Kind::Gather | Kind::Scatter, [count, rest @ ..])
                if rest.len() == 3 && (0..n as i64).contains(&rest[0]) && !self.is_untagged()? =>
            {
                [&[*count, 0], rest].concat()
            }
            (Kind::Allgather | Kind::Alltoall, [0, send, recv]) => vec![0, 0, *send, *recv],
            // A reduce_scatter_block has as many zeros as its count, and up to 3.27 one more.
            (Kind::ReduceScatter, [list @ .., datatype])
                if list.iter().all(|&count| count == 0)
                    && (*datatype == -1 || size_of_type(*datatype).is_some()) =>
            {
                let count = list.len().saturating_sub(is_old(self)?.into());
                return Ok(Some((Kind::ReduceScatterBlock, vec![count as i64, 0, *datatype])));
            }
            // Before 3.29, a scan had the form of a message: a peer of -1 from 3.25, and a tag of 0 from 3.20.
            (Kind::Scan | Kind::Exscan, [-1, 0, count, datatype] | [0, count @ 1..=i64::MAX, datatype]) => {
                vec![*count, 0, *datatype]
            }
            (Kind::Scan | Kind::Exscan, [count, datatype])
                if size_of_type(*datatype).is_some() && self.is_untagged()? =>
            {
                vec![*count, 0, *datatype]
            }
            // Before 3.29, a list came after a factor of 1, and only the root had it.
            (Kind::Gatherv, [own, 1, rest @ ..]) if rest.len() == n + 3 => [&[*own], rest].concat(),
            (Kind::Scatterv, [1, rest @ ..]) if rest.len() == n + 4 => rest.to_vec(),
            (Kind::Gatherv, [own, 1, rest @ ..]) if rest.len() == 3 && is_old(self)? => {
                [&[*own], &zeros()[..], rest].concat()
            }
            (Kind::Scatterv, [1, rest @ ..]) if rest.len() == 4 && is_old(self)? => [&zeros(), rest].concat(),
            (Kind::Allgatherv, [own, 1, rest @ ..]) if rest.len() == n + 2 && is_old(self)? => {
                [&[*own], rest].concat()
            }
            (Kind::ReduceScatter, [1, list @ .., datatype]) if list.len() == n && is_old(self)? => {
                [list, &[0, *datatype]].concat()
            }
            _ => return Ok(None),
        };
        // A line with a word that is no whole number keeps its form, so that the error points at that word.
        Ok((!usual.contains(&NOT_WHOLE)).then_some((kind, usual)))
    }
}
