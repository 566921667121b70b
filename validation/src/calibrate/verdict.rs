//! What the rows say about each value that was fitted.

use hopsim_sim::Result;
use serde::Serialize;
use serde_json::Value;

use super::keys::{Acts, TWINS, companions};
use super::problem::stated;
use super::search::Search;
use super::solve::RIVALRY;

/// A value is determined if it is this close to the truth,
const DETERMINED: f64 = 0.05;
/// and rough if it is this close,
const ROUGH: f64 = 0.5;
/// at so many standard deviations.
const CONFIDENCE: f64 = 3.0;
/// A cost below this share of every row's time is left out.
const TRACE: f64 = 0.001;
const DIGITS: usize = 4;

/// How well the rows fix a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Within 5%.
    Determined,
    /// Within 50%.
    Rough,
    /// Only together with others. Typical values settle the split.
    Undetermined,
    /// The best of a few alternatives, such as a limit between two measured sizes.
    Chosen,
}

/// A value that calibration set.
#[derive(Clone, Debug, Serialize)]
pub struct Fitted {
    /// Its key within the machine.
    pub key: String,
    /// As the machine states it.
    pub value: Value,
    /// How well the rows fix it.
    pub verdict: Verdict,
    /// The share by which it may be off, unless it is undetermined or chosen.
    pub uncertainty: Option<f64>,
    /// The verdict in words.
    pub remark: String,
}

impl Search {
    /// The twin that explains the rows as well if the two change places.
    fn rival(&self, key: &str) -> Result<Option<&'static str>> {
        let position = |key: &str| self.problem.unknowns.iter().position(|unknown| unknown.amount.key == key);
        for [a, b] in TWINS.into_iter().filter(|twins| twins.contains(&key)) {
            let (Some(first), Some(second)) = (position(a), position(b)) else { continue };
            let mut guess = self.best.guess.clone();
            guess.costs.swap(first, second);
            let is_alike = guess.costs[first]
                .zip(guess.costs[second])
                .is_some_and(|(a, b)| (a / b).ln().abs() < DETERMINED / 2.0);
            // Both misfits take the costs of the best guess, so that only the rows speak.
            let misfit = |seconds: &[f64]| self.problem.misfit(&self.best.guess, seconds, self.noise);
            if !is_alike && misfit(&self.problem.all_times(&guess)?) < misfit(&self.best.seconds) + RIVALRY {
                return Ok(Some(if key == a { b } else { a }));
            }
        }
        Ok(None)
    }

    /// The fitted machine, and each value that was set in it.
    pub fn conclude(mut self) -> Result<(Value, Vec<Fitted>)> {
        let guess = self.best.guess.clone();
        self.best = self.problem.linearise(guess, self.best.seconds.clone(), None)?;
        let (deviations, mut values) = (self.problem.deviations(&self.best, self.noise), Vec::new());
        let mut fitted = |key: &str, verdict, uncertainty, remark| {
            values.push(Fitted { key: key.to_owned(), value: Value::Null, verdict, uncertainty, remark });
        };
        for index in 0..self.problem.choices.len() {
            let remark = match self.problem.choices[index].acts {
                _ if self.best.guess.options[index] == 0 => continue,
                Acts::AsLimit => match self.centre(index)? {
                    [Some(low), Some(high)] => format!("at least {low} and below {high}"),
                    [low, _] => format!("at least {}", low.unwrap_or_default()),
                },
                Acts::AsChunk => "the best power of two".to_owned(),
                Acts::Otherwise => "the best of the alternatives".to_owned(),
            };
            let choice = &self.problem.choices[index];
            fitted(&choice.key, Verdict::Chosen, None, remark);
            let with = companions(&choice.options[self.best.guess.options[index]]);
            for (key, _) in with.iter().filter(|(key, _)| self.problem.is_left_out(key)) {
                fitted(key, Verdict::Chosen, None, "part of the allreduce".to_owned());
            }
        }
        let mut kept = self.best.guess.clone();
        for (index, unknown) in self.problem.unknowns.iter().enumerate() {
            let shifts = self.rivals.iter().flatten().map(|shifts| shifts[index]);
            let (key, doubt) =
                (unknown.amount.key, shifts.fold(CONFIDENCE * deviations[index], f64::max).exp_m1());
            if kept.costs[index].is_some() && self.best.influence(index) < TRACE {
                // Left out, a key can fall back on one that is stated, so the rows are checked.
                let cost = kept.costs[index].take();
                let times = self.problem.all_times(&kept)?;
                if times.iter().zip(&self.best.seconds).any(|(a, b)| (a / b - 1.0).abs() > 5.0 * TRACE) {
                    kept.costs[index] = cost;
                }
            }
            match if doubt < ROUGH { self.rival(key)? } else { None } {
                _ if kept.costs[index].is_none() => {}
                Some(twin) => {
                    fitted(key, Verdict::Undetermined, None, format!("not determined; it could be {twin}"))
                }
                None if doubt >= ROUGH => {
                    fitted(key, Verdict::Undetermined, None, "not determined on its own".to_owned())
                }
                None => {
                    let verdict = if doubt <= DETERMINED { Verdict::Determined } else { Verdict::Rough };
                    fitted(key, verdict, Some(doubt), format!("within {}%", (doubt * 100.0).ceil()));
                }
            }
        }
        let machine = self.problem.machine(&kept, DIGITS);
        for fitted in &mut values {
            fitted.value = stated(&machine, &fitted.key).cloned().unwrap_or_default();
        }
        values.sort_by(|a, b| a.key.cmp(&b.key));
        values.dedup_by(|a, b| a.key == b.key);
        Ok((machine, values))
    }
}
