//! The library's rules and versions.
