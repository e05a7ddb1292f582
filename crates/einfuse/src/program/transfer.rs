//! Work that spans two devices: `assign`, and running a call on a copy of its memory.

use std::ops::Range;
use std::ptr::null_mut;

use super::call::Pointers;
use super::{Call, Program};
use crate::backend::cuda::driver::copy;
use crate::{Buffer, Context, DType, Engine, Layout, Result, Stream, View, ViewMut};

/// A mirror keeps addresses modulo this, so that it takes the kernels that its original would.
const KEPT_ALIGNMENT: usize = 64;

/// A first element, its layout, and its stream unless it is on the host.
#[derive(Clone, Copy)]
pub(super) struct Place<'a>(pub *mut u8, pub &'a Layout, pub Option<Stream>);

/// Whether every byte of the span is an element's.
fn is_gapless(layout: &Layout) -> bool {
    let grow = |bytes: usize, axis: usize| match (
        layout.shape()[axis],
        layout.byte_strides()[axis].unsigned_abs(),
    ) {
        (1, _) | (_, 0) => Some(bytes),
        (extent, stride) => (stride == bytes).then(|| bytes * extent),
    };
    layout.is_empty()
        || layout.memory_order().into_iter().try_fold(layout.dtype().size(), grow).is_some()
}

impl<'a> Place<'a> {
    /// The buffer must outlive the place.
    pub fn new(layout: &'a Layout, stream: Option<Stream>) -> Result<(Buffer, Self)> {
        let span = layout.byte_span();
        let buffer = Buffer::on(span.len(), stream)?;
        let first = buffer.as_ptr().wrapping_offset(-span.start);
        Ok((buffer, Self(first, layout, stream)))
    }

    /// # Safety
    /// Both have one gapless layout, and this one is writable.
    unsafe fn copy_bytes(self, from: Place) -> Result<()> {
        let span = self.1.byte_span();
        let [to, source] = [self.0, from.0].map(|first| first.wrapping_offset(span.start));
        // SAFETY: the caller's promise.
        unsafe { copy((to, self.2), (source, from.2), span.len()) }
    }

    /// # Safety
    /// Both are valid and on one stream, and this one is writable.
    pub unsafe fn assign(self, from: Place, context: &Context) -> Result<()> {
        let (program, context) = (Program::assign()?, Context { stream: self.2, ..*context });
        let call = program.prepare(&[self.1.into(), from.1.into()], &[])?;
        // SAFETY: the caller's promise.
        unsafe { call.run(&[self.0, from.0, null_mut()], &context) }
    }

    /// Closes the gaps where the source is, moves the bytes, and casts and lays them out here.
    ///
    /// # Safety
    /// Both are valid, and this one is writable.
    unsafe fn transfer(self, from: Place, context: &Context) -> Result<()> {
        if !is_gapless(from.1) {
            let layout = from.1.packed()?;
            let (_buffer, packed) = Place::new(&layout, from.2)?;
            // SAFETY: the caller's promise, and the buffer has room for the packed layout.
            return unsafe {
                packed.assign(from, context)?;
                self.transfer(packed, context)
            };
        }
        // SAFETY: the caller's promise, and the buffer has room for the source's layout.
        unsafe {
            // A bool's byte must become 0 or 1.
            if self.1.places_like(from.1) && from.1.dtype() != DType::Bool {
                return self.copy_bytes(from);
            }
            let (_buffer, arrived) = Place::new(from.1, self.2)?;
            arrived.copy_bytes(from)?;
            self.assign(arrived, context)
        }
    }
}

impl ViewMut<'_> {
    /// Writes `source`, which is on another device, broadcast and cast freely.
    pub(crate) fn transfer(&mut self, source: &View, context: &Context) -> Result<()> {
        let (first, from) = (self.as_mut_ptr(), source.as_ptr().cast_mut());
        let target = Place(first, self.layout(), self.stream());
        // SAFETY: both views are valid, this one is exclusive, and all of it is written.
        unsafe {
            target.transfer(Place(from, source.layout(), source.stream()), context)?;
            self.assume_init();
        }
        Ok(())
    }
}

impl Call<'_> {
    /// Runs an engine on memory that it cannot reach: the reference on a device's, or the CUDA back
    /// end on the host's. The copy has the same strides, alignment and overlaps.
    ///
    /// # Safety
    /// As [`Call::run`].
    #[cold]
    pub(super) unsafe fn run_mirrored(
        &self,
        pointers: &[*mut u8],
        context: &Context,
    ) -> Result<()> {
        let plain = context.with_engine(Engine::Fastest);
        let here = context.stream;
        let there = match here {
            Some(_) => Context { stream: None, ..*context },
            None => plain.with_stream(Stream::default_on(0)),
        };
        let layouts =
            self.binding.slots.iter().map(|slot| slot.layout().filter(|it| !it.is_empty()));
        let tensors: Vec<_> = layouts.enumerate().filter_map(|(at, it)| Some((at, it?))).collect();
        let spans = tensors.iter().map(|&(slot, layout)| {
            let at = |offset| pointers[slot].wrapping_offset(offset);
            at(layout.byte_span().start)..at(layout.byte_span().end)
        });

        let (mut mirrors, mut buffers) = (Pointers::from_slice(pointers), Vec::new());
        for region in merged(spans.collect()) {
            let (skew, bytes) =
                (region.start.addr() % KEPT_ALIGNMENT, region.end.addr() - region.start.addr());
            let buffer = Buffer::on(skew + bytes, there.stream)?;
            let start = buffer.as_ptr().wrapping_add(skew);
            // SAFETY: a tensor lies in one allocation, and so do those that overlap it.
            unsafe { copy((start, there.stream), (region.start, here), bytes)? };
            for &(slot, _) in tensors.iter().filter(|(slot, _)| region.contains(&pointers[*slot])) {
                mirrors[slot] = start.wrapping_add(pointers[slot].addr() - region.start.addr());
            }
            buffers.push(buffer);
        }
        // SAFETY: each mirror has its original's layout, and the caller's promise covers those.
        unsafe {
            self.run(&mirrors, &there)?;
            for &(slot, layout) in tensors.iter().filter(|(slot, _)| self.writes(*slot)) {
                let original = Place(pointers[slot], layout, here);
                let mirror = Place(mirrors[slot], layout, there.stream);
                match is_gapless(layout) {
                    true => original.copy_bytes(mirror)?,
                    false => original.transfer(mirror, &plain)?,
                }
            }
        }
        Ok(())
    }
}

/// Joins the spans that overlap.
fn merged(mut spans: Vec<Range<*mut u8>>) -> Vec<Range<*mut u8>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        if overlaps {
            last.end = last.end.max(next.end);
        }
        overlaps
    });
    spans
}
