//! The MPI library as the engine sees it: it plans each call, and writes each rank's steps.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use hopsim_sim::collective::{Algorithms, Collective, Group, Kind, Plan, Step};
use hopsim_sim::{CommId, Error, Result};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::compose::{Composer, Level, Stage, has_blocks};
use super::placement::{Grid, Nodes};
use super::rules::Rules;
use super::select::{Call, Chooser, Distribution};
use super::shapes::Shape;
use super::turn::{Layout, StepData, Team, Turn};
use super::usage::Event;
use super::{Algorithm, Options, has_root};

/// A cursor holds the stage above these bits, and the stage's own index in them.
const INDEX_BITS: u32 = 56;

/// How often an algorithm ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UsedAlgorithm {
    /// The collective.
    pub collective: Kind,
    /// The algorithm that really ran; `local` for one rank or no data.
    pub algorithm: Algorithm,
    /// The algorithm that was chosen, if it could not run.
    pub fell_back_from: Option<Algorithm>,
    /// The collectives that the algorithm is made of, such as `binomial reduce within nodes`.
    pub parts: Vec<String>,
    /// The calls, each counted once for all its ranks.
    pub calls: u64,
}

/// The algorithm with its fallback and parts, as in `linear (fell back from rabenseifner)`.
impl fmt::Display for UsedAlgorithm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.algorithm.name())?;
        let fallback = self.fell_back_from.map(|chosen| format!("fell back from {}", chosen.name()));
        let notes: Vec<_> = fallback.into_iter().chain(self.parts.iter().cloned()).collect();
        if notes.is_empty() { Ok(()) } else { write!(f, " ({})", notes.join(", ")) }
    }
}

/// All that is decided for a call. Calls that differ only in size or root share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Recipe {
    kind: Kind,
    algorithm: Algorithm,
    chosen: Algorithm,
    parts: Vec<(Level, Kind, Algorithm)>,
    stages: Vec<Stage>,
    layout: Layout,
    /// The index of the communicator's placement, if a stage needs it.
    placement: Option<usize>,
}

#[derive(Debug)]
struct Placement {
    nodes: Nodes,
    grid: Option<Grid>,
}

/// The placements of the communicators that have needed one.
#[derive(Debug, Default)]
struct Placements {
    index: FxHashMap<CommId, usize>,
    all: Vec<Placement>,
}

impl Placements {
    fn of(&mut self, comm: CommId, group: Group) -> (usize, &Placement) {
        let index = *self.index.entry(comm).or_insert_with(|| {
            let nodes = Nodes::of(group);
            self.all.push(Placement { grid: Grid::of(group, &nodes), nodes });
            self.all.len() - 1
        });
        (index, &self.all[index])
    }
}

/// The collectives of one run.
#[derive(Debug)]
pub struct Library {
    chooser: Chooser,
    options: Arc<Options>,
    has_hardware: bool,
    placements: Placements,
    numbers: FxHashMap<Recipe, u32>,
    /// By plan number, with the calls.
    recipes: Vec<(Recipe, u64)>,
}

impl Library {
    /// Checks the options and reads their rules file. `has_hardware` says whether the switches can run
    /// collectives.
    pub fn new(options: &Options, has_hardware: bool) -> Result<Library> {
        Ok(Library::start(Chooser::new(options, has_hardware)?, Arc::new(options.clone()), has_hardware))
    }

    fn start(chooser: Chooser, options: Arc<Options>, has_hardware: bool) -> Library {
        Library {
            chooser,
            options,
            has_hardware,
            placements: Placements::default(),
            numbers: FxHashMap::default(),
            recipes: Vec::new(),
        }
    }

    /// The same library for another run. [`Library::name`] and [`Library::unused_keys`] cover both runs.
    pub fn fresh(&self) -> Library {
        Library::start(self.chooser.clone(), self.options.clone(), self.has_hardware)
    }

