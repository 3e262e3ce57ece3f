//! Asking libclang for the facts about the functions that have directives.

mod callees;
mod expressions;
mod reductions;
mod statements;
mod variables;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use clang::diagnostic::Severity;
use clang::{Clang, Entity, EntityKind, Index, StorageClass, Unsaved};
use unibin_common::{Error, ErrorKind};

use callees::Callees;
pub use variables::THIS;

use super::source::{Family, Source, is_word_letter};
use crate::Message;
use crate::facts::{Function, Node, VariableId};

/// Statements and expressions that nest deeper are refused.
pub const MOST_DEPTH: usize = 2000;
/// A few forms of code are gathered twice, once to see whether they fit a pattern. Nesting such forms doubles the work
/// at each level, so a function gets only this many steps for each byte of its text.
const STEPS_PER_BYTE: usize = 200;

/// A function's definition, with what only C needs to know of it.
#[derive(Default)]
pub struct Definition {
    pub facts: Function,
    pub identity: String,
    /// Each parameter that is declared as an array, with the length that it is given.
    pub lengths: HashMap<String, String>,
    /// The bodies of its lambdas, each with whether it is generic.
    pub lambdas: Vec<(Range<usize>, bool)>,
    /// The offsets of the word `register`, which would keep a variable from being copied.
    pub register_keywords: BTreeSet<usize>,
    /// Its `static` variables.
    pub statics: Vec<String>,
}

/// A function or a variable that is declared outside every function.
pub struct Declaration {
    pub name: String,
    /// The same for all declarations of one thing.
    pub identity: String,
    pub span: Range<usize>,
    /// The offset of its name.
    pub name_at: usize,
    /// Whether it is the definition of a function that other files can call, and have no copy of.
    pub is_exported_code: bool,
    pub is_static_variable: bool,
    /// The globals that the function uses. They are collected only if the file has a `routine` directive.
    pub globals: BTreeSet<String>,
}

#[derive(Default)]
pub struct Gathered {
    /// The definitions, like the declarations below, are in the order of the text.
    pub definitions: Vec<Definition>,
    pub declarations: Vec<Declaration>,
    pub errors: Vec<Message>,
}

struct Gatherer<'a, 'u> {
    source: &'a Source,
    definition: Definition,
    body: Range<usize>,
    is_method: bool,
    /// The IDs of variables by their declaration, and below, of members by their parent and name.
    variables: HashMap<Entity<'u>, VariableId>,
    members: HashMap<(Option<VariableId>, String), VariableId>,
    callees: &'a mut Callees<'u>,
    depth: usize,
    steps_left: usize,
    /// Why the function is past a limit, if it is.
    refusal: Option<Message>,
}

fn span(entity: Entity<'_>) -> Range<usize> {
    let offset = |location: clang::source::SourceLocation<'_>| location.get_file_location().offset as usize;
    entity.get_range().map_or(0..0, |range| offset(range.get_start())..offset(range.get_end()))
}

fn name_offset(entity: Entity<'_>) -> usize {
    entity.get_location().map_or(0, |location| location.get_file_location().offset as usize)
}

fn is_function(entity: Entity<'_>) -> bool {
    use EntityKind::*;
    matches!(
        entity.get_kind(),
        FunctionDecl | Method | Constructor | Destructor | ConversionFunction | FunctionTemplate
    )
}

