//! Random legal programs, written in every format: each replays as its conversion does, and is refused
//! once one of its calls is damaged.

use std::fmt::Write;

use hopsim_sim::random::{Generator, generator};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::archive::{NO_RECORD, with_threads};
use super::*;

const SIZES: [u64; 6] = [0, 8, 1000, 65536, 70_000, 300_000];
const KINDS: [&str; 8] =
    ["barrier", "bcast", "allreduce", "gather", "gatherv", "scatterv", "allgatherv", "alltoallv"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Hop,
    SimGrid,
    Dumpi,
    Otf2,
    Goal,
}

const FORMATS: [Format; 5] = [Format::Hop, Format::SimGrid, Format::Dumpi, Format::Otf2, Format::Goal];

/// A request is named by the number of its message or collective.
#[derive(Clone, Debug)]
enum Step {
    Compute(u64),
    /// The mode is the letter before `send`.
    Send {
        to: usize,
        tag: usize,
        bytes: u64,
        mode: &'static str,
        request: Option<usize>,
    },
    Recv {
        from: usize,
        is_wild: bool,
        tag: usize,
        bytes: u64,
        request: Option<usize>,
    },
    Probe {
        from: usize,
        tag: usize,
    },
    /// `lists` are what it sends to each member and what it receives from each.
    Collective {
        kind: &'static str,
        reversed: bool,
        root: usize,
        bytes: u64,
        lists: [Vec<u64>; 2],
        request: Option<usize>,
    },
    Wait(usize),
    WaitAny(Vec<usize>),
    WaitAll,
}

type Ranks = Vec<Vec<Step>>;

fn message(
    ranks: &mut Ranks,
    open: &mut [Vec<usize>],
    number: usize,
    format: Format,
    random: &mut Generator,
) {
    let [from, to] = [0; 2].map(|_| random.random_range(0..ranks.len()));
    let (bytes, is_wild) = (*SIZES.choose(random).unwrap(), random.random_bool(0.2));
    // A wildcard has a tag of its own, so that it takes the same message on every machine.
    let tag = if is_wild { 10 + number } else { random.random_range(0..2) };
    let mode = *["", "s", "b"].choose(random).unwrap();
    let [send, receive] =
        [from == to || random.random_bool(0.7), random.random_bool(0.7)].map(|open| open.then_some(number));
    let receive = receive.map(|number| number + 1000);
    ranks[from].push(Step::Send { to, tag, bytes, mode, request: send });
    if random.random_bool(0.2) && matches!(format, Format::Hop | Format::Dumpi | Format::Otf2) {
        ranks[to].push(Step::Probe { from, tag });
    }
    ranks[to].push(Step::Recv {
        from,
        is_wild,
        tag,
        bytes: bytes + random.random_range(0..2) * 64,
        request: receive,
    });
    open[from].extend(send);
    open[to].extend(receive);
}

fn collective(
    ranks: &mut Ranks,
    open: &mut [Vec<usize>],
    number: usize,
    format: Format,
    random: &mut Generator,
) {
    let (n, kinds) =
        (ranks.len(), if matches!(format, Format::Hop | Format::SimGrid) { &KINDS[..] } else { &KINDS[..3] });
    let (kind, root) = (*kinds.choose(random).unwrap(), random.random_range(0..n));
    let reversed = matches!(format, Format::Hop | Format::Otf2) && random.random();
    let request = (format != Format::Dumpi && random.random()).then_some(number);
    let matrix: Vec<Vec<_>> =
        (0..n).map(|_| (0..n).map(|_| *SIZES.choose(random).unwrap()).collect()).collect();
    for (rank, steps) in ranks.iter_mut().enumerate() {
        let position = if reversed { n - 1 - rank } else { rank };
        let lists = match kind {
            "alltoallv" => [matrix[position].clone(), matrix.iter().map(|row| row[position]).collect()],
            _ => [matrix[0].clone(), matrix[0].clone()],
        };
        let bytes = matrix[0][if kind.ends_with('v') { position } else { 0 }];
        steps.push(Step::Collective { kind, reversed, root, bytes, lists, request });
        open[rank].extend(request);
    }
}

