//! Calls with an operand that is another library's, deferred, in chunks or on a GPU.

use std::iter::repeat;

use einfuse::{Arg, Device, Placement, Program, Stream, View, ViewMut, operands};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use super::memory::{Memory, Pointers};
use super::results::{GpuCall, ResultKind};
use super::{Objects, Request};
use crate::error::{OrRaise, exception};
use crate::interop::{dlpack, hooks, numpy};
use crate::operand::Operand;
use crate::tensor::Tensor;
use crate::{Object, chunks, device, fuse, runtime};

/// `object`, or if it is foreign, its elements as an array or a tensor.
pub fn adopt<'py>(object: &Object<'py>, written: bool) -> PyResult<Object<'py>> {
    match Operand::read(object)? {
        Operand::Foreign if object.is_exact_instance_of::<fuse::Deferred>() => {
            adopt(&fuse::expose(object.cast()?)?, written)
        }
        Operand::Foreign => hooks(object.py())?.call_method1("adopt", (object, written)),
        _ => Ok(object.clone()),
    }
}

impl<'py> Request<'_, 'py> {
    #[cold]
    pub(super) fn perform_foreign(&self) -> PyResult<Object<'py>> {
        let Self { action, program, operands, outs, .. } = *self;
        if let Some(result) = fuse::intercept(action, program, operands, outs)? {
            return Ok(result);
        }
        let adopted = self.objects().map(|(object, written)| match written && object.is_none() {
            true => Ok(object.clone()),
            false => adopt(object, written),
        });
        let adopted = match adopted.collect::<PyResult<Objects>>() {
            // Asked only now, so that other operands pay nothing for it.
            Err(_) if chunks::has_dask(self.py, self.operands)? => {
                return chunks::perform(self.py, action, program, operands, outs);
            }
            adopted => adopted?,
        };

        let objects = PyTuple::new(self.py, self.objects().map(|x| x.0).collect::<Vec<_>>())?;
        let gpu = |object: &Object| {
            Some(object.cast::<Tensor>().ok()?.get().device).filter(|&it| it != Device::Cpu)
        };
        if let Some(device) = adopted.iter().find_map(gpu) {
            return self.perform_on_gpu(device, &adopted, objects);
        }
        let converter = hooks(self.py)?.call_method1("result_converter", objects)?;
        let kind = match converter.is_none() {
            true => ResultKind::NumPy,
            false => ResultKind::Converted(converter),
        };
        self.perform(&mut self.read_adopted(&adopted)?, &kind)
    }

    fn read_adopted<'a>(&self, adopted: &'a [Object<'py>]) -> PyResult<Memory<'a>> {
        let (operands, outs) = adopted.split_at(self.operands.len());
        Memory::of(self.program, operands, outs)
    }

    /// One of the `adopted` objects is on `device`.
    fn perform_on_gpu(
        &self,
        device: Device,
        adopted: &[Object<'py>],
        originals: Bound<'py, PyTuple>,
    ) -> PyResult<Object<'py>> {
        device::release_imported();
        let names = self.program.operands().iter().map(|name| &**name).chain(repeat("out"));
        let mut arrays = SmallVec::<[(&str, Option<Stream>); 8]>::new();
        for ((object, original), name) in adopted.iter().zip(&originals).zip(names) {
            match object.cast::<Tensor>() {
                Ok(tensor) => arrays.push((name, device::stream_of(tensor.get(), &original)?)),
                Err(_) => arrays.extend(numpy::exact(object).map(|_| (name, None))),
            }
        }
        let mut placement = Placement::default();
        if let Err(error) = arrays.iter().try_for_each(|&(name, it)| placement.add(name, it)) {
            return match (&arrays[..], *self.program == Program::assign().or_raise()?) {
                (&[(_, to), (_, from)], true) => self.assign_across(adopted, to, from),
                _ => Err(exception(&error)),
            };
        }
        let ordinal = dlpack::device_pair(device).1;
        let allocator = hooks(self.py)?.call_method1("allocator", (ordinal, originals))?;
        let allocator = Some(allocator).filter(|allocator| !allocator.is_none());
        if allocator.is_none() {
            placement.add("the result", device.default_stream()).or_raise()?;
        }
        let call = GpuCall { device, placement, allocator };
        self.perform(&mut self.read_adopted(adopted)?, &ResultKind::OnGpu(&call))
    }

    fn assign_across(
        &self,
        adopted: &[Object<'py>],
        to: Option<Stream>,
        from: Option<Stream>,
    ) -> PyResult<Object<'py>> {
        let Memory { args, pointers: Pointers(pointers), .. } = self.read_adopted(adopted)?;
        let [Arg::Tensor(target), Arg::Tensor(source)] = args[..] else {
            unreachable!("both have a device")
        };
        let (target, source) = (target.to_layout().or_raise()?, source.to_layout().or_raise()?);
        // SAFETY: both objects are held, and the target was checked to be writable.
        let (target, source) = unsafe {
            let target = ViewMut::from_raw_on(pointers[0], target, to).or_raise()?;
            (target, View::from_raw_on(pointers[1], source, from))
        };
        self.announce_writes()?;
        let program = self.program;
        runtime::run(self.py, false, |it| {
            program.run_with(operands![target, source], &mut [], it)
        })?;
        Ok(self.operands[0].clone())
    }
}
