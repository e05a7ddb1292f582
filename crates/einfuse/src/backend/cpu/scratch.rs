//! The memory that each thread keeps for its tiles.
//!
//! A call that fails writes nothing. So the caller reserves enough for all passes before the first,
//! and a helper reserves before its first task, or else leaves the work to the others.

use std::cell::Cell;

use super::threads::Tasks;
use crate::{Buffer, Result};

/// The bytes for a tile, and those for a product's panels, which are in use at the same time.
pub(super) type Bytes = [usize; 2];
pub(super) const TILE: usize = 0;
pub(super) const PANELS: usize = 1;

thread_local! {
    static KEPT: [Cell<Option<(Buffer, usize)>>; 2] = const { [Cell::new(None), Cell::new(None)] };
}

/// Enough for any of `needs`.
pub(super) fn most(needs: impl Iterator<Item = Bytes>) -> Bytes {
    needs.fold([0, 0], |[a, b], [c, d]| [a.max(c), b.max(d)])
}

/// After this, [`with`] cannot fail on this thread for so many bytes.
pub(super) fn reserve(bytes: Bytes) -> Result<()> {
    (0..2).filter(|&area| bytes[area] > 0).try_for_each(|area| with(area, bytes[area], |_| Ok(())))
}

/// Reserves for the caller, and gives the worker that a helper runs only if it can reserve too.
pub(super) fn reserving(
    bytes: Bytes,
    worker: impl Fn(Tasks) -> Result<()> + Sync,
) -> Result<impl Fn(Tasks) -> Result<()> + Sync> {
    reserve(bytes).map(|()| move |tasks: Tasks| reserve(bytes).map_or(Ok(()), |()| worker(tasks)))
}

/// Lends `work` so many aligned bytes.
pub(super) fn with(
    area: usize,
    bytes: usize,
    work: impl FnOnce(*mut u8) -> Result<()>,
) -> Result<()> {
    let scratch = match KEPT.with(|kept| kept[area].take()).filter(|kept| kept.1 >= bytes) {
        Some(kept) => kept,
        None => {
            let buffer = Buffer::new(bytes)?;
            // The interpreter reads whole chunks, and only a mapping comes initialised.
            let fresh = if bytes < Buffer::CACHED_FROM { bytes } else { 0 };
            // SAFETY: the buffer has so many bytes.
            unsafe { buffer.as_ptr().write_bytes(0, fresh) };
            (buffer, bytes)
        }
    };
    let outcome = work(scratch.0.as_ptr());
    KEPT.with(|kept| kept[area].set(Some(scratch)));
    outcome
}
