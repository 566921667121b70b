//! A rank's file. Lines are buffered, and can be amended after they have been written.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

const BUFFER: usize = 256 << 10;

/// A failed test or probe is written only after this much compute. That is often enough to show when MPI
/// could make progress.
const POLL_INTERVAL: Duration = Duration::from_micros(50);

pub struct Log {
    /// `None` after a write has failed. The program goes on, and the trace is left without its end.
    file: Option<File>,
    buffer: Vec<u8>,
    /// How many bytes lie before the buffer in the file.
    flushed: u64,
    /// When the program last got control back.
    resumed: Instant,
    /// The compute that has not been written yet.
    computed: Duration,
    /// What reading the clock adds to each interval.
    clock_cost: Duration,
}

/// Prints a warning. Unlike `eprintln!`, it never panics.
pub fn warn(problem: &str) {
    let _ = writeln!(io::stderr(), "hopsim recorder: {problem}");
}

impl Log {
    pub fn create(folder: &Path, rank: i32, ranks: i32) -> io::Result<Log> {
        let file = File::create_new(folder.join(format!("rank-{rank:05}.hop")))?;
        let header = format!("hopsim-trace 1\nranks {ranks}\nrecorded\nrank {rank}\ninit\n");
        let clock_cost = (0..100).map(|_| Instant::now().elapsed()).min().unwrap_or_default();
        let (resumed, computed) = (Instant::now(), Duration::ZERO);
        let mut log =
            Log { file: Some(file), buffer: header.into(), flushed: 0, resumed, computed, clock_cost };
        log.flush();
        Ok(log)
    }

    /// The program stopped computing at `time`.
    pub fn enter(&mut self, time: Instant) {
        self.computed += time.saturating_duration_since(self.resumed).saturating_sub(self.clock_cost);
    }

    /// Whether the last call that was recorded had yet to return at `time`.
    pub fn was_in_call(&self, time: Instant) -> bool {
        time < self.resumed
    }

    /// Notes that the program gets control back. The clock is read last, so that the recorder's own time does
    /// not count as compute.
    pub fn leave(&mut self) {
        if self.buffer.len() >= BUFFER {
            self.flush();
        }
        self.resumed = Instant::now();
    }

    /// Starts a statement, after the compute that led up to it, and gives its offset.
    pub fn begin(&mut self, statement: &str) -> u64 {
        let nanos = std::mem::take(&mut self.computed).as_nanos() as u64;
        if nanos > 0 {
            self.number("compute ", nanos).text("ns\n");
        }
        let offset = self.flushed + self.buffer.len() as u64;
        self.text(statement);
        offset
    }

    pub fn line(&mut self, statement: &str) {
        self.begin(statement);
        self.text("\n");
    }

    pub fn poll(&mut self) {
        if self.computed >= POLL_INTERVAL {
            self.line("poll");
        }
    }

    pub fn text(&mut self, text: &str) -> &mut Log {
        self.buffer.extend_from_slice(text.as_bytes());
        self
    }

    pub fn number(&mut self, before: &str, number: u64) -> &mut Log {
        let _ = write!(self.text(before).buffer, "{number}");
        self
    }

    /// Overwrites part of an earlier line. Only whole lines are flushed, so the part is either all in the
    /// buffer or all in the file.
    pub fn amend(&mut self, offset: u64, text: &str) {
        match offset.checked_sub(self.flushed) {
            Some(start) => self.buffer[start as usize..][..text.len()].copy_from_slice(text.as_bytes()),
            None => self.write(offset, text.as_bytes()),
        }
    }

    pub fn flush(&mut self) {
        let mut buffer = std::mem::take(&mut self.buffer);
        self.write(self.flushed, &buffer);
        self.flushed += buffer.len() as u64;
        buffer.clear();
        self.buffer = buffer;
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) {
        if let Some(Err(error)) = self.file.as_ref().map(|file| file.write_all_at(bytes, offset)) {
            warn(&format!("cannot write the trace, which stays incomplete: {error}"));
            self.file = None;
        }
    }
}
