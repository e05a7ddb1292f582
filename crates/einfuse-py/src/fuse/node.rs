//! Values. A node never changes its value, only whether that is in memory yet.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use einfuse::{Layout, Program};
use pyo3::prelude::*;
use smallvec::{SmallVec, smallvec};

use super::array::{Array, Library};
use super::storage::Storage;

/// A trace holds a bounded number of pending nodes, so the recursion of a drop is shallow.
pub struct Node {
    /// As the array would be laid out without `fuse`.
    pub layout: Rc<Layout>,
    pub library: Library,
    pub state: RefCell<State>,
    /// The storage that it was made for.
    pub home: RefCell<Weak<Storage>>,
    /// Its place in the latest [`Walk`] that reached it.
    position: Cell<usize>,
}

pub enum State {
    Pending(Pending),
    /// In memory. With a fingerprint, that memory may have names that the tracer does not know.
    Ready(Array, Option<u64>),
}

/// One result of a program.
pub struct Pending {
    pub program: Cow<'static, Program>,
    pub result: usize,
    pub inputs: Inputs,
    /// Its layout is that of a view, so it cannot be stored.
    pub is_view: bool,
    /// An earlier batch computed it on the way to something else, and did not store it.
    pub was_computed: bool,
}

pub type Inputs = SmallVec<[Input; 3]>;

pub enum Input {
    Node(Rc<Node>),
    Number(Py<PyAny>),
}

impl Input {
    pub fn node(&self) -> Option<&Rc<Node>> {
        if let Self::Node(node) = self { Some(node) } else { None }
    }
}

impl Pending {
    /// The first result of a program that has one operand.
    pub fn unary(program: &Program, input: Rc<Node>) -> Self {
        let (program, inputs) = (Cow::Owned(program.clone()), smallvec![Input::Node(input)]);
        Self { program, result: 0, inputs, is_view: false, was_computed: false }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Rc<Node>> {
        self.inputs.iter().filter_map(Input::node)
    }
}

impl Node {
    #[inline]
    pub fn new(layout: Rc<Layout>, library: Library, state: State) -> Rc<Self> {
        let (state, home) = (RefCell::new(state), RefCell::default());
        Rc::new(Self { layout, library, state, home, position: Cell::new(0) })
    }

    pub fn is_pending(&self) -> bool {
        matches!(*self.state.borrow(), State::Pending(_))
    }

    /// The storage that still waits for this value, if there is one.
    pub fn awaiting(self: &Rc<Self>) -> Option<Rc<Storage>> {
        self.home.borrow().upgrade().filter(|home| home.awaits(self))
    }

    pub fn position(&self) -> usize {
        self.position.get()
    }
}

/// The nodes that some roots depend on, each after its inputs.
#[derive(Default)]
pub struct Walk(pub SmallVec<[Rc<Node>; 16]>);

impl Walk {
    /// Starts again from these roots.
    pub fn restart(&mut self, roots: &[Rc<Node>]) {
        self.0.clear();
        roots.iter().for_each(|root| self.add(root));
    }

    /// The recursion is as shallow as that of a drop.
    fn add(&mut self, node: &Rc<Node>) {
        if self.has(node) {
            return;
        }
        if let State::Pending(pending) = &*node.state.borrow() {
            pending.nodes().for_each(|input| self.add(input));
        }
        node.position.set(self.0.len());
        self.0.push(node.clone());
    }

    fn has(&self, node: &Rc<Node>) -> bool {
        self.0.get(node.position()).is_some_and(|known| Rc::ptr_eq(known, node))
    }
}