/// Each rank waits only for what all its partners have begun earlier in one common order, so none deadlocks.
fn legal(format: Format, random: &mut Generator) -> Ranks {
    let n = random.random_range(2..6);
    let (mut ranks, mut open) = (vec![Vec::new(); n], vec![Vec::new(); n]);
    message(&mut ranks, &mut open, 0, format, random);
    for number in 1..random.random_range(5..60) {
        let rank = random.random_range(0..n);
        open[rank].shuffle(random);
        match random.random_range(0..12) {
            0..5 => message(&mut ranks, &mut open, number, format, random),
            5 if format != Format::Goal => collective(&mut ranks, &mut open, number, format, random),
            6 | 7 => ranks[rank].extend(open[rank].pop().map(Step::Wait)),
            8 | 9 => {
                let named = random.random_range(0..=open[rank].len());
                ranks[rank].push(Step::WaitAny(open[rank][..named].to_vec()));
            }
            10 if matches!(format, Format::Hop | Format::SimGrid) && random.random() => {
                open[rank].clear();
                ranks[rank].push(Step::WaitAll);
            }
            _ => ranks[rank].push(Step::Compute(random.random_range(1..200_000))),
        }
    }
    ranks.iter_mut().zip(open).for_each(|(steps, open)| steps.extend(open.into_iter().map(Step::Wait)));
    ranks
}

/// Whether hopsim's format frees this request instead of waiting for it.
fn is_freed(request: usize) -> bool {
    request % 7 == 3
}

/// Removes or changes one call. False if the call that it drew offers no damage.
fn damage(ranks: &mut Ranks, format: Format, random: &mut Generator) -> bool {
    let (n, rank) = (ranks.len(), random.random_range(0..ranks.len()));
    // A receive that is freed needs no message.
    let frees = ranks.iter().flatten().any(|step| matches!(*step, Step::Wait(request) if is_freed(request)));
    let needs_sends = format != Format::Goal && !(format == Format::Hop && frees);
    let (steps, how) = (&mut ranks[rank], random.random_range(0..4));
    let index = random.random_range(0..steps.len().max(1));
    match (steps.get_mut(index), how) {
        // A graph is written by hand, so there a receive without a send is a deadlock.
        (Some(Step::Send { request: None, .. }), 0) if needs_sends => drop(steps.remove(index)),
        (Some(Step::Recv { request: None, .. } | Step::Collective { request: None, .. }), 0) => {
            drop(steps.remove(index))
        }
        (Some(Step::Send { bytes, .. }), 1) => *bytes += 100,
        (Some(Step::Send { to, request: None, .. }), 2) => *to = (*to + 1) % n,
        (Some(Step::Send { tag, request: None, .. }), 3) => *tag = 999,
        (Some(Step::Collective { kind: kind @ "barrier", request: None, .. }), _) => *kind = "allreduce",
        (Some(Step::Collective { kind: "bcast" | "gather", root, .. }), 1) => *root = (*root + 1) % n,
        (Some(Step::Collective { kind: "bcast" | "gather" | "allreduce", bytes, .. }), _) => *bytes += 8,
        (Some(Step::Collective { kind: "gatherv" | "scatterv", reversed, root, bytes, lists, .. }), _) => {
            *bytes += 8;
            let other = (if *reversed { n - 1 - rank } else { rank } + 1) % n;
            lists.iter_mut().filter(|_| *root == rank).for_each(|list| list[other] += 8);
        }
        (Some(Step::Collective { kind: "allgatherv" | "alltoallv", reversed, lists, .. }), _) => {
            lists[1][(if *reversed { n - 1 - rank } else { rank } + 1) % n] += 8
        }
        _ => return false,
    }
    true
}

fn joined(list: &[u64], separator: &str) -> String {
    list.iter().map(u64::to_string).collect::<Vec<_>>().join(separator)
}

