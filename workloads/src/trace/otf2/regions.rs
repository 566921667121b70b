//! What the name of a region says about the MPI call inside it.

use std::sync::Arc;

use hopsim_sim::collective::Kind;
use hopsim_sim::program::SendMode;

/// What an MPI call means to a replay.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Init,
    Finalize,
    /// Sends or receives, and so has a record unless its peer is the null process.
    Message(SendMode),
    Sendrecv,
    Collective,
    /// Without a record, it is a poll that failed.
    Test,
    Free,
    /// Waits for other ranks, so its time is not compute.
    Blocking,
    Unmodelled,
}

/// The region of an MPI call that is more than local work.
#[derive(Clone)]
pub struct Region {
    pub name: Arc<str>,
    pub role: Role,
}

fn is_collective(call: &str) -> bool {
    call == "alltoallw" || Kind::ALL.iter().any(|(_, name)| name.replace('-', "_") == call)
}

impl Region {
    /// The region with this name; `None` if its time simply counts as compute.
    pub fn named(name: &[u8]) -> Option<Region> {
        let name = str::from_utf8(name).ok().filter(|name| name.len() < 64)?;
        let lower = name.to_ascii_lowercase();
        let call = lower.strip_prefix("mpi_")?.trim_end_matches('_');
        let blocking = call.strip_prefix('i').unwrap_or(call);
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| call.starts_with(prefix));
        // Persistent collectives, and partitioned messages.
        let has_unmodelled_init = |call| is_collective(call) || matches!(call, "psend" | "precv");
        let role = match blocking {
            _ if matches!(call, "init" | "init_thread") => Role::Init,
            _ if matches!(call, "iprobe" | "improbe") => Role::Test,
            _ if call.starts_with("test") && call != "test_cancelled" => Role::Test,
            "finalize" => Role::Finalize,
            "send" | "rsend" | "recv" | "mrecv" => Role::Message(SendMode::Standard),
            "ssend" => Role::Message(SendMode::Synchronous),
            "bsend" => Role::Message(SendMode::Buffered),
            "sendrecv" | "sendrecv_replace" => Role::Sendrecv,
            "request_free" => Role::Free,
            _ if is_collective(blocking) => Role::Collective,
            "put" | "get" | "accumulate" | "rput" | "rget" | "raccumulate" | "get_accumulate"
            | "rget_accumulate" | "fetch_and_op" | "compare_and_swap" | "win_fence" | "win_start"
            | "win_post" => Role::Unmodelled,
            _ if blocking.starts_with("neighbor_") => Role::Unmodelled,
            _ if call.strip_suffix("_init").is_some_and(has_unmodelled_init) => Role::Unmodelled,
            _ if starts(&["file_read", "file_write", "file_iread", "file_iwrite"]) => Role::Unmodelled,
            _ if starts(&["comm_spawn", "intercomm_"]) => Role::Unmodelled,
            _ if starts(&["wait", "probe", "mprobe", "start", "comm_dup", "comm_split"]) => Role::Blocking,
            "comm_create" | "comm_create_group" | "cart_create" | "cart_sub" | "graph_create" => {
                Role::Blocking
            }
            _ => return None,
        };
        Some(Region { name: name.into(), role })
    }
}
