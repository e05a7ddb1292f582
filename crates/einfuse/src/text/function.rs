//! Calls: ops, reductions, casts, products and views.

use super::arguments::{Arguments, Signature, dtype_named};
use super::expression::call;
use super::lexer::{Lexeme, Token};
use super::parser::Parser;
use crate::ops::unknown;
use crate::{Axes, DType, ErrorKind, Op, Product, ReduceOptions, Reduction, Result, Scalar};
use crate::{AxisOp, MAX_RANK, ScanOptions, Subscripts, Term, Transform};

/// The functions that are neither ops nor reductions: how many values each takes, and its options.
const OTHERS: [(&str, usize, &[&str]); 25] = [
    ("astype", 1, &["dtype"]),
    ("matmul", 2, &["dtype"]),
    ("dot", 2, &[]),
    ("vecdot", 2, &["axis", "dtype"]),
    ("outer", 2, &[]),
    ("tensordot", 2, &["axes"]),
    ("einsum", 0, &["dtype"]),
    ("transpose", 1, &["axes"]),
    ("permute_dims", 1, &["axes"]),
    ("reshape", 1, &["shape"]),
    ("ravel", 1, &[]),
    ("flatten", 1, &[]),
    ("matrix_transpose", 1, &[]),
    ("swapaxes", 1, &["axes"]),
    ("diagonal", 1, &["offset"]),
    ("broadcast_to", 1, &["shape"]),
    ("squeeze", 1, &["axis"]),
    ("expand_dims", 1, &["axis"]),
    ("flip", 1, &["axis"]),
    ("cumsum", 1, &["axis", "dtype"]),
    ("cumprod", 1, &["axis", "dtype"]),
    ("cumulative_sum", 1, &["axis", "dtype"]),
    ("cumulative_prod", 1, &["axis", "dtype"]),
    ("take", 2, &["axis"]),
    ("take_along_axis", 2, &["axis"]),
];

/// The sum of products over the last `count` axes of one operand and the first of another.
fn last_with_first(count: isize) -> Product {
    Product::Tensordot((-count..0).collect(), (0..count).collect())
}

impl<'t> Parser<'t> {
    /// A call whose `(` is next. It is `qualified` after a module or, as a method, a `receiver`.
    pub fn function(
        &mut self,
        token: Token<'t>,
        receiver: Option<Term>,
        qualified: bool,
    ) -> Result<Term> {
        let name = token.text;
        if matches!(name, "min" | "max") && !qualified && self.count_positional() > 1 {
            return self.extremum(token);
        }
        if let Some(reduction) = Reduction::find(name) {
            let options =
                &["axis", "dtype", "keepdims", "ddof"][..3 + usize::from(reduction.takes_ddof())];
            let args = self.arguments(
                token,
                receiver,
                &Signature { operands: 1, options, positional: 1 },
            )?;
            return Ok(self.reduce(token, reduction, args.axes(), &args));
        }
        if let Some(op) = Op::find(name) {
            let mut options = op.parameters();
            let positional = options.len();
            options.push("dtype");
            let signature = Signature { operands: op.arity(), options: &options, positional };
            let Arguments { operands, values, dtype, .. } =
                self.arguments(token, receiver, &signature)?;
            let args: Vec<_> =
                operands.into_iter().map(Some).chain(values.into_iter().take(positional)).collect();
            return Ok(self.emit(token, |builder| builder.apply_with(op, &args, dtype)));
        }
        if let Some(dtype) = dtype_named(name) {
            let args = self.arguments(
                token,
                receiver,
                &Signature { operands: 1, options: &[], positional: 0 },
            )?;
            return Ok(self.emit(token, |builder| builder.cast(args.operands[0], dtype)));
        }
        self.other_function(token, receiver)
    }

