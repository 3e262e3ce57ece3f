//! Putting a copy on a stream. A GPU's driver blocks on host memory that is not pinned, so that goes through staging.
//!
//! - A synchronous submission stages what is small. It fills the staging at once, and empties it after its wait.
//! - A queue stages everything. Earlier work may be writing the source, so callbacks fill and empty the staging in
//!   stream order, and one buffer serves every copy.

use super::stream::OwnedStream;
use crate::backend::{Address, Current, Direction, Handles, Stream, Transfer};
use crate::error::Result;
use crate::log::log;
use crate::memory::Staging;
use crate::profile::{Activity, Label};
use crate::table::Write;

/// The largest copy that a synchronous submission stages, and the most that it stages in all.
const SMALL: usize = 64 << 10;
const MOST_STAGED: usize = 256 << 10;

/// A copy from the host's memory to the host's.
#[derive(Clone, Copy)]
pub struct HostCopy {
    to: Address,
    from: Address,
    size: usize,
}

impl HostCopy {
    /// # Safety
    /// Both ranges are valid.
    pub unsafe fn make(self) {
        // SAFETY: passed on to the caller.
        unsafe { std::ptr::copy(self.from as *const u8, self.to as *mut u8, self.size) }
    }
}

/// The two legs of a transfer that goes through the staging at `stage`.
fn legs(Transfer { direction, to, from, size }: Transfer, stage: Address) -> (HostCopy, Transfer) {
    match direction {
        Direction::ToDevice => (HostCopy { to: stage, from, size }, Transfer { direction, to, from: stage, size }),
        _ => (HostCopy { to, from: stage, size }, Transfer { direction, to: stage, from, size }),
    }
}

impl OwnedStream {
    /// # Safety
    /// Both ranges are valid until the stream has been waited for.
    pub unsafe fn copy(
        &mut self,
        device: &Current,
        transfer: Transfer,
        peers: Option<[Handles; 2]>,
        label: Option<&Label>,
    ) -> Result {
        let Transfer { direction, to, from, size } = transfer;
        log!(Debug, "{}: copy {size} bytes from {from:#x} to {to:#x} ({direction:?})", self.device);
        // The staging is filled at once, so an earlier result must have reached the host by then.
        if direction == Direction::ToDevice && self.is_copying_back {
            self.wait(device, None)?;
        }
        self.is_copying_back |= direction == Direction::ToHost && self.device.is_gpu() && !self.timeline.is_queue;
        let host = if direction == Direction::ToDevice { from } else { to };
        let may_block =
            self.device.is_gpu() && direction != Direction::WithinDevice && !self.device.has_made_visible(host);
        // SAFETY: passed on to the caller.
        self.command(device, label.map(|label| (label, Activity::Copy(direction, size))), |own, stream| unsafe {
            let is_staged = match (may_block, own.timeline.is_queue) {
                (true, false) if size <= SMALL => own.stage_now(device, stream, transfer)?,
                (true, true) if !device.is_pinned(host) => own.stage_in_order(device, stream, transfer)?,
                _ => false,
            };
            if is_staged { Ok(()) } else { device.copy(stream, transfer, peers) }
        })
    }

    /// # Safety
    /// The destination is valid until the stream has been waited for.
    pub unsafe fn write(&mut self, device: &Current, Write { to, words }: &Write) -> Result {
        let (stream, size) = (self.handle(device)?, size_of_val(&words[..]));
        let transfer = Transfer { direction: Direction::ToDevice, to: *to, from: words.as_ptr() as Address, size };
        // SAFETY: the caller vouches for the destination. The words are read before this returns, or else a copy of
        // them is, and the staging has the room that was asked for.
        unsafe {
            if self.timeline.is_queue
                && let Some(stage) = self.staging.buffer(device, size)
            {
                let words = words.clone();
                device.call_back(
                    stream,
                    Box::new(move |_| HostCopy { to: stage, from: words.as_ptr() as Address, size }.make()),
                )?;
                return device.copy(stream, legs(transfer, stage).1, None);
            }
            if self.device.is_gpu() && !self.timeline.is_queue && self.stage_now(device, stream, transfer)? {
                return Ok(());
            }
            let copied = device.copy(stream, transfer, None);
            copied.and(self.wait(device, None))
        }
    }

    /// Gives `false` if there is no room.
    unsafe fn stage_now(&mut self, device: &Current, stream: Stream, transfer: Transfer) -> Result<bool> {
        let buffer =
            (self.staged_bytes + transfer.size <= MOST_STAGED).then(|| self.staging.buffer(device, MOST_STAGED));
        let Some(buffer) = buffer.flatten() else { return Ok(false) };
        let (on_host, on_device) = legs(transfer, buffer + self.staged_bytes as Address);
        self.staged_bytes += transfer.size.next_multiple_of(64);
        // SAFETY: the caller vouches for the transfer, and this part of the staging is its own until the wait.
        unsafe {
            if transfer.direction == Direction::ToDevice {
                on_host.make();
            }
            device.copy(stream, on_device, None)?;
        }
        self.results.extend((transfer.direction == Direction::ToHost).then_some(on_host));
        Ok(true)
    }

    /// Gives `false` if there is no staging.
    unsafe fn stage_in_order(&mut self, device: &Current, stream: Stream, whole: Transfer) -> Result<bool> {
        let Some(stage) = self.staging.buffer(device, whole.size.min(Staging::SIZE)) else { return Ok(false) };
        for done in (0..whole.size).step_by(Staging::SIZE) {
            let (to, from) = (whole.to + done as Address, whole.from + done as Address);
            let (on_host, on_device) =
                legs(Transfer { to, from, size: Staging::SIZE.min(whole.size - done), ..whole }, stage);
            // SAFETY: the caller vouches for the transfer, and the stream's order gives each piece the staging in turn.
            unsafe {
                let host_leg = || {
                    device.call_back(
                        stream,
                        Box::new(move |is_well| {
                            if is_well {
                                on_host.make()
                            }
                        }),
                    )
                };
                let device_leg = || device.copy(stream, on_device, None);
                match whole.direction {
                    Direction::ToDevice => host_leg().and_then(|()| device_leg()),
                    _ => device_leg().and_then(|()| host_leg()),
                }?;
            }
        }
        Ok(true)
    }
}