fn hop_line(step: &Step) -> String {
    // Few names, so that some are open twice; but only among requests, all of which may complete.
    let name = |request: &usize| format!("r{}", request % 5);
    let posted = |request: &Option<usize>, line: String| {
        request.as_ref().map_or(line.clone(), |request| format!("i{line} req={}", name(request)))
    };
    match step {
        Step::Compute(nanos) => format!("compute {nanos}ns"),
        Step::Send { to, tag, bytes, mode, request } => {
            posted(request, format!("{mode}send {to} {bytes} tag={tag}"))
        }
        Step::Recv { is_wild: true, tag, bytes, request, .. } => {
            posted(request, format!("recv any {bytes} tag={tag}"))
        }
        Step::Recv { from, tag, bytes, request, .. } => {
            posted(request, format!("recv {from} {bytes} tag={tag}"))
        }
        Step::Probe { from, tag } => format!("probe {from} tag={tag}"),
        Step::Collective { kind, reversed, root, bytes, lists, request } => {
            let [send, recv] = [0, 1].map(|side| joined(&lists[side], ","));
            let arguments = match *kind {
                "barrier" => String::new(),
                "allreduce" => bytes.to_string(),
                "gatherv" => format!("{bytes} root={root} recv={recv}"),
                "scatterv" => format!("{bytes} root={root} send={send}"),
                "allgatherv" => format!("recv={recv}"),
                "alltoallv" => format!("send={send} recv={recv}"),
                _ => format!("{bytes} root={root}"),
            };
            posted(
                request,
                format!("{kind} {arguments} comm={}", if *reversed { "reversed" } else { "world" }),
            )
        }
        Step::Wait(request) => {
            format!("{} {}", if is_freed(*request) { "free" } else { "wait" }, name(request))
        }
        Step::WaitAny(requests) => {
            requests.iter().fold("waitany".into(), |line, request| line + " " + &name(request))
        }
        Step::WaitAll => "waitall".into(),
    }
}

fn hop(ranks: &Ranks) -> TempDir {
    let reversed: Vec<_> = (0..ranks.len() as u64).rev().collect();
    let mut text = format!(
        "hopsim-trace 1\nranks {}\nrecorded\ncomm reversed {}\n",
        ranks.len(),
        joined(&reversed, " ")
    );
    for (rank, steps) in ranks.iter().enumerate() {
        _ = writeln!(text, "rank {rank}");
        steps.iter().for_each(|step| _ = writeln!(text, "{}", hop_line(step)));
    }
    folder([("trace.hop", text)])
}

/// The call that opened a request.
fn posting(steps: &[Step], number: usize) -> &Step {
    let opens = |step: &&Step| matches!(step, Step::Send { request, .. } | Step::Recv { request, .. } | Step::Collective { request, .. } if *request == Some(number));
    steps.iter().find(opens).unwrap()
}

fn simgrid_line(rank: usize, steps: &[Step], step: &Step) -> String {
    let i = |request: &Option<usize>| if request.is_some() { "i" } else { "" };
    let source = |from: usize, is_wild| if is_wild { -333 } else { from as i64 };
    match step {
        Step::Compute(flops) => format!("compute {flops}"),
        Step::Send { to, tag, bytes, mode, request } => {
            format!("{}{mode}send {to} {tag} {bytes} 6", i(request))
        }
        Step::Recv { from, is_wild, tag, bytes, request } => {
            format!("{}recv {} {tag} {bytes} 6", i(request), source(*from, *is_wild))
        }
        Step::Collective { kind, root, bytes, lists, request, .. } => {
            let [send, recv] = [0, 1].map(|side| joined(&lists[side], " "));
            let arguments = match *kind {
                "barrier" => String::new(),
                "bcast" => format!("{bytes} {root} 6"),
                "allreduce" => format!("{bytes} 0 6"),
                "gather" if rank != *root || *bytes == 0 => format!("{bytes} {root} 6 6"),
                "gather" => format!("{bytes} {bytes} {root} 6 6"),
                "gatherv" => format!("{bytes} {recv} {root} 6 6"),
                "scatterv" => format!("{send} {bytes} {root} 6 6"),
                "allgatherv" => format!("{bytes} {recv} 6 6"),
                _ => format!("0 {send} 0 {recv} 6 6"),
            };
            format!("{}{kind} {arguments}", i(request))
        }
        Step::Wait(request) => {
            let name = match *posting(steps, *request) {
                Step::Send { to, tag, .. } => format!("{rank} {to} {tag}"),
                Step::Recv { from, is_wild, tag, .. } => format!("{} {rank} {tag}", source(from, is_wild)),
                _ => "-333 -333 -779".into(),
            };
            if request % 3 == 0 { format!("test {name}\n{rank} wait {name}") } else { format!("wait {name}") }
        }
        Step::WaitAny(_) => "waitAny 99".into(),
        _ => "waitall 99".into(),
    }
}

