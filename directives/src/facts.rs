//! What the planner knows of a function: its variables, and what each statement does to them.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::polynomial::Polynomial;

/// An index into [`Function::variables`].
pub type VariableId = usize;

/// A function that has directives in it.
#[derive(Debug, Default)]
pub struct Function {
    /// The function's name, as the user would write it.
    pub name: String,
    /// Every variable that the function names, wherever that is declared.
    pub variables: Vec<Variable>,
    /// Its statements.
    pub body: Node,
    /// What [`Self::changes`] has worked out.
    pub(crate) changed: OnceCell<BTreeSet<VariableId>>,
}

/// A variable, or a member of one that is reached without a subscript.
#[derive(Clone, Debug, Default)]
pub struct Variable {
    /// How code in the function names it.
    pub name: String,
    /// Another name that a clause may give it.
    pub short_name: Option<String>,
    /// What kind of type it has.
    pub shape: Shape,
    /// The variable that it is a member of, or that points to what it is a member of.
    pub parent: Option<VariableId>,
    /// The offset of its declaration; 0 unless that is in the function's body.
    pub declared_at: usize,
    /// Whether nothing can change it.
    pub is_constant: bool,
    /// Whether code outside the function may read it, as with a global or a reference.
    pub escapes: bool,
    /// Whether nothing can be changed through it, if it is a pointer.
    pub points_to_constant: bool,
    /// Whether it is another name for something, which may be an element of an array.
    pub is_reference: bool,
    /// The type of the numbers that it holds or leads to.
    pub element: String,
    /// The size of one such number in bytes, if that is known.
    pub element_size: Option<usize>,
    /// What else may lead to its elements.
    pub aliasing: Aliasing,
    /// For a closure: the variables that it captures by reference, each with whether the closure may change it.
    pub captures: BTreeMap<VariableId, bool>,
    /// Whether it is a member that a clause can name like a variable.
    pub is_own_member: bool,
}

/// A kind of type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    /// A number.
    Scalar,
    /// An address.
    Pointer,
    /// An array whose size the compiler knows.
    Array,
    /// An array whose size is known only at run time, or only in another file.
    OpenArray,
    /// A struct or a class.
    Record,
    /// A class of the standard library that keeps its elements elsewhere.
    Container,
    /// A function object, which holds what it has captured.
    Closure,
    /// The type depends on a template's argument.
    #[default]
    Unknown,
}

/// What else may lead to the elements of an array, or to those that a pointer leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Aliasing {
    /// Any other pointer or array may reach the same elements.
    #[default]
    Any,
    /// It is a separate object or allocation, so only a pointer can reach the same elements.
    Distinct,
    /// Nothing else reaches the same elements.
    Restricted,
}

/// A variable, or an element of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// The variable that the subscripts apply to.
    pub variable: VariableId,
    /// The subscripts, with `None` for one that is not a polynomial. In C, a member that follows a subscript counts as
    /// a constant subscript.
    pub subscripts: Vec<Option<Polynomial>>,
    /// Whether a pointer is followed that was itself found by a subscript.
    pub is_indirect: bool,
}

/// A statement, or one step of a statement, such as a read or a call.
#[derive(Debug, Default)]
pub struct Node {
    /// Its range of offsets in the source.
    pub span: Range<usize>,
    /// What it is.
    pub kind: Kind,
    /// Its parts, in the order in which they run. The children of an access are its subscripts, which run before it.
    pub children: Vec<Node>,
}

