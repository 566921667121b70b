//! The numbers of ranks, nodes, channels and so on, each with a type of its own.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// For indexing a vector.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// A process, numbered as in `MPI_COMM_WORLD`.
    Rank,
    /// A host.
    NodeId,
    /// One network port of a host, cabled to one switch.
    NicId,
    /// A switch or router.
    SwitchId,
    /// One direction of a cable.
    ChannelId,
    /// A communicator. All its members use the same number.
    CommId,
    /// A rank's own name for a nonblocking operation. Keep them small: they index a vector.
    RequestId,
    /// A part of a node that transfers share, such as a PCIe link.
    ResourceId,
    /// The caller's name for a transfer in flight. Keep them small: they index a vector.
    TransferId,
}

impl CommId {
    /// `MPI_COMM_WORLD`.
    pub const WORLD: CommId = CommId(0);
}
