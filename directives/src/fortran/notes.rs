//! The notes and warnings about a compute construct. The planner's messages distinguish gangs from threads, but a
//! Fortran launch has only one level of parallelism, so they are adjusted here.

use super::compute::Printer;
use crate::facts::{self, Node};
use crate::plan::{Construct, Launch, ONE_GANG, SEQUENTIAL, SHARED};
use crate::syntax::Kind;
use crate::{Message, Severity};

impl Printer<'_> {
    /// Whether a launch of `kernels` assigns a whole array outside any loop, and does not share that out.
    fn has_sequential_array_syntax(&self, launch: &Launch) -> bool {
        let loops = Vec::from_iter(self.nodes(&launch.span).filter(|own| own.counter().is_some()));
        let is_array =
            |node: &Node| matches!(&node.kind, facts::Kind::Write(place, _) if place.subscripts.contains(&None));
        self.placed.directive.kind == Kind::Kernels
            && self.nodes(&launch.span).any(|node| is_array(node) && !loops.iter().any(|own| own.holds(&node.span)))
            && self.array_loops(launch).is_none()
    }

    /// Returns the plan's messages, corrected to describe the launches that are really generated.
    pub fn messages(&self, plan: &Construct) -> Vec<Message> {
        let mut messages = plan.messages.clone();
        for launch in &plan.launches {
            let outer = self.only_loop(launch);
            let inner = Vec::from_iter(launch.loops.iter().skip(outer.iter().len()).filter(|own| own.depth > 0));
            messages.retain(|own| !own.text.starts_with(ONE_GANG) || !launch.span.contains(&own.at));
            for Message { at, text, .. } in messages.iter_mut().filter(|own| own.severity == Severity::Note) {
                if inner.iter().any(|own| (own.span.start..own.scope.start).contains(at)) {
                    *text = format!("{SEQUENTIAL} within each thread");
                } else if outer.is_some_and(|own| own.span.start == *at) && text.starts_with(SHARED) {
                    text.replace_range(
                        ..text.find(',').unwrap_or(text.len()),
                        &format!("{SHARED} gangs and their threads"),
                    );
                }
            }
            if outer.is_none() && (!inner.is_empty() || self.has_sequential_array_syntax(launch)) {
                let help = "write it as `do` loops, and put the directive on the outermost loop that is parallel";
                messages.push(Message::warning(launch.span.start, "one thread runs this", help));
            }
        }
        messages
    }
}
