//! The text notation: `evaluate`, `explain` and `compile`.

use einfuse::Program;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::cache::Cache;
use crate::call::{self, Action, Objects};
use crate::error::{OrRaise, raise};
use crate::interop::numpy;
use crate::{Object, arguments};

/// Keywords of NumPy's and numexpr's that would otherwise be ignored as unused operands.
const FOREIGN_OPTIONS: [&str; 5] = ["dtype", "axis", "keepdims", "casting", "order"];

/// Where `evaluate` finds operands: its keywords first, and then a mapping.
struct Scope<'a, 'py> {
    keywords: Option<&'a Bound<'py, PyDict>>,
    /// The mapping, and a collection of its keys.
    mapping: Option<(&'a Object<'py>, Object<'py>)>,
}

impl<'a, 'py> Scope<'a, 'py> {
    fn new(
        mapping: Option<&'a Object<'py>>,
        keywords: Option<&'a Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        let Some(mapping) = mapping else { return Ok(Self { keywords, mapping: None }) };
        let keys = match numpy::exact(mapping) {
            Some(records) => records.getattr("dtype")?.getattr("names")?,
            None if mapping.is_instance_of::<PyDict>()
                || mapping.hasattr(intern!(mapping.py(), "keys"))? =>
            {
                mapping.clone()
            }
            None => mapping.py().None().into_bound(mapping.py()),
        };
        if keys.is_none() {
            raise!(PyTypeError, "operands go by name: pass them as keywords, or in a mapping");
        }
        Ok(Self { keywords, mapping: Some((mapping, keys)) })
    }

    fn collections(&self) -> impl Iterator<Item = &Object<'py>> {
        self.keywords.map(Bound::as_any).into_iter().chain(self.mapping.iter().map(|m| &m.1))
    }

    fn has(&self, name: &str) -> bool {
        self.collections().any(|keys| keys.contains(name).unwrap_or(false))
    }

    fn get(&self, name: &Bound<'py, PyString>) -> PyResult<Option<Object<'py>>> {
        let keywords = self.keywords.filter(|_| !is_out(name));
        if let Some(value) = keywords.map(|all| keyword(all, name)).transpose()?.flatten() {
            return Ok(Some(value));
        }
        let Some((mapping, keys)) = &self.mapping else { return Ok(None) };
        match mapping.cast_exact::<PyDict>() {
            Ok(dict) => dict.get_item(name),
            Err(_) => keys.contains(name)?.then(|| mapping.get_item(name)).transpose(),
        }
    }

    /// The parser knows where the name is, and which of the keys is nearest to it.
    #[cold]
    fn missing(&self, text: &str, name: &str) -> PyResult<Object<'py>> {
        let mut keys = Vec::new();
        for collection in self.collections() {
            keys.extend(collection.try_iter()?.filter_map(|key| key.ok()?.extract().ok()));
        }
        let mut keys: Vec<_> =
            keys.iter().map(String::as_str).filter(|&key| key != "out").collect();
        keys.sort_unstable();
        keys.dedup();
        Program::parse_with(text, &keys).or_raise()?;
        raise!(PyNameError, "no operand is named `{name}`")
    }
}

/// `name` is interned.
fn is_out(name: &Bound<'_, PyString>) -> bool {
    name.is(intern!(name.py(), "out"))
}

/// Python normalises the names in source code, so that `µ=1` arrives with the Greek `μ`.
fn keyword<'py>(
    keywords: &Bound<'py, PyDict>,
    name: &Bound<'py, PyString>,
) -> PyResult<Option<Object<'py>>> {
    let value = keywords.get_item(name)?;
    if value.is_some() || name.to_str()?.is_ascii() {
        return Ok(value);
    }
    keywords.get_item(name.py().import("unicodedata")?.call_method1("normalize", ("NFKC", name))?)
}

fn perform<'py>(
    action: Action,
    args: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    static PARSED: Cache<String, Compiled> = Cache::new();
    let (py, mut given) = (args.py(), args.iter());
    let (Some(text), mapping, None) = (given.next(), given.next(), given.next()) else {
        raise!(PyTypeError, "expected text, and then operands as keywords or in one mapping");
    };
    let (text, mapping) = (text.cast::<PyString>()?.to_str()?, mapping.filter(|it| !it.is_none()));
    let (mut out, others) = arguments::out(keywords)?;
    let scope = Scope::new(mapping.as_ref(), keywords.filter(|_| others > 0))?;
    let mut parsed = PARSED.get(py, text, || compile(py, text, None))?;
    if parsed.program.constants().iter().any(|name| scope.has(name)) {
        let program = Program::parse_among(text, |name| scope.has(name)).or_raise()?;
        parsed = Compiled::new(py, text, false, program).into();
    }
    let (program, mut operands) = (&parsed.program, Objects::new());
    for name in parsed.names.iter().map(|name| name.bind(py)) {
        let value = scope.get(name)?.or_else(|| out.take_if(|_| is_out(name)));
        operands.push(value.map_or_else(|| scope.missing(text, name.to_str()?), Ok)?);
    }
    if let Some(keywords) = scope.keywords
        && (others > operands.len() || scope.mapping.is_some())
    {
        for option in FOREIGN_OPTIONS {
            if keywords.contains(option)? && !program.operands().contains(&option.into()) {
                let example = "`float32(a)` or `sum(a, axis=0)`";
                raise!(
                    PyTypeError,
                    "there is no option `{option}`: say it in text, as in {example}"
                );
            }
        }
    }
    call::perform(py, action, program, &operands, out.as_ref())
}

