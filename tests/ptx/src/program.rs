//! A module, decoded for execution.

use std::cell::UnsafeCell;
use std::ops::Range;

/// What a function's address is its index added to.
pub const FUNCTIONS: u64 = 0xf000_0000_0000_0000;

#[derive(Default)]
pub struct Module {
    pub functions: Vec<Function>,
    pub globals: Vec<Global>,
    /// Each static shared variable. There are gaps between them, so that an overrun shows.
    pub shared: Vec<Range<u64>>,
}

impl Module {
    pub fn kernel(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.is_kernel && function.name == name)
    }

    /// Where dynamic shared memory starts.
    pub fn shared_end(&self) -> u64 {
        self.shared.last().map_or(0, |last| last.end).next_multiple_of(128) + 128
    }
}

pub struct Global {
    pub name: String,
    pub size: usize,
    pub storage: Box<[UnsafeCell<u128>]>,
}

impl Global {
    pub fn address(&self) -> u64 {
        UnsafeCell::raw_get(self.storage.as_ptr()) as u64
    }
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    pub parameters: Vec<Slot>,
    pub results: Vec<Slot>,
    /// Its parameters, its local variables, and the parameters of the calls that it makes.
    pub frame_size: usize,
    pub registers: usize,
    /// Empty if it is only declared.
    pub code: Vec<Instruction>,
}

/// A variable in a function's frame.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub offset: usize,
    pub size: usize,
    pub alignment: usize,
}

#[derive(Clone, Debug)]
pub enum Operand {
    Register(usize),
    Constant(u64),
    /// The local address of a variable in the frame.
    Frame(Slot),
    /// `%tid`, `%ntid`, `%ctaid` or `%nctaid`, with an axis.
    Place(usize, usize),
    Lane,
    DynamicShared,
    /// `{a, b}` or `(a, b)`.
    List(Vec<Operand>),
    /// `[base + offset]`
    Address(Box<Operand>, u64),
    Label(String),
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
    /// Parameters too.
    Local,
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
    Sqrt, Rsqrt, Rcp, Ex2, Lg2, Convert,
    /// The outcomes that make it true: less 1, equal 2, greater 4, unordered 8.
    Compare(u8),
    /// These three are only for atomics.
    Exchange, Cas, Increment,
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
    Move,
    Load,
    Store,
    ToGeneric,
    FromGeneric,
    IsIn,
    Branch,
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

#[derive(Clone, Copy, Debug, Default)]
pub struct Flags {
    pub high: bool,
    pub wide: bool,
    pub carry_in: bool,
    pub carry_out: bool,
    pub flush: bool,
    pub saturate: bool,
    pub to_integer: bool,
}

pub struct Instruction {
    pub operation: Operation,
    /// The result's type and the sources'. They differ only for `cvt`.
    pub types: [Type; 2],
    pub space: Space,
    pub rounding: Rounding,
    pub flags: Flags,
    /// A predicate register, and the value that lets the instruction run.
    pub guard: Option<(usize, bool)>,
    pub operands: Vec<Operand>,
    pub line: usize,
}
