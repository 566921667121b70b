//! A machine that has been built, with ranks placed on it.

use std::sync::Arc;

use hopsim_sim::collective::{Algorithms, Shape};
use hopsim_sim::network::{Model, NetworkConfig, Packet, Switch};
use hopsim_sim::program::{Buffer, Program};
use hopsim_sim::spec::Host;
use hopsim_sim::{Error, Outcome, Result, Setup, Watch};
use hopsim_topologies::{BuiltTopology, Topology, TopologySpec};
use hopsim_workloads::collectives::{self, Library};

use crate::placement::{Allocator, Request};
use crate::{Machine, Placement, Scenario, Workload};

/// Any number of programs can run on one platform, from several threads.
pub struct Platform {
    /// The machine, with any `loggp` spelt out.
    pub machine: Machine,
    /// Its network.
    pub network: Arc<BuiltTopology>,
    /// The nodes for which that network was chosen among the machine's `allocations`, and its seed.
    allocation: (Option<u32>, u64),
    /// What was assumed about the names of its nodes.
    pub(crate) note: Option<String>,
    /// Its nodes and MPI library.
    pub host: Host,
    /// Where the ranks are.
    pub shape: Shape,
    /// How closely the network is modelled.
    pub model: Model,
    /// The share by which a link's load may be off its capacity; 0 for exact rates.
    pub tolerance: f64,
    /// Where all ranks' data lives, if the scenario says so.
    pub buffer: Option<Buffer>,
}

/// What to keep of a run beyond its times. Each costs some speed.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunOptions {
    /// The critical path, and the bytes on each link.
    pub explain: bool,
    /// The finish time of each rank.
    pub per_rank: bool,
    /// The most spans of a timeline.
    pub timeline: usize,
}

/// The parts of a machine that can change without wiring its network again.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Costs {
    pub host: Host,
    pub switch: Switch,
    pub packet: Packet,
    pub collectives: collectives::Options,
}

impl Costs {
    /// Those of `machine`, checked.
    pub fn of(machine: &Machine) -> Result<Costs> {
        let (switch, collectives) = (machine.switch.clone(), machine.collectives.clone());
        Ok(Costs { host: machine.host()?, switch, packet: machine.packet, collectives })
    }
}

/// Builds platforms of one scenario, which share a network wherever their jobs get the same one.
pub struct PlatformBuilder<'a> {
    scenario: &'a Scenario,
    networks: Vec<(Topology, Arc<BuiltTopology>)>,
}