    /// Says that the NIC's engines decide how many of a binomial broadcast's sends leave at once.
    /// Otherwise they leave one after the other, as in the textbook.
    pub fn with_nic_engines(mut self, stated: bool) -> Library {
        self.chooser.nic_has_engines = stated;
        self
    }

    /// Uses `rules` in place of any rules file, and tries them before all other settings. Like a rules
    /// file, they may name only the algorithms that Open MPI numbers for each collective.
    pub fn with_rules(mut self, rules: Rules) -> Result<Library> {
        rules.check()?;
        self.chooser.put_first(rules);
        Ok(self)
    }

    /// What has chosen the algorithms, with the version of the library that it follows. Before the first
    /// call, all that may choose.
    pub fn name(&self) -> String {
        self.chooser.usage.name(&self.options)
    }

    /// After a run: the keys of `machine.collectives`, and a benchmark's `algorithm` and `segment`, that
    /// had no effect on it, each with the reason. Keys that are left at their defaults may be among them.
    pub fn unused_keys(&self) -> Vec<(String, String)> {
        self.chooser.usage.unused_keys(&self.options, self.has_hardware)
    }

    /// The algorithms that have run, by collective.
    pub fn used(&self) -> Vec<UsedAlgorithm> {
        let mut calls = BTreeMap::<_, u64>::new();
        for (recipe, count) in &self.recipes {
            let parts = recipe.parts.iter().map(|(level, kind, algorithm)| {
                let place = match level {
                    Level::WithinNodes => " within nodes",
                    Level::BetweenNodes => " between nodes",
                    Level::Whole | Level::Grid => "",
                };
                format!("{} {}{place}", algorithm.name(), kind.name())
            });
            *calls.entry((recipe.kind, recipe.algorithm, recipe.chosen, parts.collect())).or_default() +=
                count;
        }
        let used = calls.into_iter().map(|((collective, algorithm, chosen, parts), calls)| UsedAlgorithm {
            collective,
            algorithm,
            fell_back_from: (chosen != algorithm).then_some(chosen),
            parts,
            calls,
        });
        used.collect()
    }

    /// Chooses an algorithm for `call` as a run would, so that its steps can be listed. This counts as a
    /// call in [`Library::used`].
    pub fn schedule<'a>(&'a mut self, call: &'a Collective, group: Group) -> Result<Schedule<'a>> {
        if let Some(rank) = group.members.iter().find(|rank| rank.index() >= group.shape.node_of.len()) {
            return Err(Error::input(format!("rank {rank} is on no node; give a node for every member")));
        }
        // Outside a run, a communicator's number may stand for other members than it did before.
        self.placements.index.remove(&call.comm);
        let plan = self.choose(call, group)?;
        Ok(Schedule { library: self, plan, call, size: group.members.len() as u32 })
    }

    fn recipe(&mut self, collective: &Collective, group: Group) -> Result<Recipe> {
        let (mut call, layout) = measure(collective, group.members.len() as u32)?;
        let (kind, comm) = (call.kind, collective.comm);
        let is_sized = !matches!(kind, Kind::Alltoallv | Kind::Barrier | Kind::Gatherv | Kind::Scatterv);
        let mut composer = Composer::new(&self.chooser);
        let mut placement = None;
        let (chosen, algorithm) = if call.ranks == 1 || is_sized && call.total == 0 {
            if call.ranks == 1 && !matches!(kind, Kind::Bcast | Kind::Exscan) {
                composer.stages.push(Stage { shape: Shape::CopyOwn, level: Level::Whole, element: 1 });
            }
            (Algorithm::Local, Algorithm::Local)
        } else {
            if self.chooser.needs_distribution() {
                call.distribution = self.placements.of(comm, group).1.nodes.distribution();
            }
            let choice =
                self.chooser.outermost(&call, || self.placements.of(comm, group).1.nodes.has_two_levels());
            let ran = match choice.algorithm {
                Algorithm::Hardware => Algorithm::Hardware,
                wanted @ (Algorithm::TwoLevel | Algorithm::Torus) => {
                    let (index, Placement { nodes, grid }) = self.placements.of(comm, group);
                    placement = Some(index);
                    if wanted == Algorithm::Torus && grid.is_some() {
                        composer.torus(&call);
                        wanted
                    } else if wanted == Algorithm::TwoLevel && nodes.has_two_levels() {
                        composer.two_level(&call, nodes);
                        wanted
                    } else {
                        self.chooser.usage.record(kind, Event::Misplaced);
                        composer.flat(&call, self.chooser.flat(&call))
                    }
                }
                _ => composer.flat(&call, choice),
            };
            if ran == choice.algorithm {
                self.chooser.usage.record(kind, choice.source);
            }
            (choice.algorithm, ran)
        };
        Ok(Recipe {
            kind,
            algorithm,
            chosen,
            parts: composer.parts,
            stages: composer.stages,
            layout,
            placement,
        })
    }

