//! One row for each combination: means over the seeds, ratios, cost and the Pareto front.

use std::collections::HashMap;

use hopsim_sim::{Error, Result, unknown_name};
use serde::Serialize;
use serde_json::{Map, Value};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{Axis, Parts, Point, Remark, Sweep};

/// On the Pareto front, figures that differ by less than this share count as equal.
const TOLERANCE: f64 = 0.001;

/// A sweep's points, and what they add up to.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// What the rows give. The first decides which is best.
    pub metrics: Vec<Metric>,
    /// One for each combination, in the order of the points.
    pub rows: Vec<Row>,
    /// What the runs say beside their figures.
    pub remarks: Vec<Remark>,
    /// Every run.
    pub points: Vec<Point>,
}

/// A number in a run's result.
#[derive(Clone, Debug, Serialize)]
pub struct Metric {
    /// Its dotted place there.
    pub field: String,
    /// What to call it.
    pub name: String,
    /// Such as `s`, `us`, `MB/s` or `B`; empty for counts and ratios.
    pub unit: String,
    /// Whether more is better.
    pub maximise: bool,
}

/// One combination.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// Its value or name on each axis.
    pub at: Map<String, Value>,
    /// The same as positions.
    #[serde(skip)]
    pub choices: Vec<usize>,
    /// One for each metric, unless no run gave it.
    pub values: Vec<Option<Estimate>>,
    /// How many of its runs failed.
    pub failed: usize,
    /// Why the first of them did.
    pub error: Option<String>,
    /// Whether open-loop traffic was more than the network carries.
    pub saturated: bool,
    /// What the machine is built from.
    pub parts: Option<Parts>,
    /// What that costs, if the scenario has prices.
    pub cost: Option<f64>,
    /// Whether no other machine is both as cheap and as good at the same task, and better in one of the two.
    /// Figures within 0.1% count as equal.
    pub pareto: bool,
}

/// A metric over the seeds that finished.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    /// Their mean.
    pub mean: f64,
    /// Half the width of its 95% confidence interval, by Student's t; `None` for one seed.
    pub margin: Option<f64>,
    /// The mean over that of the baseline's row.
    pub ratio: Option<f64>,
}

fn at<'a>(result: &'a Value, field: &str) -> &'a Value {
    result.pointer(&format!("/{}", field.replace('.', "/"))).unwrap_or(&Value::Null)
}

/// The dotted places of all numbers under `value`.
fn numbers(value: &Value, field: &str, found: &mut Vec<String>) {
    let mut below = |key: &dyn std::fmt::Display, value| numbers(value, &format!("{field}.{key}"), found);
    match value {
        Value::Object(map) => map.iter().for_each(|(key, value)| below(key, value)),
        Value::Array(items) => items.iter().take(1).for_each(|first| below(&0, first)),
        Value::Number(_) => found.push(field[1..].to_owned()),
        _ => {}
    }
}

/// The figures that a run is about.
fn usual_fields(result: &Value) -> Vec<String> {
    let jobs = result["jobs"].as_array().into_iter().flatten().enumerate();
    let measured = jobs.filter(|(_, job)| job["slowdown"].is_number());
    let slowdowns: Vec<_> = measured.map(|(index, _)| format!("jobs.{index}.slowdown")).collect();
    let fields: &[&str] = match &result["traffic"] {
        _ if !slowdowns.is_empty() => return slowdowns,
        traffic if traffic["curve"].is_array() => &["traffic.accepted"],
        Value::Object(_) => &["traffic.latency_mean_s", "traffic.accepted"],
        _ if result["sizes"].as_array().is_some_and(|sizes| sizes.len() == 1) => &["benchmark.value"],
        _ if result["figures"]["speedup"].is_object() => &["time_s", "figures.speedup.value"],
        _ => &["time_s"],
    };
    fields.iter().map(|&field| field.to_owned()).collect()
}

impl Metric {
    /// Whether it grows with the length of a run that is saturated.
    pub fn is_latency(&self) -> bool {
        self.field.starts_with("traffic.latency")
    }

    /// `field` as `result` has it, if that is a number or a figure with a `value`.
    fn of(result: &Value, field: &str) -> Option<Metric> {
        if at(result, field)["value"].is_number() {
            return Metric::of(result, &format!("{field}.value"));
        }
        at(result, field).as_f64()?;
        let (parent, last) = field.rsplit_once('.').unwrap_or(("", field));
        let unit = match at(result, parent)["unit"].as_str() {
            Some(unit) => unit,
            None if last.ends_with("_s") => "s",
            None if last.ends_with("bytes") => "B",
            None => "",
        };
        let word = match last {
            "value" if parent == "benchmark" => {
                if unit == "us" {
                    "time"
                } else {
                    "bandwidth"
                }
            }
            "value" => parent.rsplit('.').next().unwrap_or(parent),
            _ => last.strip_suffix("_s").unwrap_or(last),
        };
        let lists = parent.split('.').skip(1).filter(|part| part.parse::<usize>().is_err());
        let list = lists.filter(|_| field.starts_with("explanation.")).map(|list| format!(" in {list}"));
        let word = word.to_owned() + &list.collect::<String>();
        let owner = at(result, parent)["name"].as_str().map_or(String::new(), |name| format!(" of {name}"));
        let gains = ["accepted", "load", "efficiency", "speedup", "utilisation"];
        Some(Metric {
            field: field.to_owned(),
            name: word.replace('_', " ") + &owner,
            unit: unit.to_owned(),
            maximise: unit.ends_with("/s") || gains.iter().any(|gain| word.ends_with(gain)),
        })
    }
}

