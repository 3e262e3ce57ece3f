//! What HIP and the hardware set up before a wave's first instruction.

use super::WAVE;
use super::image::{Image, Kernel};
use super::wave::{EXEC, PRIVATE_WINDOW, SCRATCH_ADDRESS, SCRATCH_OFFSET, SHARED_WINDOW, State, Wave};
use crate::memory::{Range, Storage, number};
use crate::{Fault, GARBAGE, Launch, Result, point};

const SHARED_BYTES: usize = 64 << 10;
const GARBAGE_WORD: u32 = u32::from_le_bytes([GARBAGE; 4]);

/// A launch, as its kernel descriptor asks for it.
pub struct Dispatch {
    entry: u64,
    pub shared_bytes: usize,
    scratch_bytes: usize,
    registers: usize,
    first_accumulator: usize,
    /// The first scalar registers, which are the same for every wave.
    user_scalars: Vec<u32>,
    /// `compute_pgm_rsrc2`, which says what follows them.
    enabled: u32,
    /// Whether all of a thread's coordinates are in its first register.
    packs_coordinates: bool,
    /// Whether a wave is told where its scratch memory is, and does not find it by itself.
    has_scratch_offset: bool,
    /// The arguments, the dispatch packet and the queue.
    memory: [Storage; 3],
}

