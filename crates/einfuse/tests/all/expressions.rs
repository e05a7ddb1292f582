//! Rust's operators and methods.

use einfuse::{DType, Expr, Expression, Tensor, Update, eval_all};

use crate::{counting, floats, vector};

fn values(expr: Expr) -> Vec<f64> {
    floats(&expr.eval().unwrap())
}

#[test]
fn integer_operators_mean_what_they_do_in_rust() {
    let x = vector(&[-7i8, 7]);
    assert_eq!((&x / 2).eval().unwrap().to_vec::<i8>().unwrap(), [-3, 3]);
    assert_eq!(values(&x % 2), [-1.0, 1.0]);
    assert_eq!(values(100 / &x), [-14.0, 14.0]);
    assert_eq!(values(!&x ^ (-&x >> 1)), [5.0, 4.0]);
    assert_eq!(values(&x / 2.0), [-3.5, 3.5]);
    assert_eq!(values(x.floor_divide(2)), [-4.0, 3.0]);
}

#[test]
fn numbers_are_weak_on_either_side() {
    let x = vector(&[1.0f32, 4.0]);
    let y = (1.0 - x.view() * 0.5f64 + Expr::from(2u8) * x.sqrt()).eval().unwrap();
    assert_eq!(y.to_vec::<f32>().unwrap(), [2.5, 3.0]);
    assert_eq!(values(x.lt(2).select(&x, -1)), [1.0, -1.0]);
}

#[test]
fn reductions_take_options() {
    let m = counting(DType::U8, &[2, 3]);
    assert_eq!(values(&m - m.min(-1).keep_dims()), [0.0, 1.0, 2.0, 0.0, 1.0, 2.0]);
    assert_eq!(values(m.var(..).ddof(1)), [3.5]);
    assert_eq!(
        m.sum(0).in_dtype(DType::F32).eval().unwrap().to_vec::<f32>().unwrap(),
        [3.0, 5.0, 7.0]
    );
    assert_eq!(
        values(m.at([10, 20]).sum(einfuse::Labels::from([10])).arrange([20])),
        [3.0, 5.0, 7.0]
    );
}

#[test]
fn all_sees_the_last_element_along_every_axis() {
    let mut ones = Tensor::from_vec(vec![1u8; 2400], &[2, 3, 400]).unwrap();
    for zeroed in [false, true] {
        ones.as_mut_slice::<u8>().unwrap()[2399] = u8::from(!zeroed);
        let all = [ones.all(..), ones.all(0), ones.all(1), ones.all(2)].map(Expr::keep_dims);
        for (result, shape) in
            eval_all(all).unwrap().iter().zip([[1, 1, 1], [1, 3, 400], [2, 1, 400], [2, 3, 1]])
        {
            let mut expected = vec![true; shape.iter().product()];
            *expected.last_mut().unwrap() = !zeroed;
            assert_eq!((result.shape(), result.to_vec().unwrap()), (&shape[..], expected));
        }
    }
}

#[test]
fn updates_read_the_old_value_first() {
    let mut m = counting(DType::I32, &[300, 300]);
    m.update(|m| &m + m.clone().transpose()).unwrap();
    let expected: Vec<_> = (0..90_000).map(|k| k + k % 300 * 300 + k / 300).collect();
    assert_eq!(m.to_vec::<i32>().unwrap(), expected);

    let mut x = counting(DType::U8, &[4]);
    x.view_mut().slice([einfuse::Index::from(1..3)]).unwrap().assign(9.7).unwrap();
    let before = x.clone();
    x.rem_assign(5).unwrap();
    assert_eq!(floats(&before), [0.0, 9.0, 9.0, 3.0]);
    assert_eq!(floats(&x), [0.0, 4.0, 4.0, 3.0]);
}

