//! Collects definitions, folding constants and sharing equal values.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Def, Inst, Lane, Prim, Val, ValId, evaluate};

/// Gives a formula for a primitive that a back end has no instruction for.
pub(crate) type Rewrite = for<'b> fn(Prim, Lane, &[Val<'b>]) -> Option<Val<'b>>;

#[derive(Default)]
pub(crate) struct Builder {
    table: RefCell<Table>,
    rewrite: Option<Rewrite>,
}

#[derive(Default)]
struct Table {
    defs: Vec<Def>,
    /// Whether each value follows from constants and scalar inputs alone.
    scalar: Vec<bool>,
    known: FxHashMap<Def, ValId>,
}

impl Builder {
    pub fn with_rewrite(rewrite: Rewrite) -> Self {
        Self { rewrite: Some(rewrite), ..Self::default() }
    }

    pub fn finish(self) -> Vec<Def> {
        self.table.into_inner().defs
    }

    /// The number of values so far, which is also the id of the next.
    pub fn len(&self) -> usize {
        self.table.borrow().defs.len()
    }

    pub fn val(&self, id: ValId) -> Val<'_> {
        Val { builder: self, id, lane: self.table.borrow().defs[id].lane }
    }

    pub fn inst(&self, id: ValId) -> Inst {
        self.table.borrow().defs[id].inst.clone()
    }

    pub(super) fn constant_bits(&self, id: ValId) -> Option<u64> {
        match self.table.borrow().defs[id].inst {
            Inst::Const(bits) => Some(bits),
            _ => None,
        }
    }

    pub(super) fn is_scalar(&self, id: ValId) -> bool {
        self.table.borrow().scalar[id]
    }

    fn intern(&self, lane: Lane, inst: Inst, is_scalar: bool) -> Val<'_> {
        let Table { defs, scalar, known } = &mut *self.table.borrow_mut();
        let id = *known.entry(Def { lane, inst }).or_insert_with_key(|def| {
            defs.push(def.clone());
            scalar.push(is_scalar);
            defs.len() - 1
        });
        Val { builder: self, id, lane }
    }

    /// The constant with the low bits of `bits`.
    pub fn bits(&self, lane: Lane, bits: u64) -> Val<'_> {
        self.intern(lane, Inst::Const(bits & lane.ones()), true)
    }

    /// A value from outside that differs from element to element.
    pub fn input(&self, lane: Lane, number: usize) -> Val<'_> {
        self.intern(lane, Inst::Input(number), false)
    }

    /// A value from outside that is the same for a whole call.
    pub fn scalar_input(&self, lane: Lane, number: usize) -> Val<'_> {
        self.intern(lane, Inst::Input(number), true)
    }

    pub fn prim<'b>(&'b self, prim: Prim, lane: Lane, args: &[Val<'b>]) -> Val<'b> {
        self.define(lane, Inst::Prim(prim, args.iter().map(|arg| arg.id).collect()))
    }

    /// Adds an instruction over earlier values.
    pub fn define(&self, lane: Lane, inst: Inst) -> Val<'_> {
        let mut args = SmallVec::<[Val; 4]>::new();
        inst.args().iter().for_each(|&id| args.push(self.val(id)));
        let constant = |arg: &Val| Some((arg.lane, arg.constant()?));
        if args.iter().all(|arg| arg.constant().is_some()) {
            let constants: SmallVec<[_; 4]> = args.iter().filter_map(constant).collect();
            return self.bits(lane, evaluate(lane, &inst, &constants));
        }
        if let Inst::Prim(prim, _) = inst
            && let Some(other) = simplify(prim, lane, &args)
                .or_else(|| self.rewrite.and_then(|rewrite| rewrite(prim, lane, &args)))
        {
            return other;
        }
        self.intern(lane, inst, args.iter().all(|arg| arg.is_scalar()))
    }
}

/// Identities that hold bit for bit.
fn simplify<'b>(prim: Prim, lane: Lane, args: &[Val<'b>]) -> Option<Val<'b>> {
    let (first, last) = (args[0], args[args.len() - 1]);
    let is = |bits| last.constant() == Some(bits);
    match prim {
        Prim::Convert | Prim::Bitcast if first.lane == lane => Some(first),
        Prim::Convert if first.lane.signed() == lane.signed() => {
            (!lane.is_float() && !first.lane.is_float()).then(|| first.bitcast(lane))
        }
        Prim::Bitcast => match first.builder.inst(first.id) {
            Inst::Prim(Prim::Bitcast, inner) => Some(first.builder.val(inner[0]).bitcast(lane)),
            _ => None,
        },
        Prim::Select => match first.constant() {
            Some(mask) => Some(if mask == 0 { last } else { args[1] }),
            None => (args[1].id == last.id).then_some(last),
        },
        Prim::Add | Prim::Sub if !lane.is_float() && is(0) => Some(first),
        Prim::Mul if !lane.is_float() && is(1) => Some(first),
        Prim::Or | Prim::Xor | Prim::AndNot | Prim::Shl | Prim::Shr if is(0) => Some(first),
        Prim::And if is(lane.ones()) => Some(first),
        Prim::And if is(0) => Some(last),
        _ => None,
    }
}
