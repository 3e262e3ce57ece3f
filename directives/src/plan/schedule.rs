//! Giving the loops of one launch their gangs and threads.

use super::loops::{Needs, Obstacle};
use super::region::Region;
use super::{Gangs, Launch, Level, Loop, Placed, Private, Reduction};
use crate::facts::{Aliasing, Kind, Node, VariableId};
use crate::syntax::{self, Directive};
use crate::{Message, Severity};

/// A loop with fewer iterations cannot keep a CPU's cores busy by itself.
const FEW_ITERATIONS: i64 = 64;

/// How the messages about a schedule start. Fortran's launches are simpler than their plans, and its messages are
/// adjusted to match.
pub const ONE_GANG: &str = "this runs as one gang";
pub const SEQUENTIAL: &str = "this loop runs sequentially";
pub const SHARED: &str = "this loop is shared among";

/// A launch whose data is still to be planned.
pub struct Scheduled<'a> {
    pub nodes: Vec<&'a Node>,
    pub launch: Launch,
    pub messages: Vec<Message>,
}

/// The parallelism and the reductions that the enclosing loops already use.
#[derive(Clone, Default)]
struct Around {
    has_parallel_loop: bool,
    has_threads: bool,
    has_cpu_threads: bool,
    reductions: Vec<Reduction>,
}

struct Scheduler<'a> {
    region: &'a Region<'a>,
    has_gangs: bool,
    /// The loop that the launch consists of, if there is one.
    only_loop: Option<&'a Node>,
    /// The variables that each gang has a copy of. One that only a single loop uses becomes private to that loop
    /// instead.
    privates: Vec<Private>,
    reductions: Vec<Reduction>,
    loops: Vec<Loop>,
    messages: Vec<Message>,
    /// Why several gangs would give a wrong answer.
    needs_one_gang: Option<String>,
}

