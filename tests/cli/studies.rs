//! Placement, several jobs, sweeps and the example studies.

mod placement;