/// What a node is.
#[derive(Debug, Default)]
pub enum Kind {
    /// Whole statements.
    Block,
    /// The parts of one statement or expression.
    #[default]
    Steps,
    /// A test, and then exactly one of the other children.
    Choice,
    /// Its children are the start, the test, the body and the increment.
    Loop(Option<Counter>),
    /// Code that may run any number of times and from any point on, such as a `switch`'s cases or a lambda's body.
    Opaque,
    /// The variable's life starts here.
    Declare(VariableId),
    /// The place's value is used.
    Read(Place),
    /// A pointer's value is used, and only to compare it.
    Compare(Place),
    /// The place is assigned. The polynomial is the new value, if that is known.
    Write(Place, Option<Polynomial>),
    /// A value is combined into the place with this operator, and the statement's result is not used.
    Reduce(Place, &'static str),
    /// The place's address is passed on. It counts as read, and also as written if the flag is set.
    Expose(Place, bool),
    /// A function is called.
    Call(Callee),
    /// Something that the facts cannot describe. The text completes a sentence that starts with "it", for messages.
    Unknown(&'static str),
    /// The innermost loop ends.
    Break,
    /// The innermost loop's iteration ends.
    Continue,
    /// The function ends.
    Return,
    /// A jump to the label of this name. The span is that of the name.
    Goto(String),
    /// A label. The span is that of its name.
    Label(String),
}

/// A function that is called. The node's span is that of its name.
#[derive(Debug)]
pub struct Callee {
    /// The function's name, without any namespace or class.
    pub name: String,
    /// Whether it touches no memory but its arguments.
    pub is_pure: bool,
    /// The non-constant globals that it is known to use, directly or through the functions that it calls.
    pub globals: BTreeSet<String>,
}

/// The index of a loop whose iterations can be counted before it starts.
#[derive(Clone, Debug)]
pub struct Counter {
    /// The index.
    pub variable: VariableId,
    /// The least and the greatest value that it may have, if the loop runs at all.
    pub range: Option<[Polynomial; 2]>,
    /// The amount added to the index in each iteration, if that is a constant.
    pub step: Option<i64>,
    /// If the loop does not declare its index, the offset at which a declaration would be inserted.
    pub undeclared_at: Option<usize>,
}

impl Variable {
    /// Whether `name`, in a clause, refers to this variable.
    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.short_name.as_deref() == Some(name)
    }

    /// Whether it is a whole variable that holds one number or address.
    pub fn is_scalar(&self) -> bool {
        self.parent.is_none() && matches!(self.shape, Shape::Scalar | Shape::Pointer | Shape::Unknown)
    }
}

impl Node {
    /// This node and all its descendants, each before its children.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(node.children.iter().rev())))
    }

    /// The place that it touches, if it is an access.
    pub fn place(&self) -> Option<&Place> {
        match &self.kind {
            Kind::Read(place) | Kind::Compare(place) | Kind::Write(place, _) => Some(place),
            Kind::Reduce(place, _) | Kind::Expose(place, _) => Some(place),
            _ => None,
        }
    }

    /// Whether this node is an access that may change its place.
    pub fn writes(&self) -> bool {
        matches!(self.kind, Kind::Write(..) | Kind::Reduce(..) | Kind::Expose(_, true))
    }

    /// The variables that this code declares, or changes as a whole.
    pub fn changed(&self) -> BTreeSet<VariableId> {
        let changed = |node: &Self| match node.kind {
            Kind::Declare(variable) => Some(variable),
            _ => node.place().filter(|place| node.writes() && place.subscripts.is_empty()).map(|place| place.variable),
        };
        self.walk().filter_map(changed).collect()
    }

    /// Whether `span` lies within this node's span.
    pub fn holds(&self, span: &Range<usize>) -> bool {
        self.span.start <= span.start && span.end <= self.span.end
    }

    /// Returns the statement inside any blocks that contain nothing else, or else this node.
    pub fn sole(&self) -> &Self {
        match (&self.kind, &self.children[..]) {
            (Kind::Block, [only]) => only.sole(),
            _ => self,
        }
    }

    /// A loop's body.
    pub fn body(&self) -> &Self {
        &self.children[2]
    }

    /// A loop's index, if it has one.
    pub fn counter(&self) -> Option<&Counter> {
        if let Kind::Loop(counter) = &self.kind { counter.as_ref() } else { None }
    }
}

impl Function {
    /// Whether the function declares `variable`, or changes it as a whole.
    pub fn changes(&self, variable: VariableId) -> bool {
        self.changed.get_or_init(|| self.body.changed()).contains(&variable)
    }

    /// Returns `variable`, then the variable that it is a member of, and so on outwards.
    pub fn lineage(&self, variable: VariableId) -> impl Iterator<Item = VariableId> {
        std::iter::successors(Some(variable), |&member| self.variables[member].parent)
    }

    /// The outermost variable in the [`Self::lineage`] of `variable`.
    pub fn root(&self, variable: VariableId) -> VariableId {
        self.lineage(variable).last().unwrap_or(variable)
    }

    /// The variable whose own storage contains `place`, or `None` if `place` is reached through a pointer.
    pub fn owner(&self, place: &Place) -> Option<VariableId> {
        let skipped = usize::from(place.subscripts.is_empty());
        let mut followed = self.lineage(place.variable).skip(skipped);
        let is_inside = !place.is_indirect && followed.all(|step| self.variables[step].shape != Shape::Pointer);
        is_inside.then(|| self.root(place.variable))
    }

    /// The first statement that starts after `offset`, in the innermost block that contains `offset`.
    pub fn statement_after(&self, offset: usize) -> Option<&Node> {
        let mut node = &self.body;
        loop {
            let is_text =
                |child: &&Node| child.place().is_none() && !matches!(child.kind, Kind::Label(_) | Kind::Declare(_));
            node = node
                .children
                .iter()
                .filter(is_text)
                .filter(|child| child.span.end > offset)
                .min_by_key(|child| child.span.start)?;
            if node.span.start >= offset {
                return Some(node);
            }
        }
    }
}
