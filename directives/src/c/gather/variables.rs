//! Variables, their members and their elements.

use clang::{Entity, EntityKind, EvaluationResult, StorageClass, Type, TypeKind};

use super::expressions::{operands, peeled};
use super::{Gatherer, name_offset, span};
use crate::c::source::is_word_letter;
use crate::facts::{Aliasing, Node, Place, Shape, Variable, VariableId};
use crate::polynomial::Polynomial;

/// The name of the object that a member function is called for.
pub const THIS: &str = "(*this)";
const CONTAINERS: [&str; 9] =
    ["vector", "valarray", "deque", "list", "map", "unordered_map", "basic_string", "unique_ptr", "shared_ptr"];

/// A place, and the nodes that evaluate its subscripts.
pub type Found = (Place, Vec<Node>);

/// Returns the type without typedefs and references.
pub fn plain(own: Type<'_>) -> Type<'_> {
    let own = own.get_canonical_type();
    let is_reference = matches!(own.get_kind(), TypeKind::LValueReference | TypeKind::RValueReference);
    own.get_pointee_type().filter(|_| is_reference).map_or(own, |referent| referent.get_canonical_type())
}

pub fn shape_of(own: Option<Type<'_>>) -> Shape {
    let Some(own) = own.map(plain) else { return Shape::Unknown };
    let name = own.get_display_name();
    let template =
        name.split('<').next().and_then(|head| head.split_once("std::")).and_then(|parts| parts.1.rsplit("::").next());
    match own.get_kind() {
        _ if template.is_some_and(|name| CONTAINERS.contains(&name)) && name.ends_with('>') => Shape::Container,
        TypeKind::Pointer => Shape::Pointer,
        TypeKind::ConstantArray | TypeKind::DependentSizedArray => Shape::Array,
        TypeKind::VariableArray | TypeKind::IncompleteArray => Shape::OpenArray,
        TypeKind::Record if name.trim_start_matches("const ").starts_with("(lambda") => Shape::Closure,
        TypeKind::Record => Shape::Record,
        TypeKind::Unexposed if name.ends_with('>') => Shape::Record,
        TypeKind::Unexposed | TypeKind::Dependent | TypeKind::Auto | TypeKind::Overload => Shape::Unknown,
        _ => Shape::Scalar,
    }
}

pub fn is_constant(own: Option<Type<'_>>) -> bool {
    let mut levels = std::iter::successors(own.map(plain), |own| own.get_element_type());
    levels.any(|own| own.is_const_qualified())
}

/// Whether it is an integer that is wide enough not to wrap round as an index.
pub fn is_wide_integer(own: Option<Type<'_>>) -> bool {
    own.map(plain).is_some_and(|own| {
        own.is_integer() && own.get_sizeof().is_ok_and(|size| size >= 4) && !own.is_volatile_qualified()
    })
}

fn is_restricted(own: Option<Type<'_>>) -> bool {
    own.map(plain).is_some_and(|own| own.is_restrict_qualified())
}

impl Variable {
    fn of_type<'u>(own: Option<Type<'u>>) -> Self {
        // To libclang 22, an `auto` that has not been deduced yet points to itself.
        let inner = |own: &Type<'u>| own.get_pointee_type().or(own.get_element_type()).filter(|inner| inner != own);
        let element = std::iter::successors(own.map(plain), inner).last();
        Self {
            element: element.map(|own| own.get_display_name().replace("const ", "")).unwrap_or_default(),
            element_size: element.filter(|_| shape_of(element) == Shape::Scalar).and_then(|own| own.get_sizeof().ok()),
            points_to_constant: is_constant(own.map(plain).and_then(|own| own.get_pointee_type()).or(own)),
            ..Self::default()
        }
    }
}

