//! Scenario files, presets and sweeps: hopsim as a library.
