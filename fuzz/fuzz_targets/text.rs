//! Any text is refused with a pointer to its fault, or plans and runs without a panic. A run that
//! fails has written nothing.

#![no_main]

use einfuse::{Arg, Context, DType, Engine, Layout, Operand, Program, Scalar, Tensor, Update};

/// An operand's name picks its dtype and shape, so that text reaches every kind of operand.
fn layout(name: &str) -> Option<Layout> {
    let number = name.bytes().map(usize::from).sum::<usize>();
    let shapes: [&[usize]; 6] = [&[3], &[2, 3], &[3, 3], &[], &[0, 3], &[2, 1, 3]];
    let dtype = DType::ALL[number % DType::ALL.len()];
    shapes.get(number % 7).map(|shape| Layout::contiguous(dtype, shape).unwrap())
}

fn ones(layout: &Layout) -> Tensor {
    let mut tensor = Tensor::zeros(layout.dtype(), layout.shape()).unwrap();
    tensor.assign(true).unwrap();
    tensor
}

fn bytes(tensor: &Tensor) -> &[u8] {
    // SAFETY: a tensor is dense and initialised.
    unsafe { std::slice::from_raw_parts(tensor.view().as_ptr(), tensor.layout().byte_span().len()) }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let program = match Program::parse(text) {
        Ok(program) => program,
        Err(error) => return assert!(error.to_string().contains('^'), "{error}"),
    };
    let layouts: Vec<_> = program.operands().iter().map(|name| layout(name)).collect();
    let scalar = Arg::Scalar(Scalar::Int(2));
    let args: Vec<_> = layouts.iter().map(|it| it.as_ref().map_or(scalar, Arg::from)).collect();
    let Ok(call) = program.prepare(&args, &[]) else { return };
    call.explain(&Context::default());
    if !call.is_brief() {
        return;
    }
    // A sanitizer sees the accesses of the interpreter, but not those of machine code.
    for engine in [Engine::Fastest, Engine::Interpreter] {
        let mut tensors: Vec<_> = layouts.iter().map(|it| it.as_ref().map(ones)).collect();
        let operands = tensors.iter_mut().map(|it| it.as_mut().map_or(2.into(), Operand::from));
        if program.run_with(operands, &mut [], &Context::default().with_engine(engine)).is_err() {
            assert!(tensors.iter().flatten().all(|it| bytes(it) == bytes(&ones(it.layout()))));
        }
    }
});
