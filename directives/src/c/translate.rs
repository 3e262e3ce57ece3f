//! Going through a file's directives, and giving each to what translates it.

use std::ops::Range;

use unibin_common::Error;

use super::calls::Calls;
use super::compute::{Printer, Side};
use super::edits::Edits;
use super::file_scope::FileScope;
use super::gather::{Definition, Gathered, Wanted, gather};
use super::items::{self, Item};
use super::source::{Family, Pragma, Source, is_word_letter};
use super::{Options, Translation};
use crate::Message;
use crate::facts::{self, Shape};
use crate::plan::{Context, Level, Placed};
use crate::syntax::{self, Directive, Kind};

/// A parsed directive, and the span of its pragma.
type Read = (Directive, Range<usize>);

pub fn file(source: &Source, options: &Options<'_>) -> Result<Translation, Error> {
    let (mut directives, mut messages, mut edits) = (Vec::<Read>::new(), Vec::new(), Edits::new(source));
    for pragma in &source.pragmas {
        match pragma.family {
            Family::OpenAcc => match syntax::parse(&pragma.words) {
                Ok(directive) => directives.push((directive, pragma.span.clone())),
                Err(message) => messages.push(Message { at: pragma.span.start, ..message }),
            },
            Family::OpenMp if !options.has_openmp => edits.replace(pragma.span.clone(), ""),
            _ => {}
        }
    }
    let wanted = Wanted {
        has_routines: directives.iter().any(|(directive, _)| directive.kind == Kind::Routine),
        is_everything: directives.iter().any(|(directive, _)| directive.has("bind")),
    };
    let gathered = if directives.is_empty() { Gathered::default() } else { gather(source, options.flags, &wanted)? };
    messages.extend(gathered.errors.iter().cloned());
    let definition_at = |at: usize| {
        let before = gathered.definitions.partition_point(|own| own.facts.body.span.start <= at);
        gathered.definitions[..before].last().filter(|own| own.facts.body.span.contains(&at))
    };

    let (mut scope, mut device_pointers) = (FileScope::default(), Vec::new());
    for (directive, span) in &directives {
        let (at, function) = (span.start, definition_at(span.start).map(|own| &own.facts));
        let lines = match (directive.kind, function) {
            (Kind::Routine, _) => scope.routine(directive, at, function, &gathered).map(|()| String::new()),
            (_, Some(_)) => continue,
            (Kind::Declare, _) => scope.declare(directive, at),
            _ => Err(Message::error(at, "this directive stands outside every function", "move it into one")),
        };
        device_pointers.extend(directive.has("deviceptr").then_some(Placed {
            directive,
            at,
            statement: at..usize::MAX,
        }));
        match lines {
            Ok(lines) => edits.replace_lines(span.clone(), edits.lines(at, &lines)),
            Err(message) => messages.push(message),
        }
    }
    // OpenMP's own directive may have put anything on the device.
    scope.trusts_globals = options.has_openmp
        && source
            .pragmas
            .iter()
            .any(|pragma| pragma.words.contains("declare target") && !source.position(pragma.span.start).is_system);
    let routines = gathered.declarations.iter().filter(|own| scope.level_of(&own.identity).is_some());
    messages.extend(routines.filter_map(|own| scope.check_globals(&own.name, &own.globals, own.name_at).err()));
    scope.export(source, &gathered, options.identity, &mut edits);

    for definition in gathered.definitions.iter().filter(|_| gathered.errors.is_empty()) {
        let body = &definition.facts.body.span;
        let [first, end] = [body.start, body.end].map(|edge| directives.partition_point(|(_, span)| span.start < edge));
        let mut placed =
            Vec::from_iter(device_pointers.iter().map(|own| Placed { statement: own.statement.clone(), ..*own }));
        for (directive, span) in directives[first..end].iter().filter(|(directive, _)| directive.kind != Kind::Routine)
        {
            match place(source, definition, directive, span) {
                Ok(own) => placed.push(own),
                Err(message) => messages.push(message),
            }
        }
        if let Err(message) = crate::plan::check_count(&placed) {
            messages.push(message);
            continue;
        }
        let (function, routines, declared) = (&definition.facts, &scope.routines, &scope.declared);
        let context = Context { function, directives: &placed, routines, declared, read: items::named };
        let translator = Translator { source, definition, context, scope: &scope, options };
        translator.function(device_pointers.len(), &mut edits, &mut messages);
    }
    messages.sort_by_key(|message| message.at);
    Ok(Translation { text: edits.apply(0..source.text.len()), messages })
}

