//! Every form of a result comes from the result alone, whatever options it was made with.

use hopsim_scenario::sweep::{Sweep, SweepOptions};
use hopsim_scenario::{RunOptions, RunResult, ScenarioBuilder, run_with};
use hopsim_views::View;
use hopsim_views::run::{link_figure, link_rows, timeline};
use hopsim_views::sweep::Picture;

const HALO: &str = "workload: {halo: {}}";
const TRAFFIC: &str = "workload: {traffic: {pattern: uniform, load: 0.1}}";
const JOBS: &str = "jobs: [{ranks: 2, workload: {benchmark: {name: pingpong, size: 8}}}]";

fn builder(rest: &str) -> ScenarioBuilder {
    let text = format!("machine: {{base: generic-edr, topology: {{star: {{nodes: 4}}}}}}\n{rest}");
    ScenarioBuilder::parse(&text, "test.yaml".as_ref()).unwrap()
}

fn run(rest: &str, options: RunOptions) -> RunResult {
    run_with(&builder(rest).scenario().unwrap(), options, &()).unwrap()
}

#[test]
fn a_result_is_shown_on_another_thread_after_its_scenario_is_gone() {
    for rest in [HALO, TRAFFIC, JOBS] {
        let result = run(rest, RunOptions { for_report: true, ..RunOptions::default() });
        let show = move || {
            assert!(result.text().contains("Network") && !result.rows().rows.is_empty());
            assert!(result.figure().is_ok() && link_figure(&result).is_ok());
            assert!(result.report().unwrap().html().unwrap().contains("star"));
            assert_eq!(link_rows(&result).unwrap().count(), 1 + 8);
        };
        std::thread::spawn(show).join().unwrap();
    }
}

#[test]
fn what_a_run_did_not_record_is_an_error_and_not_empty() {
    let result = run(HALO, RunOptions::default());
    assert_eq!(result.rows().rows.len(), 4);
    assert!(result.figure().is_err() && result.report().is_err());
    assert!(link_rows(&result).is_err() && link_figure(&result).is_err() && timeline(&result).is_err());
}

#[test]
fn a_sweep_refuses_a_picture_that_it_has_no_axis_for() {
    let sweep = Sweep::new(builder(&format!("{HALO}\nsweep: {{model: [flow, analytic]}}"))).unwrap();
    let result = sweep.run(&SweepOptions::default(), &()).unwrap();
    assert!(Picture::Lines.figure(&result).is_ok());
    for picture in [Picture::Pareto, Picture::Scaling, Picture::HeatMap] {
        assert!(picture.figure(&result).is_err(), "{picture:?}");
    }
}
