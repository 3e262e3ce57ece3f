//! A compute construct's plan and text.
//!
//! Flang generates correct GPU code only for a region that is one combined construct, or that has one thread. So gangs
//! and threads share a launch's outermost loops together, and the loops inside those run sequentially.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::calls::Site;
use super::gather::Gathered;
use super::privates::{self, Local};
use super::source::{Role, Statement, numbers, span};
use super::symbols::Symbol;
use super::{arrays, calls, members, optional};
use crate::Message;
use crate::c::Targets;
use crate::facts::{self, Node, VariableId};
use crate::plan::{Construct, Context, Gangs, Implied, Launch, Loop, Placed, Reduction};
use crate::syntax::{Clause, Directive, Kind};

/// Each operator of a reduction as Fortran spells it, and as the planner does.
pub const OPERATORS: [(&str, &str); 5] = [(".and.", "&&"), (".or.", "||"), ("iand", "&"), ("ior", "|"), ("ieor", "^")];
const DEVICE: &str = "device(unibin_acc_device()) if(target: unibin_acc_offloads())";

pub struct Printer<'a> {
    site: Site<'a>,
    context: &'a Context<'a>,
    gathered: &'a Gathered,
    pub placed: &'a Placed<'a>,
    /// All the nodes in the construct, each before its children.
    nodes: Vec<&'a Node>,
    targets: Targets,
    /// The translated text of each statement so far.
    texts: &'a [String],
}

/// What a launch's directive says of its variables.
struct Clauses<'a> {
    /// The `private`, `firstprivate` and `reduction` clauses.
    sharing: String,
    /// The `map` clauses, which only a target directive takes.
    maps: String,
    /// The private variables that the region declares for itself instead of naming them in a clause.
    local: Vec<Local<'a>>,
}

impl<'a> Printer<'a> {
    pub fn new(
        site: Site<'a>,
        context: &'a Context<'a>,
        gathered: &'a Gathered,
        placed: &'a Placed<'a>,
        targets: Targets,
        texts: &'a [String],
    ) -> Self {
        let nodes = gathered.function.body.walk().filter(|node| placed.statement.contains(&node.span.start)).collect();
        Self { site, context, gathered, placed, nodes, targets, texts }
    }

