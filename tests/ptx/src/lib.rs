//! Executes PTX for the simulated CUDA driver, by NVIDIA's PTX ISA manual. It is test support, and is never shipped.
//!
//! It knows the instructions that the tests meet; any other stops the load and is named. It is stricter than a GPU: a
//! stray or misaligned access and a barrier that cannot complete are errors, registers and shared and local memory
//! start as garbage, and threads take turns in a seeded random order. `tests/drivers/ptx.c` declares this interface.

mod arithmetic;
mod decode;
mod launch;
mod memory;
mod parse;
mod program;
mod thread;

use std::ffi::{CStr, CString, c_char};

use program::Module;

/// A message that the caller never frees: each one ends a test.
fn leak(message: String) -> *const c_char {
    CString::new(message).unwrap_or_default().into_raw()
}

unsafe fn text<'a>(pointer: *const c_char) -> &'a str {
    // SAFETY: every caller is given C strings.
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ptx_load(source: *const c_char, module: &mut *mut Module) -> *const c_char {
    // SAFETY: it is a C string.
    let parsed = parse::parse(unsafe { text(source) });
    parsed.map(|parsed| *module = Box::into_raw(Box::new(parsed))).map_or_else(leak, |()| std::ptr::null())
}

#[unsafe(no_mangle)]
extern "C" fn ptx_unload(_module: Box<Module>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn ptx_global(module: &Module, name: *const c_char, size: &mut usize) -> u64 {
    // SAFETY: it is a C string.
    let global = module.globals.iter().find(|global| global.name == unsafe { text(name) });
    global.inspect(|global| *size = global.size).map_or(0, |global| global.address())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ptx_parameters(module: &Module, name: *const c_char, layout: *mut [u32; 2]) -> i32 {
    // SAFETY: the name is a C string, and there is room for a pair for each parameter.
    unsafe {
        let Some(kernel) = module.kernel(text(name)) else { return -1 };
        for (index, slot) in kernel.parameters.iter().enumerate() {
            layout.add(index).write([slot.size as u32, slot.alignment as u32]);
        }
        kernel.parameters.len() as i32
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ptx_launch(
    module: &Module,
    name: *const c_char,
    shape: &[u32; 7],
    arguments: *const u8,
    allocations: *const [u64; 2],
    count: usize,
    seed: u64,
) -> *const c_char {
    // SAFETY: the driver has found the kernel, laid out its arguments, and listed `count` accessible ranges.
    let result = unsafe {
        let kernel = module.kernel(text(name)).expect("the driver has looked it up");
        let size = kernel.parameters.last().map_or(0, |last| last.offset + last.size);
        let (arguments, allocations) =
            (std::slice::from_raw_parts(arguments, size), std::slice::from_raw_parts(allocations, count));
        launch::run(module, kernel, shape, arguments, allocations, seed)
    };
    result.map_or_else(leak, |()| std::ptr::null())
}
