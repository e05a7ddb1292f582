//! Methods that tensors, views and expressions share.

/// Methods that read the layout of `self.raw`.
macro_rules! layout_methods {
    () => {
        #[inline]
        pub(crate) fn raw(&self) -> &Raw {
            &self.raw
        }

        /// The dtype, shape and strides.
        pub fn layout(&self) -> &Layout {
            &self.raw.layout
        }

        /// The type of the elements.
        pub fn dtype(&self) -> DType {
            self.raw.layout.dtype()
        }

        /// The extent of each axis.
        pub fn shape(&self) -> &[usize] {
            self.raw.layout.shape()
        }

        /// Where the elements are.
        pub fn device(&self) -> Device {
            Device::of(self.raw.stream)
        }

        /// The stream that orders the uses of the elements, if they are on a GPU.
        pub fn stream(&self) -> Option<Stream> {
            self.raw.stream
        }
    };
}
pub(super) use layout_methods;

/// A method for each [`Transform`] but a broadcast, over the type's own `transform`.
macro_rules! transform_methods {
    ($result:ty) => {
        /// Puts the axes in this order.
        pub fn permute(self, axes: &[isize]) -> $result {
            self.transform(Transform::Permute(axes.into()))
        }

        /// Reverses the order of the axes.
        pub fn transpose(self) -> $result {
            self.transform(Transform::Transpose)
        }

        /// NumPy's basic indexing, with an item for each leading axis.
        pub fn slice(self, items: impl IntoIterator<Item = impl Into<Index>>) -> $result {
            self.transform(Transform::Index(items.into_iter().map(Into::into).collect()))
        }

        /// Reverses the elements along `axes`.
        pub fn flip(self, axes: impl Into<Axes>) -> $result {
            self.transform(Transform::Flip(axes.into()))
        }

        /// The same elements in row-major order under `shape`, in which one extent may be -1.
        pub fn reshape(self, shape: &[isize]) -> $result {
            self.transform(Transform::Reshape(shape.into()))
        }

        /// Drops `axes`, which have extent 1; `..` drops all that do.
        pub fn squeeze(self, axes: impl Into<Axes>) -> $result {
            self.transform(Transform::Squeeze(axes.into()))
        }

        /// Inserts an axis of extent 1.
        pub fn unsqueeze(self, axis: isize) -> $result {
            self.transform(Transform::Unsqueeze(axis))
        }

        /// Replaces two axes by their diagonal, which comes last.
        pub fn diagonal(self, first: isize, second: isize) -> $result {
            self.transform(Transform::Diagonal { offset: 0, axes: [first, second] })
        }
    };
}
pub(crate) use transform_methods;
