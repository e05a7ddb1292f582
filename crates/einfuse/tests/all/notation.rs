//! What the text notation means.

use einfuse::{
    Complex64, Context, DType, Expression, Program, Scalar, Tensor, evaluate, evaluate_all,
    operands,
};

use crate::{counting, floats, vector};

fn run(text: &str) -> Tensor {
    let (x, m) = (vector(&[1.0, -2.0, 4.0]), counting(DType::I64, &[2, 3]));
    let operands = operands![x = &x, m = &m, k = 3].into_iter().chain([("α", 0.5.into())]);
    evaluate(text, operands).unwrap_or_else(|error| panic!("{error}"))
}

fn assert_all(cases: &[(&str, &[f64])]) {
    for (text, expected) in cases {
        assert_eq!(floats(&run(text)), *expected, "{text}");
    }
}

#[test]
fn operators_have_pythons_precedence() {
    assert_all(&[
        ("1 + 2*x - x/2", &[2.5, -2.0, 7.0]),
        ("-x**2", &[-1.0, -4.0, -16.0]),
        ("2**-x", &[0.5, 4.0, 0.0625]),
        ("2**3**2", &[512.0]),
        ("x - 1 - 1", &[-1.0, -4.0, 2.0]),
        ("x // 3 + x % 3", &[1.0, 0.0, 2.0]),
        ("1 << 1 + 1 | 1 ^ 3 & 2", &[7.0]),
        ("0 < x < 2", &[1.0, 0.0, 0.0]),
        ("not x > 0 or x > 3 and True", &[0.0, 1.0, 1.0]),
        ("m[0] & 1 == 0", &[1.0, 0.0, 1.0]),
        ("0 if x < 0 else 1 if x < 2 else x", &[1.0, 0.0, 4.0]),
        ("m @ x * 2", &[12.0, 30.0]),
    ]);
}

#[test]
fn scalars_alone_follow_python_and_stay_weak() {
    assert_all(&[
        ("2**-1", &[0.5]),
        ("-7 // 2 + 7 % -3", &[-6.0]),
        ("-7.5 // 2 + -7.5 % 2", &[-3.5]),
        ("True + True", &[2.0]),
        ("~k", &[-4.0]),
        ("2**62 + 1 > 2.0**62", &[1.0]),
        ("10**40 / 10**39 * 1.0 > 9.99", &[1.0]),
        ("1 // 0.1", &[9.0]),
    ]);
    assert_eq!(run("1j**2").item::<Complex64>().unwrap(), Complex64::new(-1.0, 0.0));
    assert_eq!(run("float32(x) * (1 - α) / -k").dtype(), DType::F32);
    assert_eq!(run("float32(x) * sqrt(2)").dtype(), DType::F64);
}

#[test]
fn text_works_as_people_type_it() {
    assert_all(&[
        ("\n  # scale\n  y = α * x  # half\n\n  y + 1e-1*10;\n", &[1.5, 0.0, 3.0]),
        ("x +\n 1", &[2.0, -1.0, 5.0]),
        ("y = x\n  + 1\n  - 2\ny", &[0.0, -3.0, 3.0]),
        ("y = x \\\r\n * 2\r\n-y", &[-2.0, 4.0, -8.0]),
        ("y = x\n(y + 1)", &[2.0, -1.0, 5.0]),
        (".5 + 1. + 1_000 + 0x10 + 0b11 + 0o7 + 1E2", &[1127.5]),
        ("imag(2j * x)", &[2.0, -4.0, 8.0]),
        ("2·x − 1 ≥ 1", &[1.0, 0.0, 1.0]),
        ("np.where(x > np.pi, np.inf, log(e))", &[1.0, 1.0, f64::INFINITY]),
        ("max(x, 0.0) + min(x, k, -1)", &[0.0, -2.0, 3.0]),
        ("clip(x, None, 2) + x.clip(min=0)", &[2.0, -2.0, 6.0]),
        ("int8(x * 1.6) + x.astype('int32') + int(2.7)", &[4.0, -3.0, 12.0]),
        ("isclose(x, 1.05, atol=0.1)", &[1.0, 0.0, 0.0]),
    ]);
}

#[test]
fn reductions_and_views_take_numpys_arguments() {
    assert_all(&[
        ("sum(m, axis=0)", &[3.0, 5.0, 7.0]),
        ("m - m.max(-1, keepdims=True)", &[-2.0, -1.0, 0.0, -2.0, -1.0, 0.0]),
        ("np.max(m, 0)", &[3.0, 4.0, 5.0]),
        ("var(m, axis=(0, 1), ddof=1)", &[3.5]),
        ("sum(m * 100, None, dtype=np.uint8)", &[220.0]),
        ("x[1:] - x[:-1]", &[-3.0, 6.0]),
        ("(m + 1).T[::-1, 0]", &[3.0, 2.0, 1.0]),
        ("(x[:2, None] * x[np.newaxis, :2]).ravel()", &[1.0, -2.0, -2.0, 4.0]),
        ("m.T.reshape(2, 3)[1]", &[4.0, 2.0, 5.0]),
        ("einsum('ij,ij->i', m, m) + dot(m, x)", &[11.0, 65.0]),
        ("outer(x, m)[1, -1]", &[-10.0]),
    ]);
}

