//! The collective algorithms: that they compute the right thing, are chosen as the libraries choose
//! them, and send what Open MPI sends.

mod data;
mod symbolic;
mod world;
