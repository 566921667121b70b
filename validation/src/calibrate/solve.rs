//! What makes one guess better than another, and the best guess under a linear model.
//!
//! The misfit is twice a negative log-likelihood. A row's relative error follows Student's t, whose
//! long tails leave an outlier little pull. The logarithm of each cost is normal around its typical
//! value, which settles what the rows leave open. Each mechanism that is switched on pays a toll.

use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::{DMatrix, DVector, Dyn, Owned};

use super::keys::Dimension;
use super::linear::Linear;
use super::problem::{Guess, Problem, Unknown};

/// The degrees of freedom of Student's t.
const TAILS: f64 = 2.0;
/// The deviations from its typical value beyond which a cost is unusual.
const UNUSUAL: f64 = 2.5;
/// A noise at which every row pulls.
const WIDE_NOISE: f64 = 0.1;
/// What a mechanism must gain to be switched on: as much as one row that is two deviations off.
pub const TOLL: f64 = 4.0;
/// A guess whose misfit is within this of the best cannot be ruled out.
pub const RIVALRY: f64 = 2.0 * TOLL;
/// Beside the rows, this deviation of a logarithm says nothing, but it keeps a matrix invertible.
const NO_IDEA: f64 = 10.0;

/// The signed root of the misfit of a logarithmic error, and its derivative.
fn residual(error: f64, weight: f64, noise: f64) -> (f64, f64) {
    let (scaled, factor) = (error * error / (TAILS * noise * noise), weight * (TAILS + 1.0));
    if scaled < 1e-12 {
        let slope = (factor / TAILS).sqrt() / noise;
        return (slope * error, slope);
    }
    let root = (factor * scaled.ln_1p()).sqrt();
    (root.copysign(error), factor * scaled / (error.abs() * (1.0 + scaled) * root))
}

/// The signed root of the misfit of the logarithm of a cost, and its derivative. Past a few deviations
/// the machine is evidently not typical, and the pull fades.
fn prior(unknown: &Unknown, log: f64) -> (f64, f64) {
    let off = (log - unknown.expected.ln()) / unknown.doubt;
    if off.abs() <= UNUSUAL {
        return (off, 1.0 / unknown.doubt);
    }
    let root = UNUSUAL * (1.0 + 2.0 * (off.abs() / UNUSUAL).ln()).sqrt();
    (root.copysign(off), UNUSUAL * UNUSUAL / (off.abs() * root * unknown.doubt))
}

impl Problem {
    /// The misfit of a guess whose times are `seconds`, if good rows are off by about the share `noise`.
    pub fn misfit(&self, guess: &Guess, seconds: &[f64], noise: f64) -> f64 {
        let rows = self.targets.iter().zip(seconds);
        let rows = rows.map(|(target, seconds)| {
            residual((seconds / target.seconds).ln(), target.weight, noise).0.powi(2)
        });
        let amounts = self.unknowns.iter().zip(&guess.costs).filter_map(|(unknown, cost)| {
            let toll = if unknown.is_optional() { TOLL } else { 0.0 };
            Some(prior(unknown, cost.as_ref()?.ln()).0.powi(2) + toll)
        });
        // Nearly every machine has the limits that the search starts from, so they come cheap.
        let choices = self.choices.iter().zip(&guess.options).filter(|(_, option)| **option > 0);
        let choices = choices.map(|(choice, _)| if choice.first > 0 { TOLL / 4.0 } else { TOLL });
        rows.chain(amounts).chain(choices).sum()
    }
}

/// Least squares over the logarithms of the costs that are `free`.
struct Squares<'a> {
    problem: &'a Problem,
    linear: &'a Linear,
    noise: f64,
    /// A factor on the weight of every row.
    zeal: f64,
    free: Vec<usize>,
    logs: DVector<f64>,
    costs: Vec<Option<f64>>,
}

impl<'a> Squares<'a> {
    fn new(problem: &'a Problem, linear: &'a Linear, noise: f64, is_free: impl Fn(usize) -> bool) -> Self {
        let costs = linear.guess.costs.clone();
        let free: Vec<_> =
            (0..costs.len()).filter(|&unknown| costs[unknown].is_some() && is_free(unknown)).collect();
        let logs = DVector::from_iterator(
            free.len(),
            free.iter().filter_map(|&unknown| costs[unknown].map(f64::ln)),
        );
        Squares { problem, linear, noise, zeal: 1.0, free, logs, costs }
    }

    /// A target's time. Far from where it was made, a linear model could make it negative.
    fn seconds(&self, target: usize) -> f64 {
        self.linear.foretold(target, &self.costs).max(self.linear.seconds[target] * 0.01)
    }

    fn residual(&self, index: usize, seconds: f64) -> (f64, f64) {
        let target = &self.problem.targets[index];
        residual((seconds / target.seconds).ln(), target.weight * self.zeal, self.noise)
    }

