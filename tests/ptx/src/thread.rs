//! One thread, running until it has touched memory, must wait, or ends.

use crate::arithmetic::compute;
use crate::memory::{GARBAGE, Ranges, window};
use crate::program::{Compute, FUNCTIONS, Function, Instruction, Kind, Module, Operand, Operation, Space, Type};

type Result<T> = std::result::Result<T, String>;

/// What all threads of a launch share.
pub struct Context<'a> {
    pub module: &'a Module,
    pub ranges: Ranges,
}

#[derive(Clone, Copy)]
pub enum State<'a> {
    Ready,
    /// At a barrier or a warp instruction.
    Waiting(&'a Instruction),
    Ended,
}

#[derive(Clone, Copy)]
struct Frame<'a> {
    function: &'a Function,
    next: usize,
    /// Where its registers and its local memory start.
    registers: usize,
    local: usize,
}

pub struct Thread<'a> {
    pub state: State<'a>,
    /// `%tid`, `%ntid`, `%ctaid` and `%nctaid`.
    pub place: [[u32; 3]; 4],
    pub lane: usize,
    frame: Frame<'a>,
    callers: Vec<Frame<'a>>,
    registers: Vec<u64>,
    local: Vec<u8>,
    carry: bool,
}

impl<'a> Thread<'a> {
    pub fn new(kernel: &'a Function, arguments: &[u8], place: [[u32; 3]; 4], lane: usize) -> Self {
        let frame = Frame { function: kernel, next: 0, registers: 0, local: 0 };
        let (callers, registers, local) = Default::default();
        let mut thread = Self { state: State::Ready, place, lane, frame, callers, registers, local, carry: false };
        thread.fit_to_frame();
        thread.local[..arguments.len()].copy_from_slice(arguments);
        thread
    }

    fn fit_to_frame(&mut self) {
        let Frame { function, registers, local, .. } = self.frame;
        self.registers.resize(registers + function.registers, u64::from_le_bytes([GARBAGE; 8]));
        self.local.resize(local + function.frame_size, GARBAGE);
    }

    /// Who it is, and the line of the instruction that it last started.
    pub fn describe(&self) -> String {
        let line = self.frame.function.code[self.frame.next.saturating_sub(1)].line;
        format!("block {:?} thread {:?}, PTX line {line}", self.place[2], self.place[0])
    }

    #[inline]
    pub fn read(&self, operand: &Operand, context: &Context<'_>) -> u64 {
        match operand {
            Operand::Register(index) => self.registers[self.frame.registers + index],
            Operand::Constant(value) => *value,
            _ => self.read_other(operand, context),
        }
    }

    fn read_other(&self, operand: &Operand, context: &Context<'_>) -> u64 {
        match operand {
            Operand::Frame(slot) => (self.frame.local + slot.offset) as u64,
            Operand::Place(which, axis) => self.place[*which][*axis].into(),
            Operand::Lane => self.lane as u64,
            Operand::DynamicShared => context.module.shared_end(),
            Operand::Address(base, offset) => self.read(base, context).wrapping_add(*offset),
            other => panic!("{other:?} has no value"),
        }
    }

    #[inline]
    pub fn write(&mut self, operand: &Operand, value: u64) {
        let Operand::Register(index) = operand else { panic!("{operand:?} cannot be written") };
        self.registers[self.frame.registers + index] = value;
    }

    /// Runs until it has made `accesses` accesses that other threads could see.
    pub fn run(&mut self, mut accesses: u32, context: &Context<'a>, shared: &mut [u8]) -> Result<()> {
        while accesses > 0 && matches!(self.state, State::Ready) {
            let instruction = &self.frame.function.code[self.frame.next];
            self.frame.next += 1;
            if instruction
                .guard
                .is_some_and(|(index, wanted)| (self.registers[self.frame.registers + index] & 1 != 0) != wanted)
            {
                continue;
            }
            let operands = &instruction.operands[..];
            let value = match instruction.operation {
                Operation::Compute(what) => {
                    let sources = std::array::from_fn(|index| {
                        operands.get(index + 1).map_or(0, |operand| self.read(operand, context))
                    });
                    compute(what, instruction, sources, &mut self.carry)
                        .ok_or("the instruction is not supported for its type")?
                }
                Operation::Move if !operands.iter().any(|operand| matches!(operand, Operand::List(_))) => {
                    self.read(&operands[1], context)
                }
                Operation::ToGeneric => self.read(&operands[1], context).wrapping_add(window(instruction.space)),
                Operation::FromGeneric => self.read(&operands[1], context).wrapping_sub(window(instruction.space)),
                Operation::IsIn => u64::from(self.read(&operands[1], context) >> 60 == window(instruction.space) >> 60),
                // Threads that are scheduled one by one are never converged.
                Operation::ActiveMask => 1 << self.lane,
                Operation::Load | Operation::Store | Operation::Atomic(_) => {
                    self.access(instruction, context, shared)?;
                    accesses -= u32::from(instruction.space != Space::Local);
                    continue;
                }
                _ => {
                    self.act(instruction, context)?;
                    continue;
                }
            };
            self.write(&operands[0], value);
        }
        Ok(())
    }

    fn act(&mut self, instruction: &'a Instruction, context: &Context<'a>) -> Result<()> {
        match instruction.operation {
            Operation::Move => self.repack(instruction, context),
            Operation::Branch => self.frame.next = self.read(&instruction.operands[0], context) as usize,
            Operation::Call => return self.call(instruction, context),
            Operation::Return if !self.callers.is_empty() => self.finish_call(),
            Operation::Return | Operation::Exit => self.state = State::Ended,
            Operation::Barrier { .. } | Operation::Warp(_) => self.state = State::Waiting(instruction),
            Operation::Trap => return Err("a trap".into()),
            _ => {}
        }
        Ok(())
    }