/// Finds what a directive applies to.
fn place<'a>(
    source: &Source,
    definition: &Definition,
    directive: &'a Directive,
    span: &Range<usize>,
) -> Result<Placed<'a>, Message> {
    let (at, function) = (span.start, &definition.facts);
    if !directive.kind.has_statement() {
        let before = source.code_before(at);
        let is_a_body =
            before.ends_with(')') || ["else", "do"].contains(&&before[before.trim_end_matches(is_word_letter).len()..]);
        if is_a_body && directive.kind != Kind::Cache {
            return Err(Message::error(
                at,
                "this directive cannot be the whole body of an `if` or a loop",
                "put braces round it",
            ));
        }
        let blocks =
            function.body.walk().filter(|node| matches!(node.kind, facts::Kind::Block) && node.span.contains(&at));
        let end = blocks.last().filter(|_| directive.kind == Kind::Declare).map_or(span.end, |block| block.span.end);
        return Ok(Placed { directive, at, statement: span.end..end });
    }
    let statement =
        function.statement_after(at).filter(|node| source.code[span.end..node.span.start].trim().is_empty());
    let statement =
        statement.ok_or_else(|| Message::error(at, "no statement follows this directive", "put it just before one"))?;
    if directive.has_loop && !matches!(statement.kind, facts::Kind::Loop(_)) {
        return Err(Message::error(
            at,
            "no loop follows this directive",
            "put it just before `for`, or leave out `loop`",
        )
        .about("loop"));
    } else if statement.children.iter().any(|part| matches!(part.kind, facts::Kind::Declare(_))) {
        return Err(Message::error(
            at,
            "a declaration follows this directive",
            "put braces round the statements that the directive applies to",
        ));
    }
    Ok(Placed { directive, at, statement: statement.span.clone() })
}

struct Translator<'a> {
    source: &'a Source,
    definition: &'a Definition,
    context: Context<'a>,
    scope: &'a FileScope,
    options: &'a Options<'a>,
}

