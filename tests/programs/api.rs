//! The Rust API of release 0.1, with the kernels of basic.c, on every device and on the host.

#![deny(unsafe_code)]
#![allow(deprecated)]

use unibin::{Arg, Buffer, Device, ErrorKind, Grid, Kernel, Map, Model, Result, acc, kernel, omp};

fn data(device: Device) -> Result {
    let (mut items, n, ten) = ([1, 2, 3, 4], 2i64, 10i32);
    let mut mapped = device.map(&mut items, Map::ToFrom)?;
    mapped.write(..1, |part| part[0] = 5)?;
    device.launch(kernel!(add), 2, [Arg::value(&n), Arg::value(&ten), mapped.arg(), mapped.part(2..)?])?;
    assert_eq!(mapped.read(2..=2)?, [15]);
    assert_eq!(mapped.part(3..5).err().map(|error| error.kind()), Some(ErrorKind::Argument));

    let mut buffer = Buffer::new(device, &[0; 2])?;
    let arguments = [Arg::value(&n), Arg::value(&ten), mapped.arg(), buffer.arg()];
    omp::target(device, Kernel::find("add")?, omp::Teams::default().num_teams(2).thread_limit(1).trip_count(2), arguments)?;
    assert_eq!(buffer.read()?, [15, 12]);
    let (grid, zero) = (Grid::new([2, 1, 1], [1, 1, 1]).shared_bytes(8), 0i32);
    let mut copy = Buffer::new(device, &[0; 2])?;
    device.launch_grid(kernel!(add), grid, [Arg::value(&n), Arg::value(&zero), buffer.arg(), copy.arg()])?;
    assert_eq!(copy.read()?, [15, 12]);
    if device.info()? != Device::HOST.info()? {
        let elsewhere = Device::HOST.launch(kernel!(negate), 1, [buffer.arg()]);
        assert_eq!(elsewhere.unwrap_err().to_string(), "argument 1 is in the memory of another device");
    }
    mapped.unmap()?;
    assert_eq!(items, [5, 2, 15, 12]);

    device.write_global("totals", &[3i64, 4])?;
    let gangs = acc::Gangs::default().num_gangs(1).num_workers(1).vector_length(1).trip_count(1);
    acc::parallel(device, kernel!(accumulate), gangs, [])?;
    assert_eq!(device.read_global::<[i64; 2]>("totals")?, [3, 7]);
    Ok(())
}

fn asynchrony(device: Device) -> Result {
    let (mut number, digits) = ([0i64], [1i32, 2, 3]);
    let mapped = device.map(&mut number, Map::ToFrom)?;
    let arguments = |index: usize| [mapped.arg(), Arg::value(&digits[index])];
    omp::taskgroup(|tasks| {
        let after = [omp::Depend::Out(0)];
        (0..3).try_for_each(|index| tasks.target(device, kernel!(append), Default::default(), &after, arguments(index)))
    })?;
    acc::queues(|queues| {
        queues.parallel(device, 1, kernel!(append), Default::default(), arguments(2))?;
        queues.wait_async(device, 1, 2)?;
        queues.parallel(device, 2, kernel!(append), Default::default(), arguments(0))
    })?;
    drop(mapped);
    assert_eq!(number, [12331]);
    Ok(())
}

fn main() -> Result {
    assert_eq!(unibin::init_args(std::env::args_os())?[1..], ["kept"]);
    assert_eq!(unibin::model()?, Model::Omp);
    assert_eq!(Kernel::find("absent").unwrap_err().kind(), ErrorKind::NotFound);
    for (number, device) in Device::usable()?.into_iter().chain([Device::HOST]).enumerate() {
        device.make_default()?;
        assert_eq!(Device::DEFAULT.info()?.number, Some(number));
        data(Device::DEFAULT)?;
        asynchrony(device)?;
    }
    std::process::exit(42)
}
