//! A grid of blocks: the order in which warps run, and what makes them wait for each other.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::WARP;
use super::access::{Shared, Spaces};
use super::group::{Frame, Group, Running};
use super::program::{Function, Instruction, Module, Operand, Operation, Warp as Exchange, parts};
use super::rows::Row;
use super::services::Heap;
use crate::memory::Storage;
use crate::{Fault, GARBAGE, Launch, RESIDENT_TEAMS, Result, lanes, point};

/// One turn in this many goes to some lanes of a group alone, or to a group that is ahead.
const TURNS_PER_SURPRISE: u32 = 32;
/// In lockstep, only so that a lane which spins cannot starve the one that it waits for.
const TURNS_PER_RELIEF: u32 = 4096;

/// By device.
static HEAPS: Mutex<BTreeMap<u32, Heap>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Warp<'a> {
    groups: Vec<Group<'a>>,
    rows: Vec<Row>,
    local: [Vec<u8>; WARP],
}

#[derive(Default)]
struct Block<'a> {
    id: [u32; 3],
    warps: Vec<Warp<'a>>,
    shared: Shared,
}

pub fn run(module: &Module, launch: &Launch<'_>) -> Result<u64> {
    let (entry, settings) = (&module.kernels[launch.kernel], &launch.settings);
    entry.arguments.write(0, launch.arguments);
    let mut heaps = HEAPS.lock().expect("a panic ends the process");
    let heap = heaps.entry(settings.device).or_default();
    let own = module.globals.values().chain(heap.blocks.values()).chain([&entry.arguments]);
    let (mut global, mut random) = (launch.memory(own.map(Storage::range)), fastrand::Rng::with_seed(settings.seed));
    let mut blocks = Vec::from_iter((0..RESIDENT_TEAMS).map(|_| Block::default()));
    let (mut ready, mut instructions) = (Vec::new(), 0);
    for ids in launch.teams(&mut random).chunks(RESIDENT_TEAMS) {
        for (which, (block, &id)) in blocks.iter_mut().zip(ids).enumerate() {
            block.start(id, module, entry.function, launch);
            ready.extend((0..block.warps.len()).map(|index| (which, index)));
        }
        while !ready.is_empty() {
            let turn = random.usize(..ready.len());
            let (which, index) = ready[turn];
            let Block { id, warps, shared } = &mut blocks[which];
            let Warp { groups, rows, local } = &mut warps[index];
            let (spaces, accesses) = (Spaces { module, global: &mut global, shared, local }, random.u32(1..8));
            let (block, first_thread) = (*id, index * WARP);
            let mut running =
                Running { spaces, rows, heap, settings, block, first_thread, accesses, instructions, culprit: None };
            let is_ready = take_turn(&mut running, module, groups, &mut random)?;
            instructions = running.instructions;
            if !is_ready {
                ready.swap_remove(turn);
                ready.extend(blocks[which].complete_barrier().into_iter().map(|index| (which, index)));
            }
        }
        for block in &blocks {
            let mut waiting =
                block.warps.iter().enumerate().filter_map(|(index, warp)| Some((index, warp.groups.first()?)));
            if let Some((index, group)) = waiting.next() {
                let thread = point(index * WARP + group.mask.trailing_zeros() as usize, settings.block);
                return Err(Fault::from("a barrier that cannot complete").at(place(
                    &module.functions,
                    block.id,
                    thread,
                    group,
                )));
            }
        }
    }
    Ok(instructions)
}

/// A thread, and the line of the instruction that it last started.
fn place(functions: &[Function], block: [u32; 3], thread: [u32; 3], group: &Group<'_>) -> String {
    let line = functions[group.frame.function].code[group.frame.next.saturating_sub(1)].line;
    format!("block {block:?} thread {thread:?}, PTX line {line}")
}

