//! Axes: what the caller asks for, and the range and ticks that follow from the data.

use itertools::iproduct;

use crate::unit::{self, Unit};

/// Beyond this magnitude, differences and padded ranges could overflow.
const LIMIT: f64 = 1e150;
/// The room left at each end of a padded axis, as a share of its range.
const PADDING: f64 = 0.04;

/// One dimension of a picture: a position or a colour.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(crate) label: String,
    pub(crate) unit: Unit,
    pub(crate) log: bool,
    pub(crate) categories: Option<Vec<String>>,
    included: Vec<f64>,
}

impl Axis {
    /// A linear axis. The ticks carry the unit, so the label need not.
    pub fn linear(label: impl Into<String>, unit: Unit) -> Self {
        Self { label: label.into(), unit, log: false, categories: None, included: Vec::new() }
    }

    /// A logarithmic axis. Zero and negative values are left out, and a note says so.
    pub fn log(label: impl Into<String>, unit: Unit) -> Self {
        Self { log: true, ..Self::linear(label, unit) }
    }

    /// Named positions: the first name is at 0, the next at 1, and so on.
    pub fn categories(label: impl Into<String>, names: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { categories: Some(crate::strings(names)), ..Self::linear(label, Unit::Plain) }
    }

    /// Widens the range to hold `value`, as for a load that should be seen against 100%.
    pub fn including(mut self, value: f64) -> Self {
        self.included.push(value);
        self
    }

    /// The first `most` categories as an axis of their own, their number, and the number of the rest.
    pub(crate) fn first_categories(&self, most: usize) -> (Axis, usize, usize) {
        let names = self.categories.as_deref().unwrap_or_default();
        let shown = names.len().min(most);
        (Axis::categories(&self.label, &names[..shown]), shown, names.len() - shown)
    }

    /// Whether `value` has a place on this axis.
    pub(crate) fn can_show(&self, value: f64) -> bool {
        match &self.categories {
            Some(names) => value >= -0.5 && value < names.len() as f64 - 0.5,
            None => value.abs() < LIMIT && (!self.log || value > 1.0 / LIMIT),
        }
    }

    /// The narrowest scale that covers `values`.
    pub(crate) fn scale(&self, values: &mut dyn Iterator<Item = f64>) -> Scale<'_> {
        let mut scale = Scale { axis: self, low: -0.5, high: 0.5, binary: false, reversed: false };
        if let Some(names) = &self.categories {
            scale.high = names.len().max(1) as f64 - 0.5;
            return scale;
        }
        let (mut low, mut high, mut powers_of_two) = (f64::INFINITY, f64::NEG_INFINITY, true);
        for value in values.chain(self.included.iter().copied()).filter(|&value| self.can_show(value)) {
            (low, high) = (low.min(value), high.max(value));
            powers_of_two = powers_of_two && value.log2().fract() == 0.0;
        }
        if low > high {
            (low, high) = if self.log { (1.0, 10.0) } else { (0.0, 1.0) };
        } else if high - low <= (high.abs() * 1e-9).max(1.0 / LIMIT) {
            (low, high) = match self.log {
                true => (low / 2.0, high * 2.0),
                false if high.abs() <= 1.0 / LIMIT => (0.0, 1.0),
                false => (low.min(0.0), high.max(0.0)),
            };
        }
        scale.binary = self.unit == Unit::Bytes || (self.unit == Unit::Count && powers_of_two);
        (scale.low, scale.high) = (scale.linearize(low), scale.linearize(high));
        scale
    }
}

/// An axis with its range. `low` and `high` are logarithms on a log axis.
#[derive(Clone, Copy)]
pub(crate) struct Scale<'a> {
    pub axis: &'a Axis,
    low: f64,
    high: f64,
    /// Ticks fall on powers of two.
    binary: bool,
    reversed: bool,
}

/// A labelled position.
pub(crate) struct Tick {
    pub value: f64,
    pub label: String,
}

