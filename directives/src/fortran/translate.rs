//! Finding what each directive applies to, and putting other text in its place.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::calls::{self, CLOSE, Site, in_block};
use super::compute::{OPERATORS, Printer};
use super::declare::lasts;
use super::gather::{Gathered, gather};
use super::source::{Role, Source, inside, numbers, offset, span};
use super::symbols::Symbols;
use super::units::{self, Unit, interface_change};
use crate::Message;
use crate::c::Targets;
use crate::facts;
use crate::plan::{Context, Named, Placed};
use crate::syntax::{self, Directive, Kind};

pub struct Translator<'a> {
    pub source: &'a Source,
    pub symbols: Symbols<'a>,
    targets: Targets,
    /// The directives, by the number of their statement.
    pub directives: &'a BTreeMap<usize, Directive>,
    ends: Ends,
    /// The output text for each statement.
    pub texts: Vec<String>,
    messages: Vec<Message>,
}

/// Maps the statement of each directive that needs an `end` directive to the statement of that `end`.
type Ends = BTreeMap<usize, usize>;

fn read_argument(text: &str) -> Named {
    let name = text.strip_suffix(')').and_then(|_| text.split_once('(')).map_or(text, |parts| parts.0);
    Named { name: name.replace(' ', ""), has_section: name != text, has_fixed_size: false }
}

fn parse(text: &str) -> Result<Directive, Message> {
    let mut text = text.to_ascii_lowercase();
    for start in Vec::from_iter(text.rmatch_indices("reduction").map(|own| own.0)) {
        let Some((open, colon)) = text[start..].find('(').zip(text[start..].find(':')) else { continue };
        let place = start + open + 1..start + colon;
        let known = OPERATORS.iter().find(|known| text.get(place.clone()).is_some_and(|own| own.trim() == known.0));
        known.into_iter().for_each(|known| text.replace_range(place.clone(), known.1));
    }
    // Blanks mean nothing in fixed form.
    syntax::parse(&text)
        .or_else(|mistake| syntax::parse(&syntax::with_blanks(&text.replace(' ', ""))).map_err(|_| mistake))
}

/// The directives, by the number of their statement.
fn read(source: &Source) -> Result<(BTreeMap<usize, Directive>, Ends), Message> {
    let (mut directives, mut ends, mut open) = (BTreeMap::<_, Directive>::new(), Ends::new(), Vec::new());
    for (number, own) in source.statements.iter().enumerate().filter(|own| own.1.role == Role::OpenAcc) {
        let Some(ended) = own.squeezed.strip_prefix("end") else {
            let directive = parse(&own.text).map_err(|message| Message { at: offset(number), ..message })?;
            if directive.has("bind") {
                let (text, help) = ("`bind` is not supported in Fortran", "call the other procedure by its name");
                return Err(Message::error(offset(number), text, help).about("bind"));
            }
            let needs_end = directive.kind.has_statement() && !directive.has_loop && directive.kind != Kind::Atomic;
            open.extend(needs_end.then_some(number));
            directives.insert(number, directive);
            continue;
        };
        let innermost = open.last().filter(|&&start| source.statements[start].squeezed.starts_with(ended));
        // Programs for PGI's compiler end a combined construct without the word `loop`.
        let ends_combined = || {
            let last_compute = directives.values().rev().find(|own| own.kind.is_compute());
            last_compute.is_some_and(|own| own.has_loop) && ["parallel", "kernels", "serial"].contains(&ended)
        };
        match innermost {
            _ if ended.ends_with("loop") || ended == "atomic" => {}
            Some(&start) => drop((ends.insert(start, number), open.pop())),
            None if ends_combined() => {}
            None => {
                let text = format!("no `{ended}` construct ends here");
                return Err(Message::error(
                    offset(number),
                    text,
                    "remove this line, or first end the constructs that were opened inside that one",
                ));
            }
        }
    }
    match open.pop() {
        Some(start) => Err(Message::error(offset(start), "this construct has no end", "add its `end` directive")),
        None => Ok((directives, ends)),
    }
}

/// Replaces each common block in a clause with the block's variables, unless the clause is one of `declare` that gives
/// the block a permanent device copy.
fn expand_common_blocks(
    directive: &mut Directive,
    at: usize,
    symbols: &Symbols<'_>,
    scope: usize,
) -> Result<(), Message> {
    for clause in directive.clauses.iter_mut().filter(|own| directive.kind != Kind::Declare || !lasts(own)) {
        for text in std::mem::take(&mut clause.arguments) {
            let Some(name) = text.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) else {
                clause.arguments.push(text);
                continue;
            };
            let unknown =
                || Message::error(at, format!("no common block `{text}` is declared here"), "name its variables");
            clause
                .arguments
                .extend(symbols.common_block(scope, name.trim()).ok_or_else(unknown)?.into_iter().map(String::from));
        }
    }
    Ok(())
}

