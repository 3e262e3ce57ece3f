//! How each variable gets to the device: by value, through a clause, or by a copy that no clause asks for.

use super::accesses::{self, Access};
use super::flow::First;
use super::region::Region;
use super::schedule::Scheduled;
use super::{Construct, Implied, Launch, Private, pointers};
use crate::Message;
use crate::facts::{Aliasing, Kind, Node, Place, Shape, Variable, VariableId};
use crate::syntax;

struct Planner<'a> {
    region: &'a Region<'a>,
    pieces: Vec<Scheduled<'a>>,
    accesses: Vec<Access<'a>>,
    construct: Construct,
}

/// Plans the data for the launches in `pieces`, which completes the construct's plan. Returns `None` if it turns out
/// that the host cannot run the code between the launches.
pub fn complete<'a>(region: &'a Region<'a>, mut pieces: Vec<Scheduled<'a>>) -> Result<Option<Construct>, Message> {
    let messages = pieces.iter_mut().flat_map(|piece| std::mem::take(&mut piece.messages)).collect();
    let (accesses, construct) =
        (accesses::of(region.function, region.node), Construct { messages, ..Construct::default() });
    let mut planner = Planner { region, pieces, accesses, construct };
    for &variable in &region.used {
        let is_local = planner.pieces.iter().any(|piece| region.is_declared_in(variable, &piece.launch.span));
        let before = planner.construct.implied.len();
        if !is_local {
            planner.variable(variable)?;
        }
        let is_on_host = |node: &Node| planner.pieces.iter().all(|piece| !piece.launch.span.contains(&node.span.start));
        let host_assigns = || {
            region.node.walk().any(|node| node.place().is_some() && region.assigns(node, variable) && is_on_host(node))
        };
        let is_shared = planner.pieces.iter().any(|piece| piece.launch.shared.contains(&variable));
        match (region.is_declared_in(variable, &region.node.span), &planner.construct.implied[before..]) {
            (true, [.., Implied::Followed { .. }]) => return Ok(None),
            (true, _) => planner.map_for_each_launch(variable, before),
            (false, _) if is_shared && host_assigns() => return Ok(None),
            (false, _) => {}
        }
    }
    planner.attach_named_members();
    planner.share_captures();
    let Planner { mut pieces, mut construct, .. } = planner;
    pieces.iter_mut().for_each(|piece| piece.launch.needs_main_thread = piece.overwrites_what_it_reads(region));
    let is_alias = |own: &Variable| {
        own.is_reference && own.declared_at > 0
            || own.shape == Shape::Pointer && own.is_constant && own.parent.is_none()
    };
    construct.aliases.extend(
        region.used.iter().filter(|&&variable| is_alias(region.variable(variable)) && !region.is_declared(variable)),
    );
    construct.launches = pieces.into_iter().map(|piece| piece.launch).collect();
    construct.messages.sort_by_key(|message| message.at);
    Ok(Some(construct))
}

impl Scheduled<'_> {
    /// The uses of a variable that no private copy hides.
    fn uses(&self, region: &Region<'_>, variable: VariableId) -> Vec<&Node> {
        let Launch { privates, loops, .. } = &self.launch;
        let hides = |privates: &[Private]| privates.iter().any(|private| private.variable == variable);
        let is_hidden = |node: &Node| {
            loops.iter().any(|own| {
                hides(&own.privates) && own.scope.contains(&node.span.start)
                    || own.indices.iter().any(|index| index.0 == variable) && own.span.contains(&node.span.start)
            })
        };
        let is_use = |node: &&Node| {
            node.place().is_some_and(|place| region.function.lineage(place.variable).any(|own| own == variable))
        };
        let all = self.nodes.iter().flat_map(|node| node.walk());
        all.filter(is_use).filter(|node| !hides(privates) && !is_hidden(node)).collect()
    }

    fn overwrites_what_it_reads(&self, region: &Region<'_>) -> bool {
        let threaded = Vec::from_iter(self.launch.loops.iter().filter(|own| own.has_threads));
        let is_in_memory = |place: &Place| {
            !place.subscripts.is_empty()
                || !region.variable(place.variable).is_scalar()
                || [&self.launch.shared, &self.launch.mapped].iter().any(|all| all.contains(&place.variable))
        };
        let all = self
            .nodes
            .iter()
            .flat_map(|node| node.walk())
            .filter(|node| threaded.iter().all(|own| !own.span.contains(&node.span.start)));
        let all = Vec::from_iter(
            all.filter_map(|node| Some((node, node.place().filter(|place| is_in_memory(place))?.variable))),
        );
        let is_read = |variable| {
            all.iter().any(|own| own.1 == variable && !matches!(own.0.kind, Kind::Write(..) | Kind::Reduce(..)))
        };
        !threaded.is_empty() && all.iter().any(|own| own.0.writes() && is_read(own.1))
    }

    fn is_copied_from(&self, variable: VariableId) -> bool {
        let mut all = self.launch.privates.iter().chain(self.launch.loops.iter().flat_map(|own| &own.privates));
        all.any(|private| private.variable == variable && private.is_initialised && private.section.is_none())
    }
}

