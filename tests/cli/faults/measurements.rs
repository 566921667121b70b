//! Measurements mean what their producer meant.