    fn other_function(&mut self, token: Token<'t>, receiver: Option<Term>) -> Result<Term> {
        let Some(&(name, operands, options)) = OTHERS.iter().find(|other| other.0 == token.text)
        else {
            let ops = Op::all().flat_map(|op| op.aliases().iter().copied().chain([op.name()]));
            let known =
                ops.chain(Reduction::all().map(Reduction::name)).chain(DType::ALL.map(DType::name));
            return Err(self.locate(
                token,
                &unknown("function", token.text, known.chain(OTHERS.map(|it| it.0))),
            ));
        };
        if name == "einsum" && receiver.is_none() {
            return self.einsum(token);
        }
        let positional = if operands == 1 || name == "tensordot" { options.len() } else { 0 };
        let mut args =
            self.arguments(token, receiver, &Signature { operands, options, positional })?;
        let product = |parser: &mut Self, product, args: &Arguments| {
            Ok(parser.emit(token, |builder| builder.product(product, &args.operands, args.dtype)))
        };
        let scan = ScanOptions { dtype: args.dtype, include_initial: false };
        let along = match name {
            "cumsum" | "cumulative_sum" => Some((AxisOp::CumulativeSum(scan), None)),
            "cumprod" | "cumulative_prod" => Some((AxisOp::CumulativeProd(scan), None)),
            "take" => Some((AxisOp::Take, None)),
            "take_along_axis" => Some((AxisOp::TakeAlongAxis, Some(-1))),
            _ => None,
        };
        if let (Some((op, default)), axes @ ([] | [_])) =
            (along, args.integers.as_deref().unwrap_or_default())
        {
            let axis = axes.first().copied().or(default);
            return Ok(self.emit(token, |builder| builder.along(op, &args.operands, axis)));
        }
        let transform = match (name, args.integers.as_deref(), args.dtype) {
            ("astype", _, Some(dtype)) => {
                return Ok(self.emit(token, |it| it.cast(args.operands[0], dtype)));
            }
            ("matmul", ..) => return product(self, Product::Matmul, &args),
            ("dot", ..) => return product(self, Product::Dot, &args),
            ("vecdot", None, _) => return product(self, Product::Vecdot { axis: -1 }, &args),
            ("vecdot", Some(&[axis]), _) => return product(self, Product::Vecdot { axis }, &args),
            ("outer", ..) => {
                for operand in &mut args.operands {
                    *operand = self.builder.transform(*operand, Transform::Reshape(vec![-1]));
                }
                return product(self, last_with_first(0), &args);
            }
            ("tensordot", None, _) => return product(self, last_with_first(2), &args),
            ("tensordot", Some(&[count]), _) if (0..=MAX_RANK as isize).contains(&count) => {
                return product(self, last_with_first(count), &args);
            }
            ("transpose", None, _) => Transform::Transpose,
            ("transpose" | "permute_dims", Some(axes), _) => Transform::Permute(axes.into()),
            ("reshape", Some(shape), _) => Transform::Reshape(shape.into()),
            ("ravel" | "flatten", ..) => Transform::Reshape(vec![-1]),
            ("matrix_transpose", ..) => Transform::SwapAxes(-2, -1),
            ("swapaxes", Some(&[first, second]), _) => Transform::SwapAxes(first, second),
            ("diagonal", None, _) => Transform::Diagonal { offset: 0, axes: [0, 1] },
            ("diagonal", Some(&[offset]), _) => Transform::Diagonal { offset, axes: [0, 1] },
            ("broadcast_to", Some(shape), _) if shape.iter().all(|&extent| extent >= 0) => {
                Transform::Broadcast(shape.iter().map(|&extent| extent as usize).collect())
            }
            ("squeeze", ..) => Transform::Squeeze(args.axes()),
            ("flip", ..) => Transform::Flip(args.axes()),
            ("expand_dims", Some(&[axis]), _) => Transform::Unsqueeze(axis),
            _ => {
                let message = match name {
                    "tensordot" => "tensordot takes a count of axes: name others by label".into(),
                    "swapaxes" => "swapaxes needs two axes".into(),
                    "broadcast_to" => "broadcast_to needs a shape with no negative extent".into(),
                    _ => format!("{name} needs one `{}`", options[0]),
                };
                return Err(self.error(token, ErrorKind::Type, message));
            }
        };
        Ok(self.emit(token, |builder| builder.transform(args.operands[0], transform)))
    }

    fn einsum(&mut self, token: Token<'t>) -> Result<Term> {
        self.advance();
        let Lexeme::Quoted(text) = self.peek().lexeme else {
            return Err(self.expected("subscripts in quotes"));
        };
        let subscripts =
            Subscripts::parse(text).map_err(|error| self.locate(self.peek(), &error))?;
        self.advance();
        if !self.at(",") {
            return Err(self.expected("`,`"));
        }
        let product = Product::Einsum(subscripts);
        let signature = Signature { operands: product.arity(), options: &["dtype"], positional: 0 };
        let args = self.arguments(token, None, &signature)?;
        Ok(self.emit(token, |builder| builder.product(product, &args.operands, args.dtype)))
    }

    /// Python's `max(a, b, ...)`, element by element.
    fn extremum(&mut self, token: Token<'t>) -> Result<Term> {
        let name = format!("{}imum", token.text);
        self.advance();
        let mut ends_with_integer = false;
        let values = self.list(")", |parser| {
            let sign = usize::from(parser.at("-"));
            ends_with_integer = matches!(parser.ahead(sign).lexeme, Lexeme::Number(Scalar::Int(_)))
                && parser.ahead(sign + 1).lexeme == Lexeme::Symbol(")");
            parser.expression()
        })?;
        if values.len() == 2 && ends_with_integer && self.scope.is_empty() {
            let short = token.text;
            let message =
                format!("this is ambiguous: write `{name}(x, n)` or `{short}(x, axis=n)`");
            return Err(self.error(token, ErrorKind::Syntax, message));
        }
        let first = values[0];
        Ok(self.emit(token, |builder| {
            values[1..].iter().fold(first, |x, &y| call(builder, &name, &[x, y]))
        }))
    }

    /// `name[labels](value)`, whose `[` is next.
    pub fn labelled_reduction(&mut self, token: Token<'t>) -> Result<Term> {
        let reduction = Reduction::named(token.text).map_err(|error| self.locate(token, &error))?;
        let outer = self.scope.len();
        let labels = self.bind_labels()?;
        let options = &["dtype", "ddof"][..1 + usize::from(reduction.takes_ddof())];
        let args =
            self.arguments(token, None, &Signature { operands: 1, options, positional: 0 })?;
        self.scope.truncate(outer);
        Ok(self.reduce(token, reduction, Axes::Labels(labels), &args))
    }

    fn reduce(&mut self, token: Token, reduction: Reduction, axes: Axes, args: &Arguments) -> Term {
        let ddof = args.values.iter().copied().flatten().next();
        let options = ReduceOptions { axes, keep_dims: args.keep_dims, dtype: args.dtype, ddof };
        self.emit(token, |builder| builder.reduce(reduction, args.operands[0], options))
    }
}
