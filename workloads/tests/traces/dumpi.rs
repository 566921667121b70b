//! DUMPI files written here, for calls that the real samples lack.

use super::*;

const WORLD: i32 = 2;
const DOUBLE: i32 = 14;

/// The records of one rank, each of which takes no time and follows the last by a microsecond.
#[derive(Default)]
pub struct File {
    body: Vec<u8>,
    calls: u32,
}

impl File {
    /// `widths` has a digit for each value: its bytes.
    pub fn call(&mut self, function: u16, widths: &str, values: &[i32]) -> &mut File {
        self.calls += 1;
        self.body.extend(function.to_be_bytes());
        self.body.push(0x0b);
        for _ in 0..2 {
            self.body.extend([&[0, 0][..], &(self.calls * 1000).to_be_bytes()].concat());
        }
        assert_eq!(widths.len(), values.len());
        for (width, value) in widths.bytes().zip(values) {
            self.body.extend(&value.to_be_bytes()[usize::from(b'4' - width)..]);
        }
        self
    }

    fn send(&mut self, to: i32, datatype: i32, comm: i32) -> &mut File {
        self.call(0, "42442", &[10, datatype, to, 0, comm])
    }

    fn bytes(&self) -> Vec<u8> {
        let magic = b"\xff\xaa\xddDUMPI";
        let header = 16 + self.body.len() as u64 + 2;
        let index = [0, 0, 0, header, 8, 0, 0].map(u64::to_be_bytes).concat();
        [&magic[..], &[0; 8], &self.body, &293u16.to_be_bytes(), &[13, 0, 0], magic, &index].concat()
    }
}

pub fn trace(ranks: i32, program: impl Fn(i32, &mut File) -> &mut File) -> TempDir {
    let file = |rank| (format!("t-{rank:04}.bin"), program(rank, &mut File::default()).bytes());
    let meta = format!("numprocs={ranks}\nfileprefix=/scratch/run/t\n");
    folder((0..ranks).map(file).chain([("t.meta".to_owned(), meta.into_bytes())]))
}

fn communication(path: impl AsRef<Path>, rank: u32) -> Vec<Op> {
    ops(path, rank).into_iter().filter(|op| !matches!(op, Op::Compute(_))).collect()
}

/// The members of the communicator of each barrier that `rank` calls.
fn barriers(path: impl AsRef<Path>, rank: u32) -> Vec<Vec<u32>> {
    let (mut trace, mut found) = (trace::open(&options(&path)).unwrap(), Vec::new());
    loop {
        match trace.next(Rank(rank), &Status::default()).unwrap() {
            Op::Collective { call, .. } if call.bytes == 0 => {
                found.push(trace.members(call.comm).iter().map(|rank| rank.0).collect())
            }
            Op::End => return found,
            _ => {}
        }
    }
}

#[test]
fn communicators_are_rebuilt_from_the_calls_that_made_them() {
    let trace = trace(6, |rank, file| {
        file.call(99, "2444444442", &[WORLD, 2, 2, 2, 3, 2, 0, 0, 0, 4]); // a 2 x 3 grid
        file.call(111, "424442", &[2, 4, 2, 1, 0, 5]).call(52, "2", &[5]); // its columns
        file.call(111, "424442", &[2, 4, 2, 0, 1, 6]).call(52, "2", &[6]); // its rows
        file.call(87, "2", &[5]).call(86, "2442", &[6, rank % 3 % 2, -rank, 5]).call(52, "2", &[5]); // a row split, reversed
        file.call(72, "22", &[WORLD, 3]).call(78, "24444442", &[3, 1, 1, 3, 5, 0, -2, 4]); // ranks 5, 3 and 1
        file.call(85, "222", &[WORLD, 4, if rank % 2 == 1 { 7 } else { 1 }]);
        if rank % 2 == 1 { file.call(84, "22", &[7, 8]).call(52, "2", &[8]) } else { file }
    });
    assert_eq!(barriers(&trace, 3), [vec![0, 3], vec![3, 4, 5], vec![5, 3], vec![5, 3, 1]]);
    assert_eq!(trace::info(&options(&trace)).unwrap().collective_calls, 21);
    assert_eq!(replay(&trace).finish, replay(converted(&trace)).finish);
}

