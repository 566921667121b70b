//! The checker on ReproMPI's output.

use std::path::PathBuf;

use hopsim_sim::Result;
use hopsim_sim::collective::Kind;
use hopsim_validation::guidelines::{Check, MONOTONY, Options, SPLIT_ROBUSTNESS, check_measured};
use hopsim_validation::readers::read_launches;
use hopsim_validation::statistics::{median_without_outliers, rank_sum};
use tempfile::NamedTempFile;

/// One launch on 4 ranks with ten repetitions of each test, count and time in microseconds.
fn launch(series: &[(&str, u64, f64)]) -> String {
    let mut text = "$ mpirun -n 4 ./mpibenchmark\n#@datatype_size_bytes=4\n#@nprocs=4\n".to_owned();
    text += "  test  nrep  count  runtime_sec\n";
    for (test, count, micros) in series {
        for (nrep, jitter) in [3, 9, 0, 5, 7, 1, 8, 2, 6, 4].into_iter().enumerate() {
            text +=
                &format!("  {test}  {nrep}  {count}  {:.10}\n", (micros + 0.1 * f64::from(jitter)) * 1e-6);
        }
    }
    text + "# Benchmark started at Mon Jan  4 10:00:00 2027\n"
}

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    file
}

fn checks(text: impl AsRef<[u8]>) -> Result<Vec<Check>> {
    Ok(check_measured(&[file(text).path().into()], &Options::default(), &())?.checks)
}

fn violations(text: &str) -> Vec<(String, u64)> {
    let violated = checks(text).unwrap().into_iter().filter(|check| check.violated);
    violated.map(|check| (check.guideline, check.bytes)).collect()
}

#[test]
fn the_rank_sum_test_gives_the_textbook_values() {
    // Hollander and Wolfe's placental permeabilities: W = 35, and z = 9.5 / sqrt(200 / 3).
    let at_term = [0.80, 0.83, 1.89, 1.04, 1.45, 1.38, 1.91, 1.64, 0.73, 1.46];
    assert!((rank_sum(&at_term, &[1.15, 0.88, 0.90, 0.74, 1.21]) - 0.1223).abs() < 1e-4);
    // Ranks 3, 5.5, 5.5 against 1, 3, 3: U = 8, and the ties leave a variance of 4.5.
    assert!((rank_sum(&[2.0, 3.0, 3.0], &[1.0, 2.0, 2.0]) - 0.0786).abs() < 1e-4);
    assert_eq!(rank_sum(&[1.0; 5], &[1.0; 5]), 1.0);
    assert_eq!(median_without_outliers(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 900.0]), 4.0);
}

#[test]
fn a_faster_mock_up_is_a_violation_only_if_significant() {
    let with_mock_up =
        |micros| launch(&[("MPI_Allreduce", 2, 20.0), ("GL_Allreduce_as_ReduceBcast", 2, micros)]);
    let [check] = &checks(with_mock_up(10.0)).unwrap()[..] else { panic!("one check") };
    assert_eq!((check.collective, check.ranks, check.bytes, check.violated), (Kind::Allreduce, 4, 8, true));
    assert_eq!(check.mock_up, "reduce + bcast");
    assert!((check.slowdown - 20.45 / 10.45).abs() < 1e-9 && check.p_value.unwrap() < 0.001);
    assert_eq!(violations(&with_mock_up(19.9)), [], "within the scatter");
    assert_eq!(violations(&with_mock_up(19.4)).len(), 1, "3% faster in most repetitions");
    assert_eq!(violations(&with_mock_up(30.0)), []);
}

#[test]
fn monotony_and_split_robustness() {
    let bcast = |times: [f64; 3]| {
        launch(&[("MPI_Bcast", 1, times[0]), ("MPI_Bcast", 2, times[1]), ("MPI_Bcast", 5, times[2])])
    };
    assert_eq!(violations(&bcast([10.0, 11.0, 12.0])), []);
    assert_eq!(violations(&bcast([15.0, 11.0, 12.0])), [(MONOTONY.into(), 4)]);
    // Three calls of 8 bytes take 3 * 11.45.
    assert_eq!(violations(&bcast([10.0, 11.0, 35.5])), []);
    assert_eq!(violations(&bcast([10.0, 11.0, 35.7])), [(SPLIT_ROBUSTNESS.into(), 20)]);
}

