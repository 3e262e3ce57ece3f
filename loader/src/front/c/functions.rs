//! Every C function, in the order of the table. New ones go at the end. The headers document them.

use std::ffi::{c_char, c_int, c_void};

use super::types::{
    AccClauses, DeviceInfo, Grid, NativeDevice, OmpClauses, OmpRectangle, give, list, one, some_or_all, text,
};
use super::{Argument, Depend, Handle};
use crate::backend::{Address, DeviceType, Handles, MemoryKind, Stream};
use crate::device::Device;
use crate::error::{Result, error};
use crate::exec::{Copying, Rectangle, geometry::LaunchSize, shutdown};
use crate::front::Construct;
use crate::front::llvm::{self, Arguments, Clauses, Component, Components, Directive, Site, Tables};
use crate::front::native::{self, queues, target_tasks};
use crate::runtime::{self, DEFAULT, Runtime};

fn on(device: c_int) -> Result<&'static Device> {
    runtime::get()?.device(device, None)
}

/// The runtime, after numbering the devices that newly loaded files have made usable.
fn refreshed() -> Result<&'static Runtime> {
    runtime::get().and_then(|runtime| runtime.refresh().map(|_| runtime))
}

fn plain_copy(ends: [(c_int, *const c_void); 2], size: usize) -> Result<Copying> {
    let whole = Rectangle { element_size: size, volume: &[1], offsets: [&[0]; 2], dimensions: [&[1]; 2] };
    copying(ends, &whole)
}

fn copying([to, from]: [(c_int, *const c_void); 2], part: &Rectangle<'_>) -> Result<Copying> {
    Copying::new([(on(to.0)?, to.1 as Address), (on(from.0)?, from.1 as Address)], part)
}

fn allocate(device: c_int, kind: MemoryKind, size: usize) -> Result<Address> {
    let device = on(device)?;
    if size == 0 { Ok(0) } else { device.allocate_for_program(kind, size).map_err(|error| error.within(device)) }
}

/// `None` is `UNIBIN_TYPE_NOT_HOST`.
fn device_type(number: c_int) -> Result<Option<DeviceType>> {
    let known = || DeviceType::from_number(number).ok_or_else(|| error!(Argument, "{number} is not a type of device"));
    (number != 0).then(known).transpose()
}

