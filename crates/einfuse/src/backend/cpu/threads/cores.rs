//! Keeps a helper off its caller's core.
//!
//! Linux often wakes a thread where its waker runs, above all in a virtual machine, and then leaves
//! the two to take turns there for milliseconds.

/// The core that this thread runs on, or -1.
pub(super) fn current() -> i32 {
    #[cfg(target_os = "linux")]
    // SAFETY: it has no precondition.
    return unsafe { libc::sched_getcpu() };
    #[cfg(not(target_os = "linux"))]
    -1
}

/// Moves this thread to another of its cores, if it is on `core`. It may come back later.
pub(super) fn leave(core: i32) {
    #[cfg(target_os = "linux")]
    if (0..libc::CPU_SETSIZE).contains(&core) && current() == core {
        // SAFETY: zeros are an empty set, which has room for `core`.
        unsafe {
            let (mut allowed, bytes) = (std::mem::zeroed(), size_of::<libc::cpu_set_t>());
            if libc::sched_getaffinity(0, bytes, &mut allowed) == 0 {
                let mut others = allowed;
                libc::CPU_CLR(core as usize, &mut others);
                if libc::sched_setaffinity(0, bytes, &others) == 0 {
                    libc::sched_setaffinity(0, bytes, &allowed);
                }
            }
        }
    }
    let _ = core;
}
