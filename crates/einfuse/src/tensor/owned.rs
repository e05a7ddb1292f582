//! Tensors that own their memory.

use std::any::Any;
use std::fmt;

use super::methods::layout_methods;
use super::{Buffer, DType, Element, Layout, Raw, Tuple, View, ViewMut};
use crate::backend::cuda::driver;
use crate::error::bail;
use crate::{Device, Error, ErrorKind, Expr, Result, Stream, Update};

/// A dense tensor that owns its elements. Its dtype and [`Device`] are run-time values.
///
/// ```
/// use einfuse::{Expression, Tensor};
///
/// let a = Tensor::from_vec(vec![1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
/// let symmetric = (&a + a.view().transpose()?).eval()?;
/// assert_eq!(symmetric.to_vec::<f32>()?, [2.0, 5.0, 5.0, 8.0]);
/// assert_eq!(a.max(..).eval()?.item::<f32>()?, 4.0);
/// # Ok::<(), einfuse::Error>(())
/// ```
pub struct Tensor {
    /// Dense, aligned and in this machine's byte order, and a bool is 0 or 1.
    raw: Raw,
    _storage: Storage,
}

enum Storage {
    Buffer { _buffer: Buffer },
    Vec { _vec: Box<dyn Any + Send + Sync> },
}

impl Tensor {
    /// Takes `data`, in row-major order, without a copy.
    pub fn from_vec<T: Element>(mut data: Vec<T>, shape: &[usize]) -> Result<Self> {
        let raw = Raw::checked(T::DTYPE, (data.as_mut_ptr().cast(), data.len()), shape, None)?;
        Ok(Self { raw, _storage: Storage::Vec { _vec: Box::new(data) } })
    }

    /// A row-major tensor of zeros.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::zeros_on(dtype, shape, Device::Cpu)
    }

    /// A row-major tensor of zeros on `device`.
    pub fn zeros_on(dtype: DType, shape: &[usize], device: Device) -> Result<Self> {
        let layout = Layout::contiguous(dtype, shape)?;
        // SAFETY: all of the new memory is written at once, and zero bytes are a zero of any dtype.
        unsafe {
            let tensor = Self::uninit(&layout, device.default_stream())?;
            let (start, bytes) = (tensor.raw.start, layout.byte_span().len());
            match tensor.stream() {
                None => start.write_bytes(0, bytes),
                Some(stream) => driver::zero(start.addr() as u64, bytes, stream)?,
            }
            Ok(tensor)
        }
    }

    /// # Safety
    /// `layout` is dense, with positive strides, and every element is written before any is read.
    pub(crate) unsafe fn uninit(layout: &Layout, stream: Option<Stream>) -> Result<Self> {
        let buffer = Buffer::on(layout.byte_span().len(), stream)?;
        let raw = Raw { start: buffer.as_ptr(), layout: layout.clone(), stream };
        Ok(Self { raw, _storage: Storage::Buffer { _buffer: buffer } })
    }

    layout_methods!();

    /// Borrows the elements.
    pub fn view(&self) -> View<'_> {
        View::new(self.raw.clone())
    }

    /// Borrows the elements to write them.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut::disjoint(self.raw.clone(), true)
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.raw.start
    }

    /// What must hold before the host follows the pointer.
    pub(super) fn expect_on_host(&self, dtype: DType) -> Result<()> {
        if self.device() != Device::Cpu {
            bail!(Value, "the tensor is on {}: `to_vec` or `to_device` copies it", self.device());
        }
        self.raw.expect_dtype(dtype)
    }

    fn row_major<T: Element>(&self) -> Result<*mut [T]> {
        self.expect_on_host(T::DTYPE)?;
        if !self.layout().is_row_major() {
            let strides = Tuple(self.layout().byte_strides());
            bail!(Value, "byte strides {strides} are not row-major: `to_vec` takes any order");
        }
        Ok(std::ptr::slice_from_raw_parts_mut(self.raw.start.cast(), self.layout().len()))
    }

    /// The elements of a row-major tensor of `T` on the CPU.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        // SAFETY: the tensor owns that many valid, aligned `T`.
        Ok(unsafe { &*self.row_major()? })
    }

    /// The elements of a row-major tensor of `T` on the CPU, to write.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        // SAFETY: as above, and the borrow is exclusive.
        Ok(unsafe { &mut *self.row_major()? })
    }

    /// See [`View::to_vec`].
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    /// See [`View::to_device`].
    pub fn to_device(&self, device: Device) -> Result<Self> {
        self.view().to_device(device)
    }

    /// The only element.
    pub fn item<T: Element>(&self) -> Result<T> {
        if self.layout().len() != 1 {
            bail!(Value, "a tensor of shape {} is not one element", Tuple(self.shape()));
        }
        match self.device() {
            Device::Cpu => Ok(self.as_slice()?[0]),
            Device::Cuda(_) => Ok(self.to_vec()?[0]),
        }
    }
}

impl View<'_> {
    /// A row-major copy on `device`.
    pub fn to_device(&self, device: Device) -> Result<Tensor> {
        let layout = Layout::contiguous(self.dtype(), self.shape())?;
        // SAFETY: the layout is dense, and the tensor is returned only once written.
        let mut copy = unsafe { Tensor::uninit(&layout, device.default_stream()) }?;
        copy.assign(self).map(|()| copy)
    }

    /// A copy of the elements in row-major order. They must be of type `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.raw().expect_dtype(T::DTYPE)?;
        let (mut data, len) = (Vec::new(), self.layout().len());
        let refused = |_| Error::new(ErrorKind::Memory, format!("cannot allocate {len} elements"));
        data.try_reserve_exact(len).map_err(refused)?;
        data.resize(len, T::default());
        ViewMut::contiguous(&mut data, self.shape())?.assign(self)?;
        Ok(data)
    }
}

impl Clone for Tensor {
    /// # Panics
    /// If memory runs out, or a GPU fails. `Expr::from(&tensor).eval()` gives an error instead.
    fn clone(&self) -> Self {
        if self.stream().is_some() {
            return Expr::from(self).eval().expect("a copy on the device");
        }
        // SAFETY: the layout is dense, so the copy writes every element of the new memory.
        unsafe {
            let copy = Self::uninit(self.layout(), None).expect("memory for a copy");
            copy.raw
                .start
                .copy_from_nonoverlapping(self.raw.start, self.layout().byte_span().len());
            copy
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({}, {}", self.dtype(), Tuple(self.shape()))?;
        match self.device() {
            Device::Cpu => f.write_str(")"),
            device => write!(f, ", {device})"),
        }
    }
}