#[test]
fn deep_and_shared_expressions_neither_recurse_nor_repeat() {
    let x = vector(&[1i64, 2]);
    drop((0..200_000).fold(Expr::from(&x), |sum, _| sum + &x));
    assert_eq!(values((0..10_000).fold(Expr::from(&x), |sum, _| sum + &x)), [10_001.0, 20_002.0]);
    assert_eq!(
        values((0..50).fold(Expr::from(&x), |sum, _| &sum + &sum)),
        [50f64.exp2(), 51f64.exp2()]
    );
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_views_go_in_and_out() {
    use ndarray::{Array2, array, s};

    let (a, mut b) = (array![[1, 2, 3], [4, 5, 6]], Array2::<i32>::zeros((2, 2)));
    let flipped = einfuse::View::try_from(a.slice(s![.., ..;-2])).unwrap();
    einfuse::ViewMut::try_from(b.view_mut().reversed_axes()).unwrap().assign(flipped).unwrap();
    assert_eq!(b, array![[3, 6], [1, 4]]);
    let mut empty = Tensor::zeros(DType::F32, &[3, 0]).unwrap();
    assert_eq!(empty.as_array_mut::<f32>().unwrap().shape(), [3, 0]);

    // Neither direction copies.
    let stretched = a.slice(s![1, ..;-1]);
    let view = einfuse::View::try_from(stretched.broadcast((2, 3)).unwrap()).unwrap();
    assert_eq!(view.as_ptr(), std::ptr::from_ref(&a[[1, 2]]).cast());
    assert_eq!(view.to_vec::<i32>().unwrap(), [6, 5, 4, 6, 5, 4]);
    let mut doubled = (einfuse::Expr::from(&a.t()) * 2).eval().unwrap();
    assert_eq!(doubled.as_array::<i32>().unwrap().as_ptr().cast(), doubled.view().as_ptr());
    doubled.as_array_mut::<i32>().unwrap()[[0, 1]] = 0;
    assert_eq!(doubled.to_vec::<i32>().unwrap(), [2, 0, 4, 10, 6, 12]);
    assert!(doubled.as_array::<f32>().is_err());
}

#[test]
fn scans_gathers_and_joins_compose() {
    let (x, picks) = (vector(&[1.0f32, 2.0, 3.0]), vector(&[-1i8, 0]));
    let sums = x.cumulative_sum(0);
    let joined = einfuse::concat([sums.clone(), (&x * 2).take(&picks, 0), &sums - 1], 0);
    assert_eq!(values(joined.clone()), [1.0, 3.0, 6.0, 6.0, 2.0, 0.0, 2.0, 5.0]);
    assert_eq!(values(einfuse::stack([&joined, &joined], 1).sum([0])), [25.0, 25.0]);
    let [first, second] = eval_all([sums.clone(), sums]).unwrap();
    assert_eq!((floats(&first), floats(&second)), (vec![1.0, 3.0, 6.0], vec![1.0, 3.0, 6.0]));
    assert_eq!(x.take(3, 0).eval().unwrap_err().kind(), einfuse::ErrorKind::Index);
}

#[test]
fn expressions_that_look_alike_keep_their_own_programs() {
    let m = counting(DType::I64, &[2, 2]);
    let (t, shared) = (m.view().transpose().unwrap(), &m + 1);
    let cases = [
        (&m - &m, [0.0, 0.0, 0.0, 0.0]),
        (&m - &t, [0.0, -1.0, 1.0, 0.0]),
        (&m - (&t - &m), [0.0, 0.0, 3.0, 3.0]),
        ((&m - &t) - &m, [0.0, -2.0, -1.0, -3.0]),
        (&shared * &shared, [1.0, 4.0, 9.0, 16.0]),
        (&shared * (&m + 2), [2.0, 6.0, 12.0, 20.0]),
        (m.at(["a", "a\0"]).arrange(["a", "a\0"]), [0.0, 1.0, 2.0, 3.0]),
        (m.at(["a", "a\0"]).arrange(["a\0", "a"]), [0.0, 2.0, 1.0, 3.0]),
    ];
    for (value, expected) in cases {
        assert_eq!(floats(&value.eval().unwrap()), expected);
    }
    let many: Vec<_> = (0..40).map(|n| vector(&[n])).collect();
    let twice = many.iter().chain(&many).map(einfuse::Expr::from).reduce(|a, b| a + b).unwrap();
    assert!(twice.explain().unwrap().contains("x40") && !twice.explain().unwrap().contains("x41"));
    assert_eq!(floats(&twice.eval().unwrap()), [1560.0]);
}
