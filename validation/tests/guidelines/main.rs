//! Collectives on simulated machines: their times, the guideline checker and the tuner.

mod measured;