impl<'a> Region<'a> {
    pub fn launch(&'a self, nodes: &[&'a Node]) -> Result<Scheduled<'a>, Message> {
        let span = nodes[0].span.start..nodes[nodes.len() - 1].span.end;
        let only_loop = Some(nodes[0].sole()).filter(|node| nodes.len() == 1 && matches!(node.kind, Kind::Loop(_)));
        let has_many = self.directive.kind != syntax::Kind::Serial
            && !self.has_one_gang()
            && (!self.is_kernels() || only_loop.is_some());
        let mut done = self.schedule(nodes, only_loop, has_many)?;
        let (has_gang_loop, why) = (done.loops.iter().any(|own| own.has_gangs), done.needs_one_gang.take());
        let gangs = match (has_many && why.is_none(), has_gang_loop) {
            (true, true) => Gangs::Many,
            (true, false) if self.directive.has("num_gangs") && !self.is_kernels() => Gangs::Redundant,
            _ => Gangs::One,
        };
        if gangs == Gangs::One && has_many {
            done = self.schedule(nodes, only_loop, false)?;
            let note = why.filter(|_| has_gang_loop).map(|why| format!("{ONE_GANG}, since {why}"));
            done.messages.extend(note.map(|text| Message::warning(span.start, text, "")));
        }
        if self.is_kernels() && !has_many && !self.has_one_gang() && done.loops.iter().any(|own| own.has_threads) {
            let (text, help) = (
                format!("{ONE_GANG}, since the host cannot run the code around its loops"),
                "put `kernels` on the loops alone",
            );
            done.messages.push(Message::warning(span.start, text, help));
        }
        let Scheduler { privates, reductions, loops, messages, .. } = done;
        let is_shared_out = |node: &Node| loops.iter().any(|own| own.has_gangs && own.span == node.span);
        // If the loop also started the gangs, the host would count its iterations, and the host may not be able to read
        // the device's arrays.
        let reads_array = |node: &Node| {
            node.children[..2]
                .iter()
                .flat_map(Node::walk)
                .filter_map(Node::place)
                .any(|place| !place.subscripts.is_empty())
        };
        let is_one_loop = only_loop.is_some_and(|node| is_shared_out(node) && !reads_array(node));
        let launch = Launch { span, gangs, is_one_loop, privates, reductions, loops, ..Launch::default() };
        Ok(Scheduled { nodes: nodes.to_vec(), launch, messages })
    }

    pub fn in_routine(&'a self, level: Level) -> Result<(Vec<Loop>, Vec<Message>), Message> {
        let (mut scheduler, is_sequential) = (self.scheduler(None, false), level == Level::Sequential);
        scheduler.visit(
            self.node,
            &Around { has_threads: is_sequential, has_cpu_threads: is_sequential, ..Around::default() },
        )?;
        Ok((scheduler.loops, scheduler.messages))
    }

    fn has_one_gang(&self) -> bool {
        self.directive.all("num_gangs").any(|clause| clause.arguments.iter().all(|count| count == "1"))
    }

    fn scheduler(&'a self, only_loop: Option<&'a Node>, has_gangs: bool) -> Scheduler<'a> {
        let (privates, reductions, loops, messages) = Default::default();
        Scheduler { region: self, has_gangs, only_loop, privates, reductions, loops, messages, needs_one_gang: None }
    }

    fn schedule(
        &'a self,
        nodes: &[&'a Node],
        only_loop: Option<&'a Node>,
        has_gangs: bool,
    ) -> Result<Scheduler<'a>, Message> {
        let mut scheduler = self.scheduler(only_loop, has_gangs);
        scheduler.privates = self.privates(self.placed, "firstprivate");
        // A `firstprivate` variable that nothing changes needs no copy for each gang.
        scheduler.privates.retain(|private| private.section.is_some() || self.changes(self.node, private.variable));
        if !self.directive.has_loop {
            scheduler.privates.extend(self.privates(self.placed, "private"));
            scheduler.reductions = self.reductions(self.placed);
        }
        let around = Around { reductions: scheduler.reductions.clone(), ..Around::default() };
        if let Some(reduction) = around.reductions.iter().find(|reduction| !self.can_combine(reduction)) {
            scheduler.needs_one_gang = Some(format!("gangs cannot combine their copies of `{}`", reduction.text));
        }
        nodes.iter().try_for_each(|node| scheduler.visit(node, &around))?;
        nodes.iter().for_each(|node| scheduler.check_redundant(node));
        Ok(scheduler)
    }

    /// The privates and reductions that a loop's own clauses name.
    pub fn given(&self, placed: Option<&'a Placed<'a>>) -> Needs {
        placed.map_or_else(Needs::default, |placed| Needs {
            privates: self.privates(placed, "private"),
            reductions: self.reductions(placed),
        })
    }

    /// `None` if a loop is meant to be sequential; otherwise whether it is said to be independent.
    pub fn intent(&self, placed: Option<&Placed<'_>>) -> Option<bool> {
        match placed {
            _ if self.directive.kind == syntax::Kind::Serial => None,
            Some(placed) => placed.directive.all("seq").next().is_none().then(|| self.is_asserted(placed)),
            None => self.is_kernels().then_some(false),
        }
    }

    fn level_called_in(&self, node: &Node) -> Level {
        let level = |node: &Node| {
            if let Kind::Call(callee) = &node.kind { self.context.routines.get(&callee.name).copied() } else { None }
        };
        node.walk().filter_map(level).max().unwrap_or(Level::Sequential)
    }
}

fn asks_for_threads(directive: &Directive) -> bool {
    directive.has("worker") || directive.has("vector")
}

/// How many loops a directive applies to.
fn said_depth(placed: Option<&Placed<'_>>, node: &Node) -> Result<usize, Message> {
    let Some(placed) = placed else { return Ok(1) };
    let tiles = placed.directive.clause("tile").map_or(1, |clause| clause.arguments.len());
    let number = |text: &str| text.trim_matches(['(', ')', ' ']).parse().ok().filter(|&depth| depth > 0);
    let depth = placed.directive.value("collapse").map_or(Some(tiles), number).ok_or_else(|| {
        Message::error(placed.at, "the argument of `collapse` is not a positive number", "write it as digits")
            .about("collapse")
    })?;
    fn nesting(node: &Node) -> usize {
        usize::from(matches!(node.kind, Kind::Loop(_))) + node.children.iter().map(nesting).max().unwrap_or(0)
    }
    if nesting(node) < depth {
        let text = format!("this directive is for {depth} loops, and fewer are nested here");
        return Err(Message::error(placed.at, text, "lower the number").about("collapse"));
    }
    Ok(depth)
}

