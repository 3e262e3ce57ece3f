//! What a called function does besides giving its result.

use std::collections::{BTreeSet, HashMap, HashSet};

use clang::{Entity, EntityKind, EntityVisitResult};

use super::variables::is_constant;
use super::{Gatherer, body_of, is_function, span};
use crate::facts::{Kind, Node};

/// A cache of what is known about each function definition.
#[derive(Default)]
pub struct Callees<'u> {
    is_pure: HashMap<Entity<'u>, bool>,
    /// The globals and the functions that each definition names directly.
    names: HashMap<Entity<'u>, (Vec<String>, Vec<Entity<'u>>)>,
}

impl<'u> Callees<'u> {
    /// Returns the function's [`Callee::globals`](crate::facts::Callee::globals). Functions in system headers are not
    /// examined.
    pub fn globals(&mut self, function: Entity<'u>) -> BTreeSet<String> {
        let (mut pending, mut seen, mut globals) = (vec![function], HashSet::new(), BTreeSet::new());
        while let Some(function) = pending.pop() {
            if let Some(definition) =
                function.get_definition().filter(|&own| !own.is_in_system_header() && seen.insert(own))
            {
                let (variables, functions) = self.names.entry(definition).or_insert_with(|| names_in(definition));
                globals.extend(variables.iter().cloned());
                pending.extend(functions.iter());
            }
        }
        globals
    }
}

fn names_in(definition: Entity<'_>) -> (Vec<String>, Vec<Entity<'_>>) {
    let (mut variables, mut functions) = (Vec::new(), Vec::new());
    definition.visit_children(|child, _| {
        let is_global = |own: &Entity<'_>| {
            let is_shared = own.get_semantic_parent().is_some_and(|parent| !is_function(parent));
            own.get_kind() == EntityKind::VarDecl
                && is_shared
                && !is_constant(own.get_type())
                && !own.is_in_system_header()
        };
        let is_closure =
            |own: &Entity<'_>| own.get_type().is_some_and(|own| own.get_display_name().contains("(lambda"));
        let named = child.get_reference().filter(|_| child.is_expression());
        variables.extend(named.filter(|own| is_global(own) && !is_closure(own)).and_then(|own| own.get_name()));
        functions.extend(named.filter(|&own| is_function(own)));
        // `UnaryExpr` is `sizeof` or `alignof`, whose operand is not evaluated.
        if child.get_kind() == EntityKind::UnaryExpr { EntityVisitResult::Continue } else { EntityVisitResult::Recurse }
    });
    (variables, functions)
}

impl<'u> Gatherer<'_, 'u> {
    /// Whether `function` touches only its own variables, constants, and what it is given by reference.
    pub fn is_pure(&mut self, function: Entity<'u>) -> bool {
        let definition = function.get_definition().unwrap_or(function);
        if let Some(&known) = self.callees.is_pure.get(&definition) {
            return known;
        }
        let Some(body) = body_of(definition) else { return definition.is_defaulted() };
        // A recursive call, which is met while the function is still being examined, counts as impure.
        self.callees.is_pure.insert(definition, false);
        let mut inner = Gatherer::new(self.source, definition, span(body), self.callees);
        inner.depth = self.depth;
        let parameters =
            Vec::from_iter(definition.get_arguments().into_iter().flatten().map(|own| inner.variable(own, "")));
        let (this, body) =
            (inner.this().0.variable, inner.steps(definition).children.into_iter().chain([inner.statement(body)]));
        let facts = &inner.definition.facts;
        let is_harmless = |node: &Node| match (node.place(), &node.kind) {
            (Some(place), _) => facts.owner(place).is_some_and(|owner| {
                let own = &facts.variables[owner];
                own.declared_at > 0 || own.is_constant || owner == this || parameters.contains(&owner)
            }),
            (_, Kind::Call(callee)) => callee.is_pure,
            (_, kind) => !matches!(kind, Kind::Unknown(_)),
        };
        let is_pure = inner.refusal.is_none()
            && !definition.is_virtual_method()
            && body.into_iter().all(|node| node.walk().all(is_harmless));
        self.callees.is_pure.insert(definition, is_pure);
        is_pure
    }
}
