//! The progress bar, and stopping cleanly on Ctrl-C or after a time limit.

mod bar;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, mpsc};
use std::time::{Duration, Instant};

use hopsim_scenario::Observer;
use hopsim_sim::{Error, Progress, Result, Time};
use hopsim_views::table::count;

use self::bar::Bar;
pub use self::bar::busy;
use crate::output::{note, remark, warn};

/// Work that ends sooner shows no bar, and Ctrl-C simply ends it.
const QUIET: Duration = Duration::from_millis(200);
/// How long the work gets to stop by itself before the process exits. One solve over millions of
/// flows reports no progress, and so cannot be stopped otherwise.
const GRACE: Duration = Duration::from_secs(1);
const TIME_IS_UP: &str = "--time-limit was reached; raise it to finish";
const INTERRUPTED: &str = "it was interrupted";

/// Set by the handler of Ctrl-C.
static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn give_up(reason: &str) -> ! {
    remark(&format!("error: incomplete: {reason}"));
    std::process::exit(1)
}

/// Watches a command's work. The bar goes to stderr, and only on a terminal. A command has one of
/// these, since a process has one handler for Ctrl-C.
pub struct Monitor {
    started: Instant,
    limit: Option<Duration>,
    bar: Option<Bar>,
    handles_ctrl_c: Once,
    /// Dropping it ends the thread that exits the process when the time limit has passed.
    _alive: mpsc::Sender<()>,
}

impl Monitor {
    /// `limit` is in real time.
    pub fn new(limit: Option<Time>) -> Monitor {
        let limit = limit.map(|limit| Duration::from_secs_f64(limit.secs()));
        let (alive, ended) = mpsc::channel::<()>();
        if let Some(limit) = limit {
            std::thread::spawn(move || {
                if ended.recv_timeout(limit + GRACE) == Err(mpsc::RecvTimeoutError::Timeout) {
                    give_up(TIME_IS_UP);
                }
            });
        }
        Monitor {
            _alive: alive,
            started: Instant::now(),
            limit,
            bar: Bar::new("preparing"),
            handles_ctrl_c: Once::new(),
        }
    }

    /// Prints without breaking up the bar.
    fn above_bar(&self, print: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.print_above(print),
            None => print(),
        }
    }

    /// Shows that the share `done` of the work is finished, if that is known.
    fn show(&self, done: Option<f64>, message: impl FnOnce() -> String) {
        if self.started.elapsed() > QUIET {
            self.handles_ctrl_c.call_once(|| {
                _ = ctrlc::set_handler(|| {
                    WAS_INTERRUPTED.store(true, Ordering::Relaxed);
                    std::thread::sleep(GRACE);
                    give_up(INTERRUPTED);
                });
            });
        }
        if let Some(bar) = &self.bar {
            bar.show(done, message());
        }
    }
}

impl Observer for Monitor {
    fn progress(&self, progress: Progress) -> Result<()> {
        let message = || format!("{:.4} simulated, {} events", progress.now, count(progress.events));
        self.show(progress.done, message);
        self.simulating(progress)
    }

    fn advance(&self, done: f64, stage: &str) -> Result<()> {
        self.show(Some(done), || stage.to_owned());
        let stopped = || Error::unfinished(format!("incomplete: {INTERRUPTED}"));
        if WAS_INTERRUPTED.load(Ordering::Relaxed) { Err(stopped()) } else { Ok(()) }
    }

    fn simulating(&self, progress: Progress) -> Result<()> {
        match self.limit {
            _ if WAS_INTERRUPTED.load(Ordering::Relaxed) => Err(progress.stopped(INTERRUPTED)),
            Some(limit) if self.started.elapsed() > limit => Err(progress.stopped(TIME_IS_UP)),
            _ => Ok(()),
        }
    }

    fn warn(&self, warning: &str) {
        self.above_bar(|| warn(warning));
    }

    fn note(&self, text: &str) {
        self.above_bar(|| note(text));
    }
}