impl<'a> Scheduler<'a> {
    fn visit(&mut self, node: &'a Node, around: &Around) -> Result<(), Message> {
        if !matches!(node.kind, Kind::Loop(_)) {
            return node.children.iter().try_for_each(|child| self.visit(child, around));
        }
        let (region, placed) = (self.region, self.region.directive_of(node));
        let (depth, own) = (said_depth(placed, node)?, region.given(placed));
        let mut inside = around.clone();
        inside.reductions.retain(|outer| own.privates.iter().all(|private| private.variable != outer.variable));
        inside.reductions.retain(|outer| own.reductions.iter().all(|reduction| reduction.variable != outer.variable));
        inside.reductions.extend(own.reductions);
        let is_wanted = !around.has_parallel_loop
            || placed.is_some_and(|placed| !placed.directive.has("gang") || asks_for_threads(placed.directive));
        let intent = region.intent(placed).filter(|_| is_wanted && !(around.has_threads && around.has_cpu_threads));
        let examined = intent.map(|is_asserted| {
            let mut privates = own.privates.clone();
            privates.extend(self.privates.iter().filter(|private| self.can_move(private, node)).cloned());
            region.examine(node, Needs { privates, reductions: inside.reductions.clone() }, is_asserted)
        });
        let mut text = SEQUENTIAL.to_owned();
        match examined {
            Some(Ok(needs)) => return self.share_out(node, depth, needs, inside),
            Some(Err(Obstacle(why, help))) => {
                let severity = if intent == Some(true) { Severity::Warning } else { Severity::Note };
                self.messages.push(Message {
                    severity,
                    ..Message::error(node.span.start, format!("{text}, since {why}"), help)
                });
                if !around.has_parallel_loop {
                    self.needs_one_gang.get_or_insert("one of its loops cannot be shared out".into());
                }
            }
            None => {
                text += if region.intent(placed).is_some() { " within each thread" } else { ", as it is written" };
                self.messages.push(Message::note(node.span.start, text));
            }
        }
        if !own.privates.is_empty() {
            self.loops.push(Loop {
                span: node.span.clone(),
                scope: node.span.clone(),
                privates: own.privates,
                ..Loop::default()
            });
        }
        self.visit(node.body(), &inside)
    }

    /// Whether a gang's private variable is used in this loop alone, so that each iteration can have its own.
    fn can_move(&self, private: &Private, node: &Node) -> bool {
        let uses_it = |own: &&Node| {
            own.place().is_some_and(|place| self.region.function.root(place.variable) == private.variable)
        };
        let is_in_outer_loop = self
            .region
            .node
            .walk()
            .any(|own| matches!(own.kind, Kind::Loop(_)) && own.span != node.span && own.holds(&node.span));
        !private.is_initialised
            && !is_in_outer_loop
            && self.region.node.walk().filter(uses_it).all(|own| node.holds(&own.span))
    }

