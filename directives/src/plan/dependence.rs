//! Proving that no iteration of a loop touches memory that another writes. Scalars are judged elsewhere.

use std::collections::BTreeMap;

use super::accesses::{self, Access};
use crate::facts::{Aliasing, Function, Kind, Node, Shape, Variable, VariableId};
use crate::polynomial::Polynomial;

/// Each write is compared with every access, so the work grows with the square of this.
const MOST_ACCESSES: usize = 1000;

/// Returns the reason why the iterations may depend on each other, or `None` if they cannot. `is_exempt` selects the
/// accesses that are private or part of a reduction.
pub fn find(
    function: &Function,
    the_loop: &Node,
    is_exempt: impl Fn(&Access<'_>) -> bool,
    is_atomic: impl Fn(&Node) -> bool,
) -> Option<String> {
    let obstacle = the_loop.walk().find_map(|node| match &node.kind {
        Kind::Call(callee) if !callee.is_pure => {
            Some(format!("it calls `{}`, which may touch any memory", callee.name))
        }
        Kind::Unknown(what) => Some(format!("it {what}")),
        _ => None,
    });
    if obstacle.is_some() {
        return obstacle;
    }
    let (mut all, changed) = (accesses::of(function, the_loop), the_loop.changed());
    let is_in_memory =
        |access: &Access<'_>| !access.subscripts.is_empty() || !function.variables[access.place.variable].is_scalar();
    let references = all
        .iter()
        .filter(|access| !is_in_memory(access) && !is_exempt(access))
        .map(|access| &function.variables[access.place.variable]);
    let references = Vec::from_iter(references.filter(|own| own.is_reference));
    all.retain(|access| is_in_memory(access) && !is_exempt(access));
    if all.len() > MOST_ACCESSES {
        return Some(format!("it has more than {MOST_ACCESSES} accesses to memory, which are too many to compare"));
    }
    let name = |access: &Access<'_>| &function.variables[access.place.variable].name;
    let moves = |access: &Access<'_>| {
        function.owner(access.place).is_none()
            && function.lineage(access.place.variable).any(|own| changed.contains(&own))
    };
    for write in all.iter().filter(|access| access.node.writes()) {
        if write.place.is_indirect {
            return Some(format!("the pointers in `{}` may lead to the same memory", name(write)));
        } else if moves(write) && !write.subscripts.is_empty() {
            return Some(format!("it writes through `{}`, which it also changes", name(write)));
        }
        let array = &function.variables[write.place.variable];
        let may_be_in_it = |own: &&&Variable| {
            own.element == array.element && (own.declared_at > 0 || array.aliasing != Aliasing::Restricted)
        };
        if let Some(reference) = references.iter().find(may_be_in_it) {
            return Some(format!("`{}` may refer to an element of `{}`", reference.name, array.name));
        }
        for other in all.iter().filter(|other| !is_atomic(write.node) || !is_atomic(other.node)) {
            let (own, theirs) = (write.place.variable, other.place.variable);
            if own == theirs && !other.place.is_indirect && !are_apart(write, other) {
                return Some(format!("an iteration may use an element of `{}` that another writes", name(write)));
            }
            let is_within =
                function.lineage(own).skip(1).any(|parent| parent == theirs) && function.owner(other.place).is_some();
            let may_overlap = match other.place.is_indirect {
                true => function.variables[own].aliasing != Aliasing::Restricted,
                false => own != theirs && (moves(other) || may_alias(function, [own, theirs])),
            };
            // `p->x` is `p[0].x`, and may also be an element of any array that has its type, or that of `*p`.
            let has_its_type = |id: VariableId| {
                function.variables[id].element == array.element
                    && (id != theirs || function.variables[id].shape == Shape::Scalar)
            };
            let is_pointed_to = function.owner(other.place).is_none()
                && other.subscripts.is_empty()
                && !write.subscripts.is_empty()
                && (function.lineage(theirs).skip(1).any(|id| id == own)
                    || may_overlap
                        && function.lineage(theirs).enumerate().any(|(step, id)| step < 2 && has_its_type(id)));
            if is_within || is_pointed_to || may_overlap && !other.subscripts.is_empty() {
                return Some(format!("`{}` and `{}` may overlap", name(write), name(other)));
            }
        }
    }
    None
}

