//! What `flang -fc1 -fdebug-dump-symbols` says of each name.

use std::collections::BTreeMap;

use super::expression::{bracketed, name_length};
use crate::syntax::split;

#[derive(Default)]
struct Scope<'a> {
    kind: &'a str,
    name: String,
    parent: Option<usize>,
    children: Vec<usize>,
    /// What follows each name.
    symbols: BTreeMap<&'a str, &'a str>,
    equivalences: Vec<&'a str>,
}

pub struct Symbols<'a> {
    /// The first is the global one.
    scopes: Vec<Scope<'a>>,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    name: &'a str,
    attributes: &'a str,
    details: &'a str,
    scope: usize,
    /// Whether other procedures can name it.
    pub is_shared: bool,
    pub is_equivalenced: bool,
}

impl<'a> Symbol<'a> {
    pub fn has(&self, attribute: &str) -> bool {
        self.attributes.contains(attribute)
    }

    pub fn is_object(&self) -> bool {
        self.details.starts_with("ObjectEntity") || self.is_associated()
    }

    /// Whether `associate` or `select type` has made it. Its rank is not known then.
    pub fn is_associated(&self) -> bool {
        self.details.starts_with("AssocEntity")
    }

    pub fn is_type(&self) -> bool {
        self.details.starts_with("DerivedType")
    }

    pub fn is_array(&self) -> bool {
        self.rank() > 0
    }

    pub fn rank(&self) -> usize {
        let shape = self.details.split(" init:").next().and_then(|own| own.split_once(" shape: "));
        shape.map_or(0, |parts| split(parts.1, b',').len())
    }

    pub fn is_number(&self) -> bool {
        ["INTEGER", "REAL", "LOGICAL", "COMPLEX"].iter().any(|kind| self.kind().starts_with(kind))
    }

    /// Whether it may share its memory with a variable that is no pointer.
    pub fn may_be_alias(&self) -> bool {
        self.has("POINTER") || self.is_associated() || self.is_equivalenced || self.has("TARGET") && self.is_argument()
    }

    /// Whether it is a constant array whose subscripts all start at 1.
    pub fn is_table(&self) -> bool {
        let shape = self.details.split_once(" shape: ").and_then(|parts| parts.1.split(' ').next());
        self.has("PARAMETER") && shape.is_some_and(|shape| shape.split(',').all(|bounds| bounds.starts_with("1_")))
    }

    pub fn is_argument(&self) -> bool {
        self.details.contains(" dummy ") && !self.has("VALUE") || self.details.contains(" funcResult ")
    }

    /// Such as `REAL(8)` or `TYPE(grid)`.
    pub fn kind(&self) -> &'a str {
        self.details.split_once(" type: ").and_then(|parts| parts.1.split(' ').next()).unwrap_or_default()
    }

    /// That of an integer constant.
    pub fn value(&self) -> Option<i64> {
        self.details.split_once(" init:")?.1.split('_').next()?.parse().ok().filter(|_| self.has("PARAMETER"))
    }
}

impl<'a> Symbols<'a> {
    pub fn new(dump: &'a str) -> Self {
        let (mut scopes, mut open) = (vec![Scope::default()], vec![0]);
        for line in dump.lines().filter(|line| line.starts_with("  ")) {
            let text = line.trim_start();
            open.truncate((line.len() - text.len()) / 2);
            let (parent, number) = (open[open.len() - 1], scopes.len());
            if let Some((kind, rest)) = text.split_once(" scope: ").filter(|parts| !parts.0.contains(' ')) {
                let name = rest.split(' ').next().unwrap_or_default().to_ascii_lowercase();
                scopes[parent].children.push(number);
                scopes.push(Scope { kind, name, parent: Some(parent), ..Scope::default() });
                open.push(number);
            } else if let Some(sets) = text.strip_prefix("Equivalence Sets:") {
                scopes[parent].equivalences.extend(sets.split(['(', ')', ',', ' ']));
            } else if !text.contains(": CommonBlockDetails") {
                let (name, rest) = text.split_at(name_length(text));
                scopes[parent].symbols.entry(name).or_insert(rest);
            }
        }
        Self { scopes }
    }

    /// The scope of the unit with these names. A submodule's lies within its module's.
    pub fn scope_of(&self, path: &[String]) -> Option<usize> {
        let is_unit = |scope: &usize, name: &String| {
            let own = &self.scopes[*scope];
            own.name == *name && ["Module", "MainProgram", "Subprogram"].contains(&own.kind)
        };
        let child = |scope: usize, name| self.scopes[scope].children.iter().copied().find(|own| is_unit(own, name));
        let first = child(0, &path[0]).or_else(|| (0..self.scopes.len()).find(|own| is_unit(own, &path[0])))?;
        path[1..].iter().try_fold(first, child)
    }