fn body_of(function: Entity<'_>) -> Option<Entity<'_>> {
    function
        .get_children()
        .into_iter()
        .rfind(|child| matches!(child.get_kind(), EntityKind::CompoundStmt | EntityKind::TryStmt))
}

/// Which optional facts to gather, depending on the file's directives.
pub struct Wanted {
    pub has_routines: bool,
    /// Whether functions that have no directive are gathered too.
    pub is_everything: bool,
}

/// Parses `source` with libclang and gathers its facts. `flags` are passed to libclang, and must name the language.
pub fn gather(source: &Source, flags: &[String], wanted: &Wanted) -> Result<Gathered, Error> {
    let failed = |cause: String| Error::new(ErrorKind::MissingTool, format!("libclang cannot be used: {cause}"));
    let (clang, path) = (Clang::new().map_err(failed)?, Path::new("/unibin/source"));
    let index = Index::new(&clang, false, false);
    let mut parser = index.parser(path);
    parser.arguments(flags).unsaved(&[Unsaved::new(path, source.for_analysis())]).keep_going(true);
    let unit = parser.parse().map_err(|error| failed(error.to_string()))?;

    let (mut gathered, mut callees) = (Gathered::default(), Callees::default());
    let mut pending = Vec::from_iter(unit.get_entity().get_children().into_iter().rev());
    while let Some(entity) = pending.pop() {
        let own = span(entity);
        let has_directive = source.pragmas_in(own.clone()).iter().any(|pragma| pragma.family == Family::OpenAcc);
        let is_named = source
            .pragmas_before(own.start.min(source.code.len()))
            .iter()
            .any(|pragma| pragma.family == Family::OpenAcc);
        if entity.is_in_system_header() && !has_directive && !is_named {
            continue;
        } else if !is_function(entity) && entity.get_kind() != EntityKind::VarDecl {
            pending.extend(entity.get_children().into_iter().rev().filter(Entity::is_declaration));
            continue;
        }
        let (name, identity) =
            (entity.get_name().unwrap_or_default(), entity.get_usr().map(|usr| usr.0).unwrap_or_default());
        let (body, is_static) = (body_of(entity), entity.get_storage_class() == Some(StorageClass::Static));
        let is_in_class = entity.get_lexical_parent().is_some_and(|parent| {
            parent.get_type().and_then(|own| own.get_declaration()).is_some()
                || parent.get_kind() == EntityKind::ClassTemplate
        });
        let is_template = source.code[own.clone()].starts_with("template");
        gathered.declarations.push(Declaration {
            name: name.clone(),
            identity: identity.clone(),
            span: own.clone(),
            name_at: name_offset(entity),
            is_exported_code: body.is_some() && !is_template && !is_in_class,
            globals: if wanted.has_routines && body.is_some() { callees.globals(entity) } else { BTreeSet::new() },
            is_static_variable: !is_function(entity) && is_static && !is_in_class,
        });
        if has_directive || wanted.is_everything && body.is_some() {
            let mut gatherer = Gatherer::new(source, entity, body.map_or(own, span), &mut callees);
            let body = gatherer.whole(entity, body);
            gathered.errors.extend(gatherer.refusal);
            let facts = Function { name, body, ..std::mem::take(&mut gatherer.definition.facts) };
            gathered.definitions.push(Definition { facts, identity, ..gatherer.definition });
        }
    }
    // Only errors in the gathered functions count. Those elsewhere come from OpenMP's pragmas, which libclang has not
    // been shown.
    for diagnostic in unit.get_diagnostics().iter().filter(|diagnostic| diagnostic.get_severity() >= Severity::Error) {
        let at = diagnostic.get_location().get_file_location().offset as usize;
        if gathered.definitions.iter().any(|definition| definition.facts.body.span.contains(&at)) {
            let text = format!("libclang cannot read this: {}", diagnostic.get_text());
            gathered.errors.push(Message::error(at, text, "install the libclang of the compiler's own version"));
        }
    }
    Ok(gathered)
}

impl<'a, 'u> Gatherer<'a, 'u> {
    fn new(source: &'a Source, function: Entity<'u>, body: Range<usize>, callees: &'a mut Callees<'u>) -> Self {
        let kind = function.get_template_kind().unwrap_or(function.get_kind());
        let is_method = !matches!(kind, EntityKind::FunctionDecl | EntityKind::VarDecl) && !function.is_static_method();
        let (definition, variables, members) = Default::default();
        let steps_left = STEPS_PER_BYTE * body.len();
        Self { source, definition, body, is_method, variables, members, callees, depth: 0, steps_left, refusal: None }
    }

    fn whole(&mut self, function: Entity<'u>, body: Option<Entity<'u>>) -> Node {
        for parameter in function.get_children().into_iter().filter(|child| child.get_kind() == EntityKind::ParmDecl) {
            self.note_length(parameter);
        }
        let whole = match body {
            Some(body) => self.statement(body),
            None => self.steps(function),
        };
        // The expression for a parameter's length is evaluated again at each directive, so drop it if the function
        // changes the parameter or a variable in that expression.
        let places = whole
            .walk()
            .filter(|node| node.writes())
            .filter_map(Node::place)
            .filter(|place| place.subscripts.is_empty());
        let changed =
            BTreeSet::from_iter(places.map(|place| self.definition.facts.variables[place.variable].name.as_str()));
        self.definition.lengths.retain(|name, length| {
            !length.split(|letter| !is_word_letter(letter)).chain([name.as_str()]).any(|word| changed.contains(word))
        });
        whole
    }

    fn text(&self, span: Range<usize>) -> &'a str {
        self.source.code.get(span).unwrap_or_default().trim()
    }

    /// Runs `gather` one nesting level deeper. Past a limit, it records the refusal and returns a default instead.
    fn deeper<T: Default>(&mut self, entity: Entity<'u>, gather: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == MOST_DEPTH || self.steps_left == 0 {
            let text = match self.depth {
                MOST_DEPTH => format!("this code nests more than {MOST_DEPTH} deep"),
                _ => "this code is too tangled to analyse".into(),
            };
            let help = "split it into smaller statements or functions";
            self.refusal.get_or_insert(Message::error(span(entity).start, text, help));
            self.steps_left = 0;
            return T::default();
        }
        self.steps_left -= 1;
        self.depth += 1;
        let gathered = gather(self);
        self.depth -= 1;
        gathered
    }
}
