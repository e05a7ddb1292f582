//! Borrowed tensors.
//!
//! A view's pointer is valid for every element of its layout for the view's lifetime. Nothing
//! writes under a [`View`], and nothing else reads or writes under a [`ViewMut`]. On a device,
//! that holds in the order of the view's stream, and the host never follows the pointer.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::methods::{layout_methods, transform_methods};
use super::overlap::may_overlap_itself;
use super::{Axes, DType, Element, Index, Layout, Raw, Transform, Tuple};
use crate::error::bail;
use crate::{Device, Result, Stream};

/// A shared borrow of a tensor's elements, at any strides.
///
/// ```
/// use einfuse::View;
///
/// let data = [1, 2, 3, 4, 5, 6];
/// let columns = View::from_slice(&data, &[3, 2], &[1, 3])?;
/// assert_eq!(columns.clone().flip(0)?.to_vec::<i32>()?, [3, 6, 2, 5, 1, 4]);
/// assert_eq!(columns.slice([1..3])?.shape(), [2, 2]);
/// # Ok::<(), einfuse::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct View<'a> {
    raw: Raw,
    borrow: PhantomData<&'a [u8]>,
}

/// An exclusive borrow of a tensor's elements, no two of which share memory.
///
/// ```
/// use einfuse::{Update, View, ViewMut};
///
/// let mut data = [0.0f32; 4];
/// let mut columns = ViewMut::from_slice(&mut data, &[2, 2], &[1, 2])?;
/// columns.assign(View::contiguous(&[1, 2, 3, 4], &[2, 2])?)?;
/// assert_eq!(data, [1.0, 3.0, 2.0, 4.0]);
/// # Ok::<(), einfuse::Error>(())
/// ```
#[derive(Debug)]
pub struct ViewMut<'a> {
    raw: Raw,
    /// Whether the elements may be read.
    initialised: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> View<'a> {
    pub(super) fn new(raw: Raw) -> Self {
        Self { raw, borrow: PhantomData }
    }

    /// Views `data` with `strides` in elements. The element of lowest address is `data[0]`, so an
    /// axis with a negative stride starts from its far end.
    pub fn from_slice<T: Element>(
        data: &'a [T],
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let memory = (data.as_ptr().cast_mut().cast(), data.len());
        Raw::checked(T::DTYPE, memory, shape, Some(strides)).map(Self::new)
    }

    /// Views all of `data` in row-major order.
    pub fn contiguous<T: Element>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Raw::checked(T::DTYPE, (data.as_ptr().cast_mut().cast(), data.len()), shape, None)
            .map(Self::new)
    }

    /// Views the memory whose first element is at `start`. It need not be aligned.
    ///
    /// # Safety
    /// Every element of `layout` is initialised, and nothing writes to it, for the lifetime `'a`.
    /// They lie in one allocation.
    pub unsafe fn from_raw(start: *const u8, layout: Layout) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::from_raw_on(start, layout, None) }
    }

    /// As [`from_raw`](Self::from_raw), but with a stream the memory is on that stream's device.
    ///
    /// # Safety
    /// As `from_raw`, for the work that is put on the stream during `'a`, whenever that runs.
    pub unsafe fn from_raw_on(start: *const u8, layout: Layout, stream: Option<Stream>) -> Self {
        Self::new(Raw { start: start.cast_mut(), layout, stream })
    }

    /// The view after `transform`.
    pub fn transform(self, transform: Transform) -> Result<Self> {
        self.raw.transform(&transform).map(Self::new)
    }

    /// Stretches to `shape` by NumPy's rule.
    pub fn broadcast(self, shape: &[usize]) -> Result<Self> {
        self.transform(Transform::Broadcast(shape.into()))
    }

    /// The first element.
    pub fn as_ptr(&self) -> *const u8 {
        self.raw.start
    }
}

