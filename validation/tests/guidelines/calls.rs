//! What a caller of the library can rely on: results that cross threads, and errors in place of panics.

use std::sync::Mutex;

use hopsim_sim::collective::Kind;
use hopsim_sim::{Error, Place, Result};
use hopsim_validation::calibrate::{self, Calibration, calibrate};
use hopsim_validation::guidelines::{self, Guidelines, check_measured, check_simulated};
use hopsim_validation::measurement::{Calls, Experiment, Mapping, Role, Row, Unit};
use hopsim_validation::statistics::{median, median_without_outliers, rank_sum};
use hopsim_validation::study::Cases;
use hopsim_validation::tune::{Tuning, tune};
use hopsim_validation::validate::{self, ShippedValidation, Validation, validate};
use hopsim_validation::{Hints, Measurements, Observer};
use hopsim_workloads::benchmark::Name;

use crate::{cases, machine};

fn pingpong() -> Row {
    let (experiment, unit) = (Experiment::new(Name::Pingpong, 2, 1), Unit::MICROSECONDS);
    Row { experiment, bytes: 1000, value: 3.0, unit, role: Role::Fit, place: "my row".into() }
}

fn validated(measurements: Measurements, hints: Hints) -> Result<Validation> {
    validate(&machine(""), &measurements, &validate::Options { hints, ..Default::default() }, &())
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &str) -> Error {
    let error = outcome.err().unwrap_or_else(|| panic!("no error with `{words}`"));
    assert!(error.to_string().contains(words) && !error.to_string().contains("--"), "{error}");
    error
}

#[test]
fn results_own_their_data_and_cross_threads() {
    fn check<T: Send + Sync + Clone + serde::Serialize + 'static>() {}
    check::<(Calibration, Validation, ShippedValidation, Guidelines, Tuning)>();
}

#[test]
fn no_measurements_are_an_error() {
    for nothing in [Measurements::Rows(Vec::new()), Measurements::Files(Vec::new())] {
        assert_refused(calibrate(&machine(""), &nothing, &Default::default(), &()), "no measurements");
        assert_refused(validated(nothing, Hints::default()), "no measurements");
    }
    assert_refused(check_measured(&[], &Default::default(), &()), "no guideline can be checked");
}

#[test]
fn impossible_rows_are_refused_with_their_place() {
    let changes: [fn(&mut Row); 12] = [
        |row| row.experiment.nodes = 0,
        |row| (row.experiment.nodes, row.experiment.mapping) = (0, Mapping::Cyclic),
        |row| row.experiment.ranks_per_node = 0,
        |row| row.experiment.ranks = Some(0),
        |row| row.experiment.ranks = Some(1),
        |row| row.experiment.peer = Some(7),
        |row| row.experiment.calls = Some(Calls { iterations: 0, warmup: 0 }),
        |row| row.experiment = Experiment { window: Some(0), ..Experiment::new(Name::Bandwidth, 2, 1) },
        |row| row.value = 0.0,
        |row| row.value = -1.0,
        |row| row.value = f64::NAN,
        |row| row.value = f64::INFINITY,
    ];
    for change in changes {
        let mut row = pingpong();
        change(&mut row);
        let rows = Measurements::Rows(vec![pingpong(), row]);
        assert_refused(calibrate(&machine(""), &rows, &Default::default(), &()), "my row");
        assert_eq!(assert_refused(validated(rows, Hints::default()), "").place(), Some(&"my row".into()));
    }
}

#[test]
fn messages_name_options_and_lines() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\n# OSU MPI Latency Test v5.8\n# Size Latency (us)\n1000 2.50\n").unwrap();
    let files = Measurements::Files(vec![file.path().into()]);
    let error = assert_refused(validated(files.clone(), Hints::default()), "give `nodes=`");
    assert_eq!(error.place(), Some(&Place::Line(file.path().into(), 2)));
    let two_nodes = Hints { nodes: Some(2), ..Hints::default() };
    assert_refused(validated(Measurements::Rows(vec![pingpong()]), two_nodes), "`nodes=` describes a file");
    for pin in ["", "machine.", "link.latency=1us"] {
        let options = calibrate::Options { pin: vec![pin.to_owned()], ..Default::default() };
        assert_refused(calibrate(&machine(""), &files, &options, &()), "`pin=`: unknown fitted key");
    }
    let options = validate::Options { placements: u32::MAX, ..Default::default() };
    assert_refused(validate(&machine(""), &files, &options, &()), "`placements=`");
}

#[test]
fn impossible_cases_are_refused() {
    let usual = cases(&[4], &[Kind::Bcast], &[8]);
    for (cases, words) in [
        (Cases { ranks: Vec::new(), ..usual.clone() }, "two ranks or more"),
        (Cases { ranks: vec![0, 4], ..usual.clone() }, "two ranks or more"),
        (Cases { element: 0, ..usual.clone() }, "`element=`"),
        (Cases { repetitions: 0, ..usual.clone() }, "`repetitions=`"),
        (Cases { collective: vec![Kind::Gatherv], ..usual.clone() }, "`collective=`"),
    ] {
        assert_refused(tune(&machine(""), &cases, &()), words);
        assert_refused(
            check_simulated(&machine(""), &guidelines::Options { cases, tolerance: None }, &()),
            words,
        );
    }
    assert_refused(tune(&machine(""), &cases(&[4], &[], &[0]), &()), "0 bytes");
    for tolerance in [f64::NAN, -0.1].map(Some) {
        let options = guidelines::Options { cases: usual.clone(), tolerance };
        assert_refused(check_simulated(&machine(""), &options, &()), "`tolerance=`");
    }
}

#[test]
fn statistics_of_nothing_are_no_numbers() {
    assert!(median([]).is_nan() && median_without_outliers(&[]).is_nan());
    assert_eq!((rank_sum(&[], &[]), median([1.0, f64::INFINITY, f64::INFINITY])), (1.0, f64::INFINITY));
}

/// Keeps the warnings, and stops the work at once.
#[derive(Default)]
struct Impatient(Mutex<Vec<String>>);

impl Observer for Impatient {
    fn warn(&self, warning: &str) {
        self.0.lock().unwrap().push(warning.to_owned());
    }

    fn advance(&self, _: f64, _: &str) -> Result<()> {
        Err(Error::unfinished("enough"))
    }
}

#[test]
fn an_observer_hears_warnings_and_stops_every_call() {
    let (machine, observer, file) =
        (machine(""), Impatient::default(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "benchmark,nodes,ranks_per_node,bytes,value,unit\npingpong,2,1,8,2,us\n").unwrap();
    let files = Measurements::Files(vec![file.path().into()]);
    let options =
        validate::Options { hints: Hints { window: Some(8), ..Hints::default() }, ..Default::default() };
    assert_refused(validate(&machine, &files, &options, &observer), "enough");
    assert_refused(calibrate(&machine, &files, &Default::default(), &observer), "enough");
    let options = guidelines::Options { cases: cases(&[4], &[Kind::Bcast], &[8]), tolerance: None };
    assert_refused(check_simulated(&machine, &options, &observer), "enough");
    assert_refused(tune(&machine, &options.cases, &observer), "enough");
    assert_eq!(*observer.0.lock().unwrap(), ["`window=8` applies to no row"]);
}