    /// The derivatives of the rows' residuals, and below them those that `of_prior` gives for each free unknown.
    fn derivatives(&self, of_prior: impl Fn(usize) -> f64) -> DMatrix<f64> {
        let (rows, columns) = (self.problem.targets.len(), self.free.len());
        let mut matrix = vec![0.0; (rows + columns) * columns];
        for row in 0..rows {
            let seconds = self.seconds(row);
            let factor = self.residual(row, seconds).1 / seconds;
            for (column, &unknown) in self.free.iter().enumerate() {
                let slope = self.linear.slopes[row][unknown] * self.costs[unknown].unwrap_or(0.0);
                matrix[column * (rows + columns) + row] = factor * slope;
            }
        }
        for column in 0..columns {
            matrix[column * (rows + columns) + rows + column] = of_prior(column);
        }
        DMatrix::from_vec(rows + columns, columns, matrix)
    }
}

impl LeastSquaresProblem<f64, Dyn, Dyn> for Squares<'_> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, Dyn>;
    type ParameterStorage = Owned<f64, Dyn>;

    fn set_params(&mut self, logs: &DVector<f64>) {
        self.logs.copy_from(logs);
        for (&unknown, log) in self.free.iter().zip(logs) {
            self.costs[unknown] = Some(self.problem.unknowns[unknown].bounded(log.exp()));
        }
    }

    fn params(&self) -> DVector<f64> {
        self.logs.clone()
    }

    fn residuals(&self) -> Option<DVector<f64>> {
        let rows = (0..self.problem.targets.len()).map(|row| self.residual(row, self.seconds(row)).0);
        let unknowns = self.free.iter().map(|&unknown| &self.problem.unknowns[unknown]);
        let priors = unknowns.zip(&self.logs).map(|(unknown, log)| prior(unknown, *log).0);
        Some(DVector::from_vec(rows.chain(priors).collect()))
    }

    fn jacobian(&self) -> Option<DMatrix<f64>> {
        Some(self.derivatives(|column| prior(&self.problem.unknowns[self.free[column]], self.logs[column]).1))
    }
}

impl Problem {
    /// The best guess if `linear` held everywhere, and its misfit. Only unknowns that `may_move` change.
    pub fn solve(&self, linear: &Linear, noise: f64, may_move: impl Fn(usize) -> bool) -> (Guess, f64) {
        // A ceiling that nothing reaches would only drift back to its typical value.
        let is_free = |unknown| {
            may_move(unknown) && (!self.unknowns[unknown].is_optional() || linear.influence(unknown) > 0.0)
        };
        let descend = |stages: &[(f64, f64)]| {
            let mut squares = Squares::new(self, linear, noise, is_free);
            for &(noise, zeal) in if squares.free.is_empty() { &[] } else { stages } {
                let solver =
                    LevenbergMarquardt::new().with_ftol(1e-3).with_stepbound(0.1).with_scale_diag(false);
                squares = solver.with_patience(3).minimize(Squares { noise, zeal, ..squares }).0;
            }
            let seconds: Vec<_> = (0..self.targets.len()).map(|target| squares.seconds(target)).collect();
            let guess =
                self.whole_bytes(Guess { costs: squares.costs, options: linear.guess.options.clone() });
            let misfit = self.misfit(&guess, &seconds, noise);
            (guess, misfit)
        };
        // Rows that are far off look like outliers, unless the noise is widened first. If several are
        // wildly off, the typical values may be what holds them there, so the rows get the upper hand.
        let errors =
            self.targets.iter().zip(&linear.seconds).map(|(target, seconds)| (seconds / target.seconds).ln());
        let is_wild = errors.filter(|error| error.abs() > 1.0).count() > 1;
        let stages = [(0.5, 30.0), (WIDE_NOISE, 1.0), (noise, 1.0)];
        let mut best = descend(&stages[2..]);
        for first in [1, 0].into_iter().filter(|first| noise < WIDE_NOISE && (*first == 1 || is_wild)) {
            let other = descend(&stages[first..]);
            if other.1 < best.1 - TOLL / 4.0 {
                best = other;
            }
        }
        best
    }

    /// The guess with its sizes rounded, as the simulator will see them.
    pub fn whole_bytes(&self, mut guess: Guess) -> Guess {
        for (unknown, cost) in self.unknowns.iter().zip(&mut guess.costs) {
            *cost = cost
                .map(|cost| if unknown.amount.dimension == Dimension::Size { cost.round() } else { cost });
        }
        guess
    }

    /// For each unknown, the standard deviation of its logarithm that the rows alone leave.
    pub fn deviations(&self, linear: &Linear, noise: f64) -> Vec<f64> {
        let squares = Squares::new(self, linear, noise, |_| true);
        let derivatives = squares.derivatives(|_| 1.0 / NO_IDEA);
        let mut deviations = vec![NO_IDEA; self.unknowns.len()];
        if let Some(covariance) = derivatives.tr_mul(&derivatives).cholesky().map(|factors| factors.inverse())
        {
            for (column, &unknown) in squares.free.iter().enumerate() {
                deviations[unknown] = covariance[(column, column)].sqrt();
            }
        }
        deviations
    }
}
