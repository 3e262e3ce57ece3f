//! A grid of blocks: the order in which threads run, and what makes them wait for each other.

use crate::memory::{GARBAGE, Ranges};
use crate::program::{Function, Instruction, Module, Operation, Warp};
use crate::thread::{Context, State, Thread};

/// Several blocks run at once, so that races between them show too.
const RESIDENT_BLOCKS: usize = 3;
const WARP: usize = 32;

struct Block<'a> {
    threads: Vec<Thread<'a>>,
    shared: Vec<u8>,
    /// How many threads wait at each barrier.
    arrived: [usize; 16],
    ended: usize,
}

/// `shape` is the grid, the block, and the bytes of dynamic shared memory. Each allocation is a start and a size.
pub fn run(
    module: &Module,
    kernel: &Function,
    shape: &[u32; 7],
    arguments: &[u8],
    allocations: &[[u64; 2]],
    seed: u64,
) -> Result<(), String> {
    let globals = module.globals.iter().map(|global| [global.address(), global.size as u64]);
    let global = allocations.iter().copied().chain(globals).map(|[start, size]| start..start + size).collect();
    let dynamic = module.shared_end()..module.shared_end() + u64::from(shape[6]);
    let shared = module.shared.iter().cloned().chain([dynamic.clone()]).collect();
    let context = Context { module, ranges: Ranges { global, shared, heap: Default::default() } };
    let (grid, size) = ([shape[0], shape[1], shape[2]], [shape[3], shape[4], shape[5]]);
    let points =
        |[x, y, z]: [u32; 3]| (0..z).flat_map(move |z| (0..y).flat_map(move |y| (0..x).map(move |x| [x, y, z])));
    let start = |&id: &[u32; 3]| Block {
        threads: points(size)
            .enumerate()
            .map(|(index, own)| Thread::new(kernel, arguments, [own, size, id, grid], index % WARP))
            .collect(),
        shared: vec![GARBAGE; dynamic.end as usize],
        arrived: [0; 16],
        ended: 0,
    };
    let (mut random, mut ids) = (fastrand::Rng::with_seed(seed), Vec::from_iter(points(grid)));
    random.shuffle(&mut ids);
    let mut each =
        ids.chunks(RESIDENT_BLOCKS).map(|ids| run_blocks(ids.iter().map(start).collect(), &context, &mut random));
    each.try_for_each(|result| result.map_err(|fault| format!("kernel `{}`, {fault}", kernel.name)))
}

fn run_blocks<'a>(mut blocks: Vec<Block<'a>>, context: &Context<'a>, random: &mut fastrand::Rng) -> Result<(), String> {
    let mut ready: Vec<_> =
        (0..blocks.len()).flat_map(|block| (0..blocks[0].threads.len()).map(move |index| (block, index))).collect();
    while !ready.is_empty() {
        let turn = random.usize(..ready.len());
        let (which, index) = ready[turn];
        let block = &mut blocks[which];
        let thread = &mut block.threads[index];
        thread
            .run(random.u32(1..8), context, &mut block.shared)
            .map_err(|fault| format!("{}: {fault}", thread.describe()))?;
        if !matches!(thread.state, State::Ready) {
            ready.swap_remove(turn);
            for index in block.released_by(index, context) {
                block.threads[index].state = State::Ready;
                ready.push((which, index));
            }
        }
    }
    let stuck = blocks.iter().flat_map(|block| &block.threads).find(|thread| matches!(thread.state, State::Waiting(_)));
    stuck.map_or(Ok(()), |thread| Err(format!("{}: a barrier that cannot complete", thread.describe())))
}

