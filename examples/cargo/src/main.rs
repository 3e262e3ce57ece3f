//! y = a * x + y, on whatever this machine has. Try `cargo run -- --offload-model=acc`.

use std::process::ExitCode;

use unibin::{Arg, Device, kernel};

fn main() -> unibin::Result<ExitCode> {
    unibin::init_args(std::env::args_os())?;

    let (n, a) = (100_003i64, 2.5f32);
    let x: Vec<f32> = (0..n).map(|i| (i % 1000) as f32).collect();
    let mut y: Vec<f32> = (0..n).map(|i| (i % 7) as f32).collect();
    let expected: Vec<f32> = x.iter().zip(&y).map(|(x, y)| a * x + y).collect();

    let arguments = [Arg::value(&n), Arg::value(&a), Arg::input(&x), Arg::in_out(&mut y)];
    Device::DEFAULT.launch(kernel!(saxpy), n as u64, arguments)?;

    let (verdict, status) = if y == expected { ("correct", ExitCode::SUCCESS) } else { ("WRONG", ExitCode::FAILURE) };
    println!("saxpy on {}, {} path: {verdict}", Device::DEFAULT.info()?, unibin::model()?);
    Ok(status)
}
