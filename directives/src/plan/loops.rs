//! Whether one loop can run in parallel, and which of its scalars are then private or reduced.

use super::accesses::Access;
use super::flow::{First, leaves};
use super::region::Region;
use super::{Private, Reduction, dependence};
use crate::facts::{Kind, Node, Shape, VariableId};

/// What a loop needs to run in parallel.
#[derive(Default)]
pub struct Needs {
    pub privates: Vec<Private>,
    pub reductions: Vec<Reduction>,
}

/// The reason why a loop cannot run in parallel, and the help to show with it.
pub struct Obstacle(pub String, pub &'static str);

const ASSERT_IT: &str =
    "if its iterations are independent, say so with `loop independent`; in C, `restrict` on the pointers may also do";
const DECLARE_IT: &str = "name the variable in a `private` or `reduction` clause";

impl Region<'_> {
    /// Decides whether the loop `node` can run in parallel. `given` has the privates and reductions from its clauses.
    /// With `is_asserted`, the user has promised that the iterations are independent, so memory accesses are not
    /// checked.
    pub fn examine(&self, node: &Node, given: Needs, is_asserted: bool) -> Result<Needs, Obstacle> {
        let help = "give it an index, an end and a step, and change none of them in its body";
        let counter = node.counter().ok_or(Obstacle("its iterations cannot be counted beforehand".into(), help))?;
        let has_label = |name: &String| node.walk().any(|node| matches!(&node.kind, Kind::Label(own) if own == name));
        let jumps_out =
            |node: &Node| matches!(node.kind, Kind::Return) || matches!(&node.kind, Kind::Goto(to) if !has_label(to));
        if leaves(node.body(), false) || node.walk().any(jumps_out) {
            return Err(Obstacle("it can end early".into(), "let the remaining iterations do nothing instead"));
        }
        let mut needs = given;
        needs.reductions.retain(|reduction| self.changes(node, reduction.variable));
        if let Some(reduction) = needs.reductions.iter().find(|reduction| !self.can_combine(reduction)) {
            let why = format!("threads cannot combine their copies of `{}`", reduction.text);
            return Err(Obstacle(
                why,
                "use `atomic`, or reduce scalars; in C, an array of `int` or wider, whose length is a constant, will do too",
            ));
        }
        let is_own = |variable| self.is_declared_in(variable, &node.span);
        if !is_own(counter.variable)
            && self.directive_of(node).is_none()
            && !is_asserted
            && self.is_live(counter.variable, node)
        {
            return Err(Obstacle("its index is used after it".into(), "give the loop an index of its own"));
        }
        for variable in node.body().changed() {
            let is_settled = needs.privates.iter().any(|private| private.variable == variable)
                || needs.reductions.iter().any(|reduction| reduction.variable == variable);
            if self.variable(variable).is_scalar()
                && !is_own(variable)
                && !is_settled
                && !self.is_private_within(variable, node)
            {
                self.settle(variable, node, is_asserted, &mut needs)?;
            } else if self.variable(variable).is_own_member && !is_settled {
                needs.reductions.extend(self.implicit_reduction(variable, node));
            }
        }
        let is_exempt = |access: &Access<'_>| {
            let (variable, owner) = (access.place.variable, self.function.owner(access.place));
            let is_in = |private: &Private| {
                Some(private.variable) == owner || private.variable == variable && private.section.is_some()
            };
            owner.is_some_and(|owner| is_own(owner) || self.is_private_within(owner, node))
                || needs.privates.iter().any(is_in)
                || needs.reductions.iter().any(|reduction| reduction.variable == variable)
        };
        let found =
            (!is_asserted).then(|| dependence::find(self.function, node, is_exempt, |node| self.is_atomic(node)));
        found.flatten().map_or(Ok(needs), |why| Err(Obstacle(why, ASSERT_IT)))
    }

    pub fn can_combine(&self, reduction: &Reduction) -> bool {
        let (variable, named) = (self.variable(reduction.variable), (self.context.read)(&reduction.text));
        let has_size = match variable.shape {
            Shape::Scalar | Shape::Array | Shape::Unknown => !named.has_section || named.has_fixed_size,
            Shape::Pointer | Shape::OpenArray => named.has_section && named.has_fixed_size,
            _ => false,
        };
        // On a GPU, clang loses the end of an array whose size is not a multiple of four bytes.
        let may_lose_its_end = variable.shape != Shape::Scalar && variable.element_size.is_some_and(|size| size < 4);
        has_size && !may_lose_its_end && (variable.parent.is_none() || variable.is_own_member && !named.has_section)
    }

    /// Whether every use of a variable in `node` lies in an inner loop whose clause makes it private.
    fn is_private_within(&self, variable: VariableId, node: &Node) -> bool {
        let is_private = |placed| self.privates(placed, "private").iter().any(|private| private.variable == variable);
        node.place().is_none_or(|place| self.function.root(place.variable) != variable)
            && node.children.iter().all(|child| {
                self.directive_of(child).is_some_and(is_private) || self.is_private_within(variable, child)
            })
    }

    fn is_read_in(&self, variable: VariableId, node: &Node) -> bool {
        node.walk().any(|node| {
            node.place().is_some_and(|place| {
                self.function.root(place.variable) == variable
                    && !(matches!(node.kind, Kind::Write(..))
                        && place.variable == variable
                        && place.subscripts.is_empty())
            })
        })
    }

    fn is_live(&self, variable: VariableId, node: &Node) -> bool {
        let is_temporary = self.is_read_in(variable, node.body());
        match self.directive.kind {
            crate::syntax::Kind::Parallel => self.is_read_after(variable, &node.span, self.node, is_temporary),
            _ => self.outlives(variable, &node.span, is_temporary),
        }
    }

    /// Decides whether a scalar that the loop assigns is reduced, private or shared, and adds it to `needs`. Fails if
    /// the scalar keeps the loop sequential.
    fn settle(&self, variable: VariableId, node: &Node, is_asserted: bool, needs: &mut Needs) -> Result<(), Obstacle> {
        let (name, flow) = (&self.variable(variable).name, self.flow(variable));
        let is_atomic = |own: &Node| own.place().is_none_or(|place| place.variable != variable) || self.is_atomic(own);
        let is_shared = self.is_said_to_be_shared(variable);
        if is_shared && node.walk().all(is_atomic) {
            return Ok(());
        }
        if let Some(reduction) = self.implicit_reduction(variable, node) {
            needs.reductions.push(reduction);
            return Ok(());
        }
        let (is_carried, is_live) =
            (flow.first(node.body()) == First::Reads, is_shared || self.is_live(variable, node));
        let is_temporary = self.is_read_in(variable, node.body()) && !is_carried;
        let is_always_assigned = flow.first(node.body()) == First::Assigns;
        let private = Private { variable, section: None, is_initialised: is_carried };
        match (is_asserted, is_carried, is_live) {
            (true, _, false) | (false, false, false) => needs.privates.push(private),
            // The scalar is a temporary. If it were shared, its final value could be any iteration's, so no code can
            // rely on that.
            (true, ..) if is_temporary && is_always_assigned && (is_shared || self.variable(variable).escapes) => {
                needs.privates.push(private)
            }
            // It stays shared: it is a flag that iterations only set, or the user has asked to share it.
            (true, ..) if !is_temporary && (is_shared || !is_carried) => {}
            (_, true, _) => {
                return Err(Obstacle(format!("`{name}` may carry a value from one iteration to the next"), DECLARE_IT));
            }
            _ => return Err(Obstacle(format!("the last value of `{name}` is used after it"), DECLARE_IT)),
        }
        Ok(())
    }

    fn implicit_reduction(&self, variable: VariableId, node: &Node) -> Option<Reduction> {
        let mut operators = Vec::new();
        self.collect_operators(variable, node.body(), &mut operators);
        operators.dedup();
        let [operator] = operators.try_into().ok()?;
        Some(Reduction { variable, text: self.variable(variable).name.clone(), operator: operator? })
            .filter(|own| self.can_combine(own))
    }

    /// Adds an entry to `operators` for each use of `variable` in `node`: the operator if the use is a reduction, or
    /// else `None`.
    fn collect_operators(&self, variable: VariableId, node: &Node, operators: &mut Vec<Option<String>>) {
        let said = self.directive_of(node).map(|placed| self.reductions(placed)).unwrap_or_default();
        if let Some(reduction) = said.into_iter().find(|reduction| reduction.variable == variable) {
            return operators.push(Some(reduction.operator));
        }
        if node.place().is_some_and(|place| self.function.lineage(place.variable).any(|own| own == variable)) {
            let is_number = self.variable(variable).shape != Shape::Pointer;
            operators.push(match &node.kind {
                Kind::Reduce(place, operator)
                    if place.variable == variable
                        && place.subscripts.is_empty()
                        && is_number
                        && !self.is_atomic(node) =>
                {
                    Some((*operator).into())
                }
                _ => None,
            });
        }
        node.children.iter().for_each(|child| self.collect_operators(variable, child, operators));
    }
}
