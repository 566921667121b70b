//! Placement, several jobs, sweeps and the example studies.

mod examples;
mod jobs;
mod placement;
mod slurm;
mod sweeps;