impl Estimate {
    fn of(samples: &[f64]) -> Option<Estimate> {
        let (count, first) = (samples.len() as f64, samples.first()?);
        // Taken from the first sample, so that equal samples give exactly that and no spread.
        let mean = first + samples.iter().map(|sample| sample - first).sum::<f64>() / count;
        let variance = samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let t = StudentsT::new(0.0, 1.0, count - 1.0).ok().map(|t| t.inverse_cdf(0.975));
        Some(Estimate { mean, margin: t.map(|t| t * (variance / count).sqrt()), ratio: None })
    }
}

impl Summary {
    /// A row's first metric, unless a run failed or it is a latency that only tells how long the run was.
    pub fn comparable(&self, row: &Row) -> Option<Estimate> {
        let is_endless = row.saturated && self.metrics[0].is_latency();
        row.values[0].filter(|_| row.failed == 0 && !is_endless)
    }

    /// The same, such that less is better.
    fn score(&self, row: &Row) -> Option<f64> {
        let mean = self.comparable(row)?.mean;
        Some(if self.metrics[0].maximise { -mean } else { mean })
    }

    /// `task` says what a row's machine was asked to do.
    fn mark_front(&mut self, task: impl Fn(&Row) -> Vec<usize>) {
        let rows = self.rows.iter().enumerate();
        let mut priced: Vec<_> =
            rows.filter_map(|(index, row)| Some((row.cost?, self.score(row)?, index))).collect();
        priced.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let mut bests = HashMap::new();
        for (cost, score, index) in priced {
            let best = bests.entry(task(&self.rows[index])).or_insert((cost, score));
            let slack = TOLERANCE * best.1.abs();
            if score < best.1 - slack {
                *best = (cost, score);
            }
            self.rows[index].pareto = cost == best.0 && score <= best.1 + slack;
        }
    }
}

impl Sweep {
    /// Sums up all its points. If every one failed, so does this.
    pub fn summarise(&self, points: Vec<Point>) -> Result<Summary> {
        let metrics = self.metrics(&points)?;
        let row = |(index, runs): (usize, &[Point])| {
            let choices = self.choices(index * self.seeds());
            let labels = self.axes().iter().zip(&choices);
            let estimate = |metric: &Metric| {
                let samples = runs.iter().filter_map(|run| at(&run.result, &metric.field).as_f64());
                Estimate::of(&samples.collect::<Vec<_>>())
            };
            Row {
                at: labels
                    .map(|(axis, &choice)| (axis.name.clone(), axis.choices[choice].label.clone()))
                    .collect(),
                values: metrics.iter().map(estimate).collect(),
                failed: runs.iter().filter(|run| run.error.is_some()).count(),
                error: runs.iter().find_map(|run| run.error.clone()),
                saturated: runs.iter().any(|run| run.result["traffic"]["saturated"] == true),
                parts: runs.iter().find_map(|run| run.parts),
                cost: runs.iter().find_map(|run| run.cost),
                pareto: false,
                choices,
            }
        };
        let mut rows: Vec<_> = points.chunks(self.seeds()).enumerate().map(row).collect();
        for index in 0..rows.len() {
            let baseline = rows[self.baseline_of(&rows[index])].values.clone();
            for (value, baseline) in rows[index].values.iter_mut().zip(baseline) {
                if let (Some(value), Some(baseline)) = (value, baseline) {
                    value.ratio = Some(value.mean / baseline.mean).filter(|ratio| ratio.is_finite());
                }
            }
        }
        let mut summary = Summary { metrics, rows, remarks: self.remarks(&points), points };
        let designs: Vec<_> = self.axes().iter().map(Axis::is_design).collect();
        summary.mark_front(|row| {
            row.choices
                .iter()
                .zip(&designs)
                .filter(|(_, design)| !**design)
                .map(|(&choice, _)| choice)
                .collect()
        });
        Ok(summary)
    }

    /// The row that has the baseline's choices and otherwise those of `row`; by default the first.
    fn baseline_of(&self, row: &Row) -> usize {
        let mut choices = if self.has_baseline() { row.choices.clone() } else { Vec::new() };
        self.section.baseline.iter().for_each(|&(axis, choice)| choices[axis] = choice);
        self.axes().iter().zip(choices).fold(0, |index, (axis, choice)| index * axis.choices.len() + choice)
    }

    fn metrics(&self, points: &[Point]) -> Result<Vec<Metric>> {
        let results = || points.iter().map(|point| &point.result).filter(|result| result.is_object());
        let Some(first) = results().next() else {
            let Point { error, bad_input, .. } = &points[0];
            let message = format!("every point failed; the first: {}", error.as_deref().unwrap_or_default());
            return Err(if *bad_input { Error::input(message) } else { Error::unfinished(message) });
        };
        let usual = |result| (usual_fields(result), &result["benchmark"]["unit"]);
        let mut fields = self.section.metrics.clone();
        if fields.is_empty() {
            // Workloads with different figures have only their time in common.
            let alike = results().all(|result| usual(result) == usual(first));
            fields = if alike { usual_fields(first) } else { vec!["time_s".to_owned()] };
            fields.retain(|field| results().any(|result| at(result, field).is_number()));
        }
        let metric = |field: &String| {
            results().find_map(|result| Metric::of(result, field)).ok_or_else(|| {
                let mut valid = Vec::new();
                numbers(first, "", &mut valid);
                valid.retain(|field| field != "format_version");
                let problem = unknown_name("field", field, valid.iter().map(String::as_str));
                self.base.locate(Error::key("sweep.metric", problem))
            })
        };
        fields.iter().map(metric).collect()
    }
}
