//! The line on a terminal that shows that work goes on.

use std::io::IsTerminal;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::QUIET;

/// The resolution of the bar.
const STEPS: u64 = 1000;

/// Whether there is a bar. Work that is part of other work gets none of its own.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// A spinner with the time so far, which becomes a bar once the share that is done is known. It has a thread of
/// its own, so it also moves during work that reports nothing. Dropping it clears the line.
pub struct Bar {
    bar: ProgressBar,
    has_share: Once,
    /// Dropping the sender ends the thread.
    ticker: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

impl Bar {
    /// `None` if stderr is no terminal, or shows another bar.
    pub fn new(message: &str) -> Option<Bar> {
        if !std::io::stderr().is_terminal() || IS_TAKEN.swap(true, Ordering::Relaxed) {
            return None;
        }
        let bar = ProgressBar::with_draw_target(Some(STEPS), ProgressDrawTarget::hidden());
        let bar = bar.with_style(style("{spinner} {elapsed} {wide_msg}")).with_message(message.to_owned());
        let (shown, (alive, ended)) = (bar.clone(), mpsc::channel::<()>());
        let goes_on_after = move |wait: Duration| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
        let tick = move || {
            if goes_on_after(QUIET) {
                shown.set_draw_target(ProgressDrawTarget::stderr());
                while goes_on_after(QUIET / 2) {
                    shown.tick();
                }
            }
        };
        let ticker = std::thread::Builder::new().spawn(tick).ok().map(|thread| (alive, thread));
        Some(Bar { bar, has_share: Once::new(), ticker })
    }

    /// Shows that the share `done` of the work is finished, if that is known.
    pub fn show(&self, done: Option<f64>, message: String) {
        if let Some(done) = done {
            self.has_share
                .call_once(|| self.bar.set_style(style("{bar:30} {percent:>3}% {elapsed} {wide_msg}")));
            self.bar.set_position((done * STEPS as f64) as u64);
        }
        self.bar.set_message(message);
    }

    /// Prints without breaking up the bar.
    pub fn print_above(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.ticker.take() {
            drop(alive);
            _ = thread.join();
        }
        self.bar.finish_and_clear();
        IS_TAKEN.store(false, Ordering::Relaxed);
    }
}

/// Does `work` that cannot tell how far it is. If it takes long, a terminal shows `what` is being done.
pub fn busy<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let _bar = Bar::new(what);
    work()
}
