//! The MPI library that the program has loaded: its functions, and what its handles and constants look like.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;

const RTLD_DEFAULT: *mut c_void = ptr::null_mut();
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
const RTLD_LAZY_NOLOAD: c_int = 1 | 4;

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    /// `info` is a `Dl_info`, whose first field is the path.
    fn dladdr(address: usize, info: *mut [*const c_char; 4]) -> c_int;
}

/// The most arguments of any function that is wrapped.
pub const MAX_ARGUMENTS: usize = 13;

/// The address of a symbol, searched from the `dlsym` handle `first`. Failing that, it is searched in any MPI
/// library that was loaded privately, as Python does.
fn find(first: *mut c_void, name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    let lookup =
        |library| Some(unsafe { dlsym(library, name.as_ptr()) } as usize).filter(|&address| address != 0);
    lookup(first).or_else(|| {
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let paths = maps.lines().filter_map(|line| line.get(line.find('/')?..));
        let is_mpi = |path: &&str| path.rsplit('/').next().is_some_and(|file| file.starts_with("libmpi"));
        paths.filter(is_mpi).find_map(|path| {
            let library = unsafe { dlopen(CString::new(path).ok()?.as_ptr(), RTLD_LAZY_NOLOAD) };
            if library.is_null() { None } else { lookup(library) }
        })
    })
}

/// The address of the library's own `PMPI_name`.
pub fn function(name: &str) -> Option<usize> {
    find(RTLD_NEXT, &format!("PMPI_{name}"))
}

/// The file that an address lies in.
pub fn file_of(address: usize) -> Option<PathBuf> {
    let mut info = [ptr::null(); 4];
    let found = unsafe { dladdr(address, &mut info) } != 0 && !info[0].is_null();
    found.then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(info[0]) }.to_bytes()).into())
}

/// Calls a C function of integers and pointers, which ignores arguments beyond its own.
pub fn invoke(function: usize, arguments: &[usize]) -> c_int {
    type W = usize;
    let mut all = [0; MAX_ARGUMENTS];
    all[..arguments.len()].copy_from_slice(arguments);
    let [a, b, c, d, e, f, g, h, i, j, k, l, m] = all;
    let function: extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> c_int =
        unsafe { std::mem::transmute(function) };
    function(a, b, c, d, e, f, g, h, i, j, k, l, m)
}

/// Item `index` of the array at `address`.
pub fn load<T: Copy>(address: usize, index: usize) -> T {
    unsafe { (address as *const T).add(index).read_unaligned() }
}

/// The result that a function stores through its last argument.
fn ask<T: Default>(function: usize, argument: usize) -> T {
    let mut result = T::default();
    invoke(function, &[argument, &raw mut result as usize]);
    result
}

pub const ANY_TAG: i32 = -1;

/// The functions and constants of the MPI library. Open MPI's handles are pointers; those of MPICH and its
/// derivatives are 32-bit numbers.
pub struct Mpi {
    pointers: bool,
    pub world: usize,
    pub null_comm: usize,
    pub any_source: i32,
    pub in_place: usize,
    pub ignored_status: usize,
    /// The length of a status in integers, and where its source is. Its tag comes next.
    pub status_len: usize,
    source_at: usize,
    comm_rank: usize,
    comm_size: usize,
    comm_group: usize,
    test_inter: usize,
    translate_ranks: usize,
    group_free: usize,
    type_size: usize,
    test_cancelled: usize,
}

impl Mpi {
    /// `None` for a library of neither family.
    pub fn detect() -> Option<Mpi> {
        let world = find(RTLD_DEFAULT, "ompi_mpi_comm_world");
        let pointers = world.is_some();
        if file_of(function("Comm_rank")?)?.to_string_lossy().contains("libmpi_abi") {
            return None;
        }
        let mpi = Mpi {
            pointers,
            world: world.unwrap_or(0x4400_0000),
            null_comm: if pointers { find(RTLD_DEFAULT, "ompi_mpi_comm_null")? } else { 0x0400_0000 },
            any_source: if pointers { -1 } else { -2 },
            in_place: if pointers { 1 } else { usize::MAX },
            ignored_status: usize::from(!pointers),
            status_len: if pointers { 6 } else { 5 },
            source_at: if pointers { 0 } else { 2 },
            comm_rank: function("Comm_rank")?,
            comm_size: function("Comm_size")?,
            comm_group: function("Comm_group")?,
            test_inter: function("Comm_test_inter")?,
            translate_ranks: function("Group_translate_ranks")?,
            group_free: function("Group_free")?,
            type_size: function("Type_size_x")?,
            test_cancelled: function("Test_cancelled")?,
        };
        // MPICH's handles are fixed numbers, on which any other library would abort the program. So its name
        // is checked first.
        let is_mpich = || {
            function("Get_library_version").is_some_and(|version| {
                let (mut text, mut len) = (vec![0u8; 1 << 14], 0);
                invoke(version, &[text.as_mut_ptr() as usize, &raw mut len as usize]);
                let text = String::from_utf8_lossy(&text).to_uppercase();
                ["MPICH", "MVAPICH", "INTEL", "PARASTATION"].iter().any(|name| text.contains(name))
            })
        };
        (pointers || is_mpich()).then_some(mpi)
    }

    /// A handle that was passed by value. The upper half of a 32-bit handle's register may hold anything, and
    /// is dropped.
    pub fn handle(&self, word: usize) -> usize {
        if self.pointers { word } else { word as u32 as usize }
    }

    /// Handle `index` of the array at `address`.
    pub fn handle_at(&self, address: usize, index: usize) -> usize {
        if self.pointers { load(address, index) } else { load::<u32>(address, index) as usize }
    }

    pub fn rank(&self, comm: usize) -> i32 {
        ask(self.comm_rank, comm)
    }

    pub fn size(&self, comm: usize) -> i32 {
        ask(self.comm_size, comm)
    }

    /// The world ranks of a communicator's members. `None` for an intercommunicator, or if a member is
    /// outside this world.
    pub fn members(&self, comm: usize) -> Option<Vec<u32>> {
        if ask::<c_int>(self.test_inter, comm) != 0 {
            return None;
        }
        let positions: Vec<i32> = (0..self.size(comm)).collect();
        let mut ranks = positions.clone();
        let mut groups = [comm, self.world].map(|comm| ask::<usize>(self.comm_group, comm));
        let [group, world] = [0, 1].map(|index| self.handle_at(&raw const groups[index] as usize, 0));
        let arguments = [group, ranks.len(), positions.as_ptr() as usize, world, ranks.as_mut_ptr() as usize];
        invoke(self.translate_ranks, &arguments);
        for group in &mut groups {
            invoke(self.group_free, &[ptr::from_mut(group) as usize]);
        }
        ranks.into_iter().map(|rank| u32::try_from(rank).ok()).collect()
    }

    /// The size of `count` items. With a count of 0 the datatype need not be valid.
    pub fn bytes(&self, count: i64, datatype: usize) -> u64 {
        if count <= 0 { 0 } else { count.saturating_mul(ask(self.type_size, datatype)).max(0) as u64 }
    }

    /// The source and tag of the status at `address`.
    pub fn matched(&self, address: usize) -> (i32, i32) {
        (load(address, self.source_at), load(address, self.source_at + 1))
    }

    pub fn was_cancelled(&self, status: usize) -> bool {
        ask::<c_int>(self.test_cancelled, status) != 0
    }
}