fn simgrid(ranks: &Ranks) -> TempDir {
    folder(ranks.iter().enumerate().map(|(rank, steps)| {
        let lines: String =
            steps.iter().map(|step| format!("{rank} {}\n", simgrid_line(rank, steps, step))).collect();
        (format!("1_rank-{}.txt", rank + 1), format!("{rank} init\n{lines}{rank} finalize\n"))
    }))
}

fn dumpi(ranks: &Ranks) -> TempDir {
    const BYTE: i32 = 5;
    const WORLD: i32 = 2;
    super::dumpi::trace(ranks.len() as i32, |rank, file| {
        for step in &ranks[rank as usize] {
            let handle = |request: usize| request as i32 + 2;
            match *step {
                Step::Send { to, tag, bytes, mode, request } => {
                    let mode = ["", "b", "s"].iter().position(|known| *known == mode).unwrap();
                    let arguments =
                        [bytes as i32, BYTE, to as i32, tag as i32, WORLD, request.map_or(0, handle)];
                    match request {
                        Some(_) => file.call([8, 9, 10][mode], "424424", &arguments),
                        None => file.call([0, 3, 4][mode], "42442", &arguments[..5]),
                    }
                }
                Step::Recv { from, is_wild, tag, bytes, request } => {
                    let from = if is_wild { -1 } else { from as i32 };
                    let arguments = [bytes as i32, BYTE, from, tag as i32, WORLD, request.map_or(0, handle)];
                    file.call(if request.is_some() { 12 } else { 1 }, "424424", &arguments)
                }
                Step::Probe { from, tag } => file.call(23, "4424", &[from as i32, tag as i32, WORLD, 0]),
                Step::Collective { kind: "barrier", .. } => file.call(52, "2", &[WORLD]),
                Step::Collective { kind: "bcast", bytes, root, .. } => {
                    file.call(53, "4242", &[bytes as i32, BYTE, root as i32, WORLD])
                }
                Step::Collective { bytes, .. } => file.call(65, "4212", &[bytes as i32, BYTE, 1, WORLD]),
                Step::Wait(request) => file.call(16, "444444", &[2, 2, 1, handle(request), 1, 0]),
                _ => file.call(122, "", &[]),
            };
        }
        file
    })
}

fn otf2(ranks: &Ranks) -> TempDir {
    let n = ranks.len() as u64;
    with_threads(&(0..n).collect::<Vec<_>>(), ranks.len(), false, |rank, events| {
        let (steps, mut time) = (&ranks[rank as usize], 1);
        let totals = |step: &Step| {
            let Step::Collective { kind, reversed, root, bytes, .. } = *step else { unreachable!() };
            let (comm, position) = if reversed { (8, n - 1 - root as u64) } else { (7, root as u64) };
            match kind {
                "barrier" => (0, [comm, u64::MAX, 0, 0]),
                "bcast" => (1, [comm, position, if root as u64 == rank { n * bytes } else { 0 }, bytes]),
                _ => (11, [comm, u64::MAX, n * bytes, n * bytes]),
            }
        };
        events.call(time, "MPI_Init", NO_RECORD, &[], &[]);
        for step in steps {
            match *step {
                Step::Compute(nanos) => time += nanos,
                Step::Send { to, tag, bytes, mode, request } => {
                    let fields = [to as u64, 7, tag as u64, bytes, request.unwrap_or(0) as u64];
                    events.call(
                        time,
                        if mode == "s" { "MPI_Ssend" } else { "MPI_Send" },
                        14 + u8::from(request.is_some()),
                        &[],
                        &fields,
                    )
                }
                Step::Recv { request: Some(request), .. } => {
                    events.call(time, "MPI_Irecv", 17, &[], &[request as u64])
                }
                Step::Recv { from, tag, bytes, is_wild: true, .. } => {
                    events.call(time, "MPI_Mprobe", 89, &[], &[from as u64, 7, tag as u64, 1]);
                    events.call(time, "MPI_Mrecv", 90, &[], &[1, bytes]);
                }
                Step::Recv { from, tag, bytes, .. } => {
                    events.call(time, "MPI_Recv", 18, &[], &[from as u64, 7, tag as u64, bytes])
                }
                Step::Probe { from, tag } => {
                    events.call(time, "MPI_Mprobe", 89, &[], &[from as u64, 7, tag as u64, u64::MAX])
                }
                Step::Collective { request: Some(request), .. } => {
                    events.call(time, "MPI_Iallreduce", 85, &[], &[request as u64])
                }
                Step::Collective { .. } => {
                    events.call(time, "MPI_Allreduce", 23, &[totals(step).0], &totals(step).1)
                }
                Step::Wait(request) => match *posting(steps, request) {
                    Step::Send { .. } => events.call(time, "MPI_Wait", 16, &[], &[request as u64]),
                    Step::Recv { from, tag, bytes, .. } => events.call(
                        time,
                        "MPI_Wait",
                        19,
                        &[],
                        &[from as u64, 7, tag as u64, bytes, request as u64],
                    ),
                    ref step => events.call(
                        time,
                        "MPI_Wait",
                        86,
                        &[totals(step).0],
                        &[&totals(step).1[..], &[request as u64]].concat(),
                    ),
                },
                _ => {}
            }
        }
        events.call(time, "MPI_Finalize", NO_RECORD, &[], &[]);
    })
}