    fn own(&self, scope: usize, name: &str) -> Option<Symbol<'a>> {
        let within = &self.scopes[scope];
        let (name, text) = within.symbols.get_key_value(name)?;
        let (attributes, details) = text.split_once(": ").filter(|own| !own.1.starts_with("HostAssoc"))?;
        if let Some((original, module)) = details.strip_prefix("Use from ").and_then(|rest| rest.split_once(" in ")) {
            let is_it = |own: &Scope<'_>| own.kind == "Module" && own.name == module;
            return self.own(self.scopes.iter().position(is_it).filter(|&own| own != scope)?, original);
        }
        let uses_it = |&child: &usize| {
            let text = self.scopes[child].symbols.get(name).filter(|_| self.scopes[child].kind == "Subprogram");
            text.is_some_and(|text| text.contains(": HostAssoc"))
        };
        let is_shared = within.kind == "Module" || attributes.contains("Common") || within.children.iter().any(uses_it);
        Some(Symbol {
            name,
            attributes,
            details,
            scope,
            is_shared,
            is_equivalenced: within.equivalences.contains(name),
        })
    }

    fn within_constructs(&self, scope: usize, name: &str, found: &mut Vec<Symbol<'a>>) {
        for &child in self.scopes[scope].children.iter().filter(|&&own| self.scopes[own].kind.ends_with("Construct")) {
            found.extend(self.own(child, name));
            self.within_constructs(child, name, found);
        }
    }

    /// All that a name may mean somewhere in a unit, whose `block` and `associate` constructs have names of their own.
    pub fn meanings(&self, scope: usize, name: &str) -> Vec<Symbol<'a>> {
        let mut outwards = std::iter::successors(Some(scope), |&own| self.scopes[own].parent);
        let mut found = Vec::from_iter(outwards.find_map(|own| self.own(own, name)));
        self.within_constructs(scope, name, &mut found);
        found
    }

    /// That of its derived type.
    fn type_scope(&self, of: &Symbol<'_>) -> Option<usize> {
        let type_name = bracketed(of.kind().strip_prefix("TYPE").or(of.kind().strip_prefix("CLASS"))?)?.0;
        let declared = self.meanings(of.scope, type_name).first().copied();
        let type_name = declared.map_or(type_name, |own| own.name);
        let is_type = |&own: &usize| self.scopes[own].kind == "DerivedType" && self.scopes[own].name == type_name;
        let beside_it = declared.and_then(|own| self.scopes[own.scope].children.iter().copied().find(is_type));
        beside_it.or_else(|| (0..self.scopes.len()).find(is_type))
    }

    /// Whether some of what it holds lies outside its own bytes.
    pub fn has_detached_members(&self, of: &Symbol<'_>) -> bool {
        self.type_scope(of).is_some_and(|scope| {
            let mut members = self.scopes[scope].symbols.keys().filter_map(|own| self.own(scope, own));
            let is_detached =
                |own: &Symbol<'_>| own.has("ALLOCATABLE") || own.has("POINTER") || self.has_detached_members(own);
            members.any(|own| own.is_object() && is_detached(&own))
        })
    }

    pub fn member(&self, of: &Symbol<'_>, name: &str) -> Option<Symbol<'a>> {
        let scope = self.type_scope(of)?;
        self.own(scope, name).or_else(|| {
            let mut members = self.scopes[scope].symbols.keys().filter_map(|own| self.own(scope, own));
            self.member(&members.find(|own| own.has("ParentComp"))?, name)
        })
    }

    /// A procedure's arguments, by name, each with whether it leaves that as it is.
    pub fn arguments(&self, procedure: &Symbol<'a>) -> Option<Vec<(&'a str, bool)>> {
        let mut children = self.scopes[procedure.scope].children.iter().copied();
        let scope = children.find(|&own| self.scopes[own].name == procedure.name)?;
        let details = procedure.details.strip_prefix("Subprogram")?;
        let list = bracketed(&details[details.find(" (")? + 1..])?.0;
        let is_kept = |name| self.own(scope, name).is_some_and(|own| own.has("INTENT(IN)") || own.has("VALUE"));
        let names = split(list, b',').into_iter().filter_map(|own| own.rsplit(' ').next());
        Some(names.map(|name| (name, is_kept(name))).collect())
    }
}
