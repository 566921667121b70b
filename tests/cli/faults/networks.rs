//! Fabrics and hostfiles give the network that was asked for.
