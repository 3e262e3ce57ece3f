//! A module, decoded for execution.

use std::collections::HashMap;
use std::ops::Range;

use super::rows::{Action, Source};
use crate::memory::Storage;

/// What a function's address is its index added to.
pub const FUNCTIONS: u64 = 0xf000_0000_0000_0000;
/// The shared address at which dynamic shared memory starts.
pub const DYNAMIC_SHARED: u64 = 1 << 24;

#[derive(Default)]
pub struct Module {
    pub functions: Vec<Function>,
    pub kernels: HashMap<String, Entry>,
    pub globals: HashMap<String, Storage>,
    /// Each static shared variable. There are gaps between them, so that an overrun shows.
    pub shared: Vec<Range<u64>>,
    /// Whether it counts on a warp staying together, as code for cards before Volta may.
    pub needs_lockstep: bool,
}

impl Module {
    /// Where the next static shared variable may start.
    pub fn shared_end(&self) -> u64 {
        self.shared.last().map_or(0, |last| last.end).next_multiple_of(128) + 128
    }
}

/// What a kernel has that other functions do not.
pub struct Entry {
    pub function: usize,
    /// The offset and the size of each.
    pub parameters: Vec<[u32; 2]>,
    /// Where a launch puts their values.
    pub arguments: Storage,
    pub max_threads: u32,
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<Slot>,
    pub results: Vec<Slot>,
    /// Its parameters, its local variables, and the parameters of the calls that it makes.
    pub frame_size: usize,
    /// The first is the carry flag.
    pub registers: usize,
    /// Empty if it is only declared.
    pub code: Vec<Instruction>,
}

/// A variable in a function's frame.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub offset: usize,
    pub size: usize,
}

#[derive(Clone, Debug)]
pub enum Operand {
    Register(usize),
    Constant(u64),
    /// The local address of a variable in the frame.
    Frame(Slot),
    Special(Special),
    /// `{a, b}`, `(a, b)` or `a|b`.
    List(Vec<Operand>),
    /// `[base + offset]`
    Address(Box<Operand>, u64),
    Label(String),
}

/// A value that depends on the thread or the launch. Those with a number have an axis.
#[derive(Clone, Copy, Debug)]
pub enum Special {
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Lane,
    Warp,
    /// The lanes whose numbers compare with the thread's own in these ways: less 1, equal 2, greater 4.
    LaneMask(u8),
    Clock,
    DynamicSharedSize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    Generic,
    /// Constant memory too.
    Global,
    Shared,
    Local,
    /// A kernel's are in global memory, and other functions' in local memory.
    Parameter,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

/// The instructions that only compute. `arithmetic` says what each does.
#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub enum Compute {
    Add, Sub, Mul, Mad, Div, Rem, Neg, Abs, Min, Max, And, Or, Xor, Not, Shl, Shr, Clz, Popc, Bfe, Bfi, Select, Copysign,
    Sqrt, Rsqrt, Rcp, Ex2, Lg2, Sin, Cos, Convert, Move, Brev, Bfind, Prmt, FunnelLeft, FunnelRight, Mul24,
    /// The outcomes that make it true: less 1, equal 2, greater 4, unordered 8.
    Compare(u8),
    /// These are only for atomics.
    Exchange, Cas, Increment, Decrement,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warp {
    Sync,
    Up,
    Down,
    Butterfly,
    Index,
    Ballot,
    All,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Compute(Compute),
    Atomic(Compute),
    /// `mov` with a list, or from a value that is not in a register.
    Gather,
    Load,
    Store,
    ToGeneric,
    FromGeneric,
    IsIn,
    Branch,
    Alloca,
    Call,
    Return,
    Exit,
    Trap,
    /// Every access takes effect at once here, so a fence has nothing to do.
    Fence,
    ActiveMask,
    /// If aligned, every thread of the block must reach this very instruction.
    Barrier {
        aligned: bool,
    },
    Warp(Warp),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flags {
    pub high: bool,
    pub wide: bool,
    pub carry_in: bool,
    pub carry_out: bool,
    pub flush: bool,
    /// `.sat`, or `.clamp` of a funnel shift.
    pub saturate: bool,
    pub to_integer: bool,
}

/// The modifiers that bear on a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct How {
    /// The result's type and the sources'. They differ only for `cvt`.
    pub types: [Type; 2],
    pub rounding: Rounding,
    pub flags: Flags,
}

pub struct Instruction {
    pub operation: Operation,
    pub how: How,
    pub space: Space,
    /// A predicate register, and the value that lets the instruction run.
    pub guard: Option<(usize, bool)>,
    pub operands: Vec<Operand>,
    /// If it only computes a register from registers and constants: all that it does.
    pub action: Option<Action>,
    /// If it accesses memory: the address, whether that counts from the frame, and the values.
    pub access: (Source, bool, Vec<Source>),
    pub line: usize,
}

pub fn parts(operand: &Operand) -> &[Operand] {
    if let Operand::List(items) = operand { items } else { std::slice::from_ref(operand) }
}
