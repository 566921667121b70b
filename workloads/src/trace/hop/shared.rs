//! The blocks that several ranks run, each of which is kept once.

use hopsim_sim::Result;

/// The most bytes of such blocks.
const MAX_BYTES: usize = 256 << 20;
/// The most blocks, counted once for each of their ranks.
const MAX_USES: usize = 1 << 24;

/// The text of the blocks. Each line follows its number in 8 bytes, and an empty line separates the blocks.
#[derive(Default)]
pub struct SharedBlocks {
    text: Vec<u8>,
    uses: usize,
}

impl SharedBlocks {
    /// Among a rank's own lines, a line with this number refers to a shared block. Its text is the block's
    /// offset.
    pub const REFERENCE: u64 = 0;

    /// Opens a block for `ranks` ranks on line `number`, and returns its offset.
    pub fn open(&mut self, number: u64, ranks: usize) -> Result<usize> {
        self.uses += ranks;
        if self.uses > MAX_USES {
            bail!("there are over {MAX_USES} shared blocks, counted for each of their ranks; join some");
        }
        self.push(number, &[]).map(|()| self.text.len())
    }

    pub fn push(&mut self, number: u64, line: &[u8]) -> Result<()> {
        if self.text.len() + line.len() > MAX_BYTES {
            bail!("the blocks that ranks share exceed 256 MiB; give each rank its own");
        }
        [&number.to_le_bytes(), line, b"\n"].iter().for_each(|part| self.text.extend_from_slice(part));
        Ok(())
    }

    /// The line at `offset` with its number, and the offset of the next. `None` at the end of a block.
    #[inline]
    pub fn line(&self, offset: usize) -> Option<(u64, &[u8], usize)> {
        let (number, rest) = self.text.get(offset..)?.split_first_chunk()?;
        let len = memchr::memchr(b'\n', rest).filter(|&len| len > 0)?;
        Some((u64::from_le_bytes(*number), &rest[..len], offset + number.len() + len + 1))
    }

    /// The share of all blocks that lies before `offset`.
    pub fn progress(&self, offset: usize) -> f64 {
        offset as f64 / self.text.len() as f64
    }
}