    /// Returns `first` and the loops inside it that can be collapsed with it, and adds their private variables to
    /// `needs`.
    fn nest(&self, first: &'a Node, mut said_depth_left: usize, needs: &mut Needs) -> Result<Vec<&'a Node>, Message> {
        let (region, changed, mut nest) = (self.region, first.changed(), vec![first]);
        let mut intent = region.intent(region.directive_of(first));
        loop {
            let (inner, placed) =
                (nest[nest.len() - 1].body().sole(), region.directive_of(nest[nest.len() - 1].body().sole()));
            said_depth_left -= 1;
            if said_depth_left == 0 {
                (intent, said_depth_left) = (region.intent(placed), said_depth(placed, inner)?);
            }
            let (Some(counter), Some(is_asserted)) = (inner.counter(), intent) else { return Ok(nest) };
            let is_fixed = |node: &Node| match node.place() {
                Some(place) if place.variable == counter.variable => true,
                Some(place) => {
                    place.subscripts.is_empty()
                        && region.function.lineage(place.variable).all(|own| !changed.contains(&own))
                }
                None => !matches!(&node.kind, Kind::Call(callee) if !callee.is_pure),
            };
            let mut given = region.given(placed);
            given.reductions.retain(|own| needs.reductions.iter().all(|outer| outer.variable != own.variable));
            given.reductions.extend(needs.reductions.iter().cloned());
            given.privates.extend(
                needs.privates.iter().filter(|private| !region.variable(private.variable).is_scalar()).cloned(),
            );
            let is_rectangular = [0, 1, 3].iter().all(|&part| inner.children[part].walk().all(is_fixed));
            match region.examine(inner, given, is_asserted) {
                Ok(own) if is_rectangular && own.reductions.iter().all(|own| needs.reductions.contains(own)) => {
                    needs.privates.retain(|outer| {
                        outer.variable != counter.variable
                            && own.privates.iter().all(|own| own.variable != outer.variable)
                    });
                    needs.privates.extend(own.privates);
                    nest.push(inner);
                }
                _ => return Ok(nest),
            }
        }
    }

    /// Finds an array or struct that is private to each gang and that the loop `node` changes.
    fn gang_private_changed(&self, node: &Node, needs: &Needs) -> Option<VariableId> {
        let region = self.region;
        let is_gangs = |variable: VariableId, is_owner: bool| {
            let is_local =
                region.is_declared_in(variable, &region.node.span) && !region.is_declared_in(variable, &node.span);
            let is_named = |private: &Private| private.variable == variable && (is_owner || private.section.is_some());
            let mut all = self.privates.iter().chain(
                self.loops.iter().filter(|own| own.scope.contains(&node.span.start)).flat_map(|own| &own.privates),
            );
            (is_local && (is_owner || region.variable(variable).aliasing == Aliasing::Distinct) || all.any(is_named))
                && !needs.privates.iter().any(is_named)
                && needs.reductions.iter().all(|reduction| reduction.variable != variable)
        };
        let places = node.walk().filter(|node| node.writes()).filter_map(Node::place);
        let mut aggregates =
            places.filter(|place| !place.subscripts.is_empty() || !region.variable(place.variable).is_scalar());
        let found = aggregates
            .find(|place| is_gangs(region.function.root(place.variable), region.function.owner(place).is_some()));
        found.map(|place| region.function.root(place.variable))
    }

    fn share_out(&mut self, node: &'a Node, depth: usize, mut needs: Needs, mut inside: Around) -> Result<(), Message> {
        let (region, directive) = (self.region, self.region.directive_of(node).map(|placed| placed.directive));
        let nest = self.nest(node, depth, &mut needs)?;
        let body = nest[nest.len() - 1].body();
        let directives = || nest.iter().filter_map(|node| region.directive_of(node)).map(|placed| placed.directive);
        let is_for_threads = directive.is_some_and(asks_for_threads);
        let is_for_gangs =
            !inside.has_parallel_loop && (directive.is_some_and(|own| own.has("gang")) || !is_for_threads);
        let is_alone = self.only_loop.is_some_and(|only| only.span == node.span) && !region.directive.has("num_gangs");
        let has_gangs = self.has_gangs && (is_for_gangs || is_alone);

        let unshareable = self.gang_private_changed(node, &needs).filter(|_| is_for_gangs && !is_for_threads);
        let is_sequential_by_count = region.has_one_gang()
            && directive.is_some_and(|own| own.has("gang"))
            && !directives().any(asks_for_threads);
        let may_have_threads = unshareable.is_none() && !is_sequential_by_count;
        let inner_loop_asks =
            body.walk().filter_map(|node| region.directive_of(node)).any(|placed| asks_for_threads(placed.directive));
        let leaves_threads = (inner_loop_asks || region.level_called_in(body) > Level::Sequential)
            && !directives().any(|own| own.has("vector"));
        let has_threads = may_have_threads && !inside.has_threads && !(has_gangs && leaves_threads);
        let has_cpu_threads = may_have_threads && !inside.has_cpu_threads;

        // A CPU vectorises the innermost loop only if that stays a loop.
        let count = |node: &&Node| {
            node.counter().and_then(|counter| counter.range.as_ref()).and_then(|[low, high]| high.minus(low)?.value())
        };
        let outer_counts: Option<Vec<_>> = nest[..nest.len() - 1].iter().map(count).collect();
        let is_short = outer_counts
            .is_some_and(|counts| counts.iter().fold(1i64, |all, own| all.saturating_mul(own + 1)) < FEW_ITERATIONS);
        let cpu_depth = if has_cpu_threads { nest.len() - usize::from(!is_short) } else { 0 };

        let counters = nest.iter().filter_map(|node| node.counter());
        let indices =
            Vec::from_iter(counters.clone().filter_map(|counter| Some((counter.variable, counter.undeclared_at?))));
        let Needs { mut privates, reductions } = needs;
        self.privates.retain(|private| !privates.contains(private));
        privates.retain(|private| counters.clone().all(|counter| counter.variable != private.variable));
        let is_outer = |reduction: &&Reduction| {
            !region.is_declared_in(reduction.variable, &region.node.span)
                && self.privates.iter().all(|private| private.variable != reduction.variable)
                && self.reductions.iter().all(|known| known.variable != reduction.variable)
        };
        let outer = Vec::from_iter(reductions.iter().filter(is_outer).filter(|_| is_for_gangs || is_alone).cloned());
        self.reductions.extend(outer);

        let (span, scope, depth) = (node.span.clone(), body.span.clone(), nest.len());
        let planned = Loop { span, scope, has_gangs, has_threads, depth, cpu_depth, indices, privates, reductions };
        self.describe(&planned, &nest, unshareable);
        inside.reductions.retain(|outer| planned.reductions.iter().all(|own| own.variable != outer.variable));
        inside.reductions.extend(planned.reductions.iter().cloned());
        inside.has_parallel_loop = true;
        inside.has_threads |= has_threads;
        inside.has_cpu_threads |= has_cpu_threads;
        self.loops.push(planned);
        self.visit(body, &inside)
    }

    fn describe(&mut self, planned: &Loop, nest: &[&Node], unshareable: Option<VariableId>) {
        let mut text = match (planned.has_gangs, planned.has_threads) {
            (true, true) => format!("{SHARED} gangs and their threads"),
            (true, false) => format!("{SHARED} gangs"),
            (false, true) => format!("{SHARED} one gang's threads"),
            (false, false) => format!("{SEQUENTIAL} on a GPU"),
        };
        text += if planned.cpu_depth > 0 { ", and among a CPU's cores" } else { "" };
        text.extend(unshareable.map(|variable| {
            format!("; threads cannot share `{}`, which is private to a gang", self.region.variable(variable).name)
        }));
        text.extend(
            planned
                .reductions
                .iter()
                .map(|reduction| format!("; reduction({}:{})", reduction.operator, reduction.text)),
        );
        text.extend(
            planned
                .privates
                .iter()
                .map(|private| format!("; private({})", self.region.variable(private.variable).name)),
        );
        self.messages.push(Message::note(planned.span.start, text));
        self.messages.extend(
            nest[1..]
                .iter()
                .map(|inner| Message::note(inner.span.start, "this loop is collapsed into the one around it")),
        );
    }

    /// Sets `needs_one_gang` if the answer would change when several gangs run `node`. Every gang runs all the code
    /// outside the loops that the gangs share.
    fn check_redundant(&mut self, node: &Node) {
        let region = self.region;
        if self.loops.iter().any(|own| own.has_gangs && own.span == node.span) {
            return;
        }
        if matches!(node.kind, Kind::Call(_)) && region.level_called_in(node) == Level::Gangs {
            self.needs_one_gang.get_or_insert("it calls a `routine gang`".into());
        }
        if let Some(place) = node.place() {
            let (variable, owner) = (region.function.root(place.variable), region.function.owner(place));
            let is_in_clause = !region.directive.has_loop
                && region.reductions(region.placed).iter().any(|own| own.variable == variable);
            let mut privates = self.privates.iter().chain(self.loops.iter().flat_map(|own| &own.privates));
            let is_gangs = privates
                .any(|private| private.variable == variable && (owner.is_some() || private.section.is_some()))
                || owner.is_some_and(|owner| {
                    region.is_declared_in(owner, &region.node.span)
                        || region.variable(owner).is_scalar() && !region.is_said_to_be_shared(owner)
                });
            let is_reduced = self.reductions.iter().any(|own| own.variable == variable);
            if !is_in_clause && (is_reduced || node.writes() && !is_gangs && !region.directive.has("num_gangs")) {
                let name = &region.variable(place.variable).name;
                self.needs_one_gang
                    .get_or_insert(format!("every gang would use `{name}` outside the loops that they share"));
            }
        }
        node.children.iter().for_each(|child| self.check_redundant(child));
    }
}
