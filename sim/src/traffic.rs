//! Open-loop synthetic traffic on the packet model.
