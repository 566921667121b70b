//! Network topologies, their routing and their analysis for hopsim.