impl Dispatch {
    pub fn new(image: &Image, launch: &Launch<'_>) -> Result<Self> {
        let (is_cdna2, is_cdna3) = match image.processor.as_str() {
            "gfx90a" => (true, false),
            "gfx940" | "gfx941" | "gfx942" => (true, true),
            "gfx900" | "gfx902" | "gfx906" | "gfx90c" | "gfx9-generic" => (false, false),
            other => return Err(format!("code for {other} is loaded but not executed").into()),
        };
        let (kernel, settings, base) = (&image.kernels[launch.kernel], &launch.settings, image.storage.range());
        let address = base.start + image.symbols.get(&kernel.symbol).ok_or("it has no descriptor")?.0;
        let descriptor = launch.memory([base]).bytes(address, 64, &mut { Range::EMPTY })?.to_vec();
        let field = |offset: usize, size: usize| number(&descriptor[offset..offset + size]);
        let (resources, enabled, properties) = (field(48, 4), field(52, 4) as u32, field(56, 2));
        let has = |bit: u32| properties >> bit & 1 != 0;

        let shared_bytes = field(0, 4) as usize + settings.shared_bytes as usize;
        if shared_bytes > SHARED_BYTES {
            return Err(Fault::new(Fault::TRAP, format!("{shared_bytes} bytes of shared memory do not fit")));
        }
        let scratch_bytes = if has(11) { field(4, 4).max(settings.stack_bytes) } else { field(4, 4) } as usize;
        let memory = [arguments(kernel, launch)?, Storage::new(64, 64, 0), Storage::new(256, 64, 0)];
        let [arguments, packet, queue] = memory.each_ref().map(|storage| storage.range().start);
        for axis in 0..3 {
            memory[1].write(4 + 2 * axis, &(settings.block[axis] as u16).to_le_bytes());
            memory[1].write(12 + 4 * axis, &(settings.grid[axis] * settings.block[axis]).to_le_bytes());
        }
        memory[1].write(24, &[scratch_bytes as u32, shared_bytes as u32].map(u32::to_le_bytes).concat());

        // The scratch resource, then three addresses, the dispatch's number and the start of flat scratch memory.
        let pairs =
            [(0, SCRATCH_ADDRESS), (0, 0), (1, packet), (2, queue), (3, arguments), (4, 0), (5, SCRATCH_ADDRESS)];
        let pairs =
            pairs.into_iter().filter(|&(bit, _)| has(bit)).flat_map(|(_, pair)| [pair as u32, (pair >> 32) as u32]);
        let mut user_scalars: Vec<_> = pairs.chain(has(6).then_some(scratch_bytes as u32)).collect();
        if field(58, 2) != 0 {
            return Err("preloaded arguments are not supported".into());
        }
        user_scalars.resize((enabled >> 1 & 31) as usize, GARBAGE_WORD);
        Ok(Self {
            entry: address.wrapping_add(field(16, 8)),
            shared_bytes,
            scratch_bytes: scratch_bytes.next_multiple_of(4),
            registers: (resources as usize % 64 + 1) * if is_cdna2 { 8 } else { 4 },
            first_accumulator: (field(44, 4) as usize % 64 + 1) * 4,
            user_scalars,
            enabled,
            packs_coordinates: is_cdna2,
            has_scratch_offset: !is_cdna3 && enabled & 1 != 0,
            memory,
        })
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range> {
        self.memory.iter().map(Storage::range)
    }

    /// A wave with nothing in it, which `start` can use again and again.
    pub fn new_wave(&self) -> Wave {
        Wave {
            state: State::Ended,
            next: 0,
            scalars: [0; 128],
            condition: false,
            rows: vec![[0; WAVE]; self.registers],
            first_accumulator: self.first_accumulator,
            indexing: [0; 2],
            scratch: vec![GARBAGE; self.scratch_bytes * WAVE],
        }
    }

    /// Makes `wave` the one at `index` in the team at `team`.
    pub fn start(&self, wave: &mut Wave, team: [u32; 3], index: usize, launch: &Launch<'_>) {
        (wave.state, wave.next, wave.scalars) = (State::Ready, self.entry, [GARBAGE_WORD; 128]);
        wave.rows.fill([GARBAGE_WORD; WAVE]);
        let coordinates = (0..3).filter(|axis| self.enabled >> (7 + axis) & 1 != 0).map(|axis| team[axis]);
        let system = coordinates
            .chain((self.enabled >> 10 & 1 != 0).then_some(0))
            .chain(self.has_scratch_offset.then_some(SCRATCH_OFFSET));
        wave.scalars
            .iter_mut()
            .zip(self.user_scalars.iter().copied().chain(system))
            .for_each(|(register, value)| *register = value);
        let (threads, axes) = ((launch.threads() - index * WAVE).min(WAVE), 1 + (self.enabled >> 11 & 3) as usize);
        wave.set_pair(EXEC, u64::MAX >> (WAVE - threads));
        for lane in 0..threads {
            let place = point(index * WAVE + lane, launch.settings.block);
            if self.packs_coordinates {
                wave.rows[0][lane] = (0..axes).map(|axis| place[axis] << (10 * axis)).sum();
            } else {
                (0..axes).for_each(|axis| wave.rows[axis][lane] = place[axis]);
            }
        }
    }
}

/// The caller's arguments, and the hidden ones wherever the metadata asks for them.
fn arguments(kernel: &Kernel, launch: &Launch<'_>) -> Result<Storage> {
    let (storage, settings) =
        (Storage::new(kernel.argument_bytes.next_multiple_of(64) + 64, 64, GARBAGE), &launch.settings);
    storage.write(0, launch.arguments);
    for (argument, kind) in
        kernel.arguments.iter().filter_map(|argument| Some((argument, argument.kind.strip_prefix("hidden_")?)))
    {
        let (stem, axis) = kind
            .rsplit_once('_')
            .and_then(|(stem, axis)| Some((stem, ["x", "y", "z"].iter().position(|known| *known == axis)?)))
            .unwrap_or((kind, 0));
        let value: u64 = match stem {
            "block_count" => settings.grid[axis].into(),
            "group_size" => settings.block[axis].into(),
            "grid_dims" => 3,
            "dynamic_lds_size" => settings.shared_bytes.into(),
            "private_base" => PRIVATE_WINDOW >> 32,
            "shared_base" => SHARED_WINDOW >> 32,
            "remainder" | "global_offset" => 0,
            // Nothing serves these, so code that uses one faults.
            "none" | "hostcall_buffer" | "printf_buffer" | "heap_v1" | "multigrid_sync_arg" | "default_queue"
            | "completion_action" | "queue_ptr" => continue,
            _ => return Err(format!("the argument `{}` is not supported", argument.kind).into()),
        };
        storage.write(argument.offset as usize, &value.to_le_bytes()[..argument.size as usize]);
    }
    Ok(storage)
}
