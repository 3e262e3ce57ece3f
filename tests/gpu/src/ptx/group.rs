//! Some lanes of a warp that are at one instruction, running until they part, must wait, or end.

use super::WARP;
use super::access::{Spaces, window};
use super::program::{FUNCTIONS, Function, Instruction, Operand, Operation, Space, Special, Type, parts};
use super::rows::Row;
use super::services::Heap;
use crate::{Fault, GARBAGE, Result, Settings, lanes, point};

const DEEPEST_CALL: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame {
    pub next: usize,
    pub function: usize,
    /// Where its registers and its local memory start.
    pub registers: usize,
    pub local: usize,
}

#[derive(Clone)]
pub struct Group<'a> {
    /// Empty once they have ended.
    pub mask: u32,
    pub frame: Frame,
    pub callers: Vec<Frame>,
    /// A barrier or a warp instruction.
    pub waits_at: Option<&'a Instruction>,
}

impl<'a> Group<'a> {
    /// Takes `mask` out, as a group of its own.
    pub fn split(&mut self, mask: u32) -> Self {
        self.mask &= !mask;
        Self { mask, ..self.clone() }
    }

    /// Orders groups by how far they have come. A caller is part of the way through its call.
    pub fn progress(&self) -> impl Iterator<Item = usize> {
        self.callers.iter().map(|caller| 2 * caller.next - 1).chain([2 * self.frame.next])
    }
}

/// A warp, while it has its turn.
pub struct Running<'a, 'b> {
    pub spaces: Spaces<'a>,
    pub rows: &'a mut Vec<Row>,
    pub heap: &'a mut Heap,
    pub settings: &'b Settings,
    pub block: [u32; 3],
    pub first_thread: usize,
    /// How many more accesses that other threads could see it may make.
    pub accesses: u32,
    pub instructions: u64,
    /// The lane that a fault is in, if it is in one alone.
    pub culprit: Option<usize>,
}

