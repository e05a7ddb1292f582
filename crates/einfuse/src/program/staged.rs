//! Runs a call a write at a time, since a later step may see each write through another operand.

use super::Call;
use super::bind::{Slot, Stages};
use super::call::Pointers;
use super::transfer::Place;
use crate::graph::Params;
use crate::{Buffer, Context, DType, Engine, Layout, Result};

impl Call<'_> {
    /// # Safety
    /// As [`Call::run`].
    #[cold]
    pub(super) unsafe fn run_in_stages(&self, given: &[*mut u8], context: &Context) -> Result<()> {
        let (binding, mut params) = (&*self.binding, Params::new());
        let Stages { stages, carried, scalars } = match binding.stages.get() {
            Some(stages) => stages,
            None => {
                // Built outside the lock, which a fork could leave held for ever.
                let stages =
                    Stages::new(&self.program.0.definition, &binding.slots, &self.scalars)?;
                binding.stages.get_or_init(|| stages)
            }
        };
        let fits = scalars.evaluate(&self.scalars, &mut params)?;
        assert!(fits, "the stages ask of scalars what the whole graph does");
        let carried = carried.iter().map(|it| Buffer::on(it.byte_span().len(), context.stream));
        let carried = carried.collect::<Result<Vec<_>>>()?;
        let pointers: Pointers =
            given.iter().copied().chain(carried.iter().map(Buffer::as_ptr)).collect();

        // A stage that fails has written nothing, but those before it must be undone.
        let mut undone: Vec<_> = stages.iter().rev().skip(1).flat_map(|it| it.written()).collect();
        undone.sort_unstable();
        undone.dedup();
        let layouts = undone.into_iter().filter_map(|slot| match binding.slots.get(slot)? {
            Slot::Given(layout) => Some(plain_bits(layout).map(|layouts| (given[slot], layouts))),
            _ => None,
        });
        let layouts = layouts.collect::<Result<Vec<_>>>()?;
        let copying = &Context { engine: Engine::Fastest, interrupt: None, ..*context };
        let mut saved = Vec::new();
        // SAFETY: the caller's promise. Each copy has room for its layout, and a carried value is
        // written before a later stage reads it.
        unsafe {
            for (first, [layout, dense]) in &layouts {
                let (buffer, copy) = Place::new(dense, context.stream)?;
                let original = Place(*first, layout, context.stream);
                copy.assign(original, copying)?;
                saved.push((original, copy, buffer));
            }
            let outcome = stages.iter().try_for_each(|it| it.run(&pointers, &params, context));
            if outcome.is_err() {
                saved.iter().try_for_each(|(original, copy, _)| original.assign(*copy, copying))?;
            }
            outcome
        }
    }
}

/// `layout` and a dense one like it, in a dtype whose copy keeps every bit.
fn plain_bits(layout: &Layout) -> Result<[Layout; 2]> {
    let dtype = match layout.dtype().size() {
        1 => DType::U8,
        2 => DType::U16,
        _ => layout.dtype(),
    };
    let layout = Layout::new(dtype, layout.shape(), layout.byte_strides())?;
    Ok([layout.clone(), layout.packed()?])
}
