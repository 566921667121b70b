//! Which algorithm a call gets, before any fallback.

use hopsim_sim::collective::Kind;
use hopsim_sim::{Error, Result};

use super::rules::Rules;
use super::{Algorithm, Flavour, Forced, Options, Selector, mpich, open_mpi};

/// Open MPI's radix for k-nomial trees, and its number of chains when an algorithm is forced.
pub(super) const DEFAULT_RADIX: u32 = 4;

/// What a selector sees of a call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub kind: Kind,
    pub ranks: u32,
    /// One rank's block, or the mean block, where the collective has blocks; else the vector.
    pub block: u64,
    /// All blocks together, or the vector.
    pub total: u64,
    pub element: u64,
}

impl Call {
    /// The elements in the vector.
    pub fn count(&self) -> u64 {
        self.total / self.element
    }

    /// Whether there are too few elements to halve the vector in every round of a butterfly.
    pub fn is_too_short_to_halve(&self) -> bool {
        self.count() < 1 << self.ranks.ilog2()
    }
}

/// An algorithm with its settings; 0 means no segments or no window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    pub algorithm: Algorithm,
    pub flavour: Flavour,
    pub segment: u64,
    pub radix: u32,
    pub window: u32,
}

impl Choice {
    /// As a library's built-in rules call `algorithm`. Open MPI's ask for a single chain.
    pub fn plain(algorithm: Algorithm, flavour: Flavour) -> Choice {
        let radix = if algorithm == Algorithm::Chain { 1 } else { DEFAULT_RADIX };
        Choice { algorithm, flavour, segment: 0, radix, window: 0 }
    }

    fn forced(kind: Kind, forced: &Forced, has_hardware: bool) -> Result<Option<Choice>> {
        let bad = |key: &str, problem: &str| {
            Error::key(format!("machine.collectives.force.{}.{key}", kind.name()), problem)
        };
        let named =
            Algorithm::named(kind, &forced.algorithm).map_err(|problem| bad("algorithm", &problem))?;
        let Some(algorithm) = named else { return Ok(None) };
        let radix = forced.radix.unwrap_or(DEFAULT_RADIX);
        let least_radix = if algorithm == Algorithm::Chain { 1 } else { 2 };
        if radix < least_radix {
            return Err(bad("radix", &format!("{radix} is too small; give {least_radix} or more")));
        }
        if algorithm == Algorithm::Hardware && !has_hardware {
            let problem =
                "this machine's switches cannot run collectives; choose another algorithm or machine";
            return Err(bad("algorithm", problem));
        }
        let (segment, window) = (forced.segment.unwrap_or_default().0, forced.window.unwrap_or(0));
        Ok(Some(Choice { algorithm, flavour: forced.library, segment, radix, window }))
    }
}

/// The checked options.
#[derive(Clone, Debug)]
pub(super) struct Chooser {
    pub nic_has_engines: bool,
    selector: Selector,
    pub rules: Rules,
    forced: [Option<Choice>; Kind::ALL.len()],
    /// The longest vector that goes to the hardware, if any does.
    hardware_limit: Option<u64>,
}

impl Chooser {
    pub fn new(options: &Options, has_hardware: bool) -> Result<Chooser> {
        let mut forced = [None; Kind::ALL.len()];
        for (&kind, wanted) in &options.force {
            forced[kind as usize] = Choice::forced(kind, wanted, has_hardware)?;
        }
        let rules = options.rules.as_deref().map(Rules::read).transpose()?.unwrap_or_default();
        let hardware_limit = (options.prefer_hardware && has_hardware)
            .then(|| options.hardware_limit.map_or(u64::MAX, |limit| limit.0));
        Ok(Chooser { nic_has_engines: false, selector: options.selector, rules, forced, hardware_limit })
    }

    /// The choice for an application's own call. `has_two_levels` says whether the communicator spans
    /// nodes and has several ranks on one.
    pub fn outermost(&self, call: &Call, has_two_levels: impl FnOnce() -> bool) -> Choice {
        if let Some(forced) = self.forced[call.kind as usize] {
            return forced;
        }
        let offers = |wanted| Algorithm::all(call.kind).any(|algorithm| algorithm == wanted);
        if self.hardware_limit.is_some_and(|limit| call.total <= limit) && offers(Algorithm::Hardware) {
            return Choice::plain(Algorithm::Hardware, Flavour::OpenMpi);
        }
        let wants_two_levels = match self.selector {
            Selector::OpenMpi | Selector::Mpich => false,
            Selector::OpenMpiNodeAware => offers(Algorithm::TwoLevel),
            Selector::MpichNodeAware => mpich::wants_two_levels(call),
        };
        if wants_two_levels && has_two_levels() {
            return Choice::plain(Algorithm::TwoLevel, Flavour::OpenMpi);
        }
        self.flat(call)
    }

    /// The choice among algorithms that take no notice of placement, for a part of another algorithm.
    pub fn flat(&self, call: &Call) -> Choice {
        use Algorithm::{Hardware, Torus, TwoLevel};
        self.forced[call.kind as usize]
            .filter(|forced| !matches!(forced.algorithm, Hardware | Torus | TwoLevel))
            .or_else(|| self.rules.choice(call))
            .unwrap_or_else(|| match self.selector {
                Selector::OpenMpi | Selector::OpenMpiNodeAware => open_mpi::choice(call),
                Selector::Mpich | Selector::MpichNodeAware => mpich::choice(call),
            })
    }
}
