//! Where a tensor's elements lie, relative to its first.

use std::fmt;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::{Affine, DType};
use crate::Result;
use crate::error::bail;

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 64;

pub(crate) type Shape = SmallVec<[usize; 4]>;
pub(crate) type Strides = SmallVec<[isize; 4]>;

/// The dtype, shape and byte strides of a tensor.
///
/// The rank is at most [`MAX_RANK`], and both the size in bytes and the distance between any two
/// elements fit an `isize`. Elements need not be aligned.
///
/// ```
/// use einfuse::{DType, Layout};
///
/// let rows = Layout::contiguous(DType::F32, &[2, 3])?;
/// assert_eq!(rows.byte_strides(), [12, 4]);
/// let reversed = Layout::new(DType::F32, &[3], &[-4])?;
/// assert_eq!(reversed.byte_span(), -8..4);
/// # Ok::<(), einfuse::Error>(())
/// ```
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    dtype: DType,
    swapped: bool,
    shape: Shape,
    strides: Strides,
}

impl Clone for Layout {
    // A `SmallVec`'s own clone goes an element at a time, which shows in the smallest calls.
    #[inline]
    fn clone(&self) -> Self {
        Self {
            shape: Shape::from_slice(&self.shape),
            strides: Strides::from_slice(&self.strides),
            ..*self
        }
    }
}

impl Layout {
    /// A layout with the given strides, in bytes.
    pub fn new(dtype: DType, shape: &[usize], byte_strides: &[isize]) -> Result<Self> {
        check_shape(dtype, shape)?;
        if shape.len() != byte_strides.len() {
            bail!(Value, "strides {} do not match shape {}", Tuple(byte_strides), Tuple(shape));
        }
        let reach = shape.iter().zip(byte_strides).try_fold(dtype.size(), |reach, (n, stride)| {
            reach.checked_add(n.saturating_sub(1).checked_mul(stride.unsigned_abs())?)
        });
        if reach.is_none_or(|reach| reach > isize::MAX as usize) {
            bail!(Value, "strides {} overflow for shape {}", Tuple(byte_strides), Tuple(shape));
        }
        Ok(Self { dtype, swapped: false, shape: shape.into(), strides: byte_strides.into() })
    }

    /// The dense row-major layout.
    pub fn contiguous(dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::dense(dtype, shape, (0..shape.len()).rev())
    }

    /// The dense layout whose axes vary in `order`, fastest first.
    pub(crate) fn dense(
        dtype: DType,
        shape: &[usize],
        order: impl IntoIterator<Item = usize>,
    ) -> Result<Self> {
        check_shape(dtype, shape)?;
        let mut strides: Strides = smallvec![0; shape.len()];
        let mut stride = dtype.size();
        for axis in order {
            strides[axis] = stride as isize;
            stride *= shape[axis].max(1);
        }
        Ok(Self { dtype, swapped: false, shape: shape.into(), strides })
    }

    /// The axes in the order in which they lie in memory, fastest first.
    pub(crate) fn memory_order(&self) -> Shape {
        let mut axes: Shape = (0..self.shape.len()).collect();
        axes.sort_by_key(|&axis| self.strides[axis].unsigned_abs());
        axes
    }

    /// The dense layout with the axes in this one's order, and this machine's byte order.
    pub(crate) fn packed(&self) -> Result<Self> {
        Self::dense(self.dtype, &self.shape, self.memory_order())
    }

    /// Says whether the bytes of each real number are in the opposite order to this machine's.
    pub fn with_swapped_bytes(self, swapped: bool) -> Self {
        Self { swapped: swapped && self.dtype.size() > 1, ..self }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance in bytes between neighbours along each axis.
    #[inline]
    pub fn byte_strides(&self) -> &[isize] {
        &self.strides
    }

    /// See [`with_swapped_bytes`](Self::with_swapped_bytes).
    #[inline]
    pub fn has_swapped_bytes(&self) -> bool {
        self.swapped
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether it is dense, with the last axis varying fastest.
    pub fn is_row_major(&self) -> bool {
        Self::contiguous(self.dtype, &self.shape).is_ok_and(|dense| self.places_like(&dense))
    }

    /// Whether the two are equal but for strides that no element depends on.
    pub(crate) fn places_like(&self, other: &Self) -> bool {
        let same = |axis: usize| self.shape[axis] == 1 || self.strides[axis] == other.strides[axis];
        (self.dtype, self.swapped, &self.shape) == (other.dtype, other.swapped, &other.shape)
            && (self.is_empty() || (0..self.shape.len()).all(same))
    }

    /// The bytes that the elements lie in, relative to the first element.
    pub fn byte_span(&self) -> Range<isize> {
        if self.is_empty() {
            return 0..0;
        }
        let mut span = 0..self.dtype.size() as isize;
        for (&extent, &stride) in self.shape.iter().zip(&self.strides) {
            let end = if stride < 0 { &mut span.start } else { &mut span.end };
            *end += (extent - 1) as isize * stride;
        }
        span
    }

    /// The byte offset of the element at `index`.
    pub(crate) fn offset(&self, index: &[Affine]) -> Affine {
        let mut offset = Affine::default();
        for ((position, &stride), &extent) in index.iter().zip(&self.strides).zip(&self.shape) {
            // An axis of extent 1 may have any stride, however large.
            if extent > 1 {
                offset.add_scaled(position, stride);
            }
        }
        offset
    }
}

/// A [`Layout`] that is borrowed and not yet checked, so that finding its plan allocates nothing.
#[derive(Clone, Copy, Debug)]
pub struct LayoutRef<'a> {
    /// The type of the elements.
    pub dtype: DType,
    /// See [`Layout::with_swapped_bytes`].
    pub swapped: bool,
    /// The extent of each axis.
    pub shape: &'a [usize],
    /// The distance in bytes between neighbours along each axis.
    pub byte_strides: &'a [isize],
}

impl LayoutRef<'_> {
    /// The checked, owned layout.
    pub fn to_layout(self) -> Result<Layout> {
        Ok(Layout::new(self.dtype, self.shape, self.byte_strides)?.with_swapped_bytes(self.swapped))
    }

    /// Whether it is equal to `layout`.
    #[inline]
    pub fn matches(&self, layout: &Layout) -> bool {
        // Loops, because a call to `memcmp` costs more than comparing a few words.
        self.dtype == layout.dtype
            && (self.swapped == layout.swapped || self.dtype.size() == 1)
            && self.shape.iter().eq(layout.shape())
            && self.byte_strides.iter().eq(layout.byte_strides())
    }
}

impl<'a> From<&'a Layout> for LayoutRef<'a> {
    #[inline]
    fn from(layout: &'a Layout) -> Self {
        let Layout { dtype, swapped, shape, strides } = layout;
        Self { dtype: *dtype, swapped: *swapped, shape, byte_strides: strides }
    }
}

pub(crate) fn check_shape(dtype: DType, shape: &[usize]) -> Result<()> {
    if shape.len() > MAX_RANK {
        bail!(Value, "a tensor has at most {MAX_RANK} axes, not {}", shape.len());
    }
    let bytes = shape.iter().try_fold(dtype.size(), |bytes, &n| bytes.checked_mul(n.max(1)));
    if bytes.is_none_or(|bytes| bytes > isize::MAX as usize) {
        bail!(Memory, "a {dtype} tensor of shape {} is too large to address", Tuple(shape));
    }
    Ok(())
}

/// Prints a slice as Python prints a tuple.
pub(crate) struct Tuple<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Tuple<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<String> = self.0.iter().map(T::to_string).collect();
        write!(f, "({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
    }
}
