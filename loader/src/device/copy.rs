//! Copies between any two devices, by address.

use super::Device;
use crate::backend::{Address, DeviceType, Direction, Transfer};
use crate::error::{Result, error};

/// How much of a copy between two devices passes through the host at a time.
const STAGE_SIZE: usize = 8 << 20;

/// A part of a row-major array, and where it lies in the destination and in the source. All counts are in elements.
pub struct Rectangle<'a> {
    pub element_size: usize,
    pub volume: &'a [usize],
    pub offsets: [&'a [usize]; 2],
    pub dimensions: [&'a [usize]; 2],
}

impl Rectangle<'_> {
    /// The byte offsets of each contiguous run, and the length of one.
    fn runs(&self) -> Option<(Vec<[usize; 2]>, usize)> {
        let mut starts = vec![[0usize; 2]];
        for (axis, &count) in self.volume.iter().enumerate() {
            let [offsets, sizes] = [self.offsets, self.dimensions].map(|sides| sides.map(|side| side[axis]));
            if (0..2).any(|side| offsets[side].checked_add(count).is_none_or(|end| end > sizes[side])) {
                return None;
            }
            let steps = if axis + 1 == self.volume.len() { 1 } else { count };
            let advance = |start: [usize; 2], step| [0, 1].map(|side| start[side] * sizes[side] + offsets[side] + step);
            starts = starts.iter().flat_map(|&start| (0..steps).map(move |step| advance(start, step))).collect();
        }
        let in_bytes = starts.into_iter().map(|start| start.map(|elements| elements * self.element_size));
        Some((in_bytes.collect(), self.volume.last()? * self.element_size))
    }

    fn fits_in_memory(&self) -> bool {
        self.dimensions
            .iter()
            .all(|side| side.iter().try_fold(self.element_size, |n, &size| n.checked_mul(size)).is_some())
    }
}

/// A copy that is ready to be made.
pub struct Copying {
    devices: [&'static Device; 2],
    /// The destination and the source of each run.
    runs: Vec<[Address; 2]>,
    size: usize,
}

impl Copying {
    /// Each end is a device and an address on it; the destination is first.
    pub fn new(ends: [(&'static Device, Address); 2], part: &Rectangle<'_>) -> Result<Self> {
        let (runs, size) = Some(part)
            .filter(|part| part.fits_in_memory())
            .and_then(Rectangle::runs)
            .ok_or_else(|| error!(Argument, "the part to copy does not lie within the dimensions given"))?;
        if size > 0 && !runs.is_empty() && ends.iter().any(|end| end.1 == 0) {
            return Err(error!(Argument, "a null pointer is given to copy to or from"));
        }
        let runs = runs
            .iter()
            .filter(|_| size > 0)
            .map(|run| [0, 1].map(|side| ends[side].1.wrapping_add(run[side] as Address)));
        Ok(Self { devices: ends.map(|end| end.0), runs: runs.collect(), size })
    }

    /// # Safety
    /// Both ends are valid on their devices.
    pub unsafe fn run(&self) -> Result {
        let [destination, source] = self.devices;
        let (device, direction) = match (destination.kind(), source.kind()) {
            _ if destination.index == source.index => (source, Direction::WithinDevice),
            (DeviceType::Host, _) => (source, Direction::ToHost),
            (_, DeviceType::Host) => (destination, Direction::ToDevice),
            // SAFETY: passed on to the caller.
            _ => return unsafe { self.run_through_host() },
        };
        let transfers: Vec<_> =
            self.runs.iter().map(|&[to, from]| Transfer { direction, to, from, size: self.size }).collect();
        // SAFETY: passed on to the caller.
        unsafe { device.transfer(&transfers) }.map_err(|error| error.within(device))
    }

    unsafe fn run_through_host(&self) -> Result {
        let [destination, source] = self.devices;
        let mut stage = vec![0u8; self.size.min(STAGE_SIZE)];
        let host = stage.as_mut_ptr() as Address;
        for [to, from] in &self.runs {
            for done in (0..self.size).step_by(STAGE_SIZE) {
                let (size, done) = (stage.len().min(self.size - done), done as Address);
                let legs = [
                    (source, Direction::ToHost, host, from + done),
                    (destination, Direction::ToDevice, to + done, host),
                ];
                for (device, direction, to, from) in legs {
                    // SAFETY: the stage holds `size` bytes, and the caller vouches for the other end.
                    unsafe { device.transfer(&[Transfer { direction, to, from, size }]) }
                        .map_err(|e| e.within(device))?;
                }
            }
        }
        Ok(())
    }
}

#[test]
fn a_rectangle_is_cut_into_rows() {
    let mut part =
        Rectangle { element_size: 4, volume: &[2, 3], offsets: [&[1, 0], &[0, 2]], dimensions: [&[3, 3], &[2, 5]] };
    assert_eq!(part.runs(), Some((vec![[12, 8], [24, 28]], 12)));
    part.volume = &[3, 3];
    assert_eq!(part.runs(), None);
}
