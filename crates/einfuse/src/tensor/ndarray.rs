//! Views of `ndarray`'s arrays, and `ndarray`'s views of tensors, without a copy.

use ndarray::{ArrayBase, ArrayView, ArrayViewD, ArrayViewMut, ArrayViewMutD, Data, Dimension};
use ndarray::{IxDyn, ShapeBuilder, StrideShape};

use super::raw::element_layout;
use super::{Element, Tensor, View, ViewMut};
use crate::{Error, Expr, Result};

impl<'a, T: Element, D: Dimension> TryFrom<ArrayView<'a, T, D>> for View<'a> {
    type Error = Error;

    fn try_from(array: ArrayView<'a, T, D>) -> Result<Self> {
        let layout = element_layout(T::DTYPE, array.shape(), array.strides())?;
        // SAFETY: the array borrows these elements for `'a`.
        Ok(unsafe { Self::from_raw(array.as_ptr().cast(), layout) })
    }
}

impl<'a, T: Element, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for ViewMut<'a> {
    type Error = Error;

    fn try_from(mut array: ArrayViewMut<'a, T, D>) -> Result<Self> {
        let layout = element_layout(T::DTYPE, array.shape(), array.strides())?;
        // SAFETY: the array borrows these elements exclusively for `'a`.
        unsafe { Self::from_raw(array.as_mut_ptr().cast(), layout) }
    }
}

impl<'a, S: Data<Elem: Element>, D: Dimension> From<&'a ArrayBase<S, D>> for Expr<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        View::try_from(array.view()).map_or_else(Self::failed, Self::from)
    }
}

impl Tensor {
    fn array_shape<T: Element>(&self) -> Result<StrideShape<IxDyn>> {
        self.expect_on_host(T::DTYPE)?;
        // `ndarray` has rules of its own for the strides of an empty array.
        if self.layout().is_empty() {
            return Ok(IxDyn(self.shape()).into());
        }
        let step = |&stride: &isize| stride as usize / size_of::<T>();
        let strides: Vec<_> = self.layout().byte_strides().iter().map(step).collect();
        Ok(IxDyn(self.shape()).strides(IxDyn(&strides)))
    }

    /// The elements as an `ndarray` view.
    ///
    /// ```
    /// use einfuse::{Expr, Expression};
    ///
    /// let a = ndarray::array![[1.0, 4.0], [9.0, 16.0]];
    /// let roots = Expr::from(&a.t()).sqrt().eval()?;
    /// assert_eq!(roots.as_array::<f64>()?, ndarray::array![[1.0, 3.0], [2.0, 4.0]].into_dyn());
    /// # Ok::<(), einfuse::Error>(())
    /// ```
    pub fn as_array<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        // SAFETY: a tensor is dense and aligned, with positive strides.
        Ok(unsafe {
            ArrayView::from_shape_ptr(self.array_shape::<T>()?, self.view().as_ptr().cast())
        })
    }

    /// The elements as a mutable `ndarray` view.
    pub fn as_array_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        // SAFETY: as above, and the borrow is exclusive.
        Ok(unsafe {
            ArrayViewMut::from_shape_ptr(self.array_shape::<T>()?, self.as_mut_ptr().cast())
        })
    }
}