    /// `mov` between a value and a list of its parts.
    fn repack(&mut self, instruction: &Instruction, context: &Context<'_>) {
        let [to, from] = [0, 1].map(|side| parts(&instruction.operands[side]));
        let part =
            |list: &[Operand]| Type { bits: instruction.types[0].bits / list.len() as u32, ..instruction.types[0] };
        let (to_part, from_part) = (part(to), part(from));
        let whole: i128 = (0..)
            .zip(from)
            .map(|(index, source)| from_part.widen(self.read(source, context)) << (index * from_part.bits))
            .sum();
        (0..).zip(to).for_each(|(index, target)| {
            self.write(target, to_part.widen((whole >> (index * to_part.bits)) as u64) as u64)
        });
    }

    fn access(&mut self, instruction: &Instruction, context: &Context<'_>, shared: &mut [u8]) -> Result<()> {
        let (operands, kind) = (&instruction.operands, instruction.types[0]);
        let is_store = instruction.operation == Operation::Store;
        let (address, items) =
            (self.read(&operands[usize::from(!is_store)], context), parts(&operands[usize::from(is_store)]));
        let given = if is_store { items } else { &operands[2..] };
        let given: [u64; 4] =
            std::array::from_fn(|index| given.get(index).map_or(0, |operand| self.read(operand, context)));
        let (size, mut found) = (kind.bits as usize / 8, [0; 4]);
        let is_global = matches!(instruction.space, Space::Global | Space::Generic) && address >> 60 == 0;
        let bytes = context.ranges.locate(instruction.space, address, size * items.len(), shared, &mut self.local)?;
        for (index, element) in bytes.chunks_exact_mut(size).enumerate() {
            found[index] = element.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
            let stored = match instruction.operation {
                // In global memory, this one flushes subnormal numbers to zero.
                Operation::Atomic(Compute::Add) if kind == (Type { kind: Kind::Float, bits: 32 }) && is_global => {
                    let flush = |value: f32| if value.is_subnormal() { 0f32.copysign(value) } else { value };
                    let [a, b] = [found[0], given[0]].map(|bits| flush(f32::from_bits(bits as u32)));
                    flush(a + b).to_bits().into()
                }
                Operation::Atomic(what) => {
                    compute(what, instruction, [found[0], given[0], given[1], 0], &mut false).ok_or("no such atomic")?
                }
                Operation::Store => given[index],
                _ => continue,
            };
            element.copy_from_slice(&stored.to_le_bytes()[..size]);
        }
        items
            .iter()
            .zip(found)
            .filter(|_| !is_store)
            .for_each(|(item, value)| self.write(item, kind.widen(value) as u64));
        Ok(())
    }

    fn call(&mut self, instruction: &Instruction, context: &Context<'a>) -> Result<()> {
        let (_, target, arguments) = call_parts(instruction);
        let function = context.module.functions.get(self.read(target, context).wrapping_sub(FUNCTIONS) as usize);
        let function = function.ok_or("a call through a pointer that is no function's")?;
        if self.callers.len() > 1000 || arguments.len() != function.parameters.len() {
            return Err(format!("a call to `{}`, which takes other arguments or never stops", function.name));
        }
        let callee =
            Frame { function, next: 0, registers: self.registers.len(), local: self.local.len().next_multiple_of(64) };
        let caller = std::mem::replace(&mut self.frame, callee);
        self.fit_to_frame();
        for (argument, parameter) in arguments.iter().zip(&function.parameters) {
            let Operand::Frame(slot) = argument else { return Err("an argument that is not a .param".into()) };
            self.local.copy_within(
                caller.local + slot.offset..caller.local + slot.offset + parameter.size,
                callee.local + parameter.offset,
            );
        }
        self.callers.push(caller);
        if function.code.is_empty() {
            let argument =
                function.parameters.first().and_then(|slot| self.local[callee.local + slot.offset..].first_chunk());
            let result = context.ranges.provided(&function.name, argument.map_or(0, |word| u64::from_le_bytes(*word)));
            for slot in function.results.iter().filter(|_| result.is_ok()) {
                self.local[callee.local + slot.offset..][..8].copy_from_slice(&result.clone()?.to_le_bytes());
            }
            self.finish_call();
            result?;
        }
        Ok(())
    }

    fn finish_call(&mut self) {
        let (callee, caller) = (self.frame, self.callers.pop().expect("it was called"));
        for (result, slot) in call_parts(&caller.function.code[caller.next - 1]).0.iter().zip(&callee.function.results)
        {
            let Operand::Frame(target) = result else { panic!("a result that is not a .param") };
            self.local.copy_within(
                callee.local + slot.offset..callee.local + slot.offset + slot.size,
                caller.local + target.offset,
            );
        }
        self.frame = caller;
        self.fit_to_frame();
    }
}

fn parts(operand: &Operand) -> &[Operand] {
    if let Operand::List(items) = operand { items } else { std::slice::from_ref(operand) }
}

/// The results, the function and the arguments.
fn call_parts(instruction: &Instruction) -> (&[Operand], &Operand, &[Operand]) {
    let (results, rest) = instruction.operands.split_at(matches!(instruction.operands[0], Operand::List(_)).into());
    (results.first().map_or(&[], parts), &rest[0], rest.get(1).map_or(&[], parts))
}
