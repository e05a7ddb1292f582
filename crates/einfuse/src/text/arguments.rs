//! The arguments of a call: values, and options by position or keyword.

use super::lexer::{Lexeme, Token};
use super::parser::Parser;
use crate::ops::unknown;
use crate::{Axes, DType, ErrorKind, Result, Scalar, Term};

/// What a function takes.
#[derive(Clone, Copy)]
pub(super) struct Signature<'s> {
    /// How many values must come first.
    pub operands: usize,
    pub options: &'s [&'s str],
    /// How many of the options may be given by position.
    pub positional: usize,
}

#[derive(Default)]
pub(super) struct Arguments {
    pub operands: Vec<Term>,
    /// One for each option. Those that are not values have fields of their own.
    pub values: Vec<Option<Term>>,
    pub integers: Option<Vec<isize>>,
    pub dtype: Option<DType>,
    pub keep_dims: bool,
}

impl Arguments {
    pub fn axes(&self) -> Axes {
        self.integers.clone().map_or(Axes::All, Axes::Positions)
    }
}

pub(super) fn dtype_named(name: &str) -> Option<DType> {
    DType::from_name(match name {
        "bool_" => "bool",
        "int" => "int64",
        "half" => "float16",
        "single" => "float32",
        "float" | "double" => "float64",
        "complex" => "complex128",
        _ => name,
    })
}

/// NumPy's short code, such as `f4`.
fn dtype_coded(code: &str) -> Option<DType> {
    let letter = |dtype: DType| &dtype.name()[..1];
    let mut coded = DType::ALL.into_iter().filter(|&dtype| letter(dtype) != "b");
    coded.find(|&dtype| format!("{}{}", letter(dtype), dtype.size()) == code)
}

impl<'t> Parser<'t> {
    fn at_keyword(&self, distance: usize) -> bool {
        matches!(
            (self.ahead(distance).lexeme, self.ahead(distance + 1).lexeme),
            (Lexeme::Name(_), Lexeme::Symbol("="))
        )
    }

    /// How many arguments the call whose `(` is next has before its first keyword.
    pub fn count_positional(&self) -> usize {
        let (mut at, mut count) = (0, 0);
        loop {
            match self.ahead(at).lexeme {
                Lexeme::Symbol("(" | "[") if at > 0 => at = self.past_bracket(at) - 1,
                Lexeme::Symbol("(" | ",") if self.at_keyword(at + 1) => return count,
                Lexeme::Symbol("(" | ",") => count += usize::from(self.ahead(at + 1).text != ")"),
                Lexeme::Symbol(")" | "]") | Lexeme::End => return count,
                _ => {}
            }
            at += 1;
        }
    }

    /// Skips the token that opens the arguments, and parses them up to `)`.
    pub fn arguments(
        &mut self,
        function: Token<'t>,
        receiver: Option<Term>,
        signature: &Signature,
    ) -> Result<Arguments> {
        let (Signature { operands, options, positional }, name) = (*signature, function.text);
        let mut args = Arguments { values: vec![None; options.len()], ..Default::default() };
        args.operands.extend(receiver);
        let mut given = Vec::new();
        self.advance();
        self.list(")", |parser| {
            let token = parser.peek();
            let refuse =
                |parser: &Self, message: String| Err(parser.error(token, ErrorKind::Type, message));
            let option = if parser.at_keyword(0) {
                let keyword = match parser.advance().text {
                    "correction" => "ddof",
                    "a_min" => "min",
                    "a_max" => "max",
                    keyword => keyword,
                };
                parser.advance();
                match options.iter().position(|&option| option == keyword) {
                    Some(option) => option,
                    None => {
                        return refuse(
                            parser,
                            format!(
                                "{name}: {}",
                                unknown("argument", keyword, options.iter().copied())
                            ),
                        );
                    }
                }
            } else if args.operands.len() < operands && given.is_empty() {
                return parser.expression().map(|value| args.operands.push(value));
            } else if given.len() < positional {
                given.len()
            } else if let (Some(integers), Some("axes" | "shape")) =
                (&mut args.integers, options.first().copied())
            {
                // As in `x.reshape(2, 3)`.
                return parser.integers().map(|more| integers.extend(more));
            } else {
                let most = operands + positional;
                return refuse(parser, format!("{name} takes at most {most} positional arguments"));
            };
            if given.contains(&option) {
                return refuse(parser, format!("{name} is given `{}` twice", options[option]));
            }
            given.push(option);
            match options[option] {
                _ if parser.eat("None") => {}
                "axis" | "axes" | "shape" | "offset" => args.integers = Some(parser.integers()?),
                "dtype" => args.dtype = Some(parser.dtype()?),
                "keepdims" => args.keep_dims = parser.flag()?,
                _ => args.values[option] = Some(parser.expression()?),
            }
            Ok(())
        })?;
        if args.operands.len() != operands {
            let message = format!("{name} takes {operands} operands, not {}", args.operands.len());
            return Err(self.error(function, ErrorKind::Type, message));
        }
        Ok(args)
    }

    /// An integer, or a tuple or list of them.
    fn integers(&mut self) -> Result<Vec<isize>> {
        let one = |parser: &mut Self| parser.integer().ok_or_else(|| parser.expected("an integer"));
        match [("(", ")"), ("[", "]")].into_iter().find(|brackets| self.eat(brackets.0)) {
            Some((_, close)) => self.list(close, one),
            None => Ok(vec![one(self)?]),
        }
    }

    fn dtype(&mut self) -> Result<DType> {
        self.module_prefix();
        let (Lexeme::Name(name) | Lexeme::Quoted(name)) = self.peek().lexeme else {
            return Err(self.expected("a dtype"));
        };
        let token = self.advance();
        let known = DType::ALL.map(DType::name).into_iter();
        let found = dtype_named(name).or_else(|| dtype_coded(name));
        found.ok_or_else(|| self.locate(token, &unknown("dtype", name, known)))
    }

    fn flag(&mut self) -> Result<bool> {
        let flag = match self.peek().lexeme {
            Lexeme::Number(Scalar::Bool(flag)) => flag,
            Lexeme::Number(Scalar::Int(number)) => number != 0,
            _ => return Err(self.expected("`True` or `False`")),
        };
        self.advance();
        Ok(flag)
    }
}
