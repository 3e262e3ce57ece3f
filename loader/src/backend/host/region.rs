//! Calling a target region of a host image, whose number of parameters only its caller knows.

use unibin_format::x86::REGISTER_ARGUMENTS;

use crate::error::{Result, error};

const FEW: usize = 26;
const MOST: usize = 4096 - REGISTER_ARGUMENTS;

#[repr(C)]
struct Stacked<const N: usize>([u64; N]);

/// # Safety
/// The function takes these words.
#[inline]
pub unsafe fn call(function: usize, words: &[u64]) -> Result {
    // SAFETY: passed on to the caller; each arm has room for all the words.
    unsafe {
        match words.len().saturating_sub(REGISTER_ARGUMENTS) {
            0 => call_with::<2>(function, words),
            1..=FEW => call_with::<FEW>(function, words),
            stacked if stacked <= MOST => call_with::<MOST>(function, words),
            _ => return Err(error!(Argument, "it uses {} variables, and the limit is 4095", words.len() - 1)),
        }
    }
    Ok(())
}

#[inline(never)]
unsafe fn call_with<const N: usize>(function: usize, words: &[u64]) {
    let (first, rest) = words.split_at(words.len().min(REGISTER_ARGUMENTS));
    let (mut registers, mut stacked) = ([0; REGISTER_ARGUMENTS], Stacked([0; N]));
    registers[..first.len()].copy_from_slice(first);
    stacked.0[..rest.len()].copy_from_slice(rest);
    let [a, b, c, d, e, f] = registers;
    // SAFETY: each word is where the function looks for it, and it ignores the others; see `REGISTER_ARGUMENTS`.
    unsafe {
        let function: unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, Stacked<N>) = std::mem::transmute(function);
        function(a, b, c, d, e, f, stacked);
    }
}