/// Runs a warp's groups, the hindmost first, so that they meet again. Gives whether any can go on afterwards.
fn take_turn<'a>(
    running: &mut Running<'_, '_>,
    module: &'a Module,
    groups: &mut Vec<Group<'a>>,
    random: &mut fastrand::Rng,
) -> Result<bool> {
    let mut is_surprise = random.u32(..if module.needs_lockstep { TURNS_PER_RELIEF } else { TURNS_PER_SURPRISE }) == 0;
    loop {
        if groups.len() > 1 {
            groups.sort_unstable_by(|a, b| {
                (a.waits_at.is_some().cmp(&b.waits_at.is_some())).then_with(|| a.progress().cmp(b.progress()))
            });
            groups.dedup_by(|other, kept| {
                let is_met = other.waits_at.is_none() == kept.waits_at.is_none()
                    && other.frame == kept.frame
                    && other.callers == kept.callers;
                kept.mask |= if is_met { other.mask } else { 0 };
                is_met
            });
        }
        let ready = groups.partition_point(|group| group.waits_at.is_none());
        if ready == 0 || running.accesses == 0 {
            return Ok(ready > 0);
        }
        let (mut chosen, mut meeting) = (0, None);
        if std::mem::take(&mut is_surprise) {
            chosen = random.usize(..ready);
            let some = groups[chosen].mask & random.u32(..);
            if some != 0 && some != groups[chosen].mask && !module.needs_lockstep {
                let left_behind = groups[chosen].split(some);
                groups.push(left_behind);
            }
        } else if ready > 1 {
            let is_beside = groups[0].callers == groups[1].callers && groups[1].frame.next > groups[0].frame.next;
            meeting = Some(if is_beside { groups[1].frame.next } else { usize::MAX });
        }
        let group = &mut groups[chosen];
        let parted = running.run(&module.functions, group, meeting).map_err(|fault| {
            let lane = running.culprit.unwrap_or(group.mask.trailing_zeros() as usize);
            let thread = point(running.first_thread + lane, running.settings.block);
            fault.at(place(&module.functions, running.block, thread, group))
        })?;
        let has_stopped = group.mask == 0 || group.waits_at.is_some();
        groups.extend(parted);
        if has_stopped {
            groups.retain(|group| group.mask != 0);
            exchange(running, groups);
        }
    }
}

impl<'a> Block<'a> {
    /// Its storage is that of a block that has ended.
    fn start(&mut self, id: [u32; 3], module: &Module, kernel: usize, launch: &Launch<'_>) {
        let refill = |bytes: &mut Vec<u8>, size| {
            bytes.clear();
            bytes.resize(size, GARBAGE);
        };
        self.id = id;
        refill(&mut self.shared.variables, module.shared_end() as usize);
        refill(&mut self.shared.dynamic, launch.settings.shared_bytes as usize);
        self.warps.resize_with(launch.threads().div_ceil(WARP), Warp::default);
        let (function, frame) =
            (&module.functions[kernel], Frame { function: kernel, next: 0, registers: 0, local: 0 });
        for (index, warp) in self.warps.iter_mut().enumerate() {
            let mask = u32::MAX >> ((index + 1) * WARP).saturating_sub(launch.threads());
            warp.groups.push(Group { mask, frame, callers: Vec::new(), waits_at: None });
            warp.rows.resize(warp.rows.len().max(function.registers), [u64::from_le_bytes([GARBAGE; 8]); WARP]);
            warp.local.iter_mut().for_each(|local| refill(local, function.frame_size));
        }
    }

    /// The warps that a barrier lets go, now that one more has stopped.
    fn complete_barrier(&mut self) -> Vec<usize> {
        let live = self.warps.iter().filter(|warp| !warp.groups.is_empty()).count();
        let arrivals: Vec<_> =
            self.warps.iter().enumerate().filter_map(|(index, warp)| Some((index, warp.arrival()?))).collect();
        for &(_, arrival) in &arrivals {
            let here = || arrivals.iter().filter(|(_, other)| *other == arrival).map(|&(index, _)| index);
            // A barrier for the whole block does not wait for threads that have ended. One with a count may.
            if arrival
                .threads
                .map_or(here().count() == live, |threads| threads % WARP == 0 && here().count() * WARP >= threads)
            {
                here().for_each(|index| self.warps[index].groups.iter_mut().for_each(|group| group.waits_at = None));
                return here().collect();
            }
        }
        Vec::new()
    }
}

/// Which barrier some threads wait at.
#[derive(Clone, Copy, PartialEq)]
struct Arrival {
    id: usize,
    threads: Option<usize>,
    /// If it is aligned, every thread must come to the very same instruction.
    instruction: Option<*const Instruction>,
}

