//! What an expression reads, writes and calls.

use clang::{Entity, EntityKind};

use super::variables::{Found, is_constant, is_wide_integer, shape_of};
use super::{Gatherer, body_of, is_function, name_offset, span};
use crate::c::source::{Family, is_word_letter};
use crate::facts::{Aliasing, Callee, Kind, Node, Shape};

/// Library functions that are known to be pure. Each name may also be followed by `f` or `l`.
const MATHS: &str = "abs labs llabs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 \
    expm1 fabs fdim floor fma fmax fmin fmod hypot ldexp llrint llround log log10 log1p log2 lrint lround max min \
    nearbyint pow remainder rint round sin sinh sqrt tan tanh tgamma trunc isnan isinf isinf_sign isfinite signbit inf nan \
    huge_val cabs carg cimag creal conj cexp clog cpow csqrt expect acc_on_device";
const ALLOCATORS: [&str; 4] = ["malloc", "calloc", "aligned_alloc", "acc_malloc"];

/// The children of `entity` that are expressions.
pub fn operands(entity: Entity<'_>) -> Vec<Entity<'_>> {
    entity.get_children().into_iter().filter(Entity::is_expression).collect()
}

/// Returns the expression inside any brackets and implicit conversions.
pub fn peeled(mut entity: Entity<'_>) -> Entity<'_> {
    while let (EntityKind::UnexposedExpr | EntityKind::ParenExpr, &[inner]) = (entity.get_kind(), &operands(entity)[..])
    {
        entity = inner;
    }
    entity
}

fn is_maths(name: &str) -> bool {
    let name = name.trim_start_matches("__builtin_");
    MATHS.split_whitespace().any(|known| name.strip_prefix(known).is_some_and(|rest| ["", "f", "l"].contains(&rest)))
}

fn as_one_element(access: Node) -> Node {
    match access.kind {
        Kind::Expose(place, may_write) if !place.subscripts.is_empty() => {
            let at = |kind, children| Node { span: access.span.clone(), kind, children };
            let write = may_write.then(|| at(Kind::Write(place.clone(), None), Vec::new()));
            at(Kind::Steps, [at(Kind::Read(place), access.children)].into_iter().chain(write).collect())
        }
        _ => access,
    }
}

pub fn node(entity: Entity<'_>, kind: Kind, children: Vec<Node>) -> Node {
    Node { span: span(entity), kind, children }
}

impl<'a, 'u> Gatherer<'a, 'u> {
    /// The text of a unary or binary expression's operator, or an empty string for any other expression.
    pub fn operator(&self, entity: Entity<'u>) -> &'a str {
        let own = span(entity);
        match (entity.get_kind(), &operands(entity)[..]) {
            (EntityKind::BinaryOperator | EntityKind::CompoundAssignOperator, &[left, right]) => {
                self.text(span(left).end..span(right).start)
            }
            (EntityKind::UnaryOperator, &[operand]) if own.start < span(operand).start => {
                self.text(own.start..span(operand).start)
            }
            (EntityKind::UnaryOperator, &[operand]) => self.text(span(operand).end..own.end),
            _ => "",
        }
    }

    /// Gathers all the children of `entity`, in order, into one `Steps` node.
    pub fn steps(&mut self, entity: Entity<'u>) -> Node {
        let parts = entity.get_children().into_iter().filter(|child| child.is_expression() || child.is_statement());
        let children = parts
            .map(|child| if child.is_statement() { self.statement(child) } else { self.expression(child) })
            .collect();
        node(entity, Kind::Steps, children)
    }

    pub fn expression(&mut self, expression: Entity<'u>) -> Node {
        let entity = peeled(expression);
        self.deeper(entity, |this| {
            if let Some(found) = this.place(entity) {
                return this.value(entity, found);
            }
            match (entity.get_kind(), this.operator(entity), &operands(entity)[..]) {
                (EntityKind::UnaryExpr, ..) => node(entity, Kind::Steps, Vec::new()),
                (EntityKind::CallExpr, ..) => this.call(entity),
                (EntityKind::LambdaExpr, ..) => this.lambda(entity),
                (EntityKind::ConditionalOperator, _, parts @ [_, _, _]) => {
                    node(entity, Kind::Choice, parts.iter().map(|&part| this.expression(part)).collect())
                }
                (_, "&&" | "||", &[left, right]) => {
                    node(entity, Kind::Choice, vec![this.expression(left), this.expression(right), Node::default()])
                }
                (_, "==" | "!=" | "<" | "<=" | ">" | ">=" | "!", parts) => {
                    node(entity, Kind::Steps, parts.iter().map(|&part| this.compared(part)).collect())
                }
                (_, "&", &[operand]) => {
                    let address = this.exposed(operand, true);
                    address
                        .place()
                        .filter(|place| place.subscripts.is_empty())
                        .inspect(|place| this.variable_mut(place.variable).escapes = true);
                    address
                }
                (_, "=", &[target, value]) => {
                    node(entity, Kind::Steps, vec![this.expression(value), this.assigned(target, value)])
                }
                (_, "++" | "--", &[target]) => node(entity, Kind::Steps, vec![this.updated(target)]),
                (_, sign, &[target, value]) if sign.ends_with('=') => {
                    node(entity, Kind::Steps, vec![this.expression(value), this.updated(target)])
                }
                (EntityKind::ArraySubscriptExpr, ..) | (_, "*", [_]) => {
                    this.unknown(entity, "follows a pointer that it has computed")
                }
                (EntityKind::MemberRefExpr, ..) if this.text(span(entity)).contains("->") => {
                    this.unknown(entity, "follows a pointer that it has computed")
                }
                (EntityKind::NewExpr | EntityKind::DeleteExpr | EntityKind::ThrowExpr, ..) => {
                    this.unknown(entity, "allocates or throws")
                }
                _ => this.steps(entity),
            }
        })
    }

    pub fn unknown(&mut self, entity: Entity<'u>, what: &'static str) -> Node {
        node(entity, Kind::Steps, vec![self.steps(entity), node(entity, Kind::Unknown(what), Vec::new())])
    }

    /// The node for using a place's value. An array's value is its address, so an array is exposed instead of read.
    fn value(&mut self, entity: Entity<'u>, (place, steps): Found) -> Node {
        let shape = if place.subscripts.is_empty() {
            self.variable_mut(place.variable).shape
        } else {
            shape_of(entity.get_type())
        };
        let is_address = matches!(shape, Shape::Array | Shape::OpenArray) || entity.get_kind() == EntityKind::ThisExpr;
        node(
            entity,
            if is_address { Kind::Expose(place, !is_constant(entity.get_type())) } else { Kind::Read(place) },
            steps,
        )
    }

    pub fn compared(&mut self, entity: Entity<'u>) -> Node {
        let mut own = self.expression(entity);
        if let Kind::Read(place) = &own.kind {
            own.kind = Kind::Compare(place.clone());
        }
        own
    }

    pub fn exposed(&mut self, entity: Entity<'u>, may_write: bool) -> Node {
        let Some((place, steps)) = self.place(entity) else { return self.expression(entity) };
        let own = self.variable_mut(place.variable);
        if own.shape == Shape::Pointer && own.aliasing == Aliasing::Distinct && place.subscripts.is_empty() {
            own.aliasing = Aliasing::Any;
        }
        node(entity, Kind::Expose(place, may_write && !is_constant(entity.get_type())), steps)
    }

    /// The node for binding a reference to a place. Unlike a pointer, a reference to one element gives no access to the
    /// others.
    pub fn referred_to(&mut self, entity: Entity<'u>, may_write: bool) -> Node {
        let exposed = self.exposed(entity, may_write);
        if matches!(shape_of(entity.get_type()), Shape::Array | Shape::OpenArray) {
            exposed
        } else {
            as_one_element(exposed)
        }
    }

    /// Whether an expression gives memory that nothing else leads to, or a null pointer.
    pub fn allocates(&self, value: Entity<'u>) -> bool {
        let mut inner = std::iter::successors(Some(peeled(value)), |own| match own.get_kind() {
            EntityKind::CStyleCastExpr | EntityKind::StaticCastExpr => operands(*own).last().copied().map(peeled),
            _ => None,
        });
        inner.any(|own| match own.get_kind() {
            EntityKind::NewExpr => !self.text(span(own)).trim_start_matches("new").trim_start().starts_with('('),
            EntityKind::IntegerLiteral | EntityKind::NullPtrLiteralExpr | EntityKind::GNUNullExpr => true,
            EntityKind::CallExpr => own.get_name().is_some_and(|name| ALLOCATORS.contains(&&*name)),
            _ => false,
        })
    }

    fn assigned(&mut self, target: Entity<'u>, value: Entity<'u>) -> Node {
        match self.place(target) {
            Some(found) => self.write(target, found, Some(value)),
            None => self.write_to_computed_address(target),
        }
    }

    /// The nodes for reading `target` and then writing it. Its subscripts are evaluated only once.
    fn updated(&mut self, target: Entity<'u>) -> Node {
        let Some((place, steps)) = self.place(target) else { return self.write_to_computed_address(target) };
        let read = self.value(peeled(target), (place.clone(), steps));
        node(target, Kind::Steps, vec![read, self.write(target, (place, Vec::new()), None)])
    }

    fn write_to_computed_address(&mut self, target: Entity<'u>) -> Node {
        let unknown = node(target, Kind::Unknown("writes through an address that it has computed"), Vec::new());
        node(target, Kind::Steps, vec![self.expression(target), unknown])
    }

    fn write(&mut self, target: Entity<'u>, (place, steps): Found, value: Option<Entity<'u>>) -> Node {
        let is_new_memory = value.is_some_and(|value| self.allocates(value));
        let own = self.variable_mut(place.variable);
        if own.shape == Shape::Pointer
            && own.aliasing == Aliasing::Distinct
            && place.subscripts.is_empty()
            && !is_new_memory
        {
            own.aliasing = Aliasing::Any;
        }
        let known = value.filter(|_| is_wide_integer(target.get_type())).and_then(|value| self.polynomial(value));
        node(target, Kind::Write(place, known), steps)
    }

    fn call(&mut self, entity: Entity<'u>) -> Node {
        let (function, parts) = (entity.get_reference().filter(|&own| is_function(own)), operands(entity));
        let arguments = entity.get_arguments().unwrap_or_default();
        let callee = parts
            .iter()
            .copied()
            .find(|part| arguments.iter().all(|argument| span(*argument) != span(*part)))
            .map(peeled);
        let at = callee.map_or(span(entity).start, name_offset);
        let spelt = self.text(at..span(entity).end).split(|letter| !is_word_letter(letter)).next().unwrap_or_default();
        let is_closure = entity.get_name().is_some_and(|name| name == "operator()");
        let (name, name_span) = match arguments.first() {
            Some(&object) if is_closure => (self.text(span(object)).to_owned(), span(object)),
            _ => (function.and_then(|own| own.get_name()).unwrap_or(spelt.into()), at..at + spelt.len()),
        };
        let is_library =
            is_maths(&name) && function.is_none_or(|own| own.is_in_system_header() || own.get_definition().is_none());
        let mut steps = Vec::from_iter(callee.map(|callee| self.object_of(callee, function)));
        for argument in arguments {
            steps.push(match operands(peeled(argument))[..] {
                [operand] if self.operator(peeled(argument)) == "&" => self.exposed(operand, true),
                // What is passed by value, or as a constant, is converted first.
                _ if argument.get_kind() != EntityKind::UnexposedExpr && !is_library => {
                    self.referred_to(argument, true)
                }
                _ => self.expression(argument),
            });
        }
        let is_pure = is_library || function.is_some_and(|function| self.is_pure(function));
        let globals = function.map(|function| self.callees.globals(function)).unwrap_or_default();
        steps.push(Node { span: name_span, kind: Kind::Call(Callee { name, is_pure, globals }), children: Vec::new() });
        node(entity, Kind::Steps, steps)
    }

    /// What a call does to the object that it is made on, or to the pointer that it is made through.
    fn object_of(&mut self, callee: Entity<'u>, function: Option<Entity<'u>>) -> Node {
        let is_field = callee.get_reference().is_some_and(|own| own.get_kind() == EntityKind::FieldDecl);
        if callee.get_kind() != EntityKind::MemberRefExpr || is_field {
            return self.expression(callee);
        }
        let found = match operands(callee).first().copied().map(peeled) {
            Some(base) if base.get_kind() != EntityKind::ThisExpr && shape_of(base.get_type()) == Shape::Pointer => {
                self.element(base, None)
            }
            Some(base) => self.place(base),
            None => (self.is_method && function.is_none_or(|own| !own.is_static_method())).then(|| self.this()),
        };
        let may_write = function.is_none_or(|own| !own.is_const_method());
        found.map_or_else(
            || self.steps(callee),
            |(place, steps)| as_one_element(node(callee, Kind::Expose(place, may_write), steps)),
        )
    }

    pub fn captures_references(&self, lambda: Entity<'u>) -> bool {
        self.text(span(lambda)).split(']').next().is_some_and(|captures| captures.contains('&'))
    }

    fn lambda(&mut self, entity: Entity<'u>) -> Node {
        let Some(body) = body_of(entity) else { return self.steps(entity) };
        let (own, head) = (span(body), self.text(span(entity).start..span(body).start));
        let is_generic = head.contains("]<") || head.split(|letter| !is_word_letter(letter)).any(|word| word == "auto");
        self.definition.lambdas.push((own.clone(), is_generic));
        let mut inside = self.statement(body);
        let is_by_reference = self.captures_references(entity);
        for place in inside.walk().filter_map(Node::place).filter(|_| is_by_reference) {
            let variable = self.variable_mut(place.variable);
            variable.escapes |= variable.declared_at < own.start;
        }
        if self.source.pragmas_in(own).iter().all(|pragma| pragma.family != Family::OpenAcc) {
            forget(&mut inside, &|kind| matches!(kind, Kind::Return));
        }
        node(entity, Kind::Opaque, vec![inside])
    }
}

/// Turns the jumps that `is_local` selects into plain steps. If it selects `break`, nested loops are left alone.
pub fn forget(node: &mut Node, is_local: &dyn Fn(&Kind) -> bool) {
    if is_local(&node.kind) {
        node.kind = Kind::Steps;
    }
    if !matches!(node.kind, Kind::Loop(_)) || !is_local(&Kind::Break) {
        node.children.iter_mut().for_each(|child| forget(child, is_local));
    }
}