#[test]
fn plain_collectives_stand_in_for_a_mock_up_that_was_not_measured() {
    let text = launch(&[("MPI_Allreduce", 8, 30.0), ("MPI_Reduce", 8, 10.0), ("MPI_Bcast", 8, 5.0)]);
    let found: Vec<_> =
        checks(text).unwrap().into_iter().map(|c| (c.guideline, c.summed, c.violated)).collect();
    assert_eq!(
        found,
        [("allreduce <= reduce + bcast".into(), true, true), ("reduce <= allreduce".into(), false, false)]
    );
}

#[test]
fn with_several_launches_each_counts_once() {
    let pair = |own, mock_up| launch(&[("MPI_Gather", 1, own), ("gather_as_gatherv", 1, mock_up)]);
    let steady = [pair(20.0, 18.0), pair(21.0, 18.5), pair(22.0, 19.0), pair(20.5, 17.0), pair(23.0, 18.2)];
    assert_eq!(violations(&steady.concat()).len(), 1);
    // Pooled, these 100 repetitions would be significant.
    let varying = [pair(20.0, 18.0), pair(25.0, 22.0), pair(16.0, 14.0), pair(23.0, 21.0), pair(19.0, 17.0)];
    assert_eq!(violations(&varying.concat()), []);
}

#[test]
fn a_collective_that_the_tuning_library_replaced_is_its_mock_up() {
    let replaced = "#Command-line arguments: mpibenchmark --module=scatter=alg:scatter_as_bcast\n";
    let text = launch(&[("MPI_Scatter", 1, 9.0)]) + replaced + &launch(&[("MPI_Scatter", 1, 3.0)]);
    assert_eq!(violations(&text), [("scatter <= bcast".into(), 4)]);
}

#[test]
fn summaries_are_compared_without_a_test() {
    let text = "#@nprocs=2\ntest msize_bytes total_nrep valid_nrep mean_sec median_sec\n\
        MPI_Scan 8 10 10 9e-6 4e-6\nMPI_Scan 16 10 10 9e-6 3e-6\n";
    let check = checks(text).unwrap().remove(0);
    assert_eq!((check.time_s, check.p_value, check.violated), (4e-6, None, true));
}

#[test]
fn files_as_people_save_them_read_alike() {
    let clean = launch(&[("MPI_Bcast", 1, 15.0), ("MPI_Bcast", 2, 11.0)]);
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let with_failures = clean.replace("nrep", "errorcode nrep").replace("Bcast", "Bcast 0");
    let variants = [
        utf16,
        format!("\u{feff}Run of Monday\n\n{}", clean.replace('\n', "\r\n\r\n").trim_end()).into(),
        clean.replace("  ", "\t").to_uppercase().into(),
        clean.replace("  ", ";").into(),
        with_failures.replace("# Bench", "MPI_Bcast 1 10 2 5.0\n# Bench").into(),
    ];
    for variant in variants {
        assert_eq!(checks(variant).unwrap(), checks(&clean).unwrap());
    }
}

#[test]
fn bad_files_are_refused_with_their_line() {
    let clean = launch(&[("MPI_Bcast", 1, 15.0), ("MPI_Bcast", 2, 11.0)]);
    let faults = [
        ("0.0000153000", "0,0000153000", ":5: this row has 5 columns and its header 4"),
        ("0.0000159000", "nan", ":6: `nan` is not a time"),
        ("  2  1  ", "  2  -1  ", ":7: `-1` is not a size"),
        ("nprocs=4", "nprocs=many", ":3: `nprocs` is `many`"),
        ("#@nprocs=4", "", "give the number with `ranks=`"),
        ("runtime_sec", "loc_tend_sec", ":4: this table has no `runtime_sec`"),
        ("test", "name", "holds no ReproMPI results; expected a table headed `test"),
        ("MPI_Bcast", "pingpong_Send_Recv", "no guideline can be checked"),
    ];
    for (good, bad, expected) in faults {
        let error = checks(clean.replace(good, bad)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn real_output() {
    let folder = PathBuf::from(std::env::var_os("HOPSIM_SHARED").unwrap()).join("samples/benchmark-output");
    for (name, samples) in [("reprompi_allreduce_samples.txt", 10), ("reprompi_allreduce_summary.txt", 1)] {
        let [launch] = &read_launches(&folder.join(name)).unwrap()[..] else { panic!("one launch") };
        assert_eq!((launch.ranks, launch.element), (Some(4), 1));
        let found: Vec<_> =
            launch.times.iter().map(|((test, bytes), times)| (&**test, *bytes, times.len())).collect();
        assert_eq!(found, [1, 10, 100, 1000, 10_000].map(|bytes| ("MPI_Allreduce", bytes, samples)));
    }
}
