//! Calibration, validation, performance guidelines and tuning for hopsim.