impl<'a> PlatformBuilder<'a> {
    /// Nothing is built yet.
    pub fn new(scenario: &'a Scenario) -> PlatformBuilder<'a> {
        PlatformBuilder { scenario, networks: Vec::new() }
    }

    fn network(&mut self, design: &TopologySpec) -> Result<Arc<BuiltTopology>> {
        if let Some((_, network)) = self.networks.iter().find(|(known, _)| known == design.topology) {
            return Ok(network.clone());
        }
        let is_traffic = matches!(self.scenario.workload, Some(Workload::Traffic(_)));
        let build = if is_traffic { hopsim_topologies::build_for_traffic } else { hopsim_topologies::build };
        let network = Arc::new(build(design)?);
        self.networks.push((design.topology.clone(), network.clone()));
        Ok(network)
    }

    /// The machine with `ranks` ranks, `per_node` on each node; without a number, with as many as its
    /// placement holds.
    pub fn platform(&mut self, ranks: Option<u32>, per_node: u32) -> Result<Platform> {
        self.lone(ranks, Some(per_node))
    }

    fn lone(&mut self, ranks: Option<u32>, per_node: Option<u32>) -> Result<Platform> {
        let Scenario { placement, seed, workload, .. } = self.scenario;
        if matches!(workload, Some(Workload::Traffic(_))) && *placement != Placement::Block {
            return Err(Error::key("placement", "traffic runs on every node; leave this out"));
        }
        let request = Request { placement, ranks, per_node, seed: *seed };
        Ok(self.shared(&[request], &|_, error| error)?.0)
    }

    /// The same for several jobs, whose ranks follow each other; also gives the number that each
    /// has. `blame` adds the number of a job to its error.
    pub(crate) fn shared(
        &mut self,
        requests: &[Request],
        blame: &dyn Fn(usize, Error) -> Error,
    ) -> Result<(Platform, Vec<u32>)> {
        let scenario = self.scenario;
        if matches!(scenario.buffer, Some(Buffer::Pinned | Buffer::Pageable)) {
            return Err(Error::key(
                "buffer",
                "`pinned` and `pageable` are for the copy benchmarks; choose `host`, `device` or `staged`",
            ));
        }
        let tolerance = scenario.rate_tolerance.unwrap_or(0.0);
        if !(0.0..=0.1).contains(&tolerance) {
            return Err(Error::key(
                "rate_tolerance",
                "it is out of range; give a share from 0 to 0.1, such as 0.01",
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
        let (host, network) = (machine.host()?, self.network(&machine.design(alone, scenario.seed)?)?);
        let mut allocator = Allocator::new(&network, scenario.node_names.as_deref())?;
        let placed = allocator.place(requests).map_err(|(job, error)| blame(job, error))?;
        let (note, counts) = (allocator.note(), placed.iter().map(|job| job.len() as u32).collect());
        let usual =
            if matches!(scenario.workload, Some(Workload::Traffic(_))) { Model::Packet } else { Model::Flow };
        let platform = Platform {
            shape: Shape { dims: network.dims.clone(), node_of: placed.concat() },
            model: scenario.model.unwrap_or(usual),
            allocation: (alone, scenario.seed),
            tolerance,
            buffer: scenario.buffer,
            machine,
            network,
            note,
            host,
        };
        Ok((platform, counts))
    }
}

pub(crate) fn library(host: &Host, options: &collectives::Options) -> Result<Library> {
    Ok(Library::new(options, host.offload.is_some())?.with_nic_engines(host.nic.engines.is_some()))
}

/// Refuses a program that has another number of ranks than were placed for it.
pub(crate) fn check_ranks(program: &dyn Program, placed: u32) -> Result<()> {
    match program.ranks() {
        own if own == placed => Ok(()),
        own => Err(Error::key(
            "ranks",
            format!("the workload has {own} ranks, not {placed}; leave the number out"),
        )),
    }
}

impl Platform {
    /// Builds the machine of `scenario` for `ranks` ranks; without a number, for as many as its
    /// placement holds.
    pub fn new(scenario: &Scenario, ranks: Option<u32>) -> Result<Platform> {
        PlatformBuilder::new(scenario).lone(ranks, scenario.stated_ranks_per_node())
    }

    /// The number of ranks.
    pub fn ranks(&self) -> u32 {
        self.shape.node_of.len() as u32
    }

    /// What its network was built from.
    pub(crate) fn design(&self) -> Result<TopologySpec<'_>> {
        self.machine.design(self.allocation.0, self.allocation.1)
    }

    /// The network as the models take it.
    pub(crate) fn wire(&self, wants: RunOptions) -> NetworkConfig<'_> {
        let (BuiltTopology { fabric, routing, .. }, Machine { switch, packet, .. }) =
            (&*self.network, &self.machine);
        NetworkConfig { fabric, routing: &**routing, switch, packet: *packet, count_bytes: wants.explain }
    }

    /// The machine's choice of collective algorithms, for one run.
    pub fn library(&self) -> Result<Library> {
        self.library_with(&self.machine.collectives)
    }

    /// Another choice of collective algorithms on this machine.
    pub fn library_with(&self, options: &collectives::Options) -> Result<Library> {
        library(&self.host, options)
    }

    fn setup(&self, seed: u64, wants: RunOptions) -> Setup<'_> {
        let &Platform { ref host, ref shape, ref machine, model, tolerance, buffer, .. } = self;
        let (wire, usual_links, RunOptions { explain, timeline, .. }) =
            (self.wire(wants), machine.links(), wants);
        Setup { network: wire, host, model, tolerance, shape, usual_links, seed, buffer, explain, timeline }
    }

    /// Runs a program that has this platform's number of ranks.
    pub fn simulate_with(
        &self,
        program: &mut dyn Program,
        algorithms: &mut dyn Algorithms,
        seed: u64,
        wants: RunOptions,
        watch: Watch,
    ) -> Result<Outcome> {
        check_ranks(program, self.ranks())?;
        hopsim_sim::simulate(&self.setup(seed, wants), program, algorithms, watch)
    }

    /// The same on this network with other costs.
    pub fn simulate_at(&self, costs: &Costs, program: &mut dyn Program, seed: u64) -> Result<Outcome> {
        check_ranks(program, self.ranks())?;
        let (Costs { host, switch, packet, collectives }, own) =
            (costs, self.setup(seed, RunOptions::default()));
        let setup = Setup { network: NetworkConfig { switch, packet: *packet, ..own.network }, host, ..own };
        hopsim_sim::simulate(&setup, program, &mut library(host, collectives)?, &mut |_| Ok(()))
    }
}
