//! The binary, run as a user would.

mod applications;
mod calibrate;
mod collectives;
mod course;
#[cfg(unix)]
mod manual;
mod run;
mod studies;
mod support;
mod topologies;
mod traces;
mod traffic;
