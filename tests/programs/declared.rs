//! The sound Rust API, with the kernels of basic.c, on every device and on the host.

use unibin::{Buffer, DeclaredKernel, Device, Extent, Global, Grid, In, InOut, Kernel, Map, Out, Pinned, Result, acc, kernel, omp};

type Add = (i64, i32, In<i32>, Out<i32>);

struct Kernels {
    add: DeclaredKernel<Add>,
    add_on_grid: DeclaredKernel<Add>,
    append: DeclaredKernel<(InOut<i64>, i32)>,
    accumulate: DeclaredKernel<()>,
    totals: Global<[i64; 2]>,
}

fn declare() -> Result<Kernels> {
    // SAFETY: these are the types in basic.c, and the rules keep each kernel within its arrays.
    unsafe {
        refused(DeclaredKernel::<(i32, i32, In<i32>, Out<i32>)>::new(kernel!(add), |_| None), "declared with [4, 4, 8, 8]");
        refused(DeclaredKernel::<()>::new(kernel!(append), |()| None), "has parameters of [8, 4] bytes");
        Ok(Kernels {
            add: DeclaredKernel::<Add>::new(kernel!(add), |(n, _, from, to)| {
                (n as usize <= from && n as usize == to).then_some(Extent::Loop(n as u64))
            })?,
            add_on_grid: DeclaredKernel::<Add>::new(Kernel::find("add")?, |(n, _, from, to)| {
                (n as usize <= from && n as usize == to).then_some(Extent::Grid(Grid::new([2, 1, 1], [32, 1, 1])))
            })?,
            append: DeclaredKernel::<(InOut<i64>, i32)>::new(kernel!(append), |(n, _)| (n > 0).then_some(Extent::Loop(1)))?,
            accumulate: DeclaredKernel::new(kernel!(accumulate), |()| Some(Extent::Loop(1)))?,
            totals: Global::new("totals")?,
        })
    }
}

fn refused<T>(result: Result<T>, words: &str) {
    let message = result.err().map(|error| error.to_string()).unwrap_or_default();
    assert!(message.contains(words), "`{message}` lacks `{words}`");
}

fn data(Kernels { add, add_on_grid, accumulate, totals, .. }: &Kernels, device: Device) -> Result {
    let (mut items, mut pinned, mut buffer) = ([1, 2, 3], Pinned::zeroed(device, 3)?, Buffer::new(device, &[0; 3])?);
    add.launch(device, (3, 10, &items, &mut pinned))?;
    add.target(device, omp::Teams::default().num_teams(2), (3, 100, &pinned, &mut buffer))?;
    let mut mapped = device.map(&mut items, Map::From)?;
    add_on_grid.launch(device, (3, 1000, &buffer, &mut mapped))?;
    mapped.unmap()?;
    assert_eq!(items, [1111, 1112, 1113]);

    refused(add.launch(device, (1 << 30, 0, &items, &mut pinned)), "refuses these arguments");
    refused(add.launch(device, (-1, 0, &items, &mut pinned)), "refuses these arguments");
    refused(add_on_grid.parallel(device, Default::default(), (3, 0, &items, &mut pinned)), "an exact grid");

    totals.write(device, &[3, 4])?;
    accumulate.parallel(device, Default::default(), ())?;
    assert_eq!(totals.read(device)?, [3, 7]);
    Ok(())
}

fn asynchrony(Kernels { add, append, .. }: &Kernels, device: Device) -> Result {
    let (mut number, mut items) = ([0i64], [0]);
    omp::taskgroup(|tasks| tasks.spawn(device, append, Default::default(), &[], (&mut number, 1)))?;
    acc::queues(|queues| {
        let (number, items) = (queues.lend(device, 1, &mut number)?, queues.lend(device, 1, &mut items)?);
        (2..5).try_for_each(|digit| queues.enqueue(device, 1, append, Default::default(), (number, digit)))?;
        refused(queues.enqueue(device, 2, append, Default::default(), (number, 9)), "lent to queue 1");
        refused(append.launch(device, (number, 9)), "lent to queue 1");
        refused(queues.enqueue(device, 1, add, Default::default(), (1, 0, items, items)), "passed twice");
        Ok(())
    })?;
    assert_eq!(number, [1234]);
    Ok(())
}

fn main() -> Result {
    let kernels = declare()?;
    for device in Device::usable()?.into_iter().chain([Device::HOST]) {
        data(&kernels, device)?;
        asynchrony(&kernels, device)?;
    }
    std::process::exit(42)
}
