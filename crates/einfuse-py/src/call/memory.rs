//! The layouts, scalars and addresses of a call's objects.

use std::ptr::null_mut;

use einfuse::{Arg, Call, Device, LayoutRef, Program};
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::Object;
use crate::error::raise;
use crate::operand::Operand;

/// A call as the engine takes it.
#[derive(Default)]
pub struct Memory<'a> {
    pub args: SmallVec<[Arg<'a>; 8]>,
    pub outs: SmallVec<[Option<LayoutRef<'a>>; 4]>,
    pub pointers: Pointers,
    pub has_tensor: bool,
    pub has_gpu_tensor: bool,
}

/// The first element of each operand, and then of each result.
#[derive(Default)]
pub struct Pointers(pub SmallVec<[*mut u8; 12]>);

// SAFETY: the objects that own the memory outlive the run.
unsafe impl Sync for Pointers {}

impl<'a> Memory<'a> {
    /// Of objects that are not [foreign](Operand::Foreign).
    pub fn of(
        program: &Program,
        operands: &'a [Object<'_>],
        outs: &'a [Object<'_>],
    ) -> PyResult<Self> {
        let mut memory = Self::default();
        if !memory.read(program, operands, outs)? {
            raise!(PyTypeError, "an operand cannot be read as an array");
        }
        Ok(memory)
    }

    /// False if an object is [foreign](Operand::Foreign).
    #[inline(always)]
    pub fn read(
        &mut self,
        program: &Program,
        operands: &'a [Object<'_>],
        outs: &'a [Object<'_>],
    ) -> PyResult<bool> {
        for (position, object) in operands.iter().enumerate() {
            let written = program.updates(position).then(|| &*program.operands()[position]);
            let Some(arg) = self.read_one(object, written)? else { return Ok(false) };
            self.args.push(arg);
        }
        for object in outs {
            if object.is_none() {
                self.outs.push(None);
                self.pointers.0.push(null_mut());
            } else if let Some(Arg::Tensor(layout)) = self.read_one(object, Some("out"))? {
                self.outs.push(Some(layout));
            } else {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `written` is the object's name if the call writes to it.
    #[inline(always)]
    fn read_one(
        &mut self,
        object: &'a Object<'_>,
        written: Option<&str>,
    ) -> PyResult<Option<Arg<'a>>> {
        let operand = Operand::read(object)?;
        if let Operand::Tensor(elements) = &operand {
            self.has_tensor = true;
            self.has_gpu_tensor |= elements.device != Device::Cpu;
        }
        let (arg, first) = match (operand, written) {
            (Operand::Foreign, _) => return Ok(None),
            (Operand::Scalar(..), Some(name)) => {
                raise!(PyTypeError, "cannot write into `{name}`: it is a number, not an array")
            }
            (Operand::Scalar(value, None), _) => (Arg::Scalar(value), null_mut()),
            (Operand::Scalar(value, Some(dtype)), _) => (Arg::Typed(value, dtype), null_mut()),
            (Operand::Array(elements) | Operand::Tensor(elements), _) => {
                if let (Some(name), false) = (written, elements.writable) {
                    raise!(PyValueError, "cannot write into `{name}`: it is read-only");
                }
                (Arg::Tensor(elements.layout), elements.first)
            }
        };
        self.pointers.0.push(first);
        Ok(Some(arg))
    }
}

impl Pointers {
    /// # Safety
    /// As for [`Call::run`].
    #[inline(always)]
    pub unsafe fn run(&self, call: &Call, context: &einfuse::Context) -> einfuse::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call.run(&self.0, context) }
    }
}
