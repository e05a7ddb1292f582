//! Expressions, with Python's precedence.

use super::lexer::{Lexeme, Token};
use super::parser::{Parser, constant};
use crate::error::bail;
use crate::{Builder, ErrorKind, Index, Op, Operator, Product, Result, Term, Transform};

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Conditional,
    Or,
    And,
    Not,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Sign,
    Power,
}

impl Level {
    /// The level of an infix operator, and the loosest that its right side takes in.
    fn of(symbol: &str) -> Option<(Self, Self)> {
        Some(match symbol {
            "if" => (Self::Conditional, Self::Or),
            "or" => (Self::Or, Self::And),
            "and" => (Self::And, Self::Not),
            "<" | "<=" | ">" | ">=" | "==" | "!=" => (Self::Comparison, Self::BitOr),
            "|" => (Self::BitOr, Self::BitXor),
            "^" => (Self::BitXor, Self::BitAnd),
            "&" => (Self::BitAnd, Self::Shift),
            "<<" | ">>" => (Self::Shift, Self::Sum),
            "+" | "-" => (Self::Sum, Self::Product),
            "*" | "/" | "//" | "%" | "@" => (Self::Product, Self::Sign),
            "**" => (Self::Power, Self::Sign),
            _ => return None,
        })
    }
}

/// Applies an op that the notation has syntax for.
pub(super) fn call(builder: &mut Builder, name: &str, args: &[Term]) -> Term {
    builder.apply(Op::find(name).expect("the op table has the notation's ops"), args, None)
}

pub(super) fn infix(builder: &mut Builder, symbol: &str, args: [Term; 2]) -> Term {
    match Operator::spelled(symbol, 2) {
        Some(operator) => builder.operator(operator, &args),
        None if symbol == "@" => builder.product(Product::Matmul, &args, None),
        None => call(builder, &format!("logical_{symbol}"), &args),
    }
}

impl<'t> Parser<'t> {
    pub fn expression(&mut self) -> Result<Term> {
        self.inner(Level::Conditional)
    }

    fn inner(&mut self, loosest: Level) -> Result<Term> {
        self.nested(|parser| Ok(parser.operators(loosest)?.0))
    }

    /// An expression of operators no looser than `loosest`, and the last of them if it has one.
    fn operators(&mut self, loosest: Level) -> Result<(Term, Option<Token<'t>>)> {
        let Some(room) = self.room.checked_sub(1) else {
            bail!(Memory, "the text needs a larger stack")
        };
        self.room = room;
        let (mut left, mut last) = (self.prefixed(loosest)?, None);
        while let Some((symbol, level, right)) = self.next_infix().filter(|it| it.1 >= loosest) {
            let token = self.peek();
            left = match level {
                Level::Comparison => self.comparisons(left)?,
                Level::Conditional => self.conditional(left)?,
                _ => {
                    self.advance();
                    let right = if level == Level::Power {
                        self.inner(right)?
                    } else {
                        self.operators(right)?.0
                    };
                    self.emit(token, |builder| infix(builder, symbol, [left, right]))
                }
            };
            last = Some(token);
        }
        self.room += 1;
        Ok((left, last))
    }

    /// A line that starts with an operator goes on from the one before. The exception is Python's:
    /// after an assignment, `-y` with no deeper indent is a statement.
    fn next_infix(&self) -> Option<(&'static str, Level, Level)> {
        let token = self.peek();
        let Lexeme::Symbol(symbol) = token.lexeme else { return None };
        let column =
            |offset: usize| offset - self.text[..offset].rfind('\n').map_or(0, |at| at + 1);
        let is_statement = token.starts_line
            && symbol == "-"
            && self.ahead(1).offset == token.offset + token.text.len()
            && self.assignment.is_some_and(|start| column(token.offset) <= column(start));
        Level::of(symbol).filter(|_| !is_statement).map(|(level, right)| (symbol, level, right))
    }

    fn conditional(&mut self, chosen: Term) -> Result<Term> {
        let token = self.advance();
        let condition = self.operators(Level::Or)?.0;
        self.expect("else")?;
        let otherwise = self.expression()?;
        Ok(self.emit(token, |builder| call(builder, "where", &[condition, chosen, otherwise])))
    }

    /// A chain such as `0 < a < 1`, in which every link must hold.
    fn comparisons(&mut self, mut left: Term) -> Result<Term> {
        let (mut all, mut inside) = (None, None::<Token>);
        while let Some((symbol, Level::Comparison, level)) = self.next_infix() {
            if let Some(token) = inside.filter(|token| matches!(token.text, "&" | "|" | "^")) {
                let message = format!(
                    "`{0}` binds more tightly than a comparison: use parentheses, as in `(a > 0) {0} (b < 1)`",
                    token.text
                );
                return Err(self.error(token, ErrorKind::Syntax, message));
            }
            let token = self.advance();
            let (right, last) = self.operators(level)?;
            all = Some(self.emit(token, |builder| {
                let link = infix(builder, symbol, [left, right]);
                all.map_or(link, |all| infix(builder, "&", [all, link]))
            }));
            (left, inside) = (right, last);
        }
        Ok(all.unwrap_or(left))
    }

