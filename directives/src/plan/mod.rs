//! What becomes of a compute construct: its launches, how each loop is shared out, and the data that it needs.
//!
//! A GPU has gangs of threads. A CPU has one gang, so there the outermost loop that can have threads gets them.

mod accesses;
mod data;
mod dependence;
mod flow;
mod kernels;
mod loops;
mod pointers;
mod region;
mod schedule;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::Message;
use crate::facts::{Function, VariableId};
use crate::polynomial::Polynomial;
use crate::syntax::{Directive, Kind};
use region::Region;

/// A directive in a function.
pub struct Placed<'a> {
    /// What it says.
    pub directive: &'a Directive,
    /// Its offset.
    pub at: usize,
    /// What it applies to. For `declare` that is the rest of its block.
    pub statement: Range<usize>,
}

/// What the planner needs to know of an argument of a clause.
pub struct Named {
    /// The variable, without any section.
    pub name: String,
    /// Whether it has a section.
    pub has_section: bool,
    /// Whether the compiler can tell that section's size.
    pub has_fixed_size: bool,
}

/// The most parallelism that a `routine` has in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// None.
    Sequential,
    /// Workers or vector lanes, which are both threads here.
    Threads,
    /// Gangs too.
    Gangs,
}

/// All that a plan is made from.
pub struct Context<'a> {
    /// The function that holds the construct.
    pub function: &'a Function,
    /// All its directives, in order.
    pub directives: &'a [Placed<'a>],
    /// The functions that a `routine` directive has named.
    pub routines: &'a BTreeMap<String, Level>,
    /// The globals that a `declare` directive has named.
    pub declared: &'a BTreeSet<String>,
    /// Reads an argument of a clause.
    pub read: fn(&str) -> Named,
}

/// The plan for one compute construct.
#[derive(Default)]
pub struct Construct {
    /// In order. What lies between them runs on the host.
    pub launches: Vec<Launch>,
    /// The data that it needs besides what its clauses name.
    pub implied: Vec<Implied>,
    /// Scalars that are passed by value, and whose value on the device counts if they are present.
    pub fetched: Vec<VariableId>,
    /// References and constant pointers. A compiler may see through them to a global, which a device would not share.
    pub aliases: Vec<VariableId>,
    /// What the user is told.
    pub messages: Vec<Message>,
}

/// Some statements that run on the device together.
#[derive(Default)]
pub struct Launch {
    /// Their text.
    pub span: Range<usize>,
    /// How many gangs run them.
    pub gangs: Gangs,
    /// Whether they are one loop, which can start the gangs too.
    pub is_one_loop: bool,
    /// Whether the code outside its threads' loops reads shared memory that it also writes. Then only one thread of a gang
    /// may run that code.
    pub needs_main_thread: bool,
    /// The variables that they use where those lie on the device. Others are passed by value.
    pub shared: Vec<VariableId>,
    /// Variables that the construct declares between its launches. They are copied in and out for each.
    pub mapped: Vec<VariableId>,
    /// Arrays and structs that are passed by value too.
    pub copied: Vec<VariableId>,
    /// Pointers that hold a device's address already.
    pub device_pointers: Vec<VariableId>,
    /// What each gang has a copy of.
    pub privates: Vec<Private>,
    /// What the gangs combine.
    pub reductions: Vec<Reduction>,
    /// Those of its loops that need more than their own text.
    pub loops: Vec<Loop>,
}

/// How many gangs a launch has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Gangs {
    /// One.
    #[default]
    One,
    /// As many as suit the device. They share its loops.
    Many,
    /// As many as `num_gangs` says, and each runs it all.
    Redundant,
}

/// The plan for a loop, and for those that are collapsed into it.
#[derive(Default)]
pub struct Loop {
    /// Its text.
    pub span: Range<usize>,
    /// What each copy of a private variable lasts for: the innermost body, or all of a sequential loop.
    pub scope: Range<usize>,
    /// Whether gangs share it on a GPU.
    pub has_gangs: bool,
    /// Whether threads do.
    pub has_threads: bool,
    /// How many loops they share as one.
    pub depth: usize,
    /// The same for a CPU's threads. With 0, they do not share it.
    pub cpu_depth: usize,
    /// Indices that are declared outside, each with the offset at which its loop is to declare its own.
    pub indices: Vec<(VariableId, usize)>,
    /// What the scope has a copy of.
    pub privates: Vec<Private>,
    /// What its threads combine.
    pub reductions: Vec<Reduction>,
}

/// A variable that is hidden by a copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Private {
    /// Which it is.
    pub variable: VariableId,
    /// The clause's argument, if that is a section.
    pub section: Option<String>,
    /// Whether the copy starts with the original's value.
    pub is_initialised: bool,
}

/// A variable that is combined from copies.
#[derive(Clone, Debug, PartialEq)]
pub struct Reduction {
    /// Which it is.
    pub variable: VariableId,
    /// As a clause would name it.
    pub text: String,
    /// How.
    pub operator: String,
}

/// Data that no data clause names.
pub enum Implied {
    /// A variable is copied in unless it is present, and out too if the flag is set.
    Copy(VariableId, bool),
    /// It must be present.
    Present(VariableId),
    /// This argument of a reduction is copied in and out.
    Reduced(String),
    /// A pointer is followed.
    Followed {
        /// The pointer.
        name: String,
        /// What to copy if it leads to nothing present. With `None`, that is an error.
        uses: Option<Vec<Use>>,
        /// Whether that is copied out too.
        is_written: bool,
        /// Whether the construct is sure to use all of that.
        is_certain: bool,
    },
}

/// The elements that one access reaches.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    /// It happens unless one of these is negative.
    pub conditions: BTreeSet<Polynomial>,
    /// Its least and its greatest subscript are among these.
    pub corners: BTreeSet<Polynomial>,
    /// In those, an index that skips values stands for its last. This has its first, its bound and its step.
    pub strides: BTreeMap<VariableId, (Polynomial, Polynomial, i64)>,
}

impl Context<'_> {
    /// Plans a `parallel`, `kernels` or `serial` construct.
    pub fn construct(&self, placed: &Placed<'_>) -> Result<Construct, Message> {
        let region = Region::new(self, placed)?;
        region.check_jumps()?;
        let whole = || region.launch(&[region.node]);
        let divided = (placed.directive.kind == Kind::Kernels).then(|| kernels::divide(&region)).flatten();
        let construct = divided.map(|pieces| data::complete(&region, pieces)).transpose()?.flatten();
        match construct {
            Some(construct) => Ok(construct),
            None => data::complete(&region, vec![whole()?]).map(Option::unwrap_or_default),
        }
    }

    /// Plans a `loop` that lies in no compute construct, in a routine of this level.
    pub fn lone_loop(&self, placed: &Placed<'_>, level: Level) -> Result<(Vec<Loop>, Vec<Message>), Message> {
        Region::new(self, placed)?.in_routine(level)
    }
}
