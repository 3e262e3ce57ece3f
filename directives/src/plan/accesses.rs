//! Listing the accesses in a piece of code. Their subscripts are expressed in terms of the enclosing loops' indices and
//! of variables that the code never changes.

use std::collections::{BTreeMap, BTreeSet};

use super::flow::leaves;
use crate::facts::{Function, Kind, Node, Place, VariableId};
use crate::polynomial::Polynomial;

pub struct Access<'a> {
    pub node: &'a Node,
    pub place: &'a Place,
    /// The subscripts, with `None` for one that cannot be expressed in those terms.
    pub subscripts: Vec<Option<Polynomial>>,
    /// The indices of the enclosing loops, outermost first.
    pub indices: Vec<Index>,
    /// Whether a test or a jump may skip it, possibly to keep it within bounds.
    pub is_guarded: bool,
    /// Whether it may be skipped at all.
    pub is_conditional: bool,
}

/// The index of a loop, with its bounds expressed in the same terms as subscripts.
#[derive(Clone)]
pub struct Index {
    pub variable: VariableId,
    pub range: Option<[Polynomial; 2]>,
    pub step: Option<i64>,
}

pub fn of<'a>(function: &'a Function, root: &'a Node) -> Vec<Access<'a>> {
    let (known, indices, found) = Default::default();
    let mut walk =
        Walk { function, changed: root.changed(), known, indices, is_guarded: false, is_conditional: false, found };
    walk.visit(root);
    walk.found
}

struct Walk<'a> {
    function: &'a Function,
    changed: BTreeSet<VariableId>,
    /// The current values of those variables in `changed` whose value is known.
    known: BTreeMap<VariableId, Polynomial>,
    indices: Vec<Index>,
    is_guarded: bool,
    is_conditional: bool,
    found: Vec<Access<'a>>,
}

impl<'a> Walk<'a> {
    fn resolve(&self, polynomial: &Polynomial) -> Option<Polynomial> {
        polynomial.replace(|variable| {
            let is_fixed = self.function.lineage(variable).all(|own| !self.changed.contains(&own));
            self.known.get(&variable).cloned().or(is_fixed.then(|| Polynomial::variable(variable)))
        })
    }

    /// Whether a test is about the program's data and not about bounds: it reads array elements or real numbers, and
    /// uses changing integers only as subscripts.
    fn tests_data(&self, test: &Node) -> bool {
        fn operands<'n>(node: &'n Node, found: &mut Vec<&'n Place>) {
            match node.place() {
                Some(place) => found.push(place),
                None => node.children.iter().for_each(|child| operands(child, found)),
            }
        }
        let mut places = Vec::new();
        operands(test, &mut places);
        let is_data = |place: &&Place| {
            !place.subscripts.is_empty()
                || ["float", "double"].contains(&&*self.function.variables[place.variable].element)
        };
        places.iter().any(is_data)
            && places.iter().all(|place| is_data(place) || !self.changed.contains(&place.variable))
    }

    fn forget_what_changes(&mut self, node: &Node) {
        node.changed().iter().for_each(|variable| drop(self.known.remove(variable)));
    }

    fn visit(&mut self, node: &'a Node) {
        let (was_guarded, was_conditional) = (self.is_guarded, self.is_conditional);
        match (&node.kind, &node.children[..]) {
            (Kind::Choice, [test, arms @ ..]) => {
                self.visit(test);
                (self.is_guarded, self.is_conditional) = (was_guarded || !self.tests_data(test), true);
                self.each_by_itself(arms);
                self.forget_what_changes(node);
                if !leaves(node, true) {
                    (self.is_guarded, self.is_conditional) = (was_guarded, was_conditional);
                }
            }
            (Kind::Loop(counter), [start, rest @ ..]) => {
                let resolve = |[low, high]: &[Polynomial; 2]| Some([self.resolve(low)?, self.resolve(high)?]);
                let index = counter.as_ref().map(|own| Index {
                    variable: own.variable,
                    range: own.range.as_ref().and_then(resolve),
                    step: own.step,
                });
                self.visit(start);
                self.forget_what_changes(node);
                let depth = self.indices.len();
                self.known.extend(index.iter().map(|index| (index.variable, Polynomial::variable(index.variable))));
                self.indices.extend(index);
                self.is_guarded |= leaves(node.body(), false);
                self.is_conditional |= counter.as_ref().is_none_or(|own| own.range.is_none());
                self.each_by_itself(rest);
                self.indices.truncate(depth);
                self.forget_what_changes(node);
                (self.is_guarded, self.is_conditional) = (was_guarded, was_conditional);
            }
            (Kind::Opaque, children) => {
                self.is_guarded = true;
                self.forget_what_changes(node);
                children.iter().flat_map(Node::walk).for_each(|node| self.note(node));
                self.is_guarded = was_guarded;
            }
            (kind, children) => {
                children.iter().for_each(|child| self.visit(child));
                self.note(node);
                if let Some(place) = node.place().filter(|place| node.writes() && place.subscripts.is_empty()) {
                    let value = if let Kind::Write(_, Some(value)) = kind { self.resolve(value) } else { None };
                    self.known.remove(&place.variable);
                    self.known.extend(value.map(|value| (place.variable, value)));
                } else if let Kind::Label(_) = kind {
                    self.known.retain(|variable, _| self.indices.iter().any(|index| index.variable == *variable));
                    self.is_guarded = true;
                }
            }
        }
    }

    fn each_by_itself(&mut self, nodes: &'a [Node]) {
        for node in nodes {
            let before = self.known.clone();
            self.visit(node);
            self.known = before;
        }
    }

    fn note(&mut self, node: &'a Node) {
        let Some(place) = node.place() else { return };
        let subscripts = place.subscripts.iter().map(|subscript| self.resolve(subscript.as_ref()?)).collect();
        self.found.push(Access {
            node,
            place,
            subscripts,
            indices: self.indices.clone(),
            is_guarded: self.is_guarded,
            is_conditional: self.is_conditional,
        });
    }
}
