//! What is computed: shaped, typed values. The graph knows no labels and no strides.
//!
//! A node comes after its arguments, so a walk in either direction is a plain loop.

mod node;
mod scalars;

use rustc_hash::FxHashMap;

pub(crate) use node::{Fold, Node, NodeId, NodeKind};
pub(crate) use scalars::{Params, ScalarFn, ScalarId, ScalarTape, ScalarTest};

use crate::error::bail;
use crate::ops::CoreOp;
use crate::tensor::{Bits, IndexMap, Shape, Tuple, check_shape};
use crate::{DType, Error, ErrorKind, Result};

/// The position of a buffer in the pointers that a run is given.
pub(crate) type BufferId = usize;

/// An argument of an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Node(NodeId),
    /// A number that is known before the pass. It becomes a node once its dtype is settled.
    Scalar(ScalarId),
}

/// How a buffer gets its layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// The caller owns it and says how it is laid out.
    Given,
    /// A new row-major result.
    RowMajor,
    /// A new result whose axes follow its operands', as NumPy's order `K`.
    LikeOperands,
}

/// Memory that the caller sees.
#[derive(Clone, Debug)]
pub(crate) struct GraphBuffer {
    /// For messages and printed plans.
    pub name: Box<str>,
    pub dtype: DType,
    pub shape: Shape,
    pub placement: Placement,
    /// Its last version, of its own dtype and shape, if it is written.
    pub written: Option<NodeId>,
}

/// Values, and the buffers they are read from and written to.
///
/// Every [`NodeKind::Load`] sees the memory as it was before the run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    known: FxHashMap<Node, NodeId>,
    buffers: Vec<GraphBuffer>,
    pub scalars: ScalarTape,
    /// For a result that ignores arguments, as `isnan` of integers does, those that set its order.
    pub ordered_like: FxHashMap<NodeId, Vec<NodeId>>,
}

impl Graph {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn buffers(&self) -> &[GraphBuffer] {
        &self.buffers
    }

    /// Whether a buffer is the caller's memory, and so neither a new result nor a temporary.
    pub fn is_given(&self, buffer: usize) -> bool {
        self.buffers.get(buffer).is_some_and(|buffer| buffer.placement == Placement::Given)
    }

