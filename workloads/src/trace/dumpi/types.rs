//! The sizes of datatypes. A file's table has one size for each handle, but a handle may have been reused. So
//! the calls that build datatypes take precedence over the table.

use hopsim_sim::Result;
use rustc_hash::FxHashMap;

use super::file::Record;
use crate::trace::limits::checked_bytes;
use crate::trace::reader::UNKNOWN_SIZES;
use crate::trace::stream::Queue;

/// The predefined types on 64-bit machines, for those that a table leaves at 0.
const PREDEFINED: [u32; 28] =
    [0, 0, 1, 1, 1, 1, 4, 2, 2, 4, 4, 8, 8, 4, 8, 16, 8, 8, 8, 1, 0, 0, 8, 12, 12, 6, 8, 20];

#[derive(Default)]
pub struct Types {
    /// The sizes that the file lists.
    pub table: Vec<u32>,
    /// The sizes that the calls so far have given.
    built: FxHashMap<i64, u64>,
}

impl Types {
    #[inline]
    pub fn known(&self, datatype: i64) -> Option<u64> {
        let listed = self.table.get(datatype as usize).filter(|&&size| size > 0 && size <= i32::MAX as u32);
        match PREDEFINED.get(datatype as usize) {
            Some(usual) => Some((*listed.unwrap_or(usual)).into()),
            None => self.built.get(&datatype).copied().or(listed.map(|&size| size.into())),
        }
    }

    /// The size of a datatype. If it is unknown, this remarks on the loss and gives 0.
    #[inline]
    pub fn size(&self, datatype: i64, out: &mut Queue) -> u64 {
        self.known(datatype).unwrap_or_else(|| {
            out.lost(UNKNOWN_SIZES[1]);
            0
        })
    }

    #[inline]
    pub fn bytes(&self, count: i64, datatype: i64, out: &mut Queue) -> Result<u64> {
        if count == 0 { Ok(0) } else { checked_bytes(count, self.size(datatype, out)) }
    }

    /// Reads a call that makes, measures or frees a datatype.
    pub fn read(&mut self, record: &Record) {
        let get = |index| record.get(index);
        let times = |count: i64, datatype| self.known(datatype)?.checked_mul(u64::try_from(count).ok()?);
        let name = record.name().trim_start_matches("MPI_Type_").trim_start_matches("create_");
        let (datatype, size) = match name {
            "contiguous" => (get(2), times(get(0), get(1))),
            "vector" | "hvector" => (get(4), times(get(0) * get(1), get(3))),
            "indexed" | "hindexed" => (get(2), times(record.list(0).sum(), get(1))),
            "indexed_block" => (get(3), times(get(0) * get(1), get(2))),
            "struct" => {
                let mut blocks = record.list(0).zip(record.types(2));
                let add = |sum: u64, (count, datatype)| sum.checked_add(times(count, datatype)?);
                (get(1), blocks.try_fold(0, add))
            }
            "subarray" => {
                (get(3), record.list(1).try_fold(1, i64::checked_mul).and_then(|count| times(count, get(2))))
            }
            "resized" => (get(3), times(1, get(0))),
            "dup" => (get(1), times(1, get(0))),
            "size" => (get(0), u64::try_from(get(1)).ok()),
            "match_size" => (get(2), u64::try_from(get(1)).ok()),
            "darray" => (get(5), None),
            _ => (get(0), None),
        };
        match size {
            Some(size) => self.built.insert(datatype, size),
            None => self.built.remove(&datatype),
        };
    }
}
