//! Finding what each directive applies to, and putting other text in its place.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::calls::{self, in_block};
use super::compute::{OPERATORS, Printer};
use super::expression::name_length;
use super::gather::{Gathered, gather};
use super::source::{Role, Source, inside, numbers, span};
use super::symbols::Symbols;
use super::units::{self, Unit, interface_change};
use crate::Message;
use crate::c::Targets;
use crate::facts;
use crate::plan::{Context, Named, Placed};
use crate::syntax::{self, Directive, Kind};

struct Translator<'a> {
    source: &'a Source,
    symbols: Symbols<'a>,
    targets: Targets,
    /// By the number of their statement.
    directives: BTreeMap<usize, Directive>,
    /// For each construct that needs an `end` directive, the statement of that.
    ends: BTreeMap<usize, usize>,
    /// What stands for each statement.
    texts: Vec<String>,
    messages: Vec<Message>,
}

fn offset(number: usize) -> usize {
    span(number..number).start
}

fn read_argument(text: &str) -> Named {
    let name = text.strip_suffix(')').and_then(|_| text.split_once('(')).map_or(text, |parts| parts.0);
    Named { name: name.replace(' ', ""), has_section: name != text, has_fixed_size: false }
}

fn parse(text: &str) -> Result<Directive, Message> {
    let mut text = text.to_ascii_lowercase();
    for (start, _) in Vec::from_iter(text.rmatch_indices("reduction").map(|own| (own.0, ()))) {
        let Some((open, colon)) = text[start..].find('(').zip(text[start..].find(':')) else { continue };
        let place = start + open + 1..start + colon;
        let known = OPERATORS.iter().find(|known| text.get(place.clone()).is_some_and(|own| own.trim() == known.0));
        known.into_iter().for_each(|known| text.replace_range(place.clone(), known.1));
    }
    // Blanks mean nothing in fixed form.
    syntax::parse(&text)
        .or_else(|mistake| syntax::parse(&syntax::with_blanks(&text.replace(' ', ""))).map_err(|_| mistake))
}

/// `symbols` is flang's list for [`Source::plain`]. The text is of no use if any message is an error.
pub fn translate(source: &Source, symbols: &str, targets: Targets) -> (String, Vec<Message>) {
    let texts = (0..source.statements.len()).map(|number| source.original(number)).collect();
    let (directives, ends, messages) = Default::default();
    let mut all = Translator { source, symbols: Symbols::new(symbols), targets, directives, ends, texts, messages };
    match all.read() {
        Err(message) => all.messages.push(message),
        Ok(()) => {
            let units = units::find(source);
            let is_placed = |number: &&usize| units.iter().any(|unit| unit.body.contains(number));
            if let Some(&stray) =
                all.directives.keys().find(|number| !is_placed(number) && all.directives[number].kind != Kind::Routine)
            {
                all.messages.push(Message::error(
                    offset(stray),
                    "this directive is in no procedure",
                    "move it into one",
                ));
            }
            for unit in &units {
                let result = all.unit(unit);
                all.messages.extend(result.err());
            }
        }
    }
    (all.texts.concat(), all.messages)
}

