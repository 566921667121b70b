//! Passes one call from the program on to MPI and records it; also starts and ends the recording.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use crate::comms::Comms;
use crate::log::{Log, warn};
use crate::mpi::{self, MAX_ARGUMENTS, Mpi, invoke, load};
use crate::requests::Requests;

/// The error code of a function that the MPI library lacks. It is `MPI_ERR_OTHER` or a code next to it,
/// depending on the library.
const ERROR: c_int = 15;

// A preloaded library has nowhere else to keep its state. Both are set when recording starts.
static MPI: OnceLock<Mpi> = OnceLock::new();
static STATE: Mutex<Option<State>> = Mutex::new(None);

thread_local! {
    static IN_MPI: Cell<bool> = const { Cell::new(false) };
}

/// The recording of this rank.
pub struct State {
    pub mpi: &'static Mpi,
    pub log: Log,
    pub comms: Comms,
    pub requests: Requests,
    /// The thread that made the last call, by the address of its `IN_MPI`.
    thread: usize,
}

/// One call of an MPI function.
pub struct Call {
    /// Without prefix or suffix, such as `Isend`.
    pub name: &'static str,
    /// Whether counts have 64 bits.
    wide: bool,
    /// The address of the library's own function.
    real: usize,
    /// The arguments, each as a machine word.
    words: [usize; MAX_ARGUMENTS],
    /// The number of arguments.
    pub len: usize,
    entered: Instant,
    result: c_int,
    /// Stands in for statuses that the program ignores.
    statuses: Vec<u64>,
}

/// The body of every exported function. It calls `handler`, or only the real function if recording has not
/// started or the call comes from inside MPI.
#[inline(never)]
pub fn dispatch(
    name: &'static str,
    suffix: &str,
    real: &OnceLock<usize>,
    arguments: &[usize],
    handler: fn(&mut Call),
) -> c_int {
    let entered = Instant::now();
    let look_up = || mpi::function(&format!("{name}{suffix}")).map(|found| *real.get_or_init(|| found));
    let Some(real) = real.get().copied().or_else(look_up) else { return ERROR };
    if MPI.get().is_none() && !name.starts_with("Init") || IN_MPI.replace(true) {
        return invoke(real, arguments);
    }
    let mut words = [0; MAX_ARGUMENTS];
    words[..arguments.len()].copy_from_slice(arguments);
    let (wide, len) = (!suffix.is_empty(), arguments.len());
    let mut call = Call { name, wide, real, words, len, entered, result: 0, statuses: Vec::new() };
    handler(&mut call);
    IN_MPI.set(false);
    call.result
}

impl Call {
    pub fn word(&self, index: usize) -> usize {
        self.words[index]
    }

    pub fn last(&self) -> usize {
        self.words[self.len - 1]
    }

    pub fn int(&self, index: usize) -> i32 {
        self.words[index] as i32
    }

    /// The count at argument `index`, in 32 or 64 bits as the function takes it.
    pub fn count(&self, index: usize) -> i64 {
        if self.wide { self.words[index] as i64 } else { self.int(index).into() }
    }

    /// An item of the array of counts at `index`.
    pub fn count_at(&self, index: usize, item: usize) -> i64 {
        if self.wide { load(self.words[index], item) } else { load::<i32>(self.words[index], item).into() }
    }

    /// The `count` handles that an argument points to. Read them before the real call, which may overwrite
    /// them.
    pub fn handles(&self, index: usize, count: usize) -> Vec<usize> {
        let mpi = MPI.get().filter(|_| self.words[index] != 0);
        mpi.map_or(Vec::new(), |mpi| (0..count).map(|item| mpi.handle_at(self.words[index], item)).collect())
    }

    /// If the program ignores the statuses, points the last argument at `count` statuses of the recorder's
    /// own.
    pub fn keep_statuses(&mut self, count: usize) {
        if let Some(mpi) = MPI.get().filter(|mpi| self.last() == mpi.ignored_status && count > 0) {
            self.statuses = vec![0; (count * mpi.status_len).div_ceil(2)];
            self.words[self.len - 1] = self.statuses.as_mut_ptr() as usize;
        }
    }

    /// Makes the real call, and returns whether it succeeded.
    fn invoke(&mut self) -> bool {
        self.result = invoke(self.real, &self.words);
        self.result == 0
    }

    /// Makes the real call and, if it succeeds, records it. No lock is held while MPI blocks.
    pub fn run(&mut self, record: impl FnOnce(&Call, &mut State)) {
        if self.invoke() {
            self.record(record);
        }
    }

    fn record(&self, record: impl FnOnce(&Call, &mut State)) {
        if let Ok(Some(state)) = STATE.lock().as_deref_mut() {
            state.log.enter(self.entered);
            let thread = IN_MPI.with(|own| own.as_ptr() as usize);
            let last = std::mem::replace(&mut state.thread, thread);
            // Threads that take turns are one sequence of calls.
            if last != thread && last != 0 && state.log.was_in_call(self.entered) {
                state.log.line("unmodelled MPI from several threads at the same time");
            }
            record(self, state);
            state.log.leave();
        }
    }
}

/// Detects the MPI library, and creates this rank's file.
fn start() -> Result<State, String> {
    let mpi = Mpi::detect().ok_or("this MPI library is neither Open MPI nor of the MPICH family")?;
    let library = mpi::file_of(start as *const () as usize).ok_or("cannot find the folder of the trace")?;
    let log = Log::create(&library.with_file_name(""), mpi.rank(mpi.world), mpi.size(mpi.world));
    let log = log.map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => {
            "the folder holds an earlier launch, and a trace takes only one".to_owned()
        }
        _ => format!("cannot start a file beside {}: {error}", library.display()),
    })?;
    let mpi = MPI.get_or_init(|| mpi);
    Ok(State { mpi, log, comms: Comms::new(mpi), requests: Requests::default(), thread: 0 })
}

pub fn init(call: &mut Call) {
    if call.invoke() {
        match (start(), STATE.lock()) {
            (Ok(mut started), Ok(mut state)) => {
                started.log.leave();
                *state = Some(started);
            }
            (started, _) => warn(&format!("{}; nothing is recorded", started.err().unwrap_or_default())),
        }
    }
}

pub fn finalize(call: &mut Call) {
    call.record(|_, state| {
        state.requests.abandon(&mut state.log);
        state.log.line("finalize");
        state.log.flush();
    });
    // Closing the file makes it visible to other nodes.
    drop(STATE.lock().map(|mut state| state.take()));
    call.invoke();
}

/// Records only the name of a call that hopsim has no model of.
pub fn unmodelled(call: &mut Call) {
    call.run(|call, state| state.log.line(&format!("unmodelled MPI_{}", call.name)));
}
