//! The `traffic` workload and its patterns.