super::interface! {
    fn unibin_init() {
        runtime::get()?.configure(|_| Ok(()))
    }
    fn unibin_init_args(argc: *mut c_int, argv: *mut *mut c_char) {
        let given = list(argv, (*one(argc)?).max(0) as usize)?.to_vec();
        let words = given.iter().map(|&word| Ok(text(word)?.into_owned())).collect::<Result<Vec<_>>>()?;
        let used = runtime::get()?.configure(|request| request.take_flags(&words))?;
        if !used.is_empty() {
            let kept = given.iter().enumerate().filter(|(index, _)| !used.contains(index)).map(|(_, &word)| word);
            kept.chain([std::ptr::null_mut()]).enumerate().for_each(|(index, word)| argv.add(index).write(word));
            *argc -= used.len() as c_int;
        }
        Ok(())
    }
    fn unibin_get_model(model: *mut c_int) {
        give(model, || Ok(runtime::get()?.model()? as c_int + 1))
    }

    fn unibin_count_devices(kind: c_int, count: *mut c_int) {
        give(count, || Ok(refreshed()?.of_type(device_type(kind)?).count() as c_int))
    }
    fn unibin_count_present_devices(count: *mut c_int) {
        give(count, || Ok(runtime::get()?.present().len() as c_int))
    }
    fn unibin_find_device(kind: c_int, number: c_int, device: *mut c_int) {
        give(device, || {
            let (runtime, kind) = (refreshed()?, device_type(kind)?);
            let found =
                if number < 0 { runtime.own_of_type(kind) } else { runtime.nth_of_type(kind, number as usize) }?;
            Ok(found.number.get().map_or(runtime::HOST, |&number| number as c_int))
        })
    }
    fn unibin_get_device_info(device: c_int, info: *mut DeviceInfo) {
        give(info, || {
            runtime::get().and_then(|runtime| Ok(DeviceInfo::of(runtime.device_to_describe(device)?, runtime)))
        })
    }
    fn unibin_get_present_device_info(index: c_int, info: *mut DeviceInfo) {
        give(info, || {
            let runtime = runtime::get()?;
            // This is how a program learns about a device that makes everything else fail.
            let _ = runtime.refresh();
            let device = runtime.present().get(index as usize);
            Ok(DeviceInfo::of(device.ok_or_else(|| error!(NoDevice, "there is no present device {index}"))?, runtime))
        })
    }
    fn unibin_get_driver_report(report: *mut *const c_char) {
        give(report, || Ok(runtime::get()?.driver_report.as_ptr()))
    }
    fn unibin_set_default_device(device: c_int) {
        runtime::get()?.set_own_default((device != DEFAULT).then(|| on(device)).transpose()?);
        Ok(())
    }
    fn unibin_init_device(device: c_int) {
        on(device).and_then(|device| device.activate().map_err(|e| e.within(device)))
    }

    fn unibin_find_kernel_near(near: *const c_void, name: *const c_char, kernel: *mut *const Handle) {
        give(kernel, || Ok(&raw const runtime::get()?.find_kernel(near as usize, &text(name)?)?.handle))
    }
    fn unibin_launch(device: c_int, kernel: *const Handle, trip_count: u64, arguments: *const Argument, count: usize) {
        let size = LaunchSize::Limits { teams: 0, threads: 0, trip_count };
        native::launch(device, kernel, size, Stream::NULL, list(arguments, count)?)
    }
    fn unibin_launch_grid(
        device: c_int,
        kernel: *const Handle,
        grid: *const Grid,
        arguments: *const Argument,
        count: usize,
    ) {
        let grid = one(grid)?;
        native::launch(device, kernel, grid.size()?, grid.stream, list(arguments, count)?)
    }
    fn unibin_stream_create(device: c_int, stream: *mut Stream) {
        give(stream, || native::create_stream(on(device)?))
    }
    fn unibin_stream_wait(device: c_int, stream: Stream) {
        native::finish_stream(on(device)?, stream, false)
    }
    fn unibin_stream_destroy(device: c_int, stream: Stream) {
        native::finish_stream(on(device)?, stream, true)
    }

    fn unibin_map(device: c_int, items: *const Argument, count: usize) {
        native::data(Construct::Enter, device, list(items, count)?)
    }
    fn unibin_unmap(device: c_int, items: *const Argument, count: usize) {
        native::data(Construct::Exit, device, list(items, count)?)
    }
    fn unibin_update(device: c_int, items: *const Argument, count: usize) {
        native::data(Construct::Update, device, list(items, count)?)
    }
    fn unibin_get_device_pointer(device: c_int, host: *const c_void, size: usize, pointer: *mut Address) {
        give(pointer, || {
            Ok(on(device)?.device_address(host as usize..(host as usize).saturating_add(size)).unwrap_or(0))
        })
    }
    fn unibin_get_host_pointer(device: c_int, pointer: Address, host: *mut usize) {
        give(host, || Ok(on(device)?.host_address(pointer).unwrap_or(0)))
    }
    fn unibin_associate(device: c_int, host: usize, size: usize, pointer: Address) {
        on(device)?.associate(Argument { address: host, size, flags: 0 }, pointer)
    }
    fn unibin_disassociate(device: c_int, host: usize) {
        on(device)?.disassociate(host)
    }
    fn unibin_allocate(device: c_int, size: usize, pointer: *mut Address) {
        give(pointer, || allocate(device, MemoryKind::Device, size))
    }
    fn unibin_free(device: c_int, pointer: Address) {
        on(device).and_then(|device| if pointer == 0 { Ok(()) } else { device.free(pointer) })
    }
    fn unibin_copy(to_device: c_int, to: *const c_void, from_device: c_int, from: *const c_void, size: usize) {
        plain_copy([(to_device, to), (from_device, from)], size)?.run()
    }
    fn unibin_read_global_near(
        near: *const c_void,
        device: c_int,
        name: *const c_char,
        offset: usize,
        host: usize,
        size: usize,
    ) {
        let host = Argument { address: host, size, flags: Argument::FROM };
        native::copy_global(near as usize, device, &text(name)?, offset, host)
    }
    fn unibin_write_global_near(
        near: *const c_void,
        device: c_int,
        name: *const c_char,
        offset: usize,
        host: usize,
        size: usize,
    ) {
        let host = Argument { address: host, size, flags: Argument::TO };
        native::copy_global(near as usize, device, &text(name)?, offset, host)
    }

    fn unibin_omp_target(
        device: c_int,
        kernel: *const Handle,
        clauses: *const OmpClauses,
        arguments: *const Argument,
        count: usize,
    ) {
        let (size, timing) = OmpClauses::read(clauses)?;
        target_tasks::target(device, kernel, size, timing, list(arguments, count)?)
    }
    fn unibin_omp_target_enter_data(device: c_int, clauses: *const OmpClauses, items: *const Argument, count: usize) {
        target_tasks::data(Construct::Enter, device, OmpClauses::read(clauses)?.1, list(items, count)?)
    }
    fn unibin_omp_target_exit_data(device: c_int, clauses: *const OmpClauses, items: *const Argument, count: usize) {
        target_tasks::data(Construct::Exit, device, OmpClauses::read(clauses)?.1, list(items, count)?)
    }
    fn unibin_omp_target_update(device: c_int, clauses: *const OmpClauses, items: *const Argument, count: usize) {
        target_tasks::data(Construct::Update, device, OmpClauses::read(clauses)?.1, list(items, count)?)
    }
    fn unibin_omp_target_copy(
        to_device: c_int,
        to: *const c_void,
        from_device: c_int,
        from: *const c_void,
        part: *const OmpRectangle,
        clauses: *const OmpClauses,
    ) {
        target_tasks::copy(copying([(to_device, to), (from_device, from)], &one(part)?.read()?)?, OmpClauses::read(clauses)?.1)
    }
    fn unibin_omp_taskwait_depend(depend: *const Depend, count: usize) {
        target_tasks::taskwait(list(depend, count)?)
    }

    fn unibin_acc_parallel(
        device: c_int,
        queue: c_int,
        kernel: *const Handle,
        clauses: *const AccClauses,
        arguments: *const Argument,
        count: usize,
    ) {
        queues::parallel(device, queue, kernel, AccClauses::read(clauses)?, list(arguments, count)?)
    }
    fn unibin_acc_data_begin(device: c_int, queue: c_int, items: *const Argument, count: usize) {
        queues::data(queues::BEGIN, device, queue, list(items, count)?)
    }
    fn unibin_acc_data_end(device: c_int, queue: c_int, items: *const Argument, count: usize) {
        queues::data(queues::END, device, queue, list(items, count)?)
    }
    fn unibin_acc_enter_data(device: c_int, queue: c_int, items: *const Argument, count: usize) {
        queues::data(queues::ENTER, device, queue, list(items, count)?)
    }
    fn unibin_acc_exit_data(device: c_int, queue: c_int, items: *const Argument, count: usize) {
        queues::data(queues::EXIT, device, queue, list(items, count)?)
    }
    fn unibin_acc_update(device: c_int, queue: c_int, items: *const Argument, count: usize) {
        queues::data(queues::UPDATE, device, queue, list(items, count)?)
    }
    fn unibin_acc_copy(
        device: c_int,
        queue: c_int,
        to_device: c_int,
        to: *const c_void,
        from_device: c_int,
        from: *const c_void,
        size: usize,
    ) {
        queues::copy(device, queue, &plain_copy([(to_device, to), (from_device, from)], size)?)
    }
    fn unibin_acc_attach_pointer(device: c_int, queue: c_int, slot: *const usize) {
        queues::attach(device, queue, one(slot)?)
    }
    fn unibin_acc_detach_pointer(device: c_int, queue: c_int, slot: *const usize, finalize: c_int) {
        queues::detach(device, queue, one(slot)?, finalize != 0)
    }
    fn unibin_acc_wait_queues(device: c_int, queue: c_int, queues: *const c_int, count: usize) {
        queues::wait(device, some_or_all(queues, count)?, queue)
    }
    fn unibin_acc_test_queues(device: c_int, queues: *const c_int, count: usize, idle: *mut c_int) {
        give(idle, || queues::test(device, some_or_all(queues, count)?).map(c_int::from))
    }
    fn unibin_acc_wait_any_queue(device: c_int, queues: *const c_int, count: usize, index: *mut c_int) {
        give(index, || Ok(queues::wait_any(device, list(queues, count)?)?.map_or(-1, |place| place as c_int)))
    }
    fn unibin_acc_get_default_queue(queue: *mut c_int) {
        give(queue, || Ok(queues::default_queue()))
    }
    fn unibin_acc_set_default_async(queue: c_int) {
        queues::set_default_queue(queue)
    }

    fn unibin_llvm_register(tables: *const Tables) {
        llvm::register(one(tables)?)
    }
    fn unibin_llvm_unregister(tables: *const Tables) {
        llvm::unregister(one(tables)?);
        Ok(())
    }
    fn unibin_llvm_count_devices(count: *mut c_int) {
        give(count, || Ok(llvm::runtime()?.count() as c_int))
    }
    fn unibin_llvm_set_default_device(number: c_int) {
        llvm::note_default(number);
        Ok(())
    }
    fn unibin_llvm_get_default_device(variable: c_int, number: *mut c_int) {
        give(number, || llvm::default_number(variable))
    }
    fn unibin_llvm_find_device(number: c_int, device: *mut c_int) {
        give(device, || llvm::routine_device(number))
    }
    fn unibin_llvm_target(site: *const Site, region: usize, teams: c_int, arguments: *const Arguments, ran: *mut c_int) {
        give(ran, || llvm::target(one(site)?, region, teams, one(arguments)?).map(c_int::from))
    }
    fn unibin_llvm_data(site: *const Site, construct: c_int, clauses: *const Clauses) {
        llvm::data(one(site)?, Construct::ALL[construct as usize], one(clauses)?)
    }
    fn unibin_llvm_push_component(list: *mut Components, component: *const Component) {
        (*list).push(*one(component)?);
        Ok(())
    }
    fn unibin_llvm_count_components(list: *const Components, count: *mut i64) {
        give(count, || Ok(one(list)?.len() as i64))
    }
    fn unibin_llvm_shares_memory(device: c_int, shares: *mut c_int) {
        give(shares, || Ok(on(device)?.details().shares_memory.into()))
    }

    fn unibin_note_program(handle: *mut c_void) {
        shutdown::note_program(handle);
        Ok(())
    }
    fn unibin_allocate_pinned(device: c_int, size: usize, pointer: *mut Address) {
        give(pointer, || allocate(device, MemoryKind::Pinned, size))
    }
    fn unibin_allocate_managed(device: c_int, size: usize, pointer: *mut Address) {
        give(pointer, || allocate(device, MemoryKind::Managed, size))
    }
    fn unibin_get_native_device(device: c_int, native: *mut NativeDevice) {
        give(native, || {
            let device = on(device)?;
            if !device.is_gpu() {
                return Err(error!(Argument, "{device} is not a GPU, so no vendor's library has a name for it"));
            }
            let Handles { context, device } = device.current().map_err(|error| error.within(device))?.handles();
            Ok(NativeDevice { context, device, reserved: [0; 2] })
        })
    }
    fn unibin_check_parameters(kernel: *const Handle, sizes: *const usize, count: usize) {
        native::check_parameters(kernel, list(sizes, count)?)
    }
    fn unibin_acc_get_stream(device: c_int, queue: c_int, stream: *mut Stream) {
        give(stream, || queues::stream(device, queue))
    }
    fn unibin_trim_pool(device: c_int) {
        on(device).and_then(|device| device.empty_pool().map_err(|error| error.within(device)))
    }

    fn unibin_llvm_acc_start(directive: *mut Directive) {
        (*directive).start()
    }
    fn unibin_llvm_acc_data(directive: *const Directive, construct: c_int) {
        one(directive)?.move_data(Construct::ALL[construct as usize])
    }
    fn unibin_llvm_acc_region(
        directive: *const Directive,
        caller: usize,
        region: usize,
        teams: c_int,
        arguments: *const Arguments,
    ) {
        one(directive)?.run_region(caller, region, teams, one(arguments)?)
    }
    fn unibin_llvm_is_in_place(device: c_int, is_in_place: *mut c_int) {
        give(is_in_place, || on(device).map(|device| (device.works_in_place() || device.kind() == DeviceType::Host).into()))
    }
    fn unibin_llvm_follow(device: c_int, host: usize, pointer: *mut Address) {
        give(pointer, || Ok(on(device)?.follow(host).unwrap_or(0)))
    }
    fn unibin_llvm_get_free_memory(device: c_int, bytes: *mut usize) {
        give(bytes, || on(device)?.free_memory())
    }
}
