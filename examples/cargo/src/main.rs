//! y = a * x + y, on whatever this machine has. Try `cargo run -- --offload-model=acc`.

use std::process::ExitCode;

use unibin::{DeclaredKernel, Device, Extent, In, InOut, kernel};

fn main() -> unibin::Result<ExitCode> {
    unibin::init_args(std::env::args_os())?;

    // SAFETY: these are the types in kernels.c, and the kernel touches the first `n` elements of each array.
    let saxpy = unsafe {
        DeclaredKernel::<(i64, f32, In<f32>, InOut<f32>)>::new(kernel!(saxpy), |(n, _, x_length, y_length)| {
            (n as usize <= x_length.min(y_length)).then_some(Extent::Loop(n as u64))
        })
    }?;

    let (n, a) = (100_003i64, 2.5f32);
    let x: Vec<f32> = (0..n).map(|i| (i % 1000) as f32).collect();
    let mut y: Vec<f32> = (0..n).map(|i| (i % 7) as f32).collect();
    let expected: Vec<f32> = x.iter().zip(&y).map(|(x, y)| a * x + y).collect();

    saxpy.launch(Device::DEFAULT, (n, a, &x, &mut y))?;

    let (verdict, status) = if y == expected { ("correct", ExitCode::SUCCESS) } else { ("WRONG", ExitCode::FAILURE) };
    println!("saxpy on {}, {} path: {verdict}", Device::DEFAULT.info()?, unibin::model()?);
    Ok(status)
}