impl<'a> Block<'a> {
    fn waiting_at(&self, index: usize) -> Option<&'a Instruction> {
        if let State::Waiting(instruction) = self.threads[index].state { Some(instruction) } else { None }
    }

    /// The threads that may go on now that thread `index` has stopped.
    fn released_by(&mut self, index: usize, context: &Context<'_>) -> Vec<usize> {
        match self.waiting_at(index) {
            Some(instruction) if matches!(instruction.operation, Operation::Warp(_)) => self.try_warp(index, context),
            Some(instruction) => {
                self.arrived[self.threads[index].read(&instruction.operands[0], context) as usize] += 1;
                self.try_barrier(index, context)
            }
            None => {
                self.ended += 1;
                let is_last = self.arrived.iter().any(|&count| count > 0 && count + self.ended == self.threads.len());
                let waiter =
                    (0..self.threads.len()).filter(|_| is_last).find(|&other| self.waiting_at(other).is_some());
                waiter.map_or(Vec::new(), |waiter| self.try_barrier(waiter, context))
            }
        }
    }

    /// Completes the barrier that thread `index` waits at, if it can.
    fn try_barrier(&mut self, index: usize, context: &Context<'_>) -> Vec<usize> {
        let instruction = self.waiting_at(index).expect("it waits");
        let operand = |index: usize, at: &Instruction, which: usize| {
            at.operands.get(which).map(|o| self.threads[index].read(o, context) as u32 as usize)
        };
        let (id, aligned) =
            (operand(index, instruction, 0), instruction.operation == Operation::Barrier { aligned: true });
        // A GPU lets any barrier go without the threads that have ended. An aligned one may not count on that.
        let needed =
            operand(index, instruction, 1).unwrap_or(self.threads.len() - if aligned { 0 } else { self.ended });
        let counts_warps = operand(index, instruction, 1).is_none_or(|count| count.is_multiple_of(WARP));
        if self.arrived[id.unwrap_or(0)] < needed || !counts_warps {
            return Vec::new();
        }
        let is_here = |other: usize, at: &Instruction| {
            if aligned {
                std::ptr::eq(at, instruction)
            } else {
                at.operation == instruction.operation && operand(other, at, 0) == id
            }
        };
        let here: Vec<_> = (0..self.threads.len())
            .filter(|&other| self.waiting_at(other).is_some_and(|at| is_here(other, at)))
            .collect();
        if here.len() < needed {
            return Vec::new();
        }
        self.arrived[id.unwrap_or(0)] -= here.len();
        here
    }

    /// Carries out the warp instruction that thread `index` waits at, once every lane in its mask has come to one like it.
    fn try_warp(&mut self, index: usize, context: &Context<'_>) -> Vec<usize> {
        let (first, instruction) = (index / WARP * WARP, self.waiting_at(index).expect("it waits"));
        let Operation::Warp(kind) = instruction.operation else { unreachable!("the caller has checked") };
        let mask = self.threads[index].read(instruction.operands.last().expect("the mask is last"), context);
        let members: Vec<_> =
            (first..self.threads.len().min(first + WARP)).filter(|other| mask >> (other - first) & 1 != 0).collect();
        let mask_of = |other: usize, at: &Instruction| {
            at.operands.last().map(|mask| self.threads[other].read(mask, context) as u32)
        };
        let agrees = |other: usize, at: &Instruction| {
            at.operation == instruction.operation && mask_of(other, at) == Some(mask as u32)
        };
        if !members.iter().all(|&other| self.waiting_at(other).is_some_and(|at| agrees(other, at))) {
            return Vec::new();
        }
        let source = |other: usize, which: usize| {
            self.threads[other].read(&self.waiting_at(other).expect("it waits").operands[which], context)
        };
        let votes = || members.iter().filter(|&&other| source(other, 1) & 1 != 0);
        let result = |&own: &usize| match kind {
            Warp::Ballot => votes().map(|other| 1 << (other - first)).sum(),
            Warp::All => u64::from(votes().count() == members.len()),
            Warp::Any => u64::from(votes().count() > 0),
            _ => match first + source_lane(kind, own - first, source(own, 2) as usize, source(own, 3) as usize) {
                other if members.contains(&other) => source(other, 1),
                _ => u64::from_le_bytes([GARBAGE; 8]),
            },
        };
        let results: Vec<_> = members.iter().filter(|_| kind != Warp::Sync).map(result).collect();
        for (&member, value) in members.iter().zip(results) {
            let target = &self.waiting_at(member).expect("it waits").operands[0];
            self.threads[member].write(target, value);
        }
        members
    }
}

/// The lane that a shuffle reads: its own, if the one that it asks for is out of range.
fn source_lane(kind: Warp, lane: usize, b: usize, c: usize) -> usize {
    let (b, segment) = (b & 31, c >> 8 & 31);
    let bound = lane & segment | c & 31 & !segment;
    let asked = match kind {
        Warp::Up => return lane.checked_sub(b).filter(|&asked| asked >= bound).unwrap_or(lane),
        Warp::Down => lane + b,
        Warp::Butterfly => lane ^ b,
        _ => lane & segment | b & !segment,
    };
    if asked <= bound { asked } else { lane }
}