fn may_alias(function: &Function, [a, b]: [VariableId; 2]) -> bool {
    let excludes = |own: VariableId, other: VariableId| {
        // A pointer that the function assigns may have been made from the other.
        let comes_from_outside = function.variables[function.root(other)].declared_at == 0 && !function.changes(other);
        let (own, other) = (&function.variables[own], &function.variables[other]);
        match (own.aliasing, other.aliasing) {
            (Aliasing::Any, _) => false,
            (_, Aliasing::Distinct | Aliasing::Restricted) => true,
            (Aliasing::Restricted, _) => comes_from_outside,
            (Aliasing::Distinct, _) => {
                own.declared_at > 0 && comes_from_outside && !other.escapes && other.parent.is_none()
            }
        }
    };
    !excludes(a, b) && !excludes(b, a)
}

/// Whether two accesses to one array never meet in different iterations of the outermost loop.
fn are_apart(a: &Access<'_>, b: &Access<'_>) -> bool {
    let in_dimension = |(first, second): (&Option<Polynomial>, &Option<Polynomial>)| {
        let ((mut terms, rest), (other_terms, other_rest)) = (terms(first.as_ref()?, a)?, terms(second.as_ref()?, b)?);
        let distance = rest.minus(&other_rest)?.value()?;
        if terms.is_empty() && other_terms.is_empty() {
            return Some(distance != 0);
        }
        let is_outermost = |term: &Term| term.is_outermost;
        (terms == other_terms && terms.iter().any(is_outermost)).then_some(())?;
        let strides = terms.iter().map(|term| term.stride.value());
        let unit = strides.flatten().min_by_key(|stride| stride.unsigned_abs());
        // `a[3 * i]` and `a[3 * i + 1]` interleave, and never meet.
        let is_between = |unit: i64| terms.len() == 1 && distance.checked_rem(unit).is_some_and(|rest| rest != 0);
        if distance != 0 && unit.is_some_and(is_between) {
            return Some(true);
        } else if distance != 0 {
            // `a[i * n + j]` and `a[i * n + j - 1]` together span a row that is one longer.
            let inner = terms.iter_mut().find(|term| !term.is_outermost && term.stride.value() == Some(1))?;
            let [_, high] = inner.range.as_mut()?;
            *high = high.plus(&Polynomial::constant(distance.checked_abs()?))?;
        }
        Some(is_one_to_one(&terms))
    };
    a.subscripts.iter().zip(&b.subscripts).any(|pair| in_dimension(pair) == Some(true))
}

/// One loop index's term in a subscript.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    stride: Polynomial,
    range: Option<[Polynomial; 2]>,
    is_outermost: bool,
}

/// Splits a subscript into a [`Term`] for each loop index, and a remainder that depends on no index.
fn terms(subscript: &Polynomial, access: &Access<'_>) -> Option<(Vec<Term>, Polynomial)> {
    let indices =
        BTreeMap::from_iter(access.indices.iter().enumerate().map(|(depth, index)| (index.variable, (depth, index))));
    let is_fixed = |polynomial: &Polynomial| polynomial.variables().all(|variable| !indices.contains_key(&variable));
    let (mut terms, mut rest) = (Vec::new(), subscript.clone());
    for (&variable, &(depth, index)) in &indices {
        let stride;
        (stride, rest) = rest.linear_in(variable).filter(|(stride, _)| is_fixed(stride))?;
        let range = index.range.clone().filter(|range| range.iter().all(is_fixed));
        terms.extend((stride.value() != Some(0)).then_some(Term { stride, range, is_outermost: depth == 0 }));
    }
    terms.sort();
    Some((terms, rest))
}

/// Whether different values of the indices always give different subscripts. That holds if the indices act like the
/// digits of a number: the smallest stride is a constant, and each further stride is at least the previous stride times
/// the number of values of the previous index.
fn is_one_to_one(terms: &[Term]) -> bool {
    let mut rest = Vec::from_iter(terms);
    let constants =
        rest.iter().enumerate().filter_map(|(place, term)| Some((term.stride.value()?.unsigned_abs(), place)));
    let Some((_, first)) = constants.min() else { return false };
    let mut lower = rest.swap_remove(first);
    while !rest.is_empty() {
        let spare = |higher: &Term| {
            let [low, high] = lower.range.as_ref()?;
            let reach = high.minus(low)?.plus(&Polynomial::constant(1))?.times(&lower.stride)?;
            let spare = higher.stride.minus(&reach)?;
            let by_constants = spare.value().filter(|_| lower.stride.value().is_some_and(|stride| stride > 0));
            by_constants.or(spare.multiple_of(&lower.stride)).filter(|&spare| spare >= 0)
        };
        let Some((_, next)) = rest.iter().enumerate().filter_map(|(place, term)| Some((spare(term)?, place))).min()
        else {
            return false;
        };
        lower = rest.swap_remove(next);
    }
    true
}
