//! The state spaces, and the check on every access.

use std::cell::RefCell;
use std::ops::Range;

use crate::program::Space;

pub const GARBAGE: u8 = 0xa5;

/// Where shared and local memory appear among generic addresses.
pub fn window(space: Space) -> u64 {
    match space {
        Space::Shared => 0xa000_0000_0000_0000,
        Space::Local => 0xb000_0000_0000_0000,
        Space::Global | Space::Generic => 0,
    }
}

/// What a kernel may touch, apart from its threads' local memory.
pub struct Ranges {
    /// The device's allocations and the module's globals. They are addresses of this process.
    pub global: Vec<Range<u64>>,
    pub shared: Vec<Range<u64>>,
    /// What the kernel has from `malloc`, which here lasts only until the launch ends.
    pub heap: RefCell<Vec<(Vec<u128>, Range<u64>)>>,
}

impl Ranges {
    /// The functions that the driver provides. Each takes one word and may give one.
    pub fn provided(&self, name: &str, argument: u64) -> Result<u64, String> {
        let mut heap = self.heap.borrow_mut();
        match name {
            "malloc" => {
                let mut storage = vec![u128::from_le_bytes([GARBAGE; 16]); argument as usize / 16 + 1];
                let start = storage.as_mut_ptr() as u64;
                heap.push((storage, start..start + argument));
                Ok(start)
            }
            "free" => {
                let place =
                    heap.iter().position(|block| block.1.start == argument).ok_or("freeing what is not allocated")?;
                Ok(heap.swap_remove(place).1.start)
            }
            _ => Err(format!("a call to `{name}`, which is not defined")),
        }
    }

    /// The bytes at `address`. Both memories are those of the thread that asks.
    #[inline]
    pub fn locate<'a>(
        &self,
        space: Space,
        address: u64,
        size: usize,
        shared: &'a mut [u8],
        local: &'a mut [u8],
    ) -> Result<&'a mut [u8], String> {
        let within = |inner| space == Space::Generic && address >> 60 == window(inner) >> 60;
        let (space, address) = [Space::Shared, Space::Local]
            .into_iter()
            .find(|&inner| within(inner))
            .map_or((space, address), |inner| (inner, address - window(inner)));
        let holds = |range: &Range<u64>| range.contains(&address) && size as u64 <= range.end - address;
        let start = address as usize;
        match space {
            _ if !start.is_multiple_of(size) => Err(format!("a misaligned access to {size} bytes at {address:#x}")),
            Space::Shared if self.shared.iter().any(holds) => Ok(&mut shared[start..start + size]),
            Space::Local if holds(&(0..local.len() as u64)) => Ok(&mut local[start..start + size]),

            Space::Global | Space::Generic
                if self.global.iter().any(holds) || self.heap.borrow().iter().any(|block| holds(&block.1)) =>
            {
                // SAFETY: the driver has made its ranges accessible, the heap is ours, and nothing else runs during a launch.
                Ok(unsafe { std::slice::from_raw_parts_mut(address as *mut u8, size) })
            }
            _ => {
                Err(format!("an access to {size} bytes at {address:#x}, outside every allocation of {space:?} memory"))
            }
        }
    }
}