    fn prefixed(&mut self, loosest: Level) -> Result<Term> {
        let token = self.peek();
        if loosest <= Level::Not && self.eat("not") {
            let value = self.inner(Level::Not)?;
            return Ok(self.emit(token, |builder| call(builder, "logical_not", &[value])));
        }
        if let Lexeme::Symbol(symbol) = token.lexeme
            && let Some(operator) = Operator::spelled(symbol, 1)
        {
            self.advance();
            let value = self.inner(Level::Sign)?;
            return Ok(self.emit(token, |builder| builder.operator(operator, &[value])));
        }
        let mut value = self.atom()?;
        loop {
            value = match self.eat(".") {
                true => self.attribute(value)?,
                false if self.opens("[") => self.subscript(value)?,
                false => return Ok(value),
            };
        }
    }

    fn atom(&mut self) -> Result<Term> {
        let in_module = self.module_prefix();
        let token = self.peek();
        match token.lexeme {
            Lexeme::Name(_) => {}
            _ if in_module => return Err(self.expected("a function or a constant")),
            Lexeme::Number(value) => {
                self.advance();
                return Ok(self.emit(token, |builder| builder.literal(value)));
            }
            Lexeme::Symbol("(") => {
                self.advance();
                let value = self.expression()?;
                return self.expect(")").map(|()| value);
            }
            _ => return Err(self.expected("a value")),
        }
        self.advance();
        let indexed = self.opens("[");
        let after = self.ahead(if indexed { self.past_bracket(0) } else { 0 });
        match constant(token.text) {
            _ if after.lexeme == Lexeme::Symbol("(") && !after.starts_line => match indexed {
                true => self.labelled_reduction(token),
                false => self.function(token, None, in_module),
            },
            _ if !in_module => self.variable(token, indexed),
            Some((_, value)) => Ok(self.emit(token, |builder| builder.literal(value))),
            None => Err(self.error(
                token,
                ErrorKind::Name,
                format!("unknown constant `{}`", token.text),
            )),
        }
    }

    fn attribute(&mut self, value: Term) -> Result<Term> {
        let Lexeme::Name(name) = self.peek().lexeme else { return Err(self.expected("a method")) };
        let token = self.advance();
        Ok(match name {
            _ if self.opens("(") => self.function(token, Some(value), true)?,
            "T" => self.emit(token, |builder| builder.transform(value, Transform::Transpose)),
            "mT" => {
                self.emit(token, |builder| builder.transform(value, Transform::SwapAxes(-2, -1)))
            }
            "real" | "imag" => self.emit(token, |builder| call(builder, name, &[value])),
            _ => {
                let message = format!("unknown attribute `{name}`: there are T, mT, real and imag");
                return Err(self.error(token, ErrorKind::Name, message));
            }
        })
    }

    /// Labels, NumPy's basic indexing, or labels among fixed positions.
    fn subscript(&mut self, mut value: Term) -> Result<Term> {
        let (open, mut labels) = (self.advance(), Vec::new());
        let items = self.list("]", |parser| parser.index(&mut labels))?;
        if items.len() > labels.len() {
            let fixed = items.iter().filter(|item| matches!(item, Index::At(_))).count();
            if !labels.is_empty() && labels.len() + fixed < items.len() {
                let message = "labels do not mix with slices: slice first, as in `a[1:][i]`";
                return Err(self.error(open, ErrorKind::Syntax, message));
            }
            value = self.emit(open, |builder| builder.transform(value, Transform::Index(items)));
        }
        if !labels.is_empty() {
            value = self.emit(open, |builder| builder.label(value, labels.iter().collect()));
        }
        Ok(value)
    }

    fn index(&mut self, labels: &mut Vec<&'t str>) -> Result<Index> {
        let (in_module, token) = (self.module_prefix(), self.peek());
        let item = match token.lexeme {
            Lexeme::Symbol("None") | Lexeme::Name("newaxis") => Index::NewAxis,
            Lexeme::Symbol("...") => Index::Ellipsis,
            Lexeme::Name(label) if !in_module && self.scope.contains(&label) => {
                labels.push(label);
                Index::ALL
            }
            Lexeme::Name(label) => {
                let message = format!(
                    "label `{label}` is neither on the left nor reduced, as in `y[{label}] = ...` or `sum[{label}](...)`"
                );
                return Err(self.error(token, ErrorKind::Value, message));
            }
            _ => {
                let start = self.integer();
                if !self.eat(":") {
                    return start
                        .map(Index::At)
                        .ok_or_else(|| self.expected("a label, an integer or a slice"));
                }
                let stop = self.integer();
                let step = if self.eat(":") { self.integer() } else { None };
                return Ok(Index::Slice { start, stop, step: step.unwrap_or(1) });
            }
        };
        self.advance();
        Ok(item)
    }
}
