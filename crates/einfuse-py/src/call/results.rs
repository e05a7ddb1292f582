//! Makes new results of the kind that the operands ask for.

use einfuse::{Device, Layout, Placement};
use pyo3::prelude::*;

use crate::interop::numpy;
use crate::tensor::Tensor;
use crate::{Object, device};

pub enum ResultKind<'a, 'py> {
    NumPy,
    Tensor,
    /// Made from a tensor by this function.
    Converted(Object<'py>),
    OnGpu(&'a GpuCall<'a, 'py>),
}

/// What a call on a GPU knows beside its memory.
pub struct GpuCall<'a, 'py> {
    pub device: Device,
    pub placement: Placement<'a>,
    /// Makes the results, unless they are tensors.
    pub allocator: Option<Object<'py>>,
}

impl<'py> ResultKind<'_, 'py> {
    #[inline(always)]
    pub fn placement(&self) -> Option<&Placement<'_>> {
        match self {
            Self::OnGpu(call) => Some(&call.placement),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn allocate(
        &self,
        py: Python<'py>,
        layout: &Layout,
        first: &mut *mut u8,
    ) -> PyResult<Object<'py>> {
        let tensor = |device| {
            let tensor = Bound::new(py, Tensor::empty(layout, device)?)?;
            let first = tensor.get().first;
            PyResult::Ok((tensor.into_any(), first))
        };
        let result;
        (result, *first) = match self {
            Self::NumPy => numpy::empty(py, layout)?,
            Self::Tensor | Self::Converted(_) => tensor(Device::Cpu)?,
            Self::OnGpu(GpuCall { allocator: Some(it), .. }) => device::allocate(it, layout)?,
            Self::OnGpu(GpuCall { device, .. }) => tensor(*device)?,
        };
        Ok(result)
    }

    #[inline(always)]
    pub fn finish(&self, result: Object<'py>, layout: &Layout) -> PyResult<Object<'py>> {
        match self {
            Self::NumPy if layout.shape().is_empty() => numpy::into_scalar(result),
            Self::NumPy | Self::Tensor | Self::OnGpu(_) => Ok(result),
            Self::Converted(convert) => convert.call1((result,)),
        }
    }
}