    fn add(&mut self, dtype: DType, shape: Shape, kind: NodeKind) -> NodeId {
        *self.known.entry(Node { dtype, shape, kind }).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.nodes.len() - 1
        })
    }

    /// Frees the table that shares equal nodes, which a finished graph has no use for.
    pub fn finished(self) -> Self {
        Self { known: FxHashMap::default(), ..self }
    }

    pub fn add_buffer(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        placement: Placement,
    ) -> BufferId {
        let (name, shape) = (name.into(), shape.into());
        self.buffers.push(GraphBuffer { name, dtype, shape, placement, written: None });
        self.buffers.len() - 1
    }

    /// The current version of a buffer.
    pub fn read(&mut self, buffer: BufferId) -> NodeId {
        let GraphBuffer { dtype, shape, written, .. } = &self.buffers[buffer];
        match *written {
            Some(version) => version,
            None => self.add(*dtype, shape.clone(), NodeKind::Load(buffer)),
        }
    }

    /// Makes `value`, cast freely and broadcast, the new version of a buffer.
    pub fn write(&mut self, buffer: BufferId, value: NodeId) -> Result<()> {
        let GraphBuffer { name, dtype, shape, .. } = self.buffers[buffer].clone();
        let Some(map) = IndexMap::broadcast(&self[value].shape, &shape) else {
            let (from, to) = (Tuple(&self[value].shape), Tuple(&shape));
            bail!(Value, "cannot broadcast shape {from} into `{name}` of shape {to}");
        };
        let value = self.cast(value, dtype);
        self.buffers[buffer].written = Some(self.view(value, map));
        Ok(())
    }

    pub fn constant(&mut self, dtype: DType, bits: Bits) -> NodeId {
        self.add(dtype, Shape::new(), NodeKind::Const(bits))
    }

    /// `value` as a node of `dtype`, for an op that computes in that dtype. Half values stay
    /// unrounded if they already have it.
    pub fn promote(&mut self, value: Value, dtype: DType) -> Result<NodeId> {
        let node = match value {
            Value::Node(node) => node,
            Value::Scalar(scalar) => {
                let own = self.scalars.dtype(scalar).unwrap_or(dtype);
                let kind = self.scalars.convert(scalar, own)?;
                self.add(own, Shape::new(), kind)
            }
        };
        Ok(if self[node].dtype == dtype { node } else { self.cast(node, dtype) })
    }

    /// An explicit cast, which also rounds a half value that was held in `f32`.
    pub fn cast(&mut self, node: NodeId, dtype: DType) -> NodeId {
        let Node { dtype: from, shape, kind } = &self[node];
        let rounded =
            dtype == dtype.arithmetic() || matches!(kind, NodeKind::Load(_) | NodeKind::Cast(_));
        if *from == dtype && rounded {
            return node;
        }
        self.add(dtype, shape.clone(), NodeKind::Cast(node))
    }

    /// Applies `op` to arguments that already have the dtypes it takes, broadcasting them.
    pub fn apply(&mut self, op: CoreOp, args: &[NodeId]) -> Result<NodeId> {
        let shape = self.broadcast_shape(args)?;
        let last = self[args[args.len() - 1]].dtype;
        Ok(self.add(op.result_dtype(last), shape, NodeKind::Apply(op, args.into())))
    }

    /// The shape that `nodes` broadcast to.
    pub fn broadcast_shape(&self, nodes: &[NodeId]) -> Result<Shape> {
        let shapes = || nodes.iter().map(|&node| &self[node].shape);
        let rank = shapes().map(Shape::len).max().unwrap_or(0);
        let mut common = Shape::from_elem(1, rank);
        for shape in shapes() {
            for (common, &extent) in common.iter_mut().rev().zip(shape.iter().rev()) {
                if *common == 1 {
                    *common = extent;
                } else if extent != 1 && extent != *common {
                    let all: Vec<_> = shapes().map(|shape| Tuple(shape).to_string()).collect();
                    bail!(Value, "shapes {} do not broadcast together", all.join(" and "));
                }
            }
        }
        Ok(common)
    }

    pub fn view(&mut self, node: NodeId, map: IndexMap) -> NodeId {
        if map.is_identity(&self[node].shape) {
            return node;
        }
        self.add(self[node].dtype, map.shape.clone(), NodeKind::View(node, map))
    }

    /// The same elements in row-major order, under a shape with as many.
    pub fn reshape(&mut self, node: NodeId, shape: &[usize]) -> NodeId {
        if self[node].shape[..] == *shape {
            return node;
        }
        self.add(self[node].dtype, shape.into(), NodeKind::Reshape(node))
    }

    /// Folds the axes whose bits are set in `axes`, leaving each with extent 1.
    pub fn reduce(&mut self, fold: Fold, node: NodeId, axes: u64) -> NodeId {
        let extents = self[node].shape.iter().enumerate();
        let shape = extents.map(|(axis, &n)| if axes >> axis & 1 == 1 { 1 } else { n }).collect();
        self.add(fold.result_dtype(self[node].dtype), shape, NodeKind::Reduce(fold, node, axes))
    }

    pub fn scan(&mut self, fold: Fold, node: NodeId, axis: usize) -> NodeId {
        if self[node].shape[axis] < 2 {
            return node;
        }
        self.add(self[node].dtype, self[node].shape.clone(), NodeKind::Scan(fold, node, axis))
    }

    /// `shape` is what the arguments broadcast to. See [`NodeKind::Gather`].
    pub fn gather(&mut self, source: NodeId, indices: NodeId, shape: Shape) -> NodeId {
        self.add(self[source].dtype, shape, NodeKind::Gather([source, indices]))
    }

    /// Joins one node or more, which have one dtype, and one shape but for `axis`.
    pub fn concat(&mut self, nodes: &[NodeId], axis: usize) -> Result<NodeId> {
        let (dtype, mut shape) = (self[nodes[0]].dtype, self[nodes[0]].shape.clone());
        let extents = nodes.iter().map(|&node| self[node].shape[axis]);
        shape[axis] = extents.fold(0, usize::saturating_add);
        check_shape(dtype, &shape)?;
        Ok(self.add(dtype, shape, NodeKind::Concat(nodes.into(), axis)))
    }
}

/// The position that a gather's `index` stands for, along an axis of this extent.
#[inline(always)]
pub(crate) fn position(index: i64, extent: usize) -> Result<usize> {
    #[cold]
    #[inline(never)]
    fn out_of_bounds(index: i64, extent: usize) -> Error {
        let message = format!("index {index} is out of bounds for an axis of extent {extent}");
        Error::new(ErrorKind::Index, message)
    }
    /// Keeps the usual case a branch, which costs less than working out both.
    #[cold]
    fn unusual() {}

    if (index as u64) < extent as u64 {
        return Ok(index as usize);
    }
    unusual();
    match extent.checked_add_signed(index as isize) {
        Some(position) if index < 0 => Ok(position),
        _ => Err(out_of_bounds(index, extent)),
    }
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node]
    }
}