    /// Runs the stages until one communicates, so that copies join the step that follows them.
    #[inline]
    fn write(
        &self,
        seat: Seat,
        cursor: &mut u64,
        step: &mut Step,
        mut listing: Option<&mut StepData>,
    ) -> bool {
        while let Some(stage) = seat.recipe.stages.get((*cursor >> INDEX_BITS) as usize) {
            let (index, stage_start) = (*cursor % (1 << INDEX_BITS), *cursor >> INDEX_BITS << INDEX_BITS);
            *cursor = stage_start + (1 << INDEX_BITS);
            let Some((team, size, me, root)) = self.team(seat, stage.level) else { continue };
            let mut turn = Turn {
                team,
                size,
                me,
                root,
                index,
                next: index + 1,
                element: stage.element.into(),
                origin: 0,
                cut: None,
                layout: seat.recipe.layout,
                call: seat.call,
                ranks: seat.size,
                step,
                listing: listing.as_deref_mut(),
            };
            if stage.shape.write(&mut turn) {
                *cursor = stage_start + turn.next;
            }
            if !step.sends.is_empty() || !step.recvs.is_empty() {
                return true;
            }
        }
        step.copy > 0
    }

    /// The rank's team at `level`, if it has work there: with its size, the rank's place and the root's.
    #[inline]
    fn team(&self, seat: Seat, level: Level) -> Option<(Team<'_>, u32, u32, u32)> {
        let Seat { size, position, .. } = seat;
        let root = if has_root(seat.recipe.kind) { seat.call.root.min(size - 1) } else { 0 };
        if level == Level::Whole {
            return Some((Team::Whole, size, position, root));
        }
        let Placement { nodes, grid } = &self.placements.all[seat.recipe.placement?];
        let ((node, me), (root_node, root_index)) =
            (nodes.place[position as usize], nodes.place[root as usize]);
        let leader = if node == root_node { root_index } else { 0 };
        match level {
            Level::WithinNodes => {
                let members = nodes.members(node, node + 1);
                (members.len() > 1).then_some((Team::Node(members), members.len() as u32, me, leader))
            }
            Level::BetweenNodes => {
                (me == leader).then(|| (Team::Leaders { nodes, root }, nodes.count(), node, root_node))
            }
            _ => grid.as_ref().map(|grid| {
                (Team::Grid(grid), size, grid.cell_of[position as usize], grid.cell_of[root as usize])
            }),
        }
    }
}

/// The steps of one collective call, from [`Library::schedule`].
pub struct Schedule<'a> {
    library: &'a Library,
    plan: Plan,
    call: &'a Collective,
    size: u32,
}