/// Messages start in their order, and calculations run beside them once their last wait is over.
fn goal(ranks: &Ranks) -> TempDir {
    let mut text = format!("num_ranks {}\n", ranks.len());
    for (rank, steps) in ranks.iter().enumerate() {
        _ = writeln!(text, "rank {rank} {{\nstart: calc 0");
        let mut last = "requires start".to_owned();
        for (index, step) in steps.iter().enumerate() {
            let (work, request) = match *step {
                Step::Send { to, tag, bytes, request, .. } => {
                    (format!("send {bytes}b to {to} tag {tag}"), request)
                }
                Step::Recv { from, is_wild, tag, bytes, request } => (
                    format!("recv {bytes}b from {} tag {tag}", if is_wild { -1 } else { from as i64 }),
                    request,
                ),
                Step::Wait(request) => {
                    _ = writeln!(
                        text,
                        "w{index}: calc 5000 cpu {}\nw{index} requires r{request}",
                        request % 2
                    );
                    continue;
                }
                Step::Compute(nanos) => (format!("calc {nanos}"), None),
                _ => continue,
            };
            let label = request.map_or(format!("l{index}"), |request| format!("r{request}"));
            _ = writeln!(text, "{label}: {work}\n{label} {last}");
            last = format!("{}requires {label}", if request.is_some() { "i" } else { "" });
        }
        text += "}\n";
    }
    folder([("graph.goal", text)])
}

fn write(ranks: &Ranks, format: Format) -> TempDir {
    [hop, simgrid, dumpi, otf2, goal][format as usize](ranks)
}

/// Each format in each model, with its own random numbers. `HOPSIM_PROGRAMS` asks for a longer search.
fn cases(purpose: &str) -> impl Iterator<Item = (Format, Model, u64, Generator)> {
    let count = std::env::var("HOPSIM_PROGRAMS").map_or(750, |count| count.parse().unwrap());
    (0..count).map(move |seed| {
        (FORMATS[seed as usize % 5], Model::ALL[seed as usize % 3], seed, generator(seed, purpose, 0))
    })
}

#[test]
fn a_converted_trace_replays_as_its_source() {
    for (format, model, seed, mut random) in cases("legal") {
        let source = write(&legal(format, &mut random), format);
        assert_eq!(trace::info(&options(&source)).unwrap().fault, None, "{format:?} {seed}");
        let once = converted(&source);
        let [first, others @ ..] = [&source, &once, &converted(&once)].map(|trace| {
            let (outcome, _) = replay_in(model, &options(trace))
                .unwrap_or_else(|error| panic!("{format:?} {seed}: {error}"));
            (outcome.finish, outcome.messages, outcome.bytes)
        });
        assert!(others.iter().all(|other| *other == first), "{format:?} {seed}: {first:?} and {others:?}");
    }
}

#[test]
fn one_damaged_call_is_refused_with_its_place() {
    for (format, model, seed, mut random) in cases("damaged") {
        let mut ranks = legal(format, &mut random);
        while !damage(&mut ranks, format, &mut random) {}
        let source = write(&ranks, format);
        for trace in [&source, &converted(&source)] {
            let Err(error) = replay_in(model, &options(trace)) else {
                panic!("{format:?} {seed} replays: {ranks:?}")
            };
            let place = format!("({}", trace.path().display());
            assert!(
                error.kind() == ErrorKind::Input && error.to_string().contains(&place),
                "{format:?} {seed}: {error}"
            );
        }
    }
}