impl Running<'_, '_> {
    /// Gives the lanes that have gone another way, if any. If `meeting` is given there are other groups, so this one
    /// stops there or beyond, and at a call or a return.
    pub fn run<'a>(
        &mut self,
        functions: &'a [Function],
        group: &mut Group<'a>,
        meeting: Option<usize>,
    ) -> Result<Option<Group<'a>>> {
        let (mut code, width) = (&functions[group.frame.function].code[..], u64::from(group.mask.count_ones()));
        while group.frame.next < meeting.unwrap_or(usize::MAX) {
            let (instruction, Frame { registers, local, .. }) = (&code[group.frame.next], group.frame);
            let mask = instruction.guard.map_or(group.mask, |(row, wanted)| {
                let set = truths(&self.rows[registers + row], group.mask);
                if wanted { set } else { group.mask & !set }
            });
            group.frame.next += 1;
            self.instructions += width;
            if let Some(action) = &instruction.action {
                action(&mut self.rows[registers..], mask);
                continue;
            }
            match instruction.operation {
                _ if mask == 0 => {}
                Operation::Load | Operation::Store | Operation::Atomic(_) => {
                    self.access(instruction, mask, registers, local)?;
                    self.accesses -= u32::from(!matches!(instruction.space, Space::Local | Space::Parameter));
                    if self.accesses == 0 {
                        break;
                    }
                }
                Operation::Gather
                | Operation::ToGeneric
                | Operation::FromGeneric
                | Operation::IsIn
                | Operation::ActiveMask => {
                    self.gather(instruction, mask, group.frame);
                }
                Operation::Fence => {}
                _ if mask != group.mask => {
                    let others = group.split(group.mask & !mask);
                    return self.steer(functions, instruction, group).map(|_| Some(others));
                }
                Operation::Branch => group.frame.next = self.read(&instruction.operands[0], group.frame, 0) as usize,
                _ => {
                    let others = self.steer(functions, instruction, group)?;
                    if others.is_some() || meeting.is_some() || group.mask == 0 || group.waits_at.is_some() {
                        return Ok(others);
                    }
                    code = &functions[group.frame.function].code;
                }
            }
        }
        Ok(None)
    }

    /// Carries out an instruction that changes where the group is. Gives the lanes that must do it again by themselves.
    fn steer<'a>(
        &mut self,
        functions: &'a [Function],
        instruction: &'a Instruction,
        group: &mut Group<'a>,
    ) -> Result<Option<Group<'a>>> {
        match instruction.operation {
            Operation::Branch => group.frame.next = self.read(&instruction.operands[0], group.frame, 0) as usize,
            Operation::Call => {
                let target = |lane| self.read(call_parts(instruction).1, group.frame, lane);
                let first = target(group.mask.trailing_zeros() as usize);
                let differing: u32 =
                    lanes(group.mask).filter(|&lane| target(lane) != first).map(|lane| 1 << lane).sum();
                let mut others = (differing != 0).then(|| group.split(differing));
                if others.is_some() && instruction.guard.is_some() {
                    return Err("a guarded call through pointers that differ is not supported".into());
                }
                others.iter_mut().for_each(|others| others.frame.next -= 1);
                return self
                    .call(functions, first.wrapping_sub(FUNCTIONS) as usize, instruction, group)
                    .map(|()| others);
            }
            Operation::Return if !group.callers.is_empty() => self.finish_call(functions, group),
            Operation::Return | Operation::Exit => group.mask = 0,
            Operation::Alloca => lanes(group.mask).for_each(|lane| {
                let start = self.spaces.local[lane].len().next_multiple_of(64);
                let size = self.read(&instruction.operands[1], group.frame, lane) as usize;
                self.spaces.local[lane].resize(start + size, GARBAGE);
                self.write(&instruction.operands[0], group.frame, lane, start as u64);
            }),
            Operation::Trap => return Err(Fault::new(Fault::TRAP, "a trap")),
            _ => group.waits_at = Some(instruction),
        }
        Ok(None)
    }

    #[inline]
    pub fn read(&self, operand: &Operand, frame: Frame, lane: usize) -> u64 {
        match *operand {
            Operand::Register(row) => self.rows[frame.registers + row][lane % WARP],
            Operand::Constant(value) => value,
            Operand::Frame(slot) => (frame.local + slot.offset) as u64,
            Operand::Special(special) => self.special(special, lane),
            _ => panic!("{operand:?} has no value"),
        }
    }

    #[inline]
    fn special(&self, special: Special, lane: usize) -> u64 {
        match special {
            Special::Thread(axis) => point(self.first_thread + lane, self.settings.block)[axis].into(),
            Special::BlockSize(axis) => self.settings.block[axis].into(),
            Special::Block(axis) => self.block[axis].into(),
            Special::GridSize(axis) => self.settings.grid[axis].into(),
            Special::Lane => lane as u64,
            Special::Warp => (self.first_thread / WARP) as u64,
            Special::LaneMask(outcomes) => {
                (0..WARP).map(|other| u64::from(outcomes >> (other.cmp(&lane) as i8 + 1) & 1) << other).sum()
            }
            Special::Clock => self.instructions,
            Special::DynamicSharedSize => self.settings.shared_bytes.into(),
        }
    }

    pub fn write(&mut self, operand: &Operand, frame: Frame, lane: usize, value: u64) {
        let Operand::Register(row) = operand else { panic!("{operand:?} cannot be written") };
        self.rows[frame.registers + row][lane % WARP] = value;
    }

    /// The instructions that make a value of something other than registers and constants.
    fn gather(&mut self, instruction: &Instruction, mask: u32, frame: Frame) {
        let (operands, window) = (&instruction.operands, window(instruction.space));
        match (instruction.operation, &operands[..]) {
            (Operation::Gather, &[Operand::Register(row), Operand::Special(Special::Thread(0))])
                if self.settings.block[1..] == [1, 1] =>
            {
                let row = &mut self.rows[frame.registers + row];
                return lanes(mask).for_each(|lane| row[lane % WARP] = (self.first_thread + lane) as u64);
            }
            (
                Operation::Gather,
                [
                    Operand::Register(row),
                    same @ (Operand::Frame(_)
                    | Operand::Special(Special::Block(_) | Special::BlockSize(_) | Special::GridSize(_))),
                ],
            ) if mask == !0 => {
                return self.rows[frame.registers + row] = [self.read(same, frame, 0); WARP];
            }
            _ => {}
        }
        for lane in lanes(mask) {
            let source = || self.read(&operands[1], frame, lane);
            let value = match instruction.operation {
                Operation::ToGeneric => source().wrapping_add(window),
                Operation::FromGeneric => source().wrapping_sub(window),
                Operation::IsIn => u64::from(source() >> 60 == window >> 60),
                Operation::ActiveMask => mask.into(),
                _ => {
                    self.repack(instruction, frame, lane);
                    continue;
                }
            };
            self.write(&operands[0], frame, lane, value);
        }
    }

    /// `mov` between a value and a list of its parts.
    fn repack(&mut self, instruction: &Instruction, frame: Frame, lane: usize) {
        let [to, from] = [0, 1].map(|side| parts(&instruction.operands[side]));
        let whole = instruction.how.types[0];
        let [to_part, from_part] = [to, from].map(|list| Type { bits: whole.bits / list.len() as u32, ..whole });
        let shifted = |(index, source)| from_part.widen(self.read(source, frame, lane)) << (index * from_part.bits);
        let value: i128 = (0..).zip(from).map(shifted).sum();
        for (index, target) in (0..).zip(to) {
            self.write(target, frame, lane, to_part.widen((value >> (index * to_part.bits)) as u64) as u64);
        }
    }

    /// Gives the lanes the registers and the local memory of a function that they enter.
    pub fn enter(&mut self, function: &Function, frame: Frame, mask: u32) {
        if self.rows.len() < frame.registers + function.registers {
            self.rows.resize(frame.registers + function.registers, [u64::from_le_bytes([GARBAGE; 8]); WARP]);
        }
        lanes(mask).for_each(|lane| self.spaces.local[lane % WARP].resize(frame.local + function.frame_size, GARBAGE));
    }

    fn call(
        &mut self,
        functions: &[Function],
        index: usize,
        instruction: &Instruction,
        group: &mut Group<'_>,
    ) -> Result {
        let function = functions
            .get(index)
            .ok_or(Fault::new(Fault::ILLEGAL_ADDRESS, "a call through a pointer that is no function's"))?;
        let (arguments, caller) = (call_parts(instruction).2, group.frame);
        // The driver makes room for every call but a recursive one, which has the context's stack.
        let repeats = group.callers.iter().filter(|frame| frame.function == index).count();
        if group.callers.len() > DEEPEST_CALL || repeats * function.frame_size > self.settings.stack_bytes as usize {
            return Err(Fault::new(
                Fault::ILLEGAL_ADDRESS,
                format!("a call to `{}` overflows the stack", function.name),
            ));
        }
        let local = lanes(group.mask).map(|lane| self.spaces.local[lane].len()).max().unwrap_or(0).next_multiple_of(64);
        let registers = caller.registers + functions[caller.function].registers;
        group.frame = Frame { function: index, next: 0, registers, local };
        group.callers.push(caller);
        self.enter(function, group.frame, group.mask);
        for (argument, parameter) in arguments.iter().zip(&function.parameters) {
            let Operand::Frame(slot) = argument else { return Err("an argument that is not a .param".into()) };
            self.copy_local(group.mask, caller.local + slot.offset, local + parameter.offset, parameter.size);
        }
        if function.code.is_empty() {
            let served = lanes(group.mask).try_for_each(|lane| self.serve(function, local, lane));
            self.finish_call(functions, group);
            served?;
        }
        Ok(())
    }

    fn finish_call(&mut self, functions: &[Function], group: &mut Group<'_>) {
        let (callee, caller) = (group.frame, group.callers.pop().expect("it was called"));
        let results = call_parts(&functions[caller.function].code[caller.next - 1]).0;
        for (result, slot) in results.iter().zip(&functions[callee.function].results) {
            let Operand::Frame(target) = result else { panic!("a result that is not a .param") };
            self.copy_local(group.mask, callee.local + slot.offset, caller.local + target.offset, slot.size);
        }
        group.frame = caller;
        lanes(group.mask).for_each(|lane| self.spaces.local[lane].truncate(callee.local));
    }

    fn copy_local(&mut self, mask: u32, from: usize, to: usize, size: usize) {
        lanes(mask).for_each(|lane| self.spaces.local[lane].copy_within(from..from + size, to));
    }
}

/// The lanes of `mask` in which a predicate holds.
#[inline]
fn truths(row: &Row, mask: u32) -> u32 {
    match mask.is_power_of_two() {
        true => mask * (row[mask.trailing_zeros() as usize] & 1) as u32,
        false => mask & row.iter().enumerate().fold(0, |bits, (lane, value)| bits | (value & 1) << lane) as u32,
    }
}

/// The results, the function and the arguments.
fn call_parts(instruction: &Instruction) -> (&[Operand], &Operand, &[Operand]) {
    let (results, rest) = instruction.operands.split_at(matches!(instruction.operands[0], Operand::List(_)).into());
    (results.first().map_or(&[], parts), &rest[0], rest.get(1).map_or(&[], parts))
}
