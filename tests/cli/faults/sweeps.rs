//! A sweep takes every setting, and says all that `run` would.