impl Schedule<'_> {
    /// The steps of the member at `position`, each with the data in its messages. There are none if the
    /// switches run the collective.
    pub fn steps(&self, position: u32) -> Result<impl Iterator<Item = (Step, StepData)>> {
        let &Schedule { library, plan, call, size } = self;
        if position >= size {
            return Err(Error::input(format!(
                "there is no rank {position} among {size}; ranks count from 0"
            )));
        }
        let mut cursor = 0;
        Ok(std::iter::from_fn(move || {
            let Plan::Steps(plan) = plan else { return None };
            let (mut step, mut listing) = (Step::default(), StepData::default());
            let seat = Seat { recipe: &library.recipes[plan as usize].0, call, size, position };
            library.write(seat, &mut cursor, &mut step, Some(&mut listing)).then_some((step, listing))
        }))
    }
}

/// One rank in one call.
#[derive(Clone, Copy)]
struct Seat<'a> {
    recipe: &'a Recipe,
    call: &'a Collective,
    size: u32,
    position: u32,
}

/// The sizes of a call that all its ranks agree on, and how its data is laid out.
fn measure(call: &Collective, ranks: u32) -> Result<(Call, Layout)> {
    let (kind, name) = (call.kind, call.kind.name());
    if ranks == 0 {
        return Err(Error::input(format!("{name} has no members; give at least one rank")));
    }
    if has_root(kind) && call.root >= ranks {
        return Err(Error::input(format!(
            "{name} has root {}, but only {ranks} ranks; choose a lower root",
            call.root
        )));
    }
    let (layout, total) = match kind {
        Kind::Alltoallv | Kind::Gatherv | Kind::Scatterv => (Layout::Private, Some(0)),
        Kind::Allgatherv | Kind::ReduceScatter => {
            let sizes = call.counts.as_deref().map_or(&[][..], |counts| &counts.recv);
            if sizes.len() != ranks as usize {
                let listed = sizes.len();
                return Err(Error::input(format!(
                    "{name} lists {listed} counts for {ranks} ranks; give one for each"
                )));
            }
            let early = sizes.iter().take_while(|size| **size == sizes[0]).count();
            let is_stepped = sizes[early..].windows(2).all(|pair| pair[0] == pair[1]);
            let layout = if is_stepped { Layout::Stepped(early as u32) } else { Layout::Listed };
            (layout, sizes.iter().try_fold(0u64, |sum, size| sum.checked_add(*size)))
        }
        _ if has_blocks(kind) => {
            let layout = if kind == Kind::Alltoall { Layout::Private } else { Layout::Equal };
            (layout, call.bytes.checked_mul(ranks.into()))
        }
        _ => (Layout::Vector, Some(call.bytes)),
    };
    let Some(total) = total.filter(|total| *total <= 1 << 60) else {
        return Err(Error::input(format!(
            "{name} on {ranks} ranks holds more than 2^60 bytes; use smaller blocks"
        )));
    };
    let block = if has_blocks(kind) { total / u64::from(ranks) } else { total };
    Ok((
        Call {
            kind,
            ranks,
            block,
            total,
            element: call.element.max(1).into(),
            distribution: Distribution::Any,
        },
        layout,
    ))
}

impl Algorithms for Library {
    fn choose(&mut self, call: &Collective, group: Group) -> Result<Plan> {
        let recipe = self.recipe(call, group)?;
        let is_hardware = recipe.algorithm == Algorithm::Hardware;
        let number = *self.numbers.entry(recipe).or_insert_with_key(|recipe| {
            self.recipes.push((recipe.clone(), 0));
            self.recipes.len() as u32 - 1
        });
        self.recipes[number as usize].1 += 1;
        Ok(if is_hardware { Plan::Hardware } else { Plan::Steps(number) })
    }

    fn step(
        &self,
        plan: u32,
        call: &Collective,
        size: u32,
        position: u32,
        cursor: &mut u64,
        step: &mut Step,
    ) -> bool {
        self.write(Seat { recipe: &self.recipes[plan as usize].0, call, size, position }, cursor, step, None)
    }
}
