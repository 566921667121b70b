//! A machine that has been built, with ranks placed on it.

use hopsim_sim::collective::{Algorithms, Shape};
use hopsim_sim::network::{Model, Wire};
use hopsim_sim::program::{Buffer, Program};
use hopsim_sim::spec::Host;
use hopsim_sim::{Error, Outcome, Result, Setup, Watch};
use hopsim_topologies::Wired;
use hopsim_workloads::collectives::{self, Library};

use crate::placement::{Allocator, Request};
use crate::{Machine, Placement, Scenario, Workload};

/// Any number of programs can run on one platform, from several threads.
pub struct Platform {
    /// The machine, with any `loggp` spelt out.
    pub machine: Machine,
    /// Its network.
    pub wired: Wired,
    /// Its nodes and MPI library.
    pub host: Host,
    /// Where the ranks are.
    pub shape: Shape,
    /// How closely the network is modelled.
    pub model: Model,
    /// Where all ranks' data lives, if the scenario says so.
    pub buffer: Option<Buffer>,
}

/// What to keep of a run beyond its times. Each costs some speed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wants {
    /// The critical path, and the bytes on each link.
    pub explain: bool,
    /// The finish time of each rank.
    pub per_rank: bool,
    /// The most spans of a timeline.
    pub timeline: usize,
}

impl Platform {
    /// Builds the machine of `scenario` for `ranks` ranks; without a number, for as many as its
    /// placement holds.
    pub fn new(scenario: &Scenario, ranks: Option<u32>) -> Result<Platform> {
        let Scenario { placement, ranks_per_node: per_node, seed, .. } = scenario;
        if matches!(scenario.workload, Some(Workload::Traffic(_))) && *placement != Placement::Block {
            return Err(Error::key("placement", "traffic runs on every node; leave this out"));
        }
        let request = Request { placement, ranks, per_node: *per_node, seed: *seed };
        Ok(Platform::shared(scenario, &[request], &|_, error| error)?.0)
    }

    /// The same for several jobs, whose ranks follow each other; also gives the number that each
    /// has. `blame` adds the number of a job to its error.
    pub(crate) fn shared(
        scenario: &Scenario,
        requests: &[Request],
        blame: &dyn Fn(usize, Error) -> Error,
    ) -> Result<(Platform, Vec<u32>)> {
        if matches!(scenario.buffer, Some(Buffer::Pinned | Buffer::Pageable)) {
            return Err(Error::key(
                "buffer",
                "`pinned` and `pageable` are for the copy benchmarks; choose `host`, `device` or `staged`",
            ));
        }
        let mut nodes = Some(0u32);
        for (job, request) in requests.iter().enumerate() {
            let own = request.nodes().map_err(|error| blame(job, error))?;
            nodes = nodes.zip(own).map(|(others, own)| others.saturating_add(own));
        }
        let machine = scenario.machine.spelt_out(nodes)?;
        // Only a lone job that names no nodes gets one of the machine's `allocations`.
        let alone = nodes.filter(|_| matches!(requests, [request] if !request.placement.is_fixed()));
        let (host, mut wired) =
            (machine.host()?, hopsim_topologies::build(&machine.design(alone, scenario.seed)?)?);
        let mut allocator = Allocator::new(&wired, scenario.node_names.as_deref())?;
        let placed = allocator.place(requests).map_err(|(job, error)| blame(job, error))?;
        let (note, counts) = (allocator.note(), placed.iter().map(|job| job.len() as u32).collect());
        wired.notes.extend(note);
        let usual =
            if matches!(scenario.workload, Some(Workload::Traffic(_))) { Model::Packet } else { Model::Flow };
        let platform = Platform {
            shape: Shape { dims: wired.dims.clone(), node_of: placed.concat() },
            model: scenario.model.unwrap_or(usual),
            buffer: scenario.buffer,
            machine,
            wired,
            host,
        };
        Ok((platform, counts))
    }

    /// The number of ranks.
    pub fn ranks(&self) -> u32 {
        self.shape.node_of.len() as u32
    }

    /// The network as the models take it.
    pub fn wire(&self, wants: Wants) -> Wire<'_> {
        let (Wired { fabric, routing, .. }, Machine { switch, packet, .. }) = (&self.wired, &self.machine);
        Wire { fabric, routing: &**routing, switch, packet: *packet, count_bytes: wants.explain }
    }

    /// The machine's choice of collective algorithms, for one run.
    pub fn library(&self) -> Result<Library> {
        self.library_with(&self.machine.collectives)
    }

    /// Another choice of collective algorithms on this machine.
    pub fn library_with(&self, options: &collectives::Options) -> Result<Library> {
        Ok(Library::new(options, self.host.offload.is_some())?
            .with_nic_engines(self.host.nic.engines.is_some()))
    }

    /// Runs a program that has this platform's number of ranks.
    pub fn simulate(
        &self,
        program: &mut dyn Program,
        algorithms: &mut dyn Algorithms,
        seed: u64,
    ) -> Result<Outcome> {
        self.simulate_with(program, algorithms, seed, Wants::default(), &mut |_| Ok(()))
    }

    /// As [`Platform::simulate`], keeping more and under a watch.
    pub fn simulate_with(
        &self,
        program: &mut dyn Program,
        algorithms: &mut dyn Algorithms,
        seed: u64,
        wants: Wants,
        watch: Watch,
    ) -> Result<Outcome> {
        if program.ranks() != self.ranks() {
            let problem = format!("the workload has {} ranks, not {}", program.ranks(), self.ranks());
            return Err(Error::key("ranks", format!("{problem}; leave the number out")));
        }
        let Platform { host, shape, model, buffer, .. } = self;
        let (wire, Wants { explain, timeline, .. }) = (self.wire(wants), wants);
        let setup = Setup {
            wire,
            host,
            model: *model,
            shape,
            usual_links: self.machine.links(),
            seed,
            buffer: *buffer,
            explain,
            timeline,
        };
        hopsim_sim::simulate(&setup, program, algorithms, watch)
    }
}
