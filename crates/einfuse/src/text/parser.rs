//! The parser's state: its place in the tokens, and what each name and label means there.

use std::f64::consts;

use rustc_hash::{FxHashMap, FxHashSet};

use super::lexer::{Lexeme, Token, tokens};
use super::point_at;
use crate::error::bail;
use crate::ops::unknown;
use crate::tensor::first_repeat;
use crate::{Builder, Error, ErrorKind, Labels, MAX_RANK, Result, Scalar, Term};

/// Python's limit on brackets.
const MAX_NESTING: usize = 200;

const CONSTANTS: [(&str, f64); 5] = [
    ("pi", consts::PI),
    ("π", consts::PI),
    ("e", consts::E),
    ("inf", f64::INFINITY),
    ("nan", f64::NAN),
];

/// Which free names of a text are operands.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Operands {
    /// All but the constants, of which these are operands too.
    Any {
        shadowing: Vec<Box<str>>,
    },
    Exactly(Vec<Box<str>>),
}

pub(super) struct Parser<'t> {
    pub text: &'t str,
    /// The last is [`Lexeme::End`].
    tokens: Vec<Token<'t>>,
    position: usize,
    depth: usize,
    /// How many more expressions may be open at once on this stack.
    pub room: usize,
    pub builder: Builder,
    /// The operands so far, which are all of them if the list is `closed`.
    operands: FxHashSet<&'t str>,
    pub closed: bool,
    /// The names that `=` has bound.
    pub locals: FxHashMap<&'t str, Term>,
    /// The labels of the statement's left side and of the reductions around this point.
    pub scope: Vec<&'t str>,
    /// Whether the statement has had labels so far.
    pub labelled: bool,
    /// Where the statement starts, if it is an assignment.
    pub assignment: Option<usize>,
}

impl<'t> Parser<'t> {
    pub fn new(text: &'t str, operands: &'t Operands, room: usize) -> Result<Self> {
        let (Operands::Any { shadowing: names } | Operands::Exactly(names)) = operands;
        if let Some(name) = first_repeat(names) {
            bail!(Value, "the operand `{name}` is named twice");
        }
        let mut builder = Builder::new();
        builder.source().text = text.into();
        names.iter().for_each(|name| _ = builder.declare(name));
        Ok(Self {
            text,
            tokens: tokens(text)?,
            position: 0,
            depth: 0,
            room,
            builder,
            operands: names.iter().map(|name| &**name).collect(),
            closed: matches!(operands, Operands::Exactly(_)),
            locals: FxHashMap::default(),
            scope: Vec::new(),
            labelled: false,
            assignment: None,
        })
    }

    pub fn ahead(&self, distance: usize) -> Token<'t> {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    pub fn peek(&self) -> Token<'t> {
        self.ahead(0)
    }

