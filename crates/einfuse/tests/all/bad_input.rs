//! Bad input gets an error that names its cause, and writes nothing.

use einfuse::ErrorKind::{self, *};
use einfuse::{DType, Error, Expression, Program, Tensor, Update, evaluate_all, operands};
use proptest::prelude::*;

use crate::{counting, floats, seeded, vector};

fn try_text(text: &str) -> Result<(), Error> {
    let (mut x, mut m) = (vector(&[1.0, 2.0, 3.0]), counting(DType::U8, &[2, 3]));
    let result = evaluate_all(text, operands![x = &mut x, m = &mut m, s = 2]);
    assert!(result.is_ok() || floats(&x) == [1.0, 2.0, 3.0], "{text}");
    result.map(drop)
}

#[test]
fn text_errors_name_the_cause_and_the_column() {
    let cases: &[(&str, ErrorKind, &str, usize)] = &[
        ("", Syntax, "expected a value, but the text ends", 1),
        ("x + * 2", Syntax, "found `*`", 5),
        ("2x", Syntax, "expected an operator", 2),
        ("(x + 1", Syntax, "expected `)`", 7),
        ("x $ 1", Syntax, "unexpected character `$`", 3),
        ("x > 0 & x < 1", Syntax, "use parentheses", 7),
        ("x > 0 && x < 1", Syntax, "use `and`", 7),
        ("max(x, 0)", Syntax, "`maximum(x, n)` or `max(x, axis=n)`", 1),
        ("x[0] = 1", Syntax, "binds one name", 6),
        ("return x; x", Syntax, "nothing after `return`", 11),
        ("1 + sqr(x)", Name, "did you mean `sqrt`", 5),
        ("α = 1; α + xx", Name, "did you mean `x`", 12),
        ("sum(m, axes=0)", Type, "did you mean `axis`", 8),
        ("sin(x, x)", Type, "at most 1 positional", 8),
        ("hypot(x)", Type, "takes 2 operands, not 1", 1),
        ("y[i] = m[i,j]", Value, "label `j` is neither on the left nor reduced", 12),
        ("y[i,j] = x[i]", Value, "no operand has the label `j`", 1),
        ("sum[i,j](x[i])", Value, "no operand has the label `j`", 1),
        ("y[i] = sum[i](x[i])", Value, "label `i` is bound twice", 12),
        ("y[i,j] = m[i,j] + x[i]", Value, "label `i` has extents 2 and 3", 17),
        ("y[i] = x[i] + x[:1][i]", Value, "label `i` has extents 3 and 1", 13),
        ("y[i,j] = m[i,j] + x", Value, "needs labels", 17),
        ("y[i] = x[i] - mean(x[i])", Value, "names its labels", 15),
        ("y[i] = m[i]", Value, "do not fit shape (2, 3)", 9),
        ("m.T + x", Value, "`m` is uint8 (2, 3)", 5),
        ("sum(m, axis=2)", Axis, "axis 2 is out of bounds", 1),
        ("x[3]", Index, "index 3 is out of bounds", 2),
        ("x += 1; m + 300", Overflow, "300", 11),
        ("x += 1; m += x", Type, "float64 to `m` of uint8", 11),
        ("x += m", Value, "cannot broadcast shape (2, 3) into `x`", 3),
        ("s += 1", Type, "`s` is a scalar", 3),
        ("x + 1/(s - 2)", ZeroDivision, "by zero", 6),
        ("m @ m", Value, "extents 3 and 2", 3),
    ];
    for &(text, kind, cause, column) in cases {
        let error = try_text(text).expect_err(text);
        let message = error.to_string();
        assert!(error.kind() == kind && message.contains(cause), "{:?} {message}", error.kind());
        assert!(message.contains(&format!("column {column}:")), "{message}");
    }
    let error = try_text("y = x\n  y +* 1").unwrap_err();
    assert!(error.to_string().ends_with("at line 2, column 6:\n    y +* 1\n       ^"), "{error}");
}

#[test]
fn limits_refuse_without_overflowing_the_stack() {
    for opening in ["(", "-", "abs(", "x**", "not ", "x if x else ", "max(x, ", "x.clip("] {
        let error = Program::parse(&opening.repeat(50_000)).unwrap_err();
        assert!(error.to_string().contains("nests more than 200 deep"), "{error}");
    }
    assert!(Program::parse(&format!("{}x{}", "(".repeat(201), ")".repeat(201))).is_err());
    assert!(Program::parse(&"x+".repeat(1 << 20)).unwrap_err().to_string().contains("the limit"));
    assert_eq!(try_text(&format!("x[{}]", "None,".repeat(64))).unwrap_err().kind(), Value);
}

#[test]
fn rust_errors_wait_for_eval() {
    let (x, wide) = (vector(&[1i64, 2]), vector(&[1u64, 2]));
    let kind = |expr: einfuse::Expr| expr.eval().unwrap_err().kind();
    assert_eq!(kind(&x + &wide), Type);
    assert_eq!(kind(&wide + -1), Overflow);
    assert_eq!(kind(x.reduce("summ", ..) + 1), Name);
    assert_eq!(kind(x.at("i")), Value);
    assert_eq!(kind(x.abs().keep_dims()), Value);
    assert_eq!(kind(x.abs().broadcast(&[1 << 58, 2])), Memory);
    let huge = |axis| x.sum(..).broadcast(&[1 << 40]).unsqueeze(axis);
    assert_eq!(kind(huge(0) * huge(1)), Memory);
    assert_eq!(Tensor::zeros(DType::F64, &[1 << 55]).unwrap_err().kind(), Memory);

    let mut y = vector(&[1i64, 2]);
    assert_eq!(y.mul_assign(0.5).unwrap_err().kind(), Type);
    assert_eq!(x.sum(..).eval_into(&mut y.view_mut()).unwrap_err().kind(), Value);
    assert_eq!(evaluate_all("y += 1", operands![y = &y]).unwrap_err().kind(), Value);
    assert_eq!((y.to_vec::<i32>().unwrap_err().kind(), floats(&y)), (Type, vec![1.0, 2.0]));
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn any_jumble_of_tokens_runs_or_points_at_its_fault(tokens in prop::collection::vec(token(), 0..10)) {
        if let Err(error) = try_text(&tokens.concat()) {
            prop_assert!(error.to_string().contains('^'), "{error}");
        }
    }
}

fn token() -> impl Strategy<Value = &'static str> {
    let tokens = "x|m|s|x|m|[i]|[i,j]|[|]|(|)|(x)|(m,|,|=|+=|+|-|*|**|@|<|.|.T|:|;|\n| |0|1|-1|2j|1e999|None|...|np.|sum|max|einsum|'i'|reshape|axis=|é|#| if | else |return ";
    prop::sample::select(tokens.split('|').collect::<Vec<_>>())
}
