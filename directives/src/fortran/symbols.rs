//! What `flang -fc1 -fdebug-dump-symbols` says of each name.

use std::collections::BTreeMap;

use super::expression::{Part, bracketed, name_length};
use crate::syntax::split;

#[derive(Default)]
struct Scope<'a> {
    kind: &'a str,
    name: String,
    parent: Option<usize>,
    children: Vec<usize>,
    /// For each name, the rest of its line in the dump.
    symbols: BTreeMap<&'a str, &'a str>,
    equivalences: Vec<&'a str>,
    /// The variables of each common block, with blanks between them.
    common_blocks: BTreeMap<&'a str, &'a str>,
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

    /// Whether the name comes from `associate` or `select type`. The dump does not give the rank of such a name.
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

    /// The symbol's type, such as `REAL(8)` or `TYPE(grid)`.
    pub fn kind(&self) -> &'a str {
        self.details.split_once(" type: ").and_then(|parts| parts.1.split(' ').next()).unwrap_or_default()
    }

    /// Whether it is allocatable or a pointer, so that its data lies apart from its own bytes.
    pub fn is_detached(&self) -> bool {
        self.has("ALLOCATABLE") || self.has("POINTER")
    }

    /// The symbol's declaring scope and original name, which identify it even if a `use` statement has renamed it.
    pub fn identity(&self) -> (usize, &'a str) {
        (self.scope, self.name)
    }

    /// An array's bounds as Fortran writes them, if all are constants.
    pub fn constant_bounds(&self) -> Option<&'a str> {
        let shape = self.details.split_once(" shape: ")?.1.split(' ').next()?;
        let is_constant = |bound: &str| bound.strip_suffix("_8").is_some_and(|own| own.parse::<i64>().is_ok());
        shape.split([',', ':']).all(is_constant).then_some(shape)
    }

    /// The symbol's value, if it is an integer constant.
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
            } else if let Some((head, details)) = text.split_once(": CommonBlockDetails") {
                let variables = details.rsplit(": ").next().unwrap_or_default();
                scopes[parent].common_blocks.insert(&head[..name_length(head)], variables);
            } else {
                let (name, rest) = text.split_at(name_length(text));
                scopes[parent].symbols.entry(name).or_insert(rest);
            }
        }
        Self { scopes }
    }

    /// Finds the scope of the unit whose path is `path`. A submodule's scope lies inside that of its module.
    pub fn scope_of(&self, path: &[String]) -> Option<usize> {
        let is_unit = |scope: &usize, name: &String| {
            let own = &self.scopes[*scope];
            own.name == *name && ["Module", "MainProgram", "Subprogram"].contains(&own.kind)
        };
        let child = |scope: usize, name| self.scopes[scope].children.iter().copied().find(|own| is_unit(own, name));
        let first = child(0, &path[0]).or_else(|| (0..self.scopes.len()).find(|own| is_unit(own, &path[0])))?;
        path[1..].iter().try_fold(first, child)
    }

    /// Finds a name in one scope, and follows it through `use` statements to where it is declared.
    fn own(&self, scope: usize, name: &str) -> Option<Symbol<'a>> {
        let used_from = |&(scope, name): &(usize, &str)| {
            let details = self.scopes[scope].symbols.get(name)?.split_once(": ")?.1;
            let (original, module) = details.strip_prefix("Use from ")?.split_once(" in ")?;
            Some((self.scopes.iter().position(|own| own.kind == "Module" && own.name == module)?, original))
        };
        let (scope, name) = std::iter::successors(Some((scope, name)), used_from).take(self.scopes.len()).last()?;
        let within = &self.scopes[scope];
        let (name, text) = within.symbols.get_key_value(name)?;
        let is_elsewhere = |details: &str| details.starts_with("HostAssoc") || details.starts_with("Use from ");
        let (attributes, details) = text.split_once(": ").filter(|own| !is_elsewhere(own.1))?;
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
        for &child in self.scopes[scope].children.iter().filter(|&&own| self.scopes[own].kind == "OtherConstruct") {
            found.extend(self.own(child, name));
            self.within_constructs(child, name, found);
        }
    }

    fn outwards(&self, scope: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(scope), |&own| self.scopes[own].parent)
    }

    /// Returns every symbol that `name` may refer to within a unit or a `block`. There may be several, since
    /// `associate` and `select type` introduce names too.
    pub fn meanings(&self, scope: usize, name: &str) -> Vec<Symbol<'a>> {
        let mut found = Vec::from_iter(self.outwards(scope).find_map(|own| self.own(own, name)));
        self.within_constructs(scope, name, &mut found);
        found
    }

    /// Returns the last of [`Self::meanings`], for callers that need only one symbol.
    pub fn meaning(&self, scope: usize, name: &str) -> Option<Symbol<'a>> {
        self.meanings(scope, name).pop()
    }

    /// The symbol of a designator's last part.
    pub fn designated(&self, scope: usize, parts: &[Part<'_>]) -> Option<Symbol<'a>> {
        let first = self.meaning(scope, parts.first()?.name)?;
        parts[1..].iter().try_fold(first, |holder, part| self.member(&holder, part.name))
    }

    /// Whether the scope that declares a symbol also declares `name`.
    pub fn has_sibling(&self, symbol: &Symbol<'_>, name: &str) -> bool {
        self.scopes[symbol.scope].symbols.contains_key(name)
    }

    /// The scopes of a unit's `block` constructs, in the order in which those start.
    pub fn blocks(&self, scope: usize) -> Vec<usize> {
        let mut pending = Vec::from_iter(self.scopes[scope].children.iter().rev().copied());
        let mut found = Vec::new();
        while let Some(own) = pending.pop() {
            found.extend((self.scopes[own].kind == "BlockConstruct").then_some(own));
            pending.extend(self.scopes[own].children.iter().rev().filter(|_| self.scopes[own].kind != "Subprogram"));
        }
        found
    }

    /// The variables of a common block.
    pub fn common_block(&self, scope: usize, name: &str) -> Option<Vec<&'a str>> {
        let variables = self.outwards(scope).find_map(|own| self.scopes[own].common_blocks.get(name))?;
        Some(variables.split_whitespace().collect())
    }

    /// The scope of the derived type of the variable `of`.
    fn type_scope(&self, of: &Symbol<'_>) -> Option<usize> {
        let type_name = bracketed(of.kind().strip_prefix("TYPE").or(of.kind().strip_prefix("CLASS"))?)?.0;
        let declared = self.meanings(of.scope, type_name).first().copied();
        let type_name = declared.map_or(type_name, |own| own.name);
        let is_type = |&own: &usize| self.scopes[own].kind == "DerivedType" && self.scopes[own].name == type_name;
        let beside_it = declared.and_then(|own| self.scopes[own.scope].children.iter().copied().find(is_type));
        beside_it.or_else(|| (0..self.scopes.len()).find(is_type))
    }

    /// Finds a member in the type of `of`, or in a type that this extends.
    pub fn member(&self, of: &Symbol<'_>, name: &str) -> Option<Symbol<'a>> {
        let extended = |&scope: &usize| {
            let mut members = self.scopes[scope].symbols.keys().filter_map(|own| self.own(scope, own));
            self.type_scope(&members.find(|own| own.has("ParentComp"))?)
        };
        let types = std::iter::successors(self.type_scope(of), extended);
        types.take(self.scopes.len()).find_map(|scope| self.own(scope, name))
    }

    /// The names of a procedure's dummy arguments, each with whether the procedure leaves it unchanged (`intent(in)` or
    /// `value`).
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

#[test]
fn modules_that_use_each_other_declare_nothing() {
    let symbols =
        Symbols::new("  Module scope: a\n    x: Use from x in b\n  Module scope: b\n    x: Use from x in a\n");
    assert!(symbols.meaning(1, "x").is_none());
}
