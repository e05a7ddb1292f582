//! The text notation, parsed in one pass straight into a program.

mod arguments;
mod expression;
mod function;
mod lexer;
mod parser;
mod statement;

use parser::Operands;

use crate::error::bail;
use crate::program::Programs;
use crate::{Error, ErrorKind, Program, Result};

/// Far above any formula, and small enough to parse in a blink.
const MAX_BYTES: usize = 1 << 20;

/// So many open expressions fit the stack of any thread, even musl's of 128 KB.
const SHALLOW: usize = 16;
/// Fits the deepest text in a build without optimisation.
const DEEP_STACK_BYTES: usize = 32 << 20;

/// Characters of a long line that an error shows on each side of its column.
const SHOWN_COLUMNS: usize = 60;

impl Program {
    /// Parses the text notation. The operands are the names that it uses and does not bind, in
    /// alphabetical order; `pi`, `e`, `inf` and `nan` are constants.
    ///
    /// ```
    /// let program = einfuse::Program::parse("d[i] = min[j](sum[k]((P[i,k] - C[j,k])**2))")?;
    /// assert_eq!(program.operands(), ["C".into(), "P".into()]);
    /// # Ok::<(), einfuse::Error>(())
    /// ```
    pub fn parse(text: &str) -> Result<Self> {
        static PARSED: Programs<Box<str>> = Programs::new();
        if let Some(program) = PARSED.get(text) {
            return Ok(program);
        }
        parse(text, &Operands::Any { shadowing: Vec::new() })
            .inspect(|it| PARSED.insert(text.into(), it))
    }

    /// As [`parse`](Self::parse), but a constant's name is an operand if the caller `has` one.
    pub fn parse_among(text: &str, has: impl Fn(&str) -> bool) -> Result<Self> {
        let program = Self::parse(text)?;
        let shadowing: Vec<_> =
            program.constants().iter().filter(|name| has(name)).map(|&name| name.into()).collect();
        if shadowing.is_empty() {
            Ok(program)
        } else {
            parse_cached(text, Operands::Any { shadowing })
        }
    }

    /// As [`parse`](Self::parse), with exactly these operands in this order.
    pub fn parse_with(text: &str, operands: &[&str]) -> Result<Self> {
        parse_cached(text, Operands::Exactly(operands.iter().map(|&name| name.into()).collect()))
    }
}

fn parse_cached(text: &str, operands: Operands) -> Result<Program> {
    static PARSED: Programs<(Box<str>, Operands)> = Programs::new();
    let key = (text.into(), operands);
    match PARSED.get(&key) {
        Some(program) => Ok(program),
        None => parse(text, &key.1).inspect(|program| PARSED.insert(key, program)),
    }
}

fn parse(text: &str, operands: &Operands) -> Result<Program> {
    if text.len() > MAX_BYTES {
        bail!(Syntax, "the text has {} bytes, and the limit is {MAX_BYTES}", text.len());
    }
    let attempt = |room| parser::Parser::new(text, operands, room)?.program();
    match attempt(SHALLOW) {
        Err(error) if error.kind() == ErrorKind::Memory => std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(DEEP_STACK_BYTES);
            let thread = thread.spawn_scoped(scope, || attempt(usize::MAX)).or(Err(error))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        }),
        parsed => parsed,
    }
}

/// Adds the line of `text` that holds the byte at `offset`, with a mark under it.
#[cold]
pub(crate) fn point_at(text: &str, offset: usize, error: &Error) -> Error {
    let (before, after) = text.split_at(offset);
    let start = before.rsplit('\n').next().unwrap_or_default();
    let (line, column) = (before.matches('\n').count() + 1, start.chars().count() + 1);
    let start: String = start.chars().skip(column.saturating_sub(SHOWN_COLUMNS)).collect();
    let end: String =
        after.lines().next().unwrap_or_default().chars().take(SHOWN_COLUMNS).collect();
    let indent: String = start.chars().map(|c| if c == '\t' { c } else { ' ' }).collect();
    let line = if text.contains('\n') { format!("line {line}, ") } else { String::new() };
    Error::new(
        error.kind(),
        format!("{error}\nat {line}column {column}:\n  {start}{end}\n  {indent}^"),
    )
}
