//! The explanation is true, and changes no time.