impl<'a> ViewMut<'a> {
    pub(super) fn new(raw: Raw, initialised: bool) -> Result<Self> {
        if may_overlap_itself(&raw.layout) {
            let (shape, strides) = (Tuple(raw.layout.shape()), Tuple(raw.layout.byte_strides()));
            bail!(
                Value,
                "a mutable view of shape {shape} with byte strides {strides} overlaps itself"
            );
        }
        Ok(Self::disjoint(raw, initialised))
    }

    /// For a layout whose elements are known to be apart.
    pub(super) fn disjoint(raw: Raw, initialised: bool) -> Self {
        Self { raw, initialised, borrow: PhantomData }
    }

    /// As [`View::from_slice`].
    pub fn from_slice<T: Element>(
        data: &'a mut [T],
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let memory = (data.as_mut_ptr().cast(), data.len());
        Self::new(Raw::checked(T::DTYPE, memory, shape, Some(strides))?, true)
    }

    /// Views all of `data` in row-major order.
    pub fn contiguous<T: Element>(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Self::new(
            Raw::checked(T::DTYPE, (data.as_mut_ptr().cast(), data.len()), shape, None)?,
            true,
        )
    }

    /// Views memory that is yet to be written. A result can go there, which initialises every
    /// element of the view; reading or updating it before that is an error.
    ///
    /// ```
    /// use std::mem::MaybeUninit;
    ///
    /// use einfuse::{View, ViewMut};
    ///
    /// let mut memory = [MaybeUninit::<i32>::uninit(); 2];
    /// let mut out = ViewMut::from_uninit(&mut memory, &[2], &[1])?;
    /// (&View::contiguous(&[1, 2], &[2])? * 3).eval_into(&mut out)?;
    /// assert_eq!(out.view()?.to_vec::<i32>()?, [3, 6]);
    /// # Ok::<(), einfuse::Error>(())
    /// ```
    pub fn from_uninit<T: Element>(
        data: &'a mut [MaybeUninit<T>],
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let memory = (data.as_mut_ptr().cast(), data.len());
        Self::new(Raw::checked(T::DTYPE, memory, shape, Some(strides))?, false)
    }

    /// Views the memory whose first element is at `start`. It need not be aligned.
    ///
    /// # Safety
    /// Every element of `layout` is writable, and nothing else uses it, for the lifetime `'a`. It
    /// is initialised before the view is read or updated. They lie in one allocation.
    pub unsafe fn from_raw(start: *mut u8, layout: Layout) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::from_raw_on(start, layout, None) }
    }

    /// As [`from_raw`](Self::from_raw), but with a stream the memory is on that stream's device.
    ///
    /// # Safety
    /// As `from_raw`, for the work that is put on the stream during `'a`, whenever that runs.
    pub unsafe fn from_raw_on(
        start: *mut u8,
        layout: Layout,
        stream: Option<Stream>,
    ) -> Result<Self> {
        Self::new(Raw { start, layout, stream }, true)
    }

    /// The view after `transform`, which must not repeat an element.
    pub fn transform(self, transform: Transform) -> Result<Self> {
        Self::new(self.raw.transform(&transform)?, self.initialised)
    }

    /// A shared borrow, unless the elements are yet to be written.
    pub fn view(&self) -> Result<View<'_>> {
        self.expect_initialised().map(|()| View::new(self.raw.clone()))
    }

    pub(crate) fn expect_initialised(&self) -> Result<()> {
        if !self.initialised {
            bail!(Value, "an uninitialised view can be written, but not read or updated");
        }
        Ok(())
    }

    /// A shorter exclusive borrow.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut::disjoint(self.raw.clone(), self.initialised)
    }

    /// The first element.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.raw.start
    }

    /// # Safety
    /// Every element has been written.
    pub(crate) unsafe fn assume_init(&mut self) {
        self.initialised = true;
    }
}

impl View<'_> {
    layout_methods!();
    transform_methods!(Result<Self>);
}

impl ViewMut<'_> {
    layout_methods!();
    transform_methods!(Result<Self>);
}