fn try_to_translate(source: &Source, symbols: &str, targets: Targets) -> Result<(String, Vec<Message>), Message> {
    let ((mut directives, ends), symbols, units) = (read(source)?, Symbols::new(symbols), units::find(source));
    let mut strays = BTreeSet::from_iter(directives.iter().filter(|own| own.1.kind != Kind::Routine).map(|own| *own.0));
    for unit in &units {
        for (&number, directive) in directives.range_mut(unit.body.clone()) {
            strays.remove(&number);
            expand_common_blocks(
                directive,
                offset(number),
                &symbols,
                symbols.scope_of(&unit.path).unwrap_or_default(),
            )?;
        }
    }
    if let Some(&stray) = strays.first() {
        return Err(Message::error(offset(stray), "this directive is in no procedure", "move it into one"));
    }
    let texts = (0..source.statements.len()).map(|number| source.original(number)).collect();
    let mut all = Translator { source, symbols, targets, directives: &directives, ends, texts, messages: Vec::new() };
    let (in_modules, allocatables) = (all.declared_in_modules(&units), all.declared_allocatables(&units));
    for unit in &units {
        let result = all.unit(unit, &in_modules, &allocatables);
        all.messages.extend(result.err());
    }
    all.messages.sort_by_key(|message| message.at);
    Ok((all.texts.concat(), all.messages))
}

/// Returns the translated text and the messages for the user. `symbols` is flang's symbol dump for [`Source::plain`].
/// The text is unusable if any message is an error.
pub fn translate(source: &Source, symbols: &str, targets: Targets) -> (String, Vec<Message>) {
    try_to_translate(source, symbols, targets).unwrap_or_else(|error| (String::new(), vec![error]))
}

