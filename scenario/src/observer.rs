//! How a caller follows long work, and stops it.

use hopsim_sim::{Progress, Result};

/// Follows a long call, from any thread. An error from one of its methods stops the call, which is how a
/// caller implements Ctrl-C and the `time_limit=` that some warnings mention.
///
/// Pass `&()` to ignore everything, or a closure that takes a [`Progress`] to see only that.
#[allow(unused_variables)]
pub trait Observer: Sync {
    /// Called every thousand events or so during a single run.
    fn progress(&self, progress: Progress) -> Result<()> {
        Ok(())
    }

    /// Called by work that consists of many simulations, such as a sweep, when the share `done` is finished.
    fn advance(&self, done: f64, stage: &str) -> Result<()> {
        self.progress(Progress { done: Some(done), ..Progress::default() })
    }

    /// Called every thousand events or so during one of those many simulations.
    fn simulating(&self, progress: Progress) -> Result<()> {
        self.progress(Progress { done: None, ..progress })
    }

    /// Something that the user should know before the work ends, such as that it will be long. The
    /// result does not repeat it.
    fn warn(&self, warning: &str) {}

    /// The same for something that needs no action.
    fn note(&self, note: &str) {}
}

impl Observer for () {}

impl<F: Fn(Progress) -> Result<()> + Sync> Observer for F {
    fn progress(&self, progress: Progress) -> Result<()> {
        self(progress)
    }
}
