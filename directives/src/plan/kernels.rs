//! Dividing a `kernels` construct into launches: one for each nest of parallel loops, and one for what lies between.

use std::collections::BTreeSet;

use super::flow::leaves;
use super::region::Region;
use super::schedule::Scheduled;
use crate::Message;
use crate::facts::{Kind, Node, Shape, VariableId};

struct Division<'a> {
    region: &'a Region<'a>,
    /// The variables that the construct changes on the device, and not in the part that the host runs.
    on_device: BTreeSet<VariableId>,
    pieces: Vec<Vec<&'a Node>>,
    notes: Vec<Message>,
}

/// Divides a `kernels` construct into launches. Returns `None` if it must run as a single launch.
pub fn divide<'a>(region: &'a Region<'a>) -> Option<Vec<Scheduled<'a>>> {
    let mut division = Division { region, on_device: region.node.changed(), pieces: Vec::new(), notes: Vec::new() };
    if region.node.walk().any(|node| matches!(node.kind, Kind::Goto(_))) {
        return None;
    }
    division.statements(std::slice::from_ref(region.node))?;
    let mut launches: Vec<_> = division.pieces.iter().map(|nodes| region.launch(nodes).ok()).collect::<Option<_>>()?;
    launches.first_mut()?.messages.extend(division.notes);
    Some(launches)
}

impl<'a> Division<'a> {
    fn examine(&self, node: &Node) -> Option<Result<(), String>> {
        let (region, placed) = (self.region, self.region.directive_of(node));
        let is_asserted = region.intent(placed).filter(|_| matches!(node.kind, Kind::Loop(_)))?;
        Some(region.examine(node, region.given(placed), is_asserted).map(drop).map_err(|obstacle| obstacle.0))
    }

    fn is_parallel(&self, node: &Node) -> bool {
        self.examine(node) == Some(Ok(()))
    }

    /// Whether the host can run `node` and get the same result as the device would. `node` may change only the
    /// variables in `own`.
    fn suits_host(&self, node: &Node, own: &[VariableId]) -> bool {
        node.walk().all(|node| match (node.place(), &node.kind) {
            (Some(place), _) => {
                place.subscripts.is_empty()
                    && (self.region.variable(place.variable).is_scalar() || own.contains(&place.variable))
                    && !self.region.is_said_to_be_shared(place.variable)
                    && (own.contains(&place.variable) || !node.writes() && !self.on_device.contains(&place.variable))
            }
            (_, Kind::Call(callee)) => callee.is_pure,
            (_, kind) => !matches!(kind, Kind::Unknown(_)),
        })
    }

    /// Whether `node` only assigns pointers, as in a swap. The host runs such a statement, so that the pointers keep
    /// host addresses.
    fn only_moves_pointers(&self, node: &Node) -> bool {
        let places = || node.walk().filter_map(Node::place).map(|place| place.variable);
        let pointers = Vec::from_iter(places().filter(|&own| self.region.variable(own).shape == Shape::Pointer));
        matches!(node.kind, Kind::Steps) && node.walk().any(Node::writes) && self.suits_host(node, &pointers)
    }

    fn statements(&mut self, nodes: &'a [Node]) -> Option<()> {
        let mut run = Vec::new();
        for node in nodes.iter().filter(|node| !node.children.is_empty()) {
            let declared = Vec::from_iter(
                node.children
                    .iter()
                    .filter_map(|child| if let Kind::Declare(own) = child.kind { Some(own) } else { None }),
            );
            let has_parallel_loop = node.walk().any(|node| self.is_parallel(node));
            let is_swap = declared.is_empty() && self.only_moves_pointers(node);
            if declared.is_empty() && !has_parallel_loop && !is_swap {
                run.push(node);
                continue;
            }
            self.pieces.extend(Some(std::mem::take(&mut run)).filter(|run| !run.is_empty()));
            match &node.kind {
                _ if is_swap => {}
                Kind::Block => self.statements(&node.children)?,
                Kind::Choice if self.suits_host(&node.children[0], &[]) => {
                    node.children[1..].iter().try_for_each(|arm| self.statements(std::slice::from_ref(arm)))?;
                }
                Kind::Loop(_) if !self.is_parallel(node) && self.can_host_loop(node) => {
                    let why =
                        self.examine(node).and_then(Result::err).map_or(String::new(), |why| format!(", since {why}"));
                    self.notes
                        .push(Message::note(node.span.start, format!("this loop runs sequentially on the host{why}")));
                    self.on_device.remove(&node.counter()?.variable);
                    self.statements(std::slice::from_ref(node.body()))?;
                }
                _ if declared.is_empty() => self.pieces.push(vec![node]),
                _ => {
                    (self.suits_host(node, &declared) || self.only_moves_pointers(node)).then_some(())?;
                    let writes = |own, within: &Node| {
                        within
                            .walk()
                            .filter(|node| node.writes() && node.place().is_some_and(|place| place.variable == own))
                            .count()
                    };
                    self.on_device
                        .retain(|&own| !declared.contains(&own) || writes(own, node) < writes(own, self.region.node));
                }
            }
        }
        self.pieces.extend(Some(run).filter(|run| !run.is_empty()));
        Some(())
    }

    fn can_host_loop(&self, node: &Node) -> bool {
        let has_clauses = |placed: &super::Placed<'_>| placed.directive.has("private");
        node.counter().is_some_and(|counter| {
            [0, 1, 3].iter().all(|&part| self.suits_host(&node.children[part], &[counter.variable]))
        }) && !leaves(node.body(), true)
            && !self.region.directive_of(node).is_some_and(has_clauses)
    }
}
