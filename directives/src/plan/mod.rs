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
pub(crate) use schedule::{ONE_GANG, SEQUENTIAL, SHARED};

/// A directive in a function.
pub struct Placed<'a> {
    /// What it says.
    pub directive: &'a Directive,
    /// Its offset.
    pub at: usize,
    /// The span of the code that it applies to. For `declare`, that is the rest of its block.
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
    /// No parallelism.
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
    /// All the function's directives, in order.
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
    /// The launches, in order. The code between them runs on the host.
    pub launches: Vec<Launch>,
    /// The data that it needs besides what its clauses name.
    pub implied: Vec<Implied>,
    /// Scalars that are passed by value. If one is present, the value is first fetched from the device.
    pub fetched: Vec<VariableId>,
    /// References and constant pointers. They must be hidden from the compiler, which could otherwise replace one with
    /// the global that it refers to, and a device would have a separate copy of that.
    pub aliases: Vec<VariableId>,
    /// What the user is told.
    pub messages: Vec<Message>,
}

/// Some statements that run on the device together.
#[derive(Default)]
pub struct Launch {
    /// The span of the statements.
    pub span: Range<usize>,
    /// How many gangs run them.
    pub gangs: Gangs,
    /// Whether the statements are a single loop, whose directive can then start the gangs too.
    pub is_one_loop: bool,
    /// Whether the code outside its threads' loops reads shared memory that it also writes. Then only one thread of a
    /// gang may run that code.
    pub needs_main_thread: bool,
    /// The variables whose device copy the statements use directly. Other variables are passed by value.
    pub shared: Vec<VariableId>,
    /// Variables that the construct declares between its launches. They are copied in and out for each.
    pub mapped: Vec<VariableId>,
    /// Arrays and structs that are passed by value too.
    pub copied: Vec<VariableId>,
    /// Pointers that hold a device's address already.
    pub device_pointers: Vec<VariableId>,
    /// The variables that each gang has its own copy of.
    pub privates: Vec<Private>,
    /// The reductions across gangs.
    pub reductions: Vec<Reduction>,
    /// The loops that need a directive or private copies.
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
    /// The span of the loop.
    pub span: Range<usize>,
    /// The span in which a private copy lives: the innermost body, or the whole loop if it is sequential.
    pub scope: Range<usize>,
    /// Whether gangs share it on a GPU.
    pub has_gangs: bool,
    /// Whether threads share it on a GPU.
    pub has_threads: bool,
    /// How many nested loops are collapsed into one on a GPU. It is 0 for a sequential loop.
    pub depth: usize,
    /// How many are collapsed for a CPU's threads. It is 0 if those do not share the loop.
    pub cpu_depth: usize,
    /// The indices that are declared outside the loop, each with the offset at which to insert a declaration of a
    /// private one.
    pub indices: Vec<(VariableId, usize)>,
    /// The variables that have a private copy in `scope`.
    pub privates: Vec<Private>,
    /// The reductions across the loop's threads.
    pub reductions: Vec<Reduction>,
}

/// A variable that is hidden by a copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Private {
    /// The original variable.
    pub variable: VariableId,
    /// The clause's argument, if that is a section.
    pub section: Option<String>,
    /// Whether the copy starts with the original's value.
    pub is_initialised: bool,
}

/// A variable that is combined from copies.
#[derive(Clone, Debug, PartialEq)]
pub struct Reduction {
    /// The variable that is reduced.
    pub variable: VariableId,
    /// The variable or section, as a clause would name it.
    pub text: String,
    /// The operator, such as `+` or `max`.
    pub operator: String,
}

/// Data that no data clause names.
pub enum Implied {
    /// A variable is copied in unless it is present, and out too if the flag is set.
    Copy(VariableId, bool),
    /// A variable must already be present.
    Present(VariableId),
    /// This argument of a reduction is copied in and out.
    Reduced(String),
    /// The construct dereferences a pointer.
    Followed {
        /// The pointer.
        name: String,
        /// The elements to copy if the pointer's target is not present. With `None`, a target that is not present is an
        /// error.
        uses: Option<Vec<Use>>,
        /// Whether those elements are copied out too.
        is_written: bool,
        /// Whether the construct is sure to use all those elements.
        is_certain: bool,
    },
}

/// The elements that one access reaches.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    /// The access happens unless one of these is negative, which means that a loop has no iterations.
    pub conditions: BTreeSet<Polynomial>,
    /// Its least and its greatest subscript are among these.
    pub corners: BTreeSet<Polynomial>,
    /// For each index whose step is not 1 or -1: its first value, its bound and its step. In `corners`, such an index
    /// stands for the last value that it takes.
    pub strides: BTreeMap<VariableId, (Polynomial, Polynomial, i64)>,
}

/// Fails if a function has too many directives. Planning one of them looks at the others.
pub fn check_count(directives: &[Placed<'_>]) -> Result<(), Message> {
    const MOST: usize = 4000;
    directives.get(MOST).map_or(Ok(()), |placed| {
        Err(Message::error(placed.at, format!("this function has more than {MOST} directives"), "split the function"))
    })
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
