//! Readers of recorded MPI traces.