    pub fn advance(&mut self) -> Token<'t> {
        let token = self.peek();
        self.position += 1;
        token
    }

    pub fn at(&self, symbol: &'static str) -> bool {
        self.peek().lexeme == Lexeme::Symbol(symbol)
    }

    /// Whether the bracket `symbol` is next, and belongs to what came before it.
    pub fn opens(&self, symbol: &'static str) -> bool {
        self.at(symbol) && !self.peek().starts_line
    }

    pub fn eat(&mut self, symbol: &'static str) -> bool {
        self.at(symbol).then(|| self.advance()).is_some()
    }

    pub fn expect(&mut self, symbol: &'static str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    /// How far ahead the token is that follows the bracket which opens `distance` ahead.
    pub fn past_bracket(&self, distance: usize) -> usize {
        let mut depth = 0;
        let closes = |&at: &usize| {
            match self.ahead(at).lexeme {
                Lexeme::Symbol("(" | "[") => depth += 1,
                Lexeme::Symbol(")" | "]") => depth -= 1,
                Lexeme::End => depth = 0,
                _ => {}
            }
            depth == 0
        };
        (distance..).find(closes).unwrap_or(distance) + 1
    }

    pub fn locate(&self, token: Token, error: &Error) -> Error {
        point_at(self.text, token.offset, error)
    }

    pub fn error(&self, token: Token, kind: ErrorKind, message: impl Into<Box<str>>) -> Error {
        self.locate(token, &Error::new(kind, message))
    }

    pub fn expected(&self, what: &str) -> Error {
        let message = match self.peek() {
            Token { lexeme: Lexeme::End, .. } => format!("expected {what}, but the text ends"),
            token => format!("expected {what}, found `{}`", token.text),
        };
        self.error(self.peek(), ErrorKind::Syntax, message)
    }

    /// Adds steps whose errors point at `token`.
    pub fn emit(&mut self, token: Token, steps: impl FnOnce(&mut Builder) -> Term) -> Term {
        let term = steps(&mut self.builder);
        self.builder.locate(term, token.offset)
    }

    /// Counts a level of brackets, or of an operator that groups to the right.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth > MAX_NESTING {
            let message = format!("the text nests more than {MAX_NESTING} deep");
            return Err(self.error(self.peek(), ErrorKind::Syntax, message));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Items that commas separate, up to and including `close`.
    pub fn list<T>(
        &mut self,
        close: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.at(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// An integer that is written out, if one is next.
    pub fn integer(&mut self) -> Option<isize> {
        let negative = self.at("-");
        let Lexeme::Number(Scalar::Int(value)) = self.ahead(negative.into()).lexeme else {
            return None;
        };
        self.position += 1 + usize::from(negative);
        let value = isize::try_from(value).unwrap_or(isize::MAX);
        Some(if negative { -value } else { value })
    }

    /// Parses `[i, j]`, and brings those labels into scope.
    pub fn bind_labels(&mut self) -> Result<Labels> {
        self.expect("[")?;
        self.labelled = true;
        let labels = self.list("]", |parser| {
            let token = parser.peek();
            let Lexeme::Name(label) = token.lexeme else { return Err(parser.expected("a label")) };
            if parser.scope.contains(&label) {
                return Err(parser.error(
                    token,
                    ErrorKind::Value,
                    format!("label `{label}` is bound twice"),
                ));
            }
            if parser.scope.len() == MAX_RANK {
                let message = format!("at most {MAX_RANK} labels can be bound at once");
                return Err(parser.error(token, ErrorKind::Value, message));
            }
            parser.scope.push(label);
            Ok(parser.advance().text)
        });
        Ok(labels?.into_iter().collect())
    }

    /// The value of a name. With `as_tensor` it is never a constant.
    pub fn variable(&mut self, token: Token<'t>, as_tensor: bool) -> Result<Term> {
        let name = token.text;
        if let Some(&term) = self.locals.get(name) {
            return Ok(term);
        }
        if !self.operands.contains(name) {
            if let Some((name, value)) = constant(name).filter(|_| !as_tensor) {
                let constants = &mut self.builder.source().constants;
                constants.extend((!constants.contains(&name)).then_some(name));
                return Ok(self.emit(token, |builder| builder.literal(value)));
            }
            if self.closed {
                let known = self.operands.iter().chain(self.locals.keys()).copied();
                return Err(self.locate(token, &unknown("operand", name, known)));
            }
            self.operands.insert(name);
        }
        Ok(self.emit(token, |builder| builder.operand(name)))
    }

    /// Skips a prefix such as `np.`, and says whether there was one.
    pub fn module_prefix(&mut self) -> bool {
        let Lexeme::Name(name @ ("np" | "numpy" | "ef" | "einfuse" | "math")) = self.peek().lexeme
        else {
            return false;
        };
        let is_prefix = self.ahead(1).lexeme == Lexeme::Symbol(".")
            && !self.locals.contains_key(name)
            && !self.operands.contains(name);
        self.position += 2 * usize::from(is_prefix);
        is_prefix
    }
}

pub(super) fn constant(name: &str) -> Option<(&'static str, Scalar)> {
    CONSTANTS
        .into_iter()
        .find(|constant| constant.0 == name)
        .map(|(name, value)| (name, value.into()))
}
