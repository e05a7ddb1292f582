//! Turns expressions into a program, whose operands are their tensors and numbers.
//!
//! Each evaluation does this, so it only lists the expression, and finds the program by that list.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::node::{Action, Node};
use super::{Expr, Value};
use crate::error::bail;
use crate::program::{Lent, Programs, Results};
use crate::tensor::Raw;
use crate::{Builder, Casting, Context, Device, Program, Result, Term, ViewMut};

/// The name of the operand that an update writes.
const TARGET: &str = "self";
/// So many operands are searched faster than they are hashed.
const FEW_OPERANDS: usize = 16;

/// An entry of an expression in postfix order.
#[derive(Hash)]
enum Item<'e> {
    Operand(usize),
    /// The value of the entry at this position.
    Again(usize),
    /// Takes so many values.
    Action(&'e Action, usize),
    Result(Casting),
    Update,
}

#[derive(Default)]
pub(super) struct Translation<'e> {
    items: SmallVec<[Item<'e>; 24]>,
    operands: SmallVec<[Lent<'e>; 8]>,
    /// The entry of each node that has several owners.
    shared: FxHashMap<*const Node<'e>, usize>,
    /// The tensors after the first few operands. One that is named twice is read once.
    tensors: FxHashMap<&'e Raw, usize>,
    updates: bool,
}

impl<'e> Translation<'e> {
    #[inline]
    pub fn add_results(&mut self, values: &'e [Expr<'e>], casting: Casting) -> Result<&Self> {
        for value in values {
            self.list(value)?;
            self.items.push(Item::Result(casting));
        }
        Ok(self)
    }

    /// Writes `value` to `target`, which `value` may read. Nothing has been added before.
    pub fn add_update(&mut self, target: &'e mut ViewMut, value: &'e Expr<'e>) -> Result<&Self> {
        self.operands.push(Lent::exclusive(target)?);
        self.updates = true;
        self.list(value)?;
        self.items.push(Item::Update);
        Ok(self)
    }

    /// Whether it reads a tensor that is not on `device`.
    pub fn reads_beyond(&self, device: Device) -> bool {
        self.operands
            .iter()
            .any(|it| matches!(it, Lent::Shared(raw) if Device::of(raw.stream) != device))
    }

    #[inline]
    pub fn run(&self, outs: &mut [ViewMut], context: &Context) -> Result<Results> {
        self.program()?.run_lent(&self.operands, outs, context)
    }

    pub fn explain(&self) -> Result<String> {
        self.program()?.explain_lent(&self.operands)
    }

    fn list(&mut self, mut expr: &'e Expr<'e>) -> Result<()> {
        // The nodes above `expr`, each with the arguments that it still waits for.
        let mut open = SmallVec::<[(&Arc<Node>, &[Expr]); 16]>::new();
        loop {
            let item = match &expr.0 {
                Value::Scalar(scalar) => Some(self.operand(Lent::Scalar(*scalar))),
                Value::Tensor(tensor) => Some(self.tensor(tensor.raw())),
                Value::View(view) => Some(self.tensor(view.raw())),
                Value::Old if self.updates => Some(Item::Operand(0)),
                Value::Old => bail!(Value, "the old value of an update exists only in that update"),
                Value::Failed(error) => return Err(error.clone()),
                Value::Node(node) => {
                    let known = self.shared.get(&Arc::as_ptr(node)).map(|&at| Item::Again(at));
                    if known.is_none() {
                        open.push((node, node.args()));
                    }
                    known
                }
            };
            if let Some(item) = item {
                self.items.push(item);
            }
            expr = loop {
                let Some((node, args)) = open.last_mut() else { return Ok(()) };
                if let Some(arg) = args.split_off_first() {
                    break arg;
                }
                if Arc::strong_count(node) > 1 {
                    self.shared.insert(Arc::as_ptr(node), self.items.len());
                }
                self.items.push(Item::Action(&node.action, node.args().len()));
                open.pop();
            };
        }
    }

    #[inline]
    fn operand(&mut self, operand: Lent<'e>) -> Item<'e> {
        self.operands.push(operand);
        Item::Operand(self.operands.len() - 1)
    }

    #[inline]
    fn tensor(&mut self, raw: &'e Raw) -> Item<'e> {
        let same =
            |it: &Lent| matches!(*it, Lent::Shared(it) if std::ptr::eq(it, raw) || it == raw);
        let next = self.operands.len();
        let position = match self.operands.iter().take(FEW_OPERANDS).position(same) {
            Some(position) => position,
            None if next < FEW_OPERANDS => next,
            None => *self.tensors.entry(raw).or_insert(next),
        };
        if position == next { self.operand(Lent::Shared(raw)) } else { Item::Operand(position) }
    }

    fn program(&self) -> Result<Program> {
        static TRANSLATED: Programs<Box<[u64]>> = Programs::new();
        let mut key = Transcript(SmallVec::new());
        Item::hash_slice(&self.items, &mut key);
        match TRANSLATED.get(&key.0[..]) {
            Some(program) => Ok(program),
            None => self.build().inspect(|program| TRANSLATED.insert(key.0[..].into(), program)),
        }
    }

    #[cold]
    fn build(&self) -> Result<Program> {
        let name = |position: usize| match position {
            0 if self.updates => TARGET.into(),
            _ => format!("x{}", position + 1),
        };
        let (mut builder, mut terms, mut stack) = (Builder::new(), Vec::new(), Vec::<Term>::new());
        (0..self.operands.len()).for_each(|position| _ = builder.declare(&name(position)));
        for item in &self.items {
            let term = match *item {
                Item::Operand(position) => builder.operand(&name(position)),
                Item::Again(position) => terms[position],
                Item::Action(action, count) => {
                    action.emit(&mut builder, stack.drain(stack.len() - count..).as_slice())
                }
                Item::Result(casting) => {
                    builder.result_with(stack[stack.len() - 1], casting);
                    stack[stack.len() - 1]
                }
                Item::Update => builder.update(TARGET, stack[0], Casting::SameKind),
            };
            terms.push(term);
            stack.push(term);
        }
        builder.build()
    }
}

/// Keeps all that it is fed. Derived hashes are prefix-free, so only equal values give equal words.
struct Transcript(SmallVec<[u64; 96]>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        let word = |chunk: &[u8]| chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        self.0.push(bytes.len() as u64);
        self.0.extend(bytes.chunks(8).map(word));
    }

    #[inline]
    fn write_u8(&mut self, value: u8) {
        self.0.push(value.into());
    }

    #[inline]
    fn write_usize(&mut self, value: usize) {
        self.0.push(value as u64);
    }

    fn finish(&self) -> u64 {
        unreachable!("the words themselves are the key")
    }
}