#[test]
fn labels_match_axes() {
    assert_all(&[
        ("t[j,i] = m[i,j] + x[j]", &[1.0, 4.0, -1.0, 2.0, 6.0, 9.0]),
        ("y[i] = sum[j](m[i,j] * x[j]) * α", &[3.0, 7.5]),
        ("g[i,j] = sum[k](m[i,k] * m[j,k]); sum[i](g[i,i])", &[55.0]),
        ("d[i] = min[j](sum[k]((m[i,k] - m[j,k] + 1)**2))", &[3.0, 3.0]),
        ("sum[k](m[0,k]) + sum[k](m[k,0])", &[6.0]),
        ("e[i,j] = m[i,j] - max[k](m[i,k]); y[j] = max(e[1,j], -1)", &[-1.0, -1.0, 0.0]),
        ("argmax[j,i](m[i,j] == 1)", &[2.0]),
    ]);
    assert!(run("t[j,i] = m[i,j]").layout().is_row_major());
    assert!(!run("m.T + 1").layout().is_row_major());
}

#[test]
fn an_operand_shadows_a_constant() {
    let e = vector(&[2.0]);
    assert_eq!(floats(&evaluate("e * 2", operands![e = &e]).unwrap()), [4.0]);
    let program = Program::parse("b * pi + a").unwrap();
    assert_eq!(
        (program.operands(), program.constants()),
        (&["a".into(), "b".into()][..], &["pi"][..])
    );
}

#[test]
fn only_updates_write_and_later_statements_see_them() {
    let (mut a, mut b) = (vector(&[1.0, 2.0]), vector(&[10.0, 20.0]));
    let text = "old = a; a += b; b *= a; t = a; t -= 1; return old, t, b";
    let results = evaluate_all(text, operands![a = &mut a, b = &mut b]).unwrap();
    assert_eq!(results.iter().map(floats).collect::<Vec<_>>(), [[1.0, 2.0], [10.0, 21.0]]);
    assert_eq!([floats(&a), floats(&b)], [[11.0, 22.0], [110.0, 440.0]]);
    assert!(Program::parse("return (a,)").unwrap().returns_tuple());
}

#[test]
fn statements_run_in_order_on_operands_that_overlap() {
    let mut memory = [1.0f64, 2.0, 3.0, 0.0, 0.0];
    let layout = einfuse::Layout::contiguous(DType::F64, &[2]).unwrap();
    let program = Program::parse("old[i] = b[i] * k; a += 10; b += a; b - old * k").unwrap();
    let args = [(&layout).into(), (&layout).into(), einfuse::Arg::Scalar(Scalar::Int(2))];
    let start = memory.as_mut_ptr();
    let pointers = [0, 1, 0, 3].map(|at| start.wrapping_add(at).cast());
    // SAFETY: each pointer has two elements of `memory` after it.
    unsafe { program.prepare(&args, &[]).unwrap().run(&pointers, &Context::default()) }.unwrap();
    assert_eq!(memory, [11.0, 23.0, 15.0, 15.0, 3.0]);
}

#[test]
fn long_and_deep_texts_work() {
    let sum = run(&vec!["x"; 5000].join(" + "));
    assert_eq!(floats(&sum), [5000.0, -10000.0, 20000.0]);
    let nested = run(&format!("{}x{}", "abs(".repeat(150), ")".repeat(150)));
    assert!(nested.eq(&vector(&[1, 2, 4])).all(..).eval().unwrap().item::<bool>().unwrap());
}

#[test]
fn the_deepest_text_fits_a_small_stack() {
    let openings = [
        "abs(",
        "(",
        "0 + 1*(",
        "max(x, ",
        "x.clip(",
        "0 if 0 or 0 and 0 < 0|0^0&0<<0+0*1 else 1*(",
    ];
    let check = move || {
        for (opening, depth) in openings.into_iter().flat_map(|it| [(it, 15), (it, 100), (it, 200)])
        {
            let levels = depth / (1 + opening.matches("else").count());
            let text = format!("{}x{}", opening.repeat(levels), ")".repeat(levels));
            assert_eq!(floats(&run(&text))[2], 4.0, "{opening}");
        }
        let folds: String = (0..64).map(|n| format!("{}[i{n}](", ["sum", "max"][n % 2])).collect();
        let terms: Vec<_> = (0..64).map(|n| format!("x[i{n}]")).collect();
        let program = Program::parse(&format!("{folds}{}{}", terms.join("+"), ")".repeat(64)));
        assert!(
            program.unwrap().explain(operands![&vector(&[1.0, 2.0])]).unwrap().contains("pass 2")
        );
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(check).unwrap().join().unwrap();
}