impl<'a> Translator<'a> {
    fn printer(&self) -> Printer<'a> {
        Printer { source: self.source, function: &self.definition.facts, reserved: Default::default() }
    }

    fn pragma(&self, placed: &Placed<'_>) -> Range<usize> {
        self.source.pragmas_in(placed.at..placed.at + 1)[0].span.clone()
    }

    /// Translates all the directives in the function. The first `first` entries of the context are skipped, since they
    /// stand at file scope.
    fn function(&self, first: usize, edits: &mut Edits<'_>, messages: &mut Vec<Message>) {
        let (level, body) = (self.scope.level_of(&self.definition.identity), &self.definition.facts.body.span);
        if level.is_some() {
            self.printer().bind_calls(edits, body, self.scope);
        }
        for &keyword in self.definition.register_keywords.iter() {
            edits.replace(keyword..keyword + "register".len(), "        ");
        }
        let (mut done, mut loops_done) = (0, 0);
        for placed in &self.context.directives[first..] {
            let translated = match placed.directive.kind {
                _ if placed.at < done => Ok(()),
                kind if kind.is_compute() && level.is_none() => {
                    done = placed.statement.end;
                    self.compute(placed, edits).map(|notes| messages.extend(notes))
                }
                Kind::Loop if placed.at >= loops_done => {
                    loops_done = placed.statement.end;
                    self.lone_loop(placed, level, edits).map(|notes| messages.extend(notes))
                }
                Kind::Loop | Kind::Cache | Kind::Atomic => self.on_device(placed, edits, "routine"),
                _ if level.is_some() => self.on_device(placed, edits, "routine"),
                _ => self.on_host(placed, edits),
            };
            messages.extend(translated.err());
        }
    }

    fn calls(&self, placed: &'a Placed<'a>) -> Calls<'a> {
        let is_reachable = |outer: &Placed<'_>| {
            self.definition.lambdas.iter().all(|(body, _)| body.contains(&outer.at) || !body.contains(&placed.at))
        };
        let is_around = |outer: &&Placed<'_>| {
            outer.directive.kind == Kind::Data
                && outer.at < placed.at
                && placed.at < outer.statement.end
                && is_reachable(outer)
        };
        let outer = self.context.directives.iter().rev().find(is_around).map(|outer| outer.at);
        Calls::new(self.source, self.definition, placed, outer, self.options.flags.iter().any(|flag| flag == "-xc++"))
    }

    fn on_host(&self, placed: &'a Placed<'a>, edits: &mut Edits<'_>) -> Result<(), Message> {
        let (calls, pragma) = (self.calls(placed), self.pragma(placed));
        let is_static = |text: &String| self.definition.statics.iter().any(|name| name == Item::new(text).base);
        let statics =
            Vec::from_iter(placed.directive.data_clauses().flat_map(|clause| &clause.arguments).map(is_static));
        let lines = match placed.directive.kind {
            Kind::Data => calls.data("unibin_acc_enter", Some("unibin_acc_exit")),
            Kind::Declare if statics.contains(&true) && statics.contains(&false) => {
                let text = "this `declare` names both static and automatic variables";
                return Err(Message::error(placed.at, text, "give each kind a directive of its own"));
            }
            // A static variable stays present.
            Kind::Declare => {
                calls.data("unibin_acc_enter", Some("unibin_acc_exit").filter(|_| !statics.contains(&true)))
            }
            Kind::EnterData => calls.data("unibin_acc_enter", None),
            Kind::ExitData => calls.data("unibin_acc_exit", None),
            Kind::Update => calls.data("unibin_acc_refresh", None),
            Kind::Wait => calls.wait(),
            Kind::HostData => self.host_data(&calls, edits),
            _ => calls.devices()?,
        };
        let lines = match placed.directive.kind {
            Kind::Declare => lines,
            Kind::Data | Kind::HostData => format!("{{\n{lines}"),
            _ => format!("{{\n{lines}}}"),
        };
        if placed.directive.kind.has_statement() {
            edits.wrap(&placed.statement, placed.at, "", "}");
        }
        edits.replace_lines(pragma, edits.lines(placed.at, &lines));
        Ok(())
    }

    fn host_data(&self, calls: &Calls<'_>, edits: &mut Edits<'_>) -> String {
        let (function, placed) = (&self.definition.facts, calls.placed);
        let (mut first, mut then) = (format!("{}{};\n", calls.declaration(None), calls.start()), String::new());
        for (number, text) in placed.directive.all("use_device").flat_map(|clause| &clause.arguments).enumerate() {
            let (name, own) = (items::named(text).name, format!("{}_device_{number}", calls.name));
            let is_use = |node: &&facts::Node| {
                placed.statement.contains(&node.span.start)
                    && node.place().is_some_and(|place| function.variables[place.variable].is_named(&name))
            };
            let uses = Vec::from_iter(function.body.walk().filter(is_use));
            let shape =
                uses.first().and_then(|node| node.place()).map(|place| function.variables[place.variable].shape);
            let is_whole = matches!(shape, Some(Shape::Scalar | Shape::Record));
            let host = if is_whole { format!("&({name})") } else { format!("({name}) + 0") };
            if shape.is_none() {
                continue;
            }
            first += &format!("__typeof__({host}) {own} = {};\n", calls.use_device(text, &host));
            // Shadowing the name also gives the device address to the directives inside the construct.
            if !is_whole && name.chars().all(is_word_letter) {
                then += &format!("__typeof__({own}) {name} = {own};\n");
                continue;
            }
            for node in uses {
                let spelt = &self.source.code[node.span.clone()];
                let length = syntax::separators(spelt, b'[').next().unwrap_or(spelt.len());
                edits.replace(
                    node.span.start..node.span.start + length,
                    if is_whole { format!("(*{own})") } else { own.clone() },
                );
            }
        }
        first + &then
    }

    /// The OpenMP pragmas that apply to the same statement as a directive.
    fn openmp_beside(&self, placed: &Placed<'_>) -> impl Iterator<Item = &'a Pragma> + use<'a> {
        let has_openmp = self.options.has_openmp;
        self.source
            .pragmas_before(placed.statement.start)
            .iter()
            .filter(move |pragma| pragma.family == Family::OpenMp && has_openmp)
    }

    /// Translates a directive in code that a device runs, or fails if it is not allowed there. `within` names that code
    /// in the error.
    fn on_device(&self, placed: &Placed<'_>, edits: &mut Edits<'_>, within: &str) -> Result<(), Message> {
        let (directive, pragma) = (placed.directive, self.pragma(placed));
        let only_asserts = directive.clauses.iter().all(|clause| ["present", "deviceptr"].contains(&clause.name));
        match directive.kind {
            Kind::Atomic => {
                self.openmp_beside(placed)
                    .filter(|own| own.words.starts_with("atomic"))
                    .for_each(|own| edits.replace(own.span.clone(), ""));
                let word = directive.clauses.iter().map(|clause| clause.name).find(|&name| name != "if");
                edits.replace(pragma, format!("#pragma omp atomic {}", word.unwrap_or("update")));
            }
            Kind::Loop | Kind::Cache => edits.replace(pragma, ""),
            Kind::Data | Kind::Declare if only_asserts => edits.replace(pragma, ""),
            _ => {
                return Err(Message::error(
                    placed.at,
                    format!("this directive cannot stand in a {within}"),
                    "move it to the host's code",
                ));
            }
        }
        Ok(())
    }

    fn lone_loop(
        &self,
        placed: &Placed<'_>,
        level: Option<Level>,
        edits: &mut Edits<'_>,
    ) -> Result<Vec<Message>, Message> {
        self.on_device(placed, edits, "routine")?;
        // If the loop also has an OpenMP directive, that one decides how it runs.
        if self.openmp_beside(placed).any(Pragma::is_openmp_loop) {
            return Ok(Vec::new());
        }
        let (loops, messages) = self.context.lone_loop(placed, level.unwrap_or(Level::Sequential))?;
        loops.iter().try_for_each(|own| self.printer().one_loop(edits, own, Side::Routine, false))?;
        Ok(messages)
    }

    fn compute(&self, placed: &'a Placed<'a>, edits: &mut Edits<'_>) -> Result<Vec<Message>, Message> {
        if self.definition.lambdas.iter().any(|(body, is_generic)| *is_generic && body.contains(&placed.at)) {
            let text = "clang cannot compile a compute construct in a generic lambda";
            return Err(Message::error(placed.at, text, "give the parameters their types, or use a function template"));
        }
        for node in self.definition.facts.statement_after(placed.at).into_iter().flat_map(facts::Node::walk) {
            if let facts::Kind::Call(callee) = &node.kind
                && !self.scope.routines.contains_key(&callee.name)
            {
                self.scope.check_globals(&callee.name, &callee.globals, node.span.start)?;
            }
        }
        let plan = self.context.construct(placed)?;
        let paired = self.openmp_beside(placed).find(|pragma| pragma.is_openmp_loop());
        let span = paired.map_or(placed.at, |pragma| pragma.span.start.min(placed.at))..placed.statement.end;
        let (mut inner, mut plain) = (Edits::new(self.source), Edits::new(self.source));
        inner.replace(self.pragma(placed), "");
        for own in self.context.directives.iter().filter(|own| own.at > placed.at && own.at < span.end) {
            self.on_device(own, &mut inner, "compute construct")?;
        }
        for pragma in self.source.pragmas_in(span.clone()) {
            match pragma.family {
                Family::OpenAcc if pragma.words.starts_with("routine") => {
                    [&mut inner, &mut plain].into_iter().for_each(|own| own.replace(pragma.span.clone(), ""))
                }
                Family::OpenAcc => plain.replace(pragma.span.clone(), ""),
                Family::OpenMp if !self.options.has_openmp || pragma.is_openmp_loop() => {
                    inner.replace(pragma.span.clone(), "")
                }
                _ => {}
            }
        }
        self.printer().rename_labels(&mut plain, &span, "_for_openmp");
        let otherwise = paired.filter(|_| placed.directive.has("if")).map(|_| plain.apply(span.clone()));
        edits.replace_lines(
            span,
            self.printer().construct(self.calls(placed), &plan, &inner, self.scope, self.options.targets, otherwise)?,
        );
        Ok(plan.messages)
    }
}