#[test]
fn a_reused_datatype_has_the_size_of_its_latest_constructor() {
    let trace = trace(1, |_, file| {
        file.call(36, "44422", &[3, 2, 9, DOUBLE, 28]).send(0, 28, WORLD).call(47, "2", &[28]);
        file.call(222, "44444444222", &[2, 2, 1, 3, 2, 0, 8, 2, DOUBLE, 9, 28]).send(0, 28, WORLD)
    });
    assert_eq!(communication(&trace, 0), [Op::send(Rank(0), 0, 480, None), Op::send(Rank(0), 0, 200, None)]);
}

#[test]
fn wildcards_and_cancels_are_resolved_however_late_they_complete() {
    let trace = trace(2, |_, file| {
        file.call(12, "424424", &[1, DOUBLE, -1, -1, WORLD, 2]).call(
            12,
            "424424",
            &[1, DOUBLE, 1, 0, WORLD, 3],
        );
        (0..2000).for_each(|_| _ = file.call(52, "2", &[WORLD]));
        file.call(24, "4", &[3]).call(13, "44", &[3, 0]).call(13, "4444114", &[2, 1, 8, 1, 0, 0, 77])
    });
    let ops = communication(&trace, 0);
    assert_eq!((&ops[0], ops.len()), (&recv(1, 77, 8, Some(RequestId(0))), 2002));
    assert_eq!(ops[2001], Op::Wait(RequestId(0)));
}

#[test]
fn persistent_null_and_shared_handles_all_complete() {
    // A send, one to the null process, and a waitall that may also hold the null request 1.
    let [shared, unique] =
        [|_| [4, 4, 1], |round| [10 + round, 20 + round, 1]].map(|handles: fn(i32) -> [i32; 3]| {
            let trace = trace(2, |rank, file| {
                file.call(30, "424424", &[1, DOUBLE, 1 - rank, 0, WORLD, 2]);
                for [sent, dropped, null] in (0..3).map(handles) {
                    file.call(31, "4", &[2]).call(8, "424424", &[1, DOUBLE, 1 - rank, 0, WORLD, sent]);
                    file.call(8, "424424", &[1, DOUBLE, -2, 0, WORLD, dropped]);
                    file.call(18, "4444444", &[4, 4, sent, null, 2, dropped, 0]);
                }
                file.call(13, "44", &[2, 0]).call(15, "4", &[2])
            });
            let (outcome, notes) = replay_in(Model::Flow, &options(&trace)).unwrap();
            assert_eq!((outcome.messages, notes.warnings), (6, vec![]));
            outcome.finish
        });
    assert_eq!(shared, unique);
}

#[test]
fn one_handle_for_several_finished_sends_equals_unique_ones() {
    let [shared, unique] = [[4, 4, 4], [4, 5, 6]].map(|handles| {
        replay(trace(2, |rank, file| {
            for handle in handles {
                match rank {
                    0 => file.call(8, "424424", &[1000, DOUBLE, 1, 0, WORLD, handle]),
                    _ => file.call(12, "424424", &[1000, DOUBLE, 0, 0, WORLD, handle]),
                };
            }
            file.call(18, "4444444", &[&[4, 4, 1][..], &handles, &[0]].concat())
        }))
    });
    assert_eq!((shared.bytes, &shared.finish), (24_000, &unique.finish));
}