/// Runs `text` on the operands that it names, fused into as few passes as it allows.
///
/// Operands come from the keywords and then from `mapping`; unused ones are ignored. `out` is an
/// array to write the result into, or a tuple of them.
///
/// >>> a, b = np.arange(3), np.ones((2, 3))
/// >>> ef.evaluate("s[j] = sum[i](2*a[j] + b[i,j])", a=a, b=b)
/// array([ 2.,  6., 10.])
#[pyfunction]
#[pyo3(signature = (*args, **keywords))]
#[pyo3(text_signature = "(text, mapping=None, /, *, out=None, **operands)")]
pub fn evaluate<'py>(
    args: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    perform(Action::Run, args, keywords)
}

/// Describes how `evaluate` would run these arguments: passes, loops, tiles, threads and bytes.
#[pyfunction]
#[pyo3(signature = (*args, **keywords))]
#[pyo3(text_signature = "(text, mapping=None, /, *, out=None, **operands)")]
pub fn explain<'py>(
    args: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    perform(Action::Explain, args, keywords)
}

/// Parses `text` once, into a function of its operands: the cheapest call there is.
///
/// Operands go by keyword or by position, in alphabetical order unless `args` gives another.
///
/// >>> ef.compile("2*a + b")(np.arange(3), 10)
/// array([10, 12, 14])
#[pyfunction]
#[pyo3(signature = (text, args=None))]
pub fn compile(py: Python<'_>, text: &str, args: Option<Vec<String>>) -> PyResult<Compiled> {
    let program = match &args {
        Some(args) => Program::parse_with(text, &args.iter().map(|s| &**s).collect::<Vec<_>>()),
        None => Program::parse(text),
    };
    Ok(Compiled::new(py, text, args.is_some(), program.or_raise()?))
}

/// Parsed text, from `compile`. It can be pickled, and called from many threads at once.
#[pyclass(module = "einfuse", frozen, weakref)]
pub struct Compiled {
    /// The text that it was parsed from.
    #[pyo3(get)]
    text: String,
    has_args: bool,
    program: Program,
    names: Vec<Py<PyString>>,
}

impl Compiled {
    fn new(py: Python<'_>, text: &str, has_args: bool, program: Program) -> Self {
        let names = program.operands().iter().map(|name| PyString::intern(py, name).unbind());
        Self { text: text.into(), has_args, names: names.collect(), program }
    }

    #[inline]
    fn perform<'py>(
        &self,
        action: Action,
        positional: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let py = positional.py();
        let mut operands = Objects::new();
        call::push_items(&mut operands, positional);
        let (mut out, mut unused) = arguments::out(keywords)?;
        for name in self.names.get(operands.len()..).unwrap_or_default() {
            let name = name.bind(py);
            if is_out(name) {
                operands.extend(out.take());
            } else if let Some(value) = keywords.map(|it| keyword(it, name)).transpose()?.flatten()
            {
                operands.push(value);
                unused -= 1;
            }
        }
        if operands.len() == self.names.len() && unused == 0 {
            return call::perform(py, action, &self.program, &operands, out.as_ref());
        }
        self.perform_mismatched(action, positional, keywords)
    }

    /// Keywords may claim a name that was parsed as a constant, such as `e`. All else is an error.
    #[cold]
    fn perform_mismatched<'py>(
        &self,
        action: Action,
        positional: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, scope) = (positional.py(), Scope::new(None, keywords)?);
        let constants = self.program.constants().iter().map(|name| name.to_string());
        let claimed: Vec<_> = constants.filter(|name| scope.has(name)).collect();
        let expected = self.program.operands().join(", ");
        if !claimed.is_empty() && !self.has_args {
            let args = self.program.operands().iter().map(Box::to_string).chain(claimed).collect();
            return compile(py, &self.text, Some(args))?.perform(action, positional, keywords);
        }
        let mut given = format!("{} by position", positional.len());
        for (keyword, _) in keywords.into_iter().flatten().filter(|it| it.0.to_string() != "out") {
            given += &format!(", `{keyword}`");
        }
        raise!(PyTypeError, "the expression takes the operands ({expected}), but got {given}")
    }
}

#[pymethods]
impl Compiled {
    #[pyo3(signature = (*args, **keywords))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        self.perform(Action::Run, args, keywords)
    }

    /// Describes how a call with these arguments would run.
    #[pyo3(text_signature = "($self, *args, out=None, **operands)")]
    #[pyo3(signature = (*args, **keywords))]
    fn explain<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        self.perform(Action::Explain, args, keywords)
    }

    /// The names of the operands, in positional order.
    #[getter]
    fn args<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.names)
    }

    /// Dask names its tasks by this, or else by the `repr`, in which a `-` breaks its keys.
    #[getter(__name__)]
    fn name(&self) -> &'static str {
        "expression"
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let text = PyString::new(py, &self.text).repr()?;
        Ok(format!("einfuse.compile({text}, args={})", self.args(py)?.repr()?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Object<'py>)> {
        let arguments = (&self.text, self.has_args.then_some(&self.names)).into_pyobject(py)?;
        Ok((py.import("einfuse")?.getattr("compile")?, arguments.into_any()))
    }
}
