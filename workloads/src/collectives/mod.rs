//! Collective algorithms and the rules that choose among them.