#[test]
fn the_null_process_of_mpich_is_not_taken_for_a_wildcard() {
    let trace = trace(2, |rank, file| {
        let (left, right) = if rank == 0 { (-1, 1) } else { (0, -1) };
        file.call(34, "42444424", &[1, DOUBLE, right, 0, left, 0, WORLD, 0]);
        file.call(34, "42444424", &[1, DOUBLE, left, 0, right, 0, WORLD, 0])
    });
    assert_eq!(replay(&trace).messages, 2);
}

#[test]
fn compute_is_the_time_between_calls_that_communicate() {
    let trace = trace(1, |_, file| {
        file.call(126, "4", &[0]).call(124, "4", &[0]).call(122, "", &[]).call(125, "", &[])
    });
    assert_eq!(ops(&trace, 0), [Op::Compute(Time::from_nanos(2000))]);
}

#[test]
fn what_cannot_be_replayed_is_named() {
    let inter = trace(1, |_, file| file.call(122, "", &[]).call(91, "242442", &[WORLD, 0, WORLD, 0, 0, 4]));
    fails(&inter, ErrorKind::Input, &["MPI_Intercomm_create", "rank 0", "t-0000.bin: record 2"]);
    let (_, notes) = replay_in(Model::Flow, &Options { skip_unmodelled: true, ..options(&inter) }).unwrap();
    assert_eq!(notes.skipped, [("MPI_Intercomm_create".to_owned(), 1)].into());
    fails(
        trace(2, |_, file| file.call(1, "424424", &[1, DOUBLE, 1, 0, WORLD, 0])),
        ErrorKind::Input,
        &["2 receives have no send"],
    );
    let cut = trace(2, |_, file| file.send(0, DOUBLE, WORLD));
    fs::write(cut.path().join("t-0001.bin"), &File::default().bytes()[..40]).unwrap();
    fails(&cut, ErrorKind::Input, &["t-0001.bin", "cut short"]);
    fs::remove_file(cut.path().join("t-0001.bin")).unwrap();
    fails(&cut, ErrorKind::Input, &["t-0001.bin", "missing"]);
}

#[test]
fn a_rank_that_never_finalizes_was_cut_short() {
    let cut = trace(1, |_, file| file.call(124, "4", &[0]).call(52, "2", &[WORLD]));
    fails(&cut, ErrorKind::Input, &["t-0000.bin: record 3", "cut short", "MPI_Finalize"]);
}

#[test]
fn calls_that_the_footer_counts_as_ignored_are_lost() {
    let files = fs::read_dir(fixture("dumpi-mix-4")).unwrap().map(|entry| {
        let (path, scan) = (entry.unwrap().path(), 67);
        let mut bytes = fs::read(&path).unwrap();
        if path.to_string_lossy().ends_with("0002.bin") {
            let footer = u64::from_be_bytes(bytes[bytes.len() - 16..][..8].try_into().unwrap()) as usize;
            bytes[footer + 8 + 4 * (291 + scan) + 3] = 5;
        }
        (path.file_name().unwrap().to_owned(), bytes)
    });
    fails(folder(files), ErrorKind::Input, &["0002.bin", "MPI_Scan that DUMPI was configured to leave out"]);
}

#[test]
fn threads_may_take_turns_but_not_call_at_the_same_time() {
    let threads = |second_starts: u32| {
        trace(1, move |_, file| {
            for (thread, start, stop) in [(0u16, 1000u32, 5000u32), (1, second_starts, 9000)] {
                let time = |nanos: u32| [&[0, 0][..], &nanos.to_be_bytes()].concat();
                file.body.extend(
                    [&[0, 52, 0x4b][..], &thread.to_be_bytes(), &time(start), &time(stop), &[0, 2]].concat(),
                );
            }
            file
        })
    };
    let in_turn = threads(6000);
    let (outcome, notes) = replay_in(Model::Flow, &options(&in_turn)).unwrap();
    assert_eq!((outcome.time, notes.warnings), (Time::from_nanos(1000), vec![]));
    fails(threads(4000), ErrorKind::Input, &["record 2", "several threads at the same time"]);
}