impl Translator<'_> {
    fn read(&mut self) -> Result<(), Message> {
        let mut open = Vec::new();
        for (number, own) in self.source.statements.iter().enumerate().filter(|own| own.1.role == Role::OpenAcc) {
            let Some(ended) = own.squeezed.strip_prefix("end") else {
                let directive = parse(&own.text).map_err(|message| Message { at: offset(number), ..message })?;
                open.extend(
                    (directive.kind.has_statement() && !directive.has_loop && directive.kind != Kind::Atomic)
                        .then_some(number),
                );
                self.directives.insert(number, directive);
                continue;
            };
            let innermost = open.last().filter(|&&start| self.source.statements[start].squeezed.starts_with(ended));
            let last_compute = self.directives.values().rev().find(|own| own.kind.is_compute());
            let is_optional = ended.ends_with("loop") || ended == "atomic";
            match innermost {
                _ if is_optional => {}
                Some(&start) => drop((self.ends.insert(start, number), open.pop())),
                // Programs for PGI's compiler end a combined construct so.
                None if last_compute.is_some_and(|own| own.has_loop)
                    && ["parallel", "kernels", "serial"].contains(&ended) => {}
                None => {
                    return Err(Message::error(
                        offset(number),
                        format!("no `{ended}` construct ends here"),
                        "end the innermost one first",
                    ));
                }
            }
        }
        open.pop().map_or(Ok(()), |start| {
            Err(Message::error(offset(start), "this construct has no end", "add its `end` directive"))
        })
    }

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

    fn unit(&mut self, unit: &Unit) -> Result<(), Message> {
        let (name, statements) = (&unit.path[unit.path.len() - 1], &self.source.statements);
        let is_in_interface =
            |number: usize| statements[unit.body.start..number].iter().map(interface_change).sum::<isize>() > 0;
        let is_its = |(number, own): &(&usize, &Directive)| {
            own.kind == Kind::Routine
                && own
                    .value("routine")
                    .map_or_else(|| unit.body.contains(number) && !is_in_interface(**number), |named| named == name)
        };
        if self.directives.iter().any(|own| is_its(&own)) && !unit.is_module {
            self.add_to_declarations(unit, "!$omp declare target");
        }
        let directives = std::mem::take(&mut self.directives);
        let result = self.directives_of(unit, &directives);
        self.directives = directives;
        result
    }

    fn directives_of(&mut self, unit: &Unit, all: &BTreeMap<usize, Directive>) -> Result<(), Message> {
        let own = Vec::from_iter(all.range(unit.body.clone()));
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

        let scope = self.symbols.scope_of(&unit.path).unwrap_or_default();
        let in_modules = all
            .values()
            .filter(|own| own.kind == Kind::Declare)
            .flat_map(Directive::data_clauses)
            .flat_map(|own| own.arguments.clone());
        let is_declared =
            |name: &String| self.symbols.meanings(scope, name).iter().any(|own| own.has("OmpDeclareTarget"));
        let declared = BTreeSet::from_iter(
            gathered.function.variables.iter().map(|own| own.name.clone()).filter(is_declared).chain(in_modules),
        );
        let context = Context {
            function: &gathered.function,
            directives: &directives,
            routines: &BTreeMap::new(),
            declared: &declared,
            read: read_argument,
        };
        // A construct's text takes in that of the directives within it.
        for placed in directives.iter().rev() {
            let is_within =
                directives.iter().any(|own| own.directive.kind.is_compute() && own.statement.contains(&placed.at));
            let result = match placed.directive.kind {
                Kind::Loop | Kind::Cache if is_within => Ok(()),
                Kind::Loop | Kind::Cache | Kind::Routine | Kind::Declare => self.declaration(placed, unit, scope),
                Kind::Atomic => self.atomic(placed),
                _ if is_within => {
                    Err(Message::error(placed.at, "this directive cannot stand in a compute construct", "move it out"))
                }
                kind if kind.is_compute() => self.compute(placed, &context, &gathered, scope),
                _ => self.data(placed, &gathered),
            };
            self.messages.extend(result.err());
        }
        self.messages.sort_by_key(|message| message.at);
        Ok(())
    }

    /// The directives that run nothing. A loop in a routine is sequential, since each thread calls that by itself.
    fn declaration(&mut self, placed: &Placed<'_>, unit: &Unit, scope: usize) -> Result<(), Message> {
        let (directive, at) = (placed.directive, placed.at);
        let symbol = |text: &str| self.symbols.meanings(scope, &text[..name_length(text)]).pop();
        let mut privates = directive.all("private").flat_map(|own| &own.arguments);
        if directive.has("bind") {
            return Err(Message::error(
                at,
                "`bind` is not supported in Fortran",
                "call the other procedure by its name",
            )
            .about("bind"));
        } else if let Some(name) =
            privates.find(|own| symbol(own).is_some_and(|own| own.is_shared || own.is_argument()))
        {
            return Err(Message::error(
                at,
                format!("in a routine, `{name}` cannot be private"),
                "use a local variable",
            ));
        }
        for (clause, name) in directive.data_clauses().flat_map(|own| own.arguments.iter().map(move |name| (own, name)))
        {
            let is_static = symbol(name).is_some_and(|own| !own.has("ALLOCATABLE") && !own.has("POINTER"));
            if !unit.is_module || !is_static || clause.name == "link" {
                let text = "in Fortran, `declare` takes only a module's variables of fixed size, and not with `link`";
                return Err(Message::error(at, text, "use `enter data` or a `data` construct").about(name));
            }
            let last = unit.body.end - 1;
            self.texts[last] += &self.source.lines(last, &format!("!$omp declare target({name})"));
        }
        Ok(())
    }

    fn atomic(&mut self, placed: &Placed<'_>) -> Result<(), Message> {
        let (Range { start, end }, directive) = (numbers(&placed.statement), placed.directive);
        if start == end {
            return Err(Message::error(placed.at, "no statement follows this directive", "put one there"));
        }
        let kind = ["read", "write", "capture"].into_iter().find(|kind| directive.has(kind)).unwrap_or("update");
        self.texts[start].insert_str(0, &self.source.lines(start, &format!("!$omp atomic {kind}")));
        self.texts[end - 1] += &self.source.lines(end - 1, "!$omp end atomic");
        Ok(())
    }

    fn compute(
        &mut self,
        placed: &Placed<'_>,
        context: &Context<'_>,
        gathered: &Gathered,
        scope: usize,
    ) -> Result<(), Message> {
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

        let printer = Printer {
            source,
            context,
            gathered,
            symbols: &self.symbols,
            scope,
            placed,
            targets: self.targets,
            texts: &self.texts,
        };
        let mut text = printer.construct(&mut self.messages)?;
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
        Ok(())
    }

    fn data(&mut self, placed: &Placed<'_>, gathered: &Gathered) -> Result<(), Message> {
        let (&Placed { at, directive, .. }, source) = (placed, self.source);
        let (open, close) = (calls::open(source, &gathered.function.name, at, directive), "call unibin_acc_close\n");
        let moving = |function| Ok::<_, Message>(open.clone() + &calls::move_data(at, directive, "", function)?);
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
            Kind::Data => (in_block(&moving("enter")?), in_block(close)),
            Kind::EnterData => (in_block(&(moving("enter")? + close)), String::new()),
            Kind::ExitData => (in_block(&(moving("exit")? + close)), String::new()),
            Kind::Update => (in_block(&(moving("update")? + close)), String::new()),
            Kind::Wait => (in_block(&(open + close)), String::new()),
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
                    format!("!$omp end target data\n{close}end block"),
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