    /// Returns the parallel loop that makes up the whole of `launch`, if there is one.
    pub fn only_loop<'l>(&self, launch: &'l Launch) -> Option<&'l Loop> {
        let code = || numbers(&launch.span).filter(|&own| self.site.source.statements[own].role == Role::Code);
        launch.loops.first().filter(|own| own.depth > 0 && code().all(|number| numbers(&own.span).contains(&number)))
    }

    fn symbol(&self, variable: VariableId) -> Option<Symbol<'a>> {
        self.site.symbols.meaning(self.site.scope, &self.variable(variable).name)
    }

    fn variable(&self, variable: VariableId) -> &'a facts::Variable {
        &self.gathered.function.variables[variable]
    }

    pub fn nodes(&self, span: &Range<usize>) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().copied().filter(|node| span.contains(&node.span.start))
    }

    /// Plans a `parallel` construct as if it were `kernels` around independent loops, so that each loop gets its own
    /// launch. Returns `None` if that is not possible.
    fn divided(&self) -> Option<Construct> {
        let is_scalar =
            |name: &String| self.gathered.function.variables.iter().all(|own| own.name != *name || own.is_scalar());
        let mut changed = Vec::from_iter(self.context.directives.iter().map(|placed| placed.directive.clone()));
        for (directive, placed) in changed.iter_mut().zip(self.context.directives) {
            if directive.has_loop && !directive.has("seq") && !directive.has("auto") {
                directive.clauses.push(Clause { name: "independent", ..Clause::default() });
            }
            if placed.at == self.placed.at {
                let is_gangs = |clause: &Clause| {
                    clause.name == "firstprivate" || clause.name == "private" && !placed.directive.has_loop
                };
                directive
                    .clauses
                    .iter()
                    .filter(|own| is_gangs(own))
                    .flat_map(|own| &own.arguments)
                    .all(is_scalar)
                    .then_some(())?;
                directive.clauses.retain(|own| !is_gangs(own) && (own.name != "default" || own.arguments != ["none"]));
                directive.kind = Kind::Kernels;
            }
        }
        let place =
            |(directive, old): (_, &Placed<'_>)| Placed { directive, at: old.at, statement: old.statement.clone() };
        let directives = Vec::from_iter(changed.iter().zip(self.context.directives).map(place));
        let own = directives.iter().find(|own| own.at == self.placed.at)?;
        Context { directives: &directives, ..*self.context }.construct(own).ok()
    }

    /// Plans the construct. It also returns the scalars whose values must be restored afterwards: if a `parallel`
    /// construct is planned as `kernels`, it changes the originals where only the gangs' copies should change.
    fn plan(&self) -> Result<(Construct, BTreeSet<VariableId>), Message> {
        let plan = self.context.construct(self.placed)?;
        let ([launch], Kind::Parallel) = (&plan.launches[..], self.placed.directive.kind) else {
            return Ok((plan, BTreeSet::new()));
        };
        if launch.gangs == Gangs::Redundant && launch.loops.iter().all(|own| own.depth == 0) {
            let text = "each gang would run all of this construct, which is not supported in Fortran";
            return Err(Message::error(self.placed.at, text, "write a `loop gang` over the gangs").about("num_gangs"));
        }
        let is_worth_it = self.only_loop(launch).is_none() && launch.loops.iter().any(|own| own.depth > 0);
        let restored =
            launch.privates.iter().map(|own| own.variable).filter(|&own| self.variable(own).is_scalar()).collect();
        Ok(is_worth_it.then(|| self.divided()).flatten().map_or((plan, BTreeSet::new()), |divided| (divided, restored)))
    }

    /// Returns the variables that are named in the `private` clauses of a launch's loops, including the inner loops
    /// that now run sequentially. Fails if one is also used outside its loop.
    fn inner_privates(&self, launch: &Launch) -> Result<BTreeSet<VariableId>, Message> {
        let mut hidden = BTreeMap::<_, Vec<_>>::new();
        let is_index =
            |variable| self.nodes(&launch.span).any(|node| node.counter().is_some_and(|own| own.variable == variable));
        for placed in self
            .context
            .directives
            .iter()
            .filter(|own| own.directive.has_loop && launch.span.contains(&own.statement.start))
        {
            let names = placed
                .directive
                .all("private")
                .flat_map(|own| &own.arguments)
                .map(|text| (self.context.read)(text).name);
            let is_visible = |own: &facts::Variable| own.declared_at < self.placed.at;
            let all = &self.gathered.function.variables;
            let variables = names.filter_map(|name| all.iter().rposition(|own| own.name == name && is_visible(own)));
            variables
                .filter(|&own| !is_index(own))
                .for_each(|own| hidden.entry(own).or_default().push(&placed.statement));
        }
        let mut used = BTreeSet::new();
        for (node, variable) in self
            .nodes(&launch.span)
            .filter_map(|node| Some((node, self.gathered.function.root(node.place()?.variable))))
        {
            if hidden.get(&variable).is_some_and(|all| all.iter().all(|span| !span.contains(&node.span.start))) {
                let text =
                    format!("`{}` is private to a loop, and is also used outside it", self.variable(variable).name);
                return Err(Message::error(node.span.start, text, "give the loop a variable of its own"));
            }
            used.extend(hidden.contains_key(&variable).then_some(variable));
        }
        Ok(used)
    }

    fn reduction(&self, own: &Reduction) -> String {
        let operator = OPERATORS.iter().find(|known| known.1 == own.operator).map_or(&*own.operator, |known| known.0);
        format!(" reduction({operator}: {})", self.variable(own.variable).name)
    }

    fn clauses(&self, launch: &Launch, plan: &Construct) -> Result<Clauses<'a>, Message> {
        let (outer, function) = (self.only_loop(launch), &self.gathered.function);
        let indices = outer.iter().flat_map(|own| &own.indices).map(|own| own.0);
        let mut settled = BTreeSet::from_iter(indices);
        let reductions = outer.iter().flat_map(|own| own.reductions.iter().chain(&launch.reductions));
        let mut sharing: String =
            reductions.filter(|own| settled.insert(own.variable)).map(|own| self.reduction(own)).collect();
        let privates = outer
            .iter()
            .flat_map(|own| &own.privates)
            .chain(&launch.privates)
            .map(|own| (own.variable, own.is_initialised));
        let (copied, mut local) = (launch.copied.iter().map(|&own| (own, true)), Vec::new());
        for (variable, is_initialised) in
            privates.chain(copied).chain(self.inner_privates(launch)?.into_iter().map(|own| (own, false)))
        {
            let name = &self.variable(variable).name;
            let plain =
                self.symbol(variable).filter(|own| own.is_number() && !own.has("POINTER") && !own.is_associated());
            match plain.filter(|own| !is_initialised && (own.is_array() || outer.is_none())) {
                _ if !settled.insert(variable) => {}
                Some(symbol) => local.push(Local { name, symbol, number: variable }),
                None => sharing += &format!(" {}private({name})", if is_initialised { "first" } else { "" }),
            }
        }
        // Flang maps arrays and derived types by default. It passes scalars by value, which is wrong for a string and
        // crashes for an absent optional argument, so those are mapped explicitly.
        let is_optional = |own: VariableId| self.symbol(own).is_some_and(|own| own.has("OPTIONAL"));
        let is_mapped = |own: &VariableId| {
            self.gathered.detached.contains(own)
                || self.variable(*own).element.starts_with("CHARACTER") && self.variable(*own).parent.is_none()
                || self.variable(*own).is_scalar()
                    && ([&launch.shared, &launch.mapped, &plan.fetched].iter().any(|all| all.contains(own))
                        || is_optional(*own))
        };
        let used = BTreeSet::from_iter(
            self.nodes(&launch.span).filter_map(Node::place).flat_map(|place| function.lineage(place.variable)),
        );
        let is_outer = |own: VariableId| !launch.span.contains(&self.variable(own).declared_at);
        let mapped =
            used.into_iter().filter(|&own| is_mapped(&own) && is_outer(own) && !settled.contains(&function.root(own)));
        let map = |own| {
            let is_written =
                !self.variable(own).is_scalar() || launch.shared.contains(&own) || launch.mapped.contains(&own);
            let direction = if is_written && !plan.fetched.contains(&own) { "tofrom" } else { "to" };
            format!(" map({direction}: {})", self.variable(own).name)
        };
        // Several sections of one array may be present, so the region must name the section that it means.
        let is_plain_section = |text: &&String| {
            let (name, subscripts) = text.split_once('(').unwrap_or_default();
            let is_used = |node: &Node| node.place().is_some_and(|own| self.variable(own.variable).name == name.trim());
            !text.contains('%')
                && subscripts.split(',').all(|own| own.matches(':').count() < 2)
                && self.nodes(&launch.span).any(is_used)
        };
        let said = Vec::from_iter(
            self.placed.directive.data_clauses().filter(|own| own.name != "deviceptr").flat_map(|own| &own.arguments),
        );
        let name_of = |text: &str| (self.context.read)(text).name;
        let is_alone = |text: &&String| {
            said.iter().filter(|own| name_of(own) == name_of(text)).count() == 1
                && settled.iter().all(|&own| self.variable(own).name != name_of(text))
        };
        let sections =
            said.iter().copied().filter(is_plain_section).filter(is_alone).map(|text| format!(" map(alloc: {text})"));
        Ok(Clauses { sharing, maps: mapped.map(map).chain(sections).collect(), local })
    }

    /// Whether these statements can appear twice in a procedure, which needs them to have no labels or construct names.
    pub fn can_be_copied(&self, statements: Range<usize>) -> bool {
        self.site.source.statements[statements].iter().all(|own| own.label.is_none() && own.named().0.is_empty())
    }

    /// If a launch of `kernels` consists only of array assignments, returns each statement's number with the result of
    /// [`arrays::as_loops`].
    pub fn array_loops(&self, launch: &Launch) -> Option<Vec<(usize, (usize, String))>> {
        let all = numbers(&launch.span).map(|number| (number, &self.site.source.statements[number]));
        let as_loops = |(number, own): (_, &Statement)| {
            let is_plain = own.role == Role::Code && own.label.is_none() && self.placed.directive.kind == Kind::Kernels;
            Some((number, is_plain.then(|| arrays::as_loops(&own.squeezed, self.site.symbols, self.site.scope))??))
        };
        all.map(as_loops).collect()
    }

    fn launch(&self, launch: &Launch, plan: &Construct) -> Result<String, Message> {
        let (statements, clauses) = (numbers(&launch.span), self.clauses(launch, plan)?);
        let (Clauses { sharing, maps, local }, text) = (&clauses, |part: Range<usize>| self.texts[part].concat());
        let lines = |text: &str| self.site.source.lines(statements.start, text);
        let ([before, after], [first, last]) = (privates::round_launch(local), privates::round_body(local));
        if let Some(own) = self.only_loop(launch) {
            let body = numbers(&own.scope);
            let code = [
                text(statements.start..body.start),
                lines(&first),
                text(body.clone()),
                lines(&last),
                text(body.end..statements.end),
            ];
            let region = self.parallel(statements.clone(), &code.concat(), [own.depth, own.cpu_depth], &clauses);
            return Ok([lines(&before), region, lines(&after)].concat());
        } else if let Some(all) = self.array_loops(launch) {
            let each = |(number, (rank, lines)): (usize, (usize, String))| {
                self.parallel(number..number + 1, &self.site.source.lines(number, &lines), [rank, rank - 1], &clauses)
            };
            return Ok(all.into_iter().map(each).collect());
        }
        let start = format!("{before}!$omp target {DEVICE}{maps}{sharing}\n{first}");
        Ok([lines(&start), text(statements.clone()), lines(&last), lines(&format!("!$omp end target\n{after}"))]
            .concat())
    }

    /// Puts the OpenMP directives around `code`, which is a nest of loops. `depths` says how many of the loops are
    /// collapsed on a GPU and on a CPU.
    fn parallel(&self, statements: Range<usize>, code: &str, depths: [usize; 2], clauses: &Clauses<'_>) -> String {
        let (lines, Clauses { sharing, maps, .. }) =
            (|text: &str| self.site.source.lines(statements.start, text), clauses);
        let for_gpu =
            format!("!$omp target teams distribute parallel do collapse({}) {DEVICE}{maps}{sharing}", depths[0]);
        let threads = format!("parallel do collapse({}) num_threads(unibin_threads){sharing}", depths[1].max(1));
        let for_cpu = if self.targets.has_cpu {
            format!("!$omp target {threads} {DEVICE}{maps}")
        } else {
            format!("!$omp {threads}")
        };
        // Flang refuses `cycle` in `target parallel do`.
        let has_cycle = self.nodes(&span(statements.clone())).any(|node| matches!(node.kind, facts::Kind::Continue));
        match (self.targets.has_gpu, self.can_be_copied(statements.clone())) {
            _ if has_cycle && self.targets.has_cpu => lines(&for_gpu) + code,
            (false, _) => lines(&for_cpu) + code,
            (true, false) => lines(&for_gpu) + code,
            (true, true) => {
                let [start, middle] = [format!("if (unibin_acc_is_gpu()) then\n{for_gpu}"), format!("else\n{for_cpu}")];
                lines(&start) + code + &lines(&middle) + code + &lines("end if")
            }
        }
    }

    fn implied(&self, implied: &Implied) -> String {
        match *implied {
            Implied::Copy(variable, true) => calls::name(&self.variable(variable).name, &["implicit", "to", "from"]),
            Implied::Copy(variable, false) => calls::name(&self.variable(variable).name, &["implicit", "to"]),
            Implied::Present(variable) => calls::name(&self.variable(variable).name, &["present"]),
            Implied::Reduced(ref text) => calls::name(text, &["to", "from"]),
            Implied::Followed { .. } => unreachable!("no variable has the shape of C's pointers"),
        }
    }

    /// Returns the text that replaces the whole construct, and the messages for the user.
    pub fn construct(&self) -> Result<(String, Vec<Message>), Message> {
        let Placed { at, directive, statement } = self.placed;
        if let Some(refusal) = self.gathered.refusals.iter().find(|own| statement.contains(&own.at)) {
            return Err(refusal.clone());
        }
        let (plan, restored) = self.plan()?;
        let restored = Vec::from_iter(restored.iter().map(|&own| &self.variable(own).name).enumerate());
        let paths =
            BTreeSet::from_iter(self.gathered.paths.iter().filter(|own| statement.contains(&own.0)).map(|own| &own.1));
        let implied: String = plan
            .implied
            .iter()
            .map(|own| self.implied(own))
            .chain(paths.into_iter().map(|path| members::copy(path)))
            .collect();
        let (mut next, directive): (_, &Directive) = (numbers(&(*at..*at)).start, directive);
        // Flang cannot subscript a constant in a region, so a copy hides it.
        let tables =
            BTreeSet::from_iter(self.gathered.tables.iter().filter(|own| statement.contains(&own.0)).map(|own| &own.1));
        let head = [
            "block\nuse unibin_directives\ninteger(4) :: unibin_threads\n".into(),
            (1..=arrays::MOST_INDICES).map(|number| format!("integer(8) :: {}\n", arrays::index(number))).collect(),
            restored.iter().map(|(number, name)| format!("associate (unibin_was_{number} => ({name}))\n")).collect(),
            self.site.open(directive) + "call unibin_acc_now\nunibin_threads = unibin_acc_threads()\n",
            self.site.move_data(directive, &implied, "enter")?,
            tables.iter().map(|name| format!("associate ({name} => ({name}))\n")).collect(),
        ];
        let mut text = self.site.source.lines(next, &head.concat());
        for launch in &plan.launches {
            text += &self.texts[next..numbers(&launch.span).start].concat();
            text += &match optional::ask_beforehand(&self.launch(launch, &plan)?, &self.site) {
                (code, asking) if asking.is_empty() => code,
                (code, asking) => {
                    let lines = |text: &str| self.site.source.lines(numbers(&launch.span).start, text);
                    lines(&format!("block\n{asking}")) + &code + &lines("end block")
                }
            };
            next = numbers(&launch.span).end;
        }
        let restoring =
            restored.iter().rev().map(|(number, name)| format!("{name} = unibin_was_{number}\nend associate\n"));
        let tail = format!(
            "{}call unibin_acc_close\n{}end block",
            "end associate\n".repeat(tables.len()),
            String::from_iter(restoring)
        );
        text += &self.texts[next..numbers(statement).end].concat();
        Ok((text + &self.site.source.lines(numbers(statement).end - 1, &tail), self.messages(&plan)))
    }
}