impl<'u> Gatherer<'_, 'u> {
    pub fn variable_mut(&mut self, variable: VariableId) -> &mut Variable {
        &mut self.definition.facts.variables[variable]
    }

    fn add(&mut self, variable: Variable) -> VariableId {
        self.definition.facts.variables.push(variable);
        self.definition.facts.variables.len() - 1
    }

    pub fn note_length(&mut self, parameter: Entity<'u>) {
        let after_name =
            self.text(name_offset(parameter)..span(parameter).end).trim_start_matches(is_word_letter).trim_start();
        let Some((inside, _)) = after_name.strip_prefix('[').and_then(|rest| rest.split_once(']')) else { return };
        let words =
            inside.split_whitespace().filter(|word| !["static", "const"].contains(word) && !word.contains("restrict"));
        let length = Vec::from_iter(words).join(" ");
        if !length.is_empty() && !length.contains('[') {
            self.definition.lengths.extend(parameter.get_name().map(|name| (name, length)));
        }
    }

    /// Returns the ID of a declaration's variable, adding it on first use. `name` is how the code spells it.
    pub fn variable(&mut self, declaration: Entity<'u>, name: &str) -> VariableId {
        let declaration = declaration.get_canonical_entity();
        if let Some(&known) = self.variables.get(&declaration) {
            return known;
        }
        let own = declaration.get_definition().unwrap_or(declaration).get_type();
        let (at, is_parameter) = (name_offset(declaration), declaration.get_kind() == EntityKind::ParmDecl);
        let is_static = matches!(declaration.get_storage_class(), Some(StorageClass::Static | StorageClass::Extern));
        let is_local = self.body.contains(&at) && (!is_static || is_constant(own));
        let is_reference = own.is_some_and(|own| plain(own) != own.get_canonical_type());
        let is_array = matches!(shape_of(own), Shape::Array | Shape::OpenArray);
        let has_decayed = is_array && is_parameter && !is_reference;
        let aliasing = match (is_array, has_decayed) {
            (_, true) if self.text(at..span(declaration).end).contains("restrict") => Aliasing::Restricted,
            (true, false) if !is_reference => Aliasing::Distinct,
            _ if is_restricted(own) => Aliasing::Restricted,
            _ => Aliasing::Any,
        };
        let start = span(declaration).start;
        let keyword =
            self.source.code.get(start..at).and_then(|head| head.find("register ")).map(|offset| start + offset);
        self.definition.register_keywords.extend(keyword.filter(|_| !self.text(span(declaration)).contains("asm")));
        let variable = self.add(Variable {
            name: name.into(),
            short_name: declaration.get_name(),
            shape: if has_decayed { Shape::Pointer } else { shape_of(own) },
            parent: None,
            declared_at: if is_local { at } else { 0 },
            is_constant: is_constant(own) && !has_decayed,
            escapes: is_reference || !is_local && !is_parameter,
            aliasing,
            is_reference,
            ..Variable::of_type(own)
        });
        self.variables.insert(declaration, variable);
        variable
    }

    pub fn this(&mut self) -> Found {
        let known = self.members.get(&(None, THIS.into())).copied();
        let own = Variable {
            name: THIS.into(),
            short_name: Some("this".into()),
            shape: Shape::Record,
            escapes: true,
            ..Variable::default()
        };
        let variable = known.unwrap_or_else(|| self.add(own));
        self.members.insert((None, THIS.into()), variable);
        (Place { variable, subscripts: Vec::new(), is_indirect: false }, Vec::new())
    }

    /// What an expression names, if that is a variable or can be reached from one.
    pub fn place(&mut self, expression: Entity<'u>) -> Option<Found> {
        let entity = peeled(expression);
        let whole = |variable| Some((Place { variable, subscripts: Vec::new(), is_indirect: false }, Vec::new()));
        let is_variable = |own: &Entity<'_>| {
            matches!(own.get_kind(), EntityKind::VarDecl | EntityKind::ParmDecl | EntityKind::UnexposedDecl)
        };
        self.deeper(entity, |this| match (entity.get_kind(), &operands(entity)[..]) {
            (EntityKind::DeclRefExpr | EntityKind::MemberRefExpr, _)
                if entity.get_reference().as_ref().is_some_and(is_variable) =>
            {
                whole(this.variable(entity.get_reference()?, &this.text(span(entity)).replace(char::is_whitespace, "")))
            }
            (EntityKind::ThisExpr, _) => Some(this.this()),
            (EntityKind::MemberRefExpr, base) => this.member(entity, base.first().copied()),
            (EntityKind::ArraySubscriptExpr, &[base, subscript]) => this.element(base, Some(subscript)),
            (EntityKind::UnaryOperator, &[pointer]) if this.operator(entity) == "*" => {
                match operands(peeled(pointer))[..] {
                    _ if peeled(pointer).get_kind() == EntityKind::ThisExpr => Some(this.this()),
                    [base, offset] if this.operator(peeled(pointer)) == "+" => this.element(base, Some(offset)),
                    _ => this.element(pointer, None),
                }
            }
            _ => None,
        })
    }

    pub fn element(&mut self, base: Entity<'u>, subscript: Option<Entity<'u>>) -> Option<Found> {
        let shape = shape_of(peeled(base).get_type());
        let (mut place, mut steps) = self.place(base).filter(|_| shape != Shape::Scalar)?;
        place.is_indirect |= !place.subscripts.is_empty() && !matches!(shape, Shape::Array | Shape::OpenArray);
        place.subscripts.push(subscript.map_or(Some(Polynomial::default()), |subscript| self.polynomial(subscript)));
        steps.extend(subscript.map(|subscript| self.expression(subscript)));
        Some((place, steps))
    }

    fn member(&mut self, entity: Entity<'u>, base: Option<Entity<'u>>) -> Option<Found> {
        let (field, text) = (entity.get_reference(), self.text(span(entity)));
        field.is_none_or(|field| field.get_kind() == EntityKind::FieldDecl).then_some(())?;
        let (mut place, steps) = match base {
            Some(base) => self.place(base)?,
            None if self.is_method => self.this(),
            None => return None,
        };
        let name = &text[text.trim_end_matches(is_word_letter).len()..];
        let is_arrow = text[..text.len() - name.len()].trim_end().ends_with("->");
        let is_in_union = field
            .and_then(|field| field.get_semantic_parent())
            .is_some_and(|own| own.get_kind() == EntityKind::UnionDecl);
        // An anonymous struct or union adds no step.
        if field.is_some_and(|field| field.get_name().is_none_or(|own| own != name)) {
            return Some((place, steps));
        }
        let key = (Some(place.variable), name.to_owned());
        if !place.subscripts.is_empty() {
            let count = self.members.len();
            let number = *self.members.entry((None, name.into())).or_insert(count);
            let is_own = !is_in_union && field.is_some_and(|field| !field.is_bit_field());
            place.subscripts.push(is_own.then(|| Polynomial::constant(number as i64)));
            place.is_indirect |= is_arrow;
        } else if let Some(&known) = self.members.get(&key) {
            place.variable = known;
        } else {
            let (facts, own) = (&self.definition.facts, field.and_then(|field| field.get_type()));
            let (parent, shape) = (&facts.variables[place.variable], shape_of(own));
            let is_of_this = parent.name == THIS;
            let joint = if parent.shape == Shape::Pointer || is_arrow { "->" } else { "." };
            let is_own_object = facts
                .lineage(place.variable)
                .all(|step| facts.variables[step].shape == Shape::Record && !facts.variables[step].escapes);
            let member = Variable {
                name: if is_of_this { format!("this->{name}") } else { format!("{}{joint}{name}", parent.name) },
                short_name: if is_of_this {
                    Some(name.into())
                } else {
                    parent.short_name.as_ref().map(|own| format!("{own}{joint}{name}"))
                },
                shape,
                is_own_member: is_of_this,
                parent: Some(place.variable),
                aliasing: match shape {
                    Shape::Array if is_own_object && !is_in_union => Aliasing::Distinct,
                    _ if is_restricted(own) => Aliasing::Restricted,
                    _ => Aliasing::Any,
                },
                is_constant: is_constant(own),
                ..Variable::of_type(own)
            };
            place.variable = self.add(member);
            self.members.insert(key, place.variable);
        }
        Some((place, steps))
    }

    pub fn polynomial(&mut self, expression: Entity<'u>) -> Option<Polynomial> {
        use EntityKind::*;
        let entity = peeled(expression);
        let template_parameter = entity.get_reference().filter(|own| own.get_kind() == NonTypeTemplateParameter);
        self.deeper(entity, |this| match (entity.get_kind(), this.operator(entity), &operands(entity)[..]) {
            (BinaryOperator, sign @ ("+" | "-" | "*"), &[left, right]) => {
                let (left, right) = (this.polynomial(left)?, this.polynomial(right)?);
                if sign == "+" {
                    left.plus(&right)
                } else if sign == "-" {
                    left.minus(&right)
                } else {
                    left.times(&right)
                }
            }
            (UnaryOperator, "-", &[operand]) => Polynomial::default().minus(&this.polynomial(operand)?),
            (CStyleCastExpr | StaticCastExpr | FunctionalCastExpr, _, &[operand])
                if is_wide_integer(entity.get_type()) =>
            {
                this.polynomial(operand)
            }
            (DeclRefExpr, ..) if template_parameter.is_some() => {
                Some(Polynomial::variable(this.variable(template_parameter?, this.text(span(entity)))))
            }
            _ => match entity.evaluate() {
                Some(EvaluationResult::SignedInteger(value)) => Some(Polynomial::constant(value)),
                Some(EvaluationResult::UnsignedInteger(value)) => value.try_into().ok().map(Polynomial::constant),
                _ => {
                    let (place, _) = (is_wide_integer(entity.get_type()) && !has_subscript(entity))
                        .then(|| this.place(entity))??;
                    place.subscripts.is_empty().then(|| Polynomial::variable(place.variable))
                }
            },
        })
    }
}

/// Whether an expression is an element of an array, or a member of one. Reading it twice at each level would take exponential time.
fn has_subscript<'u>(entity: Entity<'u>) -> bool {
    let base = |own: &Entity<'u>| {
        operands(*own).first().copied().filter(|_| own.get_kind() == EntityKind::MemberRefExpr).map(peeled)
    };
    let mut chain = std::iter::successors(Some(entity), base);
    chain.any(|own| matches!(own.get_kind(), EntityKind::ArraySubscriptExpr | EntityKind::UnaryOperator))
}