impl Planner<'_> {
    fn note(&mut self, text: String) {
        self.construct.messages.push(Message::note(self.region.placed.at, text));
    }

    fn default_is(&self, word: &str) -> bool {
        let region = self.region;
        let around =
            region.context.directives.iter().rev().filter(|placed| placed.statement.contains(&region.node.span.start));
        around.filter_map(|placed| placed.directive.value("default")).next() == Some(word)
    }

    /// Maps a variable separately for each launch, because it is declared inside the construct and does not exist when
    /// that starts. Its entries in `implied`, from index `first` on, are dropped.
    fn map_for_each_launch(&mut self, variable: VariableId, first: usize) {
        self.construct.implied.truncate(first);
        for Scheduled { launch, .. } in &mut self.pieces {
            launch.mapped.extend(launch.shared.pop_if(|own| *own == variable));
        }
    }

    fn share(&mut self, variable: VariableId) {
        for piece in &mut self.pieces {
            if !piece.uses(self.region, variable).is_empty() || piece.is_copied_from(variable) {
                piece.launch.shared.push(variable);
            }
        }
    }

    fn variable(&mut self, variable: VariableId) -> Result<(), Message> {
        let (region, own) = (self.region, self.region.variable(variable));
        let is_used = |piece: &Scheduled<'_>| !piece.uses(region, variable).is_empty();
        if own.parent.is_some() {
            if own.shape == Shape::Pointer
                && self.pieces.iter().any(|piece| !piece.uses(region, region.function.root(variable)).is_empty())
            {
                self.pointer(variable);
            }
            return Ok(());
        } else if !self.pieces.iter().any(|piece| is_used(piece) || piece.is_copied_from(variable)) {
            return Ok(());
        }
        let (clause, name) = (region.clause_for(variable), &own.name);
        let names_it = |private: &Private| private.variable == variable;
        let is_firstprivate = region.privates(region.placed, "firstprivate").iter().any(names_it);
        let outermost = [Some(region.placed), region.directive_of(region.node.sole())].into_iter().flatten();
        let said = outermost.flat_map(|placed| region.reductions(placed)).find(|own| own.variable == variable);
        let planned =
            self.pieces.iter().flat_map(|piece| &piece.launch.reductions).find(|own| own.variable == variable).cloned();
        let reduction = said.or(planned).filter(|_| !is_firstprivate);
        let is_index =
            region.node.walk().any(|node| node.counter().is_some_and(|counter| counter.variable == variable));
        let is_known = clause.is_some() || is_firstprivate || reduction.is_some() || region.is_declared(variable);
        let needs_no_clause = is_known || is_index || own.is_constant && own.is_scalar();
        if self.default_is("none") && !needs_no_clause {
            let (text, help) = (
                format!("`{name}` is in no clause, which `default(none)` asks for"),
                "add it to a data clause or to `firstprivate`",
            );
            return Err(Message::error(region.placed.at, text, help).about("default"));
        }
        if own.shape == Shape::Container {
            let at = region.node.walk().find(|node| node.place().is_some_and(|place| place.variable == variable));
            let text = format!("`{name}` keeps its elements in memory of its own, which a device cannot reach");
            let help = format!(
                "before the construct take `auto *p = {name}.data()`, and use `p` with a clause such as `copy(p[0:n])`"
            );
            return Err(Message::error(at.map_or(region.placed.at, |node| node.span.start), text, help));
        }
        if let Some(reduction) = reduction {
            if clause.is_none() && !region.is_declared(variable) {
                self.note(format!("`{}` is copied in and out for its reduction, unless it is present", reduction.text));
                self.construct.implied.push(Implied::Reduced(reduction.text));
            }
            if own.shape != Shape::Pointer {
                self.share(variable);
            }
        } else if own.is_scalar() {
            self.scalar(variable, is_firstprivate)?;
        } else if is_firstprivate {
            self.pieces.iter_mut().for_each(|piece| piece.launch.copied.push(variable));
        } else if own.shape != Shape::Closure {
            self.share(variable);
            if clause.is_none() && !region.is_declared(variable) {
                self.copy(variable);
            }
        }
        Ok(())
    }

    fn copy(&mut self, variable: VariableId) {
        let own = self.region.variable(variable);
        if self.default_is("present") && !own.is_scalar() && !own.is_constant {
            return self.construct.implied.push(Implied::Present(variable));
        }
        let changes = |node: &&Node| {
            node.writes() && node.place().is_some_and(|place| self.region.function.owner(place) == Some(variable))
        };
        let is_changed = self.pieces.iter().any(|piece| piece.uses(self.region, variable).iter().any(changes));
        let is_written = !own.is_constant && (is_changed || self.may_be_pointed_to(variable));
        self.construct.implied.push(Implied::Copy(variable, is_written));
        self.note(format!(
            "`{}` is copied in{}, unless it is present",
            own.name,
            if is_written { " and out" } else { "" }
        ));
    }

    fn scalar(&mut self, variable: VariableId, is_firstprivate: bool) -> Result<(), Message> {
        let (region, own) = (self.region, self.region.variable(variable));
        let assigns = |piece: &Scheduled<'_>| {
            piece.uses(region, variable).iter().any(|node| node.writes() && region.assigns(node, variable))
        };
        let assigning = Vec::from_iter(self.pieces.iter().map(assigns));
        let mut spans = self.pieces.iter().zip(&assigning).filter(|pair| *pair.1).map(|(piece, _)| &piece.launch.span);
        let is_live = region.is_kernels()
            && (spans.any(|span| region.outlives(variable, span, false))
                || own.shape == Shape::Scalar && self.may_be_pointed_to(variable));
        if is_live && own.shape == Shape::Pointer {
            let text = format!(
                "the device assigns `{}`, so the code after that would get one of the device's addresses",
                own.name
            );
            return Err(Message::error(region.placed.at, text, "assign it outside the construct, or use an index"));
        }
        let clause = region.clause_for(variable);
        if clause.is_some_and(|(clause, _)| clause.name == "deviceptr") {
            let pieces = self.pieces.iter_mut().filter(|piece| !piece.uses(region, variable).is_empty());
            pieces.for_each(|piece| piece.launch.device_pointers.push(variable));
        } else if own.shape == Shape::Pointer && !region.is_declared(variable) {
            self.pointer(variable);
        }
        if !is_firstprivate && (is_live || region.is_said_to_be_shared(variable)) {
            self.share(variable);
            if clause.is_none() && !region.is_declared(variable) {
                self.copy(variable);
            }
            return Ok(());
        }
        // Whether it is a scalar is known only once the template is used.
        if own.shape == Shape::Unknown && clause.is_none() && !assigning.contains(&true) {
            self.construct
                .implied
                .push(Implied::Copy(variable, region.changes(region.node, variable) && !own.is_constant));
        }
        let is_lost = region.directive.kind != syntax::Kind::Kernels
            && !is_firstprivate
            && assigning.contains(&true)
            && region.node.walk().all(|node| node.counter().is_none_or(|counter| counter.variable != variable))
            && region.is_read_after(variable, &region.node.span, &region.function.body, true);
        if is_lost {
            let text = format!(
                "`{}` is firstprivate, so the code after this construct does not see what it assigns",
                own.name
            );
            let help = format!("if it should, add `copy({})`", own.name);
            self.construct.messages.push(Message::warning(region.placed.at, text, help));
        }
        for (piece, _) in self.pieces.iter_mut().zip(&assigning).filter(|pair| *pair.1) {
            let mut firsts = piece.nodes.iter().map(|node| region.flow(variable).first(node));
            let is_initialised = firsts.find(|&first| first != First::Neither) == Some(First::Reads);
            piece.launch.privates.push(Private { variable, section: None, is_initialised });
        }
        if region.is_kernels()
            && own.shape == Shape::Scalar
            && !own.is_constant
            && !region.assigns(region.node, variable)
        {
            self.construct.fetched.push(variable);
        }
        Ok(())
    }

    fn pointer(&mut self, variable: VariableId) {
        let Some(followed) = pointers::followed(self.region, &self.accesses, variable, !self.default_is("present"))
        else {
            return;
        };
        if let (Implied::Followed { name, uses, is_written, .. }, None) = (&followed, self.region.clause_for(variable))
        {
            self.note(match (uses, is_written) {
                (None, _) => format!("`{name}` must lead to present data"),
                (_, true) => format!("what is used of `{name}` is copied in and out, unless it is present"),
                (_, false) => format!("what is used of `{name}` is copied in, unless it is present"),
            });
        }
        self.construct.implied.push(followed);
    }

    /// Whether the construct may change a variable by another name: as an element, or through a pointer that is in no
    /// clause.
    fn may_be_pointed_to(&self, variable: VariableId) -> bool {
        let (region, own) = (self.region, self.region.variable(variable));
        let is_exposed = |node: &Node| matches!(&node.kind, Kind::Expose(place, _) if region.function.root(place.variable) == variable);
        let is_through_pointer = |access: &Access<'_>| {
            let pointer = region.variable(access.place.variable);
            access.node.writes()
                && region.function.owner(access.place).is_none()
                && region.clause_for(access.place.variable).is_none()
                && pointer.aliasing == Aliasing::Any
                && (pointer.element == own.element || own.shape == Shape::Record)
        };
        let may_hold_it = |access: &Access<'_>| {
            let array = region.variable(access.place.variable);
            access.node.writes()
                && !access.subscripts.is_empty()
                && array.element == own.element
                && array.aliasing != Aliasing::Restricted
        };
        own.is_reference && own.is_scalar() && self.accesses.iter().any(may_hold_it)
            || !own.is_constant
                && region.function.body.walk().any(is_exposed)
                && self.accesses.iter().any(is_through_pointer)
    }

    /// Copies and shares the variables that closures from outside the construct have captured, since the construct may
    /// use those without naming them.
    fn share_captures(&mut self) {
        let region = self.region;
        let closures = region.used.iter().filter(|&&variable| !region.is_declared_in(variable, &region.node.span));
        for (&variable, &is_written) in closures.flat_map(|&closure| &region.variable(closure).captures) {
            let own = region.variable(variable);
            self.construct.implied.push(Implied::Copy(variable, is_written));
            if own.shape == Shape::Pointer {
                self.construct.implied.push(Implied::Followed {
                    name: own.name.clone(),
                    uses: None,
                    is_written,
                    is_certain: false,
                });
            }
            self.construct.fetched.retain(|&other| other != variable);
            for piece in self.pieces.iter_mut().filter(|piece| !piece.launch.shared.contains(&variable)) {
                piece.launch.shared.push(variable);
            }
        }
    }

    /// Attaches the pointer members of a struct that this construct copies, if an enclosing data construct has named
    /// their sections.
    fn attach_named_members(&mut self) {
        let region = self.region;
        for (placed, _, text) in region.visible_clauses().filter(|(placed, ..)| placed.at != region.placed.at) {
            let named = (region.context.read)(text);
            let holds_it = |implied: &Implied| matches!(implied, Implied::Copy(holder, _) if named.name.strip_prefix(&region.variable(*holder).name).is_some_and(|rest| rest.starts_with('.')));
            if named.has_section
                && region.find(text, placed.at).is_none()
                && self.construct.implied.iter().any(holds_it)
            {
                self.construct.implied.push(Implied::Followed {
                    name: named.name,
                    uses: Some(Vec::new()),
                    is_written: false,
                    is_certain: false,
                });
            }
        }
    }
}