impl Translator<'_> {
    /// The statements that a directive applies to.
    fn place(&self, number: usize, directive: &Directive, gathered: &Gathered) -> Result<Range<usize>, Message> {
        let (at, function) = (offset(number), &gathered.function);
        if let Some(&end) = self.ends.get(&number) {
            return Ok(inside(number..end));
        } else if directive.kind == Kind::Atomic {
            let code = (number..self.texts.len()).filter(|&own| self.source.statements[own].role == Role::Code);
            return Ok(span(
                number + 1..code.take(1 + usize::from(directive.has("capture"))).last().unwrap_or(number) + 1,
            ));
        } else if directive.kind == Kind::Declare {
            return Ok(at..function.body.span.end);
        } else if !directive.has_loop {
            return Ok(at..at);
        }
        let next = (number..self.texts.len()).find(|&own| self.source.statements[own].role == Role::Code).map(offset);
        let node = function
            .body
            .walk()
            .find(|node| Some(node.span.start) == next && matches!(node.kind, facts::Kind::Loop(_)));
        let help = "put it right before `do`, or leave out `loop` and add an `end` directive";
        node.map(|node| node.span.clone()).ok_or_else(|| Message::error(at, "no loop follows this directive", help))
    }

    /// Puts an OpenMP directive after the statements that must come first in a unit.
    fn add_to_declarations(&mut self, unit: &Unit, line: &str) {
        let code = unit.body.clone().filter(|&own| self.source.statements[own].role == Role::Code);
        let comes_first = |&own: &usize| {
            ["use", "import", "implicit", "include"]
                .iter()
                .any(|word| self.source.statements[own].after(word).is_some())
        };
        let last = code.take_while(comes_first).last().unwrap_or(unit.body.start.saturating_sub(1));
        self.texts[last] += &self.source.lines(last, line);
    }

    fn unit(
        &mut self,
        unit: &Unit,
        in_modules: &BTreeSet<String>,
        allocatables: &BTreeSet<(usize, &str)>,
    ) -> Result<(), Message> {
        let (name, statements) = (&unit.path[unit.path.len() - 1], &self.source.statements);
        let is_in_interface =
            |number: usize| statements[unit.body.start..number].iter().map(interface_change).sum::<isize>() > 0;
        let is_its = |(number, own): &(&usize, &Directive)| {
            own.kind == Kind::Routine
                && own
                    .value("routine")
                    .map_or_else(|| unit.body.contains(number) && !is_in_interface(**number), |named| named == name)
        };
        let scope = self.symbols.scope_of(&unit.path).unwrap_or_default();
        if unit.is_module {
            return self.declare_in_module(unit, scope);
        }
        self.declare_common_blocks(unit);
        if self.directives.iter().any(|own| is_its(&own)) {
            self.add_to_declarations(unit, "!$omp declare target");
            return self.directives_of(unit, in_modules);
        }
        self.follow_allocations(unit, scope, allocatables)?;
        self.directives_of(unit, in_modules)?;
        self.declare_in_procedure(unit, scope)
    }

    fn directives_of(&mut self, unit: &Unit, in_modules: &BTreeSet<String>) -> Result<(), Message> {
        let own = Vec::from_iter(self.directives.range(unit.body.clone()));
        if own.is_empty() {
            return Ok(());
        }
        let regions = own
            .iter()
            .filter(|own| own.1.kind.is_compute())
            .filter_map(|own| Some((*own.0, *self.ends.get(own.0)?)))
            .collect();
        let gathered = gather(self.source, unit, &self.symbols, &regions)?;
        let place = |&(&number, directive)| {
            Ok(Placed { directive, at: offset(number), statement: self.place(number, directive, &gathered)? })
        };
        let directives: Vec<_> = own.iter().map(place).collect::<Result<_, Message>>()?;
        crate::plan::check_count(&directives)?;

        let is_declared = |name: &String| {
            let meanings = self.symbols.meanings(gathered.scope_at(0), name);
            meanings.iter().any(|own| own.has("OmpDeclareTarget") || own.is_shared && in_modules.contains(name))
        };
        let declared = gathered.function.variables.iter().map(|own| own.name.clone()).filter(is_declared).collect();
        let context = Context {
            function: &gathered.function,
            directives: &directives,
            routines: &BTreeMap::new(),
            declared: &declared,
            read: read_argument,
        };
        // Go backwards, because a construct's text includes the translated text of the directives inside it.
        for placed in directives.iter().rev() {
            let is_within =
                directives.iter().any(|own| own.directive.kind.is_compute() && own.statement.contains(&placed.at));
            let result = match placed.directive.kind {
                Kind::Loop | Kind::Cache if is_within => Ok(()),
                Kind::Loop | Kind::Cache | Kind::Routine | Kind::Declare => self.check_sequential(placed, &gathered),
                Kind::Atomic => self.atomic(placed),
                _ if is_within => {
                    Err(Message::error(placed.at, "this directive cannot stand in a compute construct", "move it out"))
                }
                kind if kind.is_compute() => self.compute(placed, &context, &gathered),
                _ => self.data(placed, &gathered),
            };
            self.messages.extend(result.err());
        }
        Ok(())
    }

    fn site_of<'s>(&'s self, placed: &Placed<'_>, gathered: &'s Gathered) -> Site<'s> {
        let (scope, procedure) = (gathered.scope_at(placed.at), &gathered.function.name);
        Site { source: self.source, symbols: &self.symbols, scope, procedure, at: placed.at }
    }

    /// Checks a directive that generates no code. A loop in a routine runs sequentially, since each thread calls the
    /// routine by itself, so only local variables can be private there.
    fn check_sequential(&self, placed: &Placed<'_>, gathered: &Gathered) -> Result<(), Message> {
        let symbol = |text: &str| self.symbol(gathered.scope_at(placed.at), text);
        let mut privates = placed.directive.all("private").flat_map(|own| &own.arguments);
        match privates.find(|own| symbol(own).is_some_and(|own| own.is_shared || own.is_argument())) {
            Some(name) => Err(Message::error(
                placed.at,
                format!("in a routine, `{name}` cannot be private"),
                "use a local variable",
            )),
            None => Ok(()),
        }
    }

    fn atomic(&mut self, placed: &Placed<'_>) -> Result<(), Message> {
        let (Range { start, end }, directive) = (numbers(&placed.statement), placed.directive);
        if start == end {
            return Err(Message::error(
                placed.at,
                "no statement follows this directive",
                "put it just before a statement",
            ));
        }
        let kind = ["read", "write", "capture"].into_iter().find(|kind| directive.has(kind)).unwrap_or("update");
        self.texts[start].insert_str(0, &self.source.lines(start, &format!("!$omp atomic {kind}")));
        self.texts[end - 1] += &self.source.lines(end - 1, "!$omp end atomic");
        Ok(())
    }

    fn compute(&mut self, placed: &Placed<'_>, context: &Context<'_>, gathered: &Gathered) -> Result<(), Message> {
        let (source, Range { start: own, mut end }) = (self.source, numbers(&(placed.at..placed.statement.end)));
        // OpenMP's directives on the same loops are for when the `if` clause is false.
        let is_openmp = |number: &usize| source.statements[*number].role == Role::OpenMp;
        let is_end = |number: &usize| source.statements[*number].squeezed.starts_with("end");
        let is_for_loop = |number: &usize| {
            ["paralleldo", "do", "target", "simd"]
                .iter()
                .any(|word| source.statements[*number].squeezed.starts_with(word))
        };
        let start = own - usize::from(own > 0 && is_openmp(&(own - 1)) && is_for_loop(&(own - 1)));
        let after = (end..self.texts.len()).take_while(|own| source.statements[*own].role != Role::Code && is_end(own));
        let ends_loop =
            |number: &usize| ["do", "simd"].iter().any(|word| source.statements[*number].squeezed.ends_with(word));
        end = after
            .filter(|own| is_openmp(own) && ends_loop(own) && (start..end).any(|own| is_openmp(&own)))
            .take(1)
            .last()
            .map_or(end, |last| last + 1);
        let otherwise = (start..end)
            .any(|own| is_openmp(&own))
            .then(|| String::from_iter((start..end).map(|own| source.original(own))));
        (start..end).filter(|&own| source.statements[own].role != Role::Code).for_each(|own| self.texts[own].clear());

        let site = self.site_of(placed, gathered);
        let printer = Printer::new(site, context, gathered, placed, self.targets, &self.texts);
        let (mut text, messages) = printer.construct()?;
        if let (Some(otherwise), Some(test)) = (otherwise, placed.directive.value("if")) {
            if !printer.can_be_copied(start..end) {
                let text = "a loop that has both OpenMP and OpenACC directives cannot have labels or names";
                return Err(Message::error(placed.at, text, "write it with plain `do` and `end do`"));
            }
            let lines = |text: &str| source.lines(own, text);
            text = [lines(&format!("if ({test}) then")), text, lines("else"), otherwise, lines("end if")].concat();
        }
        self.texts[start..end].fill(String::new());
        self.texts[own] = text;
        self.messages.extend(messages);
        Ok(())
    }

    fn data(&mut self, placed: &Placed<'_>, gathered: &Gathered) -> Result<(), Message> {
        let (&Placed { at, directive, .. }, source) = (placed, self.source);
        let site = self.site_of(placed, gathered);
        let open = site.open(directive);
        let is_return = |node: &&facts::Node| {
            matches!(node.kind, facts::Kind::Return) && placed.statement.contains(&node.span.start)
        };
        if let Some(jump) = gathered.function.body.walk().find(is_return) {
            return Err(Message::error(
                jump.span.start,
                "this jumps out of a data construct",
                "use `enter data` and `exit data`",
            ));
        }
        let (first, last) = match directive.kind {
            Kind::Data => (in_block(&(open + &site.move_data(directive, "", "enter")?)), in_block(CLOSE)),
            Kind::EnterData => (site.stand_alone(directive, "enter")?, String::new()),
            Kind::ExitData => (site.stand_alone(directive, "exit")?, String::new()),
            Kind::Update => (site.stand_alone(directive, "update")?, String::new()),
            Kind::Wait => (in_block(&(open + CLOSE)), String::new()),
            // With a false `if` clause, flang would leave the addresses undefined. So the host is named as a device.
            Kind::HostData => {
                let names = Vec::from_iter(directive.all("use_device").flat_map(|own| own.arguments.clone()));
                let checks: String = names
                    .iter()
                    .filter(|_| !directive.has("if_present"))
                    .map(|name| calls::name(name, &["present"]))
                    .collect();
                let check = format!("if (unibin_acc_offloads()) then\n{checks}call unibin_acc_enter\nend if\n");
                let clauses = format!("device(unibin_acc_device()) use_device_ptr({})", names.join(", "));
                (
                    format!("block\nuse unibin_directives\n{open}{check}!$omp target data {clauses}"),
                    format!("!$omp end target data\n{CLOSE}end block"),
                )
            }
            _ => (in_block(&calls::devices(at, directive)?), String::new()),
        };
        let Range { start, end } = numbers(&(at..placed.statement.end));
        self.texts[start] = source.lines(start, &first);
        self.texts[end] += &source.lines(end, &last);
        Ok(())
    }
}
