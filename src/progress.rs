//! The progress bar, and stopping cleanly on Ctrl-C or after a time limit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use hopsim_sim::{Progress, Result, Time};
use indicatif::{ProgressBar, ProgressStyle};

use crate::output::{remark, warn};
use hopsim_views::table::count;

/// Work that ends sooner shows no bar, and Ctrl-C simply ends it.
const QUIET: Duration = Duration::from_millis(200);
const STEPS: u64 = 1000;
const LONG: Duration = Duration::from_secs(3);
/// One solve over millions of flows never looks whether it is to stop, so it is ended after this.
const GRACE: Duration = Duration::from_secs(1);
const TIME_IS_UP: &str = "--time-limit was reached; raise it to finish";
const INTERRUPTED: &str = "it was interrupted";

fn give_up(reason: &str) -> ! {
    remark(&format!("error: incomplete: {reason}"));
    std::process::exit(1)
}

/// Watches a command's work. The bar goes to stderr, and only on a terminal. A command has one of
/// these, since a process has one handler for Ctrl-C.
pub struct Monitor {
    started: Instant,
    limit: Option<Duration>,
    interrupted: Arc<AtomicBool>,
    bar: OnceLock<ProgressBar>,
    /// Dropping it calls off the limit's last resort.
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
            interrupted: Arc::default(),
            bar: OnceLock::new(),
        }
    }

    fn bar(&self) -> Option<&ProgressBar> {
        (self.started.elapsed() > QUIET).then(|| {
            self.bar.get_or_init(|| {
                let interrupted = self.interrupted.clone();
                _ = ctrlc::set_handler(move || {
                    interrupted.store(true, Ordering::Relaxed);
                    std::thread::sleep(GRACE);
                    give_up(INTERRUPTED);
                });
                let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {elapsed} {msg}");
                ProgressBar::new(STEPS).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            })
        })
    }

    /// Fails if the work is to stop.
    pub fn check(&self, progress: Progress) -> Result<()> {
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(progress.stopped(INTERRUPTED));
        }
        match self.limit {
            Some(limit) if self.started.elapsed() > limit => Err(progress.stopped(TIME_IS_UP)),
            _ => Ok(()),
        }
    }

    /// Whether the work has taken long enough for advice on its speed.
    pub fn is_long(&self) -> bool {
        self.started.elapsed() > LONG
    }

    /// Warns without breaking up the bar.
    pub fn warn(&self, text: &str) {
        match self.bar.get() {
            Some(bar) => bar.suspend(|| warn(text)),
            None => warn(text),
        }
    }

    /// Shows the progress of one simulation.
    pub fn watch(&self, progress: Progress) -> Result<()> {
        self.show(progress.done.unwrap_or(0.0), || {
            format!("{:.4} simulated, {} events", progress.now, count(progress.events))
        });
        self.check(progress)
    }

    /// Shows that the share `done` of the work is finished.
    pub fn show(&self, done: f64, message: impl FnOnce() -> String) {
        if let Some(bar) = self.bar().filter(|bar| !bar.is_hidden()) {
            bar.set_position((done * STEPS as f64) as u64);
            bar.set_message(message());
        }
    }
}

impl hopsim_validation::Observer for Monitor {
    fn warn(&self, warning: &str) {
        Monitor::warn(self, warning);
    }

    fn advance(&self, done: f64, stage: &str) -> Result<()> {
        self.show(done, || stage.to_owned());
        let stopped = || hopsim_sim::Error::unfinished(format!("incomplete: {INTERRUPTED}"));
        if self.interrupted.load(Ordering::Relaxed) { Err(stopped()) } else { Ok(()) }
    }

    fn simulating(&self, progress: Progress) -> Result<()> {
        self.check(progress)
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.bar.get().map(ProgressBar::finish_and_clear);
    }
}