impl Warp<'_> {
    /// The barrier that all its threads wait at, if there is one.
    fn arrival(&self) -> Option<Arrival> {
        let of = |group: &Group<'_>| {
            let instruction = group.waits_at?;
            let Operation::Barrier { aligned } = instruction.operation else { return None };
            let value = |operand: &Operand| match *operand {
                Operand::Register(row) => {
                    self.rows[group.frame.registers + row][group.mask.trailing_zeros() as usize] as u32
                }
                Operand::Constant(value) => value as u32,
                _ => 0,
            } as usize;
            let (id, threads) = (value(&instruction.operands[0]), instruction.operands.get(1).map(value));
            Some(Arrival { id, threads, instruction: aligned.then_some(instruction as *const _) })
        };
        let first = of(self.groups.first()?)?;
        self.groups[1..].iter().all(|group| of(group) == Some(first)).then_some(first)
    }
}

/// What a lane brings to a warp instruction.
#[derive(Clone, Copy)]
struct Offer {
    kind: Exchange,
    members: u32,
    values: [u64; 3],
}

/// Carries out each warp instruction that all lanes in its mask have come to.
fn exchange<'a>(running: &mut Running<'_, '_>, groups: &mut Vec<Group<'a>>) {
    let kind_of = |group: &Group<'a>| {
        if let Operation::Warp(kind) = group.waits_at?.operation { Some((kind, group.waits_at?)) } else { None }
    };
    if !groups.iter().any(|group| kind_of(group).is_some()) {
        return;
    }
    let (live, mut offers) = (groups.iter().fold(0, |live, group| live | group.mask), [None; WARP]);
    for (group, (kind, instruction)) in groups.iter().filter_map(|group| Some((group, kind_of(group)?))) {
        let (members, others) = instruction.operands.split_last().expect("the mask is last");
        for lane in lanes(group.mask) {
            let read = |operand| running.read(operand, group.frame, lane);
            let values = [1, 2, 3].map(|index| others.get(index).map_or(0, read));
            offers[lane] = Some(Offer { kind, members: read(members) as u32 & live, values });
        }
    }
    let mut complete = 0;
    for (lane, own) in offers.iter().enumerate().filter_map(|(lane, offer)| Some((lane, (*offer)?))) {
        let agrees =
            |other: usize| offers[other].is_some_and(|offer| (offer.kind, offer.members) == (own.kind, own.members));
        if own.members.trailing_zeros() as usize == lane && lanes(own.members).all(agrees) {
            complete |= own.members;
        }
    }
    for index in 0..groups.len() {
        let group = &mut groups[index];
        let Some((kind, instruction)) = kind_of(group).filter(|_| group.mask & complete != 0) else { continue };
        for lane in lanes(group.mask & complete).filter(|_| kind != Exchange::Sync) {
            for (target, value) in parts(&instruction.operands[0]).iter().zip(outcome(&offers, lane)) {
                running.write(target, group.frame, lane, value);
            }
        }
        let waiting = (group.mask & !complete != 0).then(|| group.split(group.mask & !complete));
        group.waits_at = None;
        groups.extend(waiting);
    }
}

/// What a lane gets, and for a shuffle whether the lane that it asked for was in range.
fn outcome(offers: &[Option<Offer>; WARP], lane: usize) -> [u64; 2] {
    let Offer { kind, members, values: [_, b, c] } = offers[lane].expect("it waits");
    let value_of = |other: usize| offers[other].filter(|_| members >> other & 1 != 0).map(|offer| offer.values[0]);
    let votes = || lanes(members).map(|other| (value_of(other).unwrap_or(0) & 1) << other).sum::<u64>();
    let (b, c) = (b as usize & 31, c as usize);
    let segment = c >> 8 & 31;
    let bound = lane & segment | c & 31 & !segment;
    let asked = match kind {
        Exchange::Ballot | Exchange::Sync => return [votes(), 0],
        Exchange::All => return [(votes() == members.into()).into(), 0],
        Exchange::Any => return [(votes() != 0).into(), 0],
        Exchange::Up => lane.checked_sub(b).filter(|&asked| asked >= bound),
        Exchange::Down => Some(lane + b).filter(|&asked| asked <= bound),
        Exchange::Butterfly => Some(lane ^ b).filter(|&asked| asked <= bound),
        Exchange::Index => Some(lane & segment | b & !segment).filter(|&asked| asked <= bound),
    };
    [value_of(asked.unwrap_or(lane)).unwrap_or(u64::from_le_bytes([GARBAGE; 8])), asked.is_some().into()]
}