impl Scale<'_> {
    /// The coordinate in which the axis is linear: the value itself, or its logarithm.
    fn linearize(&self, value: f64) -> f64 {
        if self.axis.log { value.log2() } else { value }
    }

    /// Leaves room around the data, except at an end that is the zero of a linear axis.
    pub fn padded(mut self) -> Self {
        if self.axis.categories.is_none() {
            let (room, log) = ((self.high - self.low) * PADDING, self.axis.log);
            let pad = |end: f64, by: f64| if end == 0.0 && !log { end } else { end + by };
            (self.low, self.high) = (pad(self.low, -room), pad(self.high, room));
        }
        self
    }

    /// Starts at zero if the data come near it anyway, so that heights can be compared.
    pub fn starting_at_zero(mut self) -> Self {
        if !self.axis.log && self.low > 0.0 && self.low < self.high / 2.0 {
            self.low = 0.0;
        }
        self
    }

    /// Puts the first value at the far end, so that rows read from the top.
    pub fn reversed(self) -> Self {
        Self { reversed: true, ..self }
    }

    /// Where `value` lies, from 0 to 1. A value that is off the axis is put at its nearer end.
    pub fn fraction(&self, value: f64) -> f64 {
        let fraction = (self.linearize(value) - self.low) / (self.high - self.low);
        let fraction = if fraction.is_nan() { 0.0 } else { fraction.clamp(0.0, 1.0) };
        if self.reversed { 1.0 - fraction } else { fraction }
    }

    /// The value at `fraction` of the way from the low end to the high end.
    pub fn value(&self, fraction: f64) -> f64 {
        let linear = self.low + fraction * (self.high - self.low);
        if self.axis.log { linear.exp2() } else { linear }
    }

    /// Every category, or up to about `most` round values.
    pub fn ticks(&self, most: f64) -> Vec<Tick> {
        if let Some(names) = &self.axis.categories {
            let tick = |(index, name): (usize, &String)| Tick { value: index as f64, label: name.clone() };
            return names.iter().enumerate().map(tick).collect();
        }
        let most = most.max(3.0);
        let values = if self.axis.log { self.log_ticks(most) } else { Vec::new() };
        // Within a factor of eight, evenly spaced values read better than one or two powers.
        if values.len() < 2 || (values.len() == 2 && self.high - self.low < 3.0) {
            return self.linear_ticks(most);
        }
        values.into_iter().map(|value| Tick { value, label: self.axis.unit.format(value) }).collect()
    }

    fn log_ticks(&self, most: f64) -> Vec<f64> {
        let base: f64 = if self.binary { 2.0 } else { 10.0 };
        let (low, high) = (self.low / base.log2(), self.high / base.log2());
        let stride = ((high - low) / most - 0.2).ceil().max(1.0);
        let fine = !self.binary && (high - low) * 3.0 <= most + 1.0;
        let multiples: &[f64] = if fine { &[1.0, 2.0, 5.0] } else { &[1.0] };
        iproduct!((low / stride).floor() as i32..=(high / stride).ceil() as i32, multiples)
            .map(|(power, multiple)| multiple * base.powi(power * stride as i32))
            .filter(|value| (self.low - 1e-9..=self.high + 1e-9).contains(&value.log2()))
            .collect()
    }

    fn linear_ticks(&self, most: f64) -> Vec<Tick> {
        let (factor, suffix) = self.axis.unit.prefix(self.value(0.0).abs().max(self.value(1.0).abs()));
        let (low, high) = (self.value(0.0) / factor, self.value(1.0) / factor);
        let mut least = (high - low) / most;
        if factor == 1.0 && high - low >= 1.0 && matches!(self.axis.unit, Unit::Count | Unit::Bytes) {
            least = least.max(1.0);
        }
        let decade = 10f64.powf(least.log10().floor());
        let step = decade * [1.0, 2.0, 5.0].into_iter().find(|m| m * decade >= least * 0.999).unwrap_or(10.0);
        ((low / step - 1e-6).ceil() as i64..=(high / step + 1e-6).floor() as i64)
            .map(|index| {
                let value = index as f64 * step;
                let label = unit::write(value, step, if index == 0 { "" } else { suffix });
                Tick { value: value * factor, label }
            })
            .collect()
    }
}
