//! From PTX text to a module. Names are resolved as they are met, since PTX declares before it uses.

use std::collections::{HashMap, HashSet};

use super::decode::{decode, type_named};
use super::program::{
    Compute, DYNAMIC_SHARED, Entry, FUNCTIONS, Function, Instruction, Module, Operand, Operation, Slot, Special, parts,
};
use super::rows::{self, Source};
use crate::memory::Storage;

type Result<T = ()> = std::result::Result<T, String>;

pub fn parse(text: &str) -> Result<Module> {
    let mut parser = Parser { tokens: tokens(text), ..Parser::default() };
    parser.tokens.reverse();
    while !parser.tokens.is_empty() {
        parser.top_level().map_err(|error| format!("PTX line {}: {error}", parser.line))?;
    }
    parser.module.needs_lockstep = parser.capability < 70 && text.contains("activemask");
    Ok(parser.module)
}

/// Words and punctuation, each with its line.
fn tokens(text: &str) -> Vec<(&str, usize)> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "_$%.".contains(c);
    let mut tokens = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let mut rest = line.split("//").next().unwrap_or_default().trim();
        // These are for debuggers, and end with their lines.
        if [".file", ".loc"].contains(&rest.split_whitespace().next().unwrap_or_default()) {
            continue;
        }
        while let Some(first) = rest.chars().next() {
            let length =
                if in_word(first) { rest.find(|c| !in_word(c)).unwrap_or(rest.len()) } else { first.len_utf8() };
            tokens.push((&rest[..length], number));
            rest = rest[length..].trim_start();
        }
    }
    tokens
}

#[derive(Default)]
struct Parser<'a> {
    /// The next is last.
    tokens: Vec<(&'a str, usize)>,
    line: usize,
    module: Module,
    capability: u32,
    names: HashMap<&'a str, Operand>,
    /// The function that is being read, and its own names.
    function: Function,
    locals: HashMap<&'a str, Operand>,
    /// Where the next variable goes in its frame.
    frame_end: usize,
    /// The registers that have been declared: whole names, and the `%r` of `%r<9>`.
    declared: HashSet<&'a str>,
}

/// A declaration. Its size is 0 if the brackets are empty.
struct Variable<'a> {
    name: &'a str,
    element: usize,
    size: usize,
    alignment: usize,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Result<&'a str> {
        let token;
        (token, self.line) = self.tokens.pop().ok_or("the text ends early")?;
        Ok(token)
    }

    fn accept(&mut self, wanted: &str) -> bool {
        self.tokens.pop_if(|token| token.0 == wanted).is_some()
    }

    fn skip_past(&mut self, end: &str) -> Result {
        while self.next()? != end {}
        Ok(())
    }

    fn number(&mut self) -> Result<usize> {
        self.next()?.parse().map_err(|_| "a number is expected".into())
    }

    /// Items with commas between them, up to `end`.
    fn list<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(end) {
            items.push(item(self)?);
            self.accept(",");
        }
        Ok(items)
    }

    fn top_level(&mut self) -> Result {
        match self.next()? {
            ".version" | ".address_size" | "," => self.next().map(drop),
            ".target" => self
                .next()
                .map(|name| self.capability = name.trim_matches(|c: char| !c.is_numeric()).parse().unwrap_or(0)),
            ".visible" | ".weak" | ".common" | ".extern" => Ok(()),
            ".section" => self.skip_past("}"),
            ".pragma" => self.skip_past(";"),
            ".global" | ".const" => self.global(),
            ".shared" => self.shared(),
            kind @ (".entry" | ".func") => self.function(kind == ".entry"),
            other => Err(format!("`{other}` is not supported")),
        }
    }

    fn variable(&mut self) -> Result<Variable<'a>> {
        let (mut element, mut alignment, mut is_pointer) = (0, None, false);
        let name = loop {
            match self.next()? {
                ".ptr" => is_pointer = true,
                ".align" => alignment = Some(self.number()?).filter(|_| !is_pointer),
                ".param" | ".global" => {}
                ".attribute" => self.skip_past(")")?,
                word => match word.strip_prefix('.') {
                    Some(name) => {
                        element = type_named(name).ok_or(format!("`{word}` is not supported"))?.bits as usize / 8
                    }
                    None => break word,
                },
            }
        };
        let count = if self.accept("[") { self.list("]", Self::number)?.iter().sum() } else { 1 };
        Ok(Variable { name, element, size: element * count, alignment: alignment.unwrap_or(element) })
    }

    fn global(&mut self) -> Result {
        let Variable { name, element, size, alignment } = self.variable()?;
        // It may have been declared before.
        let storage = self.module.globals.remove(name).unwrap_or_else(|| Storage::new(size, alignment, 0));
        self.names.insert(name, Operand::Constant(storage.range().start));
        let values = match self.accept("=").then(|| self.operand()).transpose()? {
            Some(Operand::List(values)) => values,
            single => Vec::from_iter(single),
        };
        for (index, value) in values.iter().enumerate() {
            let (Operand::Constant(value), true) = (value, index * element < size) else {
                return Err("a bad initialiser".into());
            };
            storage.write(index * element, &value.to_le_bytes()[..element]);
        }
        self.module.globals.insert(name.into(), storage);
        if self.accept(";") { Ok(()) } else { Err("this initialiser is not supported".into()) }
    }

    fn shared(&mut self) -> Result {
        let variable = self.variable()?;
        if variable.size == 0 {
            self.names.insert(variable.name, Operand::Constant(DYNAMIC_SHARED));
            return self.skip_past(";");
        }
        // No better aligned than it asks to be.
        let start = self.module.shared_end() + variable.alignment as u64;
        self.names.insert(variable.name, Operand::Constant(start));
        self.module.shared.push(start..start + variable.size as u64);
        self.skip_past(";")
    }

    fn slot(&mut self) -> Result<Slot> {
        let Variable { name, size, alignment, .. } = self.variable()?;
        let slot = Slot { offset: self.frame_end.next_multiple_of(alignment), size };
        self.frame_end = slot.offset + size;
        self.function.frame_size = self.function.frame_size.max(self.frame_end);
        self.locals.insert(name, Operand::Frame(slot));
        Ok(slot)
    }

    fn function(&mut self, is_kernel: bool) -> Result {
        (self.function, self.locals, self.frame_end) =
            (Function { registers: 1, ..Function::default() }, HashMap::new(), 0);
        let slots = |parser: &mut Self| if parser.accept("(") { parser.list(")", Self::slot) } else { Ok(Vec::new()) };
        self.function.results = slots(self)?;
        let name = self.next()?;
        (self.function.name, self.function.parameters) = (name.into(), slots(self)?);
        let functions = &mut self.module.functions;
        let index = functions.iter().position(|function| function.name == name).unwrap_or(functions.len());
        functions.resize_with(functions.len().max(index + 1), Function::default);
        self.names.insert(name, Operand::Constant(FUNCTIONS + index as u64));
        let (mut max_threads, arguments) = (1024, is_kernel.then(|| self.move_parameters()));
        loop {
            match self.next()? {
                "{" => break self.body()?,
                // A declaration does not replace a definition.
                ";" if !self.module.functions[index].code.is_empty() => return Ok(()),
                ";" => break,
                ".maxntid" | ".reqntid" => {
                    max_threads = self.number()? as u32;
                    while self.accept(",") {
                        max_threads *= self.number()? as u32;
                    }
                }
                _ => {}
            }
        }
        if let Some(arguments) = arguments {
            let parameters =
                self.function.parameters.iter().map(|slot| [slot.offset as u32, slot.size as u32]).collect();
            self.module.kernels.insert(name.into(), Entry { function: index, parameters, arguments, max_threads });
        }
        self.module.functions[index] = std::mem::take(&mut self.function);
        Ok(())
    }

    /// Takes a kernel's parameters out of its frame, since all threads share them.
    fn move_parameters(&mut self) -> Storage {
        let storage = Storage::new(self.frame_end, 64, 0);
        for operand in self.locals.values_mut() {
            let Operand::Frame(slot) = operand else { continue };
            *operand = Operand::Constant(storage.range().start + slot.offset as u64);
        }
        (self.frame_end, self.function.frame_size) = (0, 0);
        storage
    }

    fn body(&mut self) -> Result {
        let (mut scopes, mut labels) = (vec![0], HashMap::new());
        while !scopes.is_empty() {
            match self.next()? {
                "{" => scopes.push(self.frame_end),
                "}" => self.frame_end = scopes.pop().unwrap_or(0),
                ".shared" => self.shared()?,
                ".param" | ".local" => self.slot().and_then(|_| self.skip_past(";"))?,
                ".pragma" | ".callprototype" => self.skip_past(";")?,
                ".reg" => self.list(";", Self::next).map(|words| self.declared.extend(words))?,
                label if self.accept(":") => labels.extend([(label, self.function.code.len() as u64)]),
                first => self.instruction(first)?,
            }
        }
        self.function.code.extend(decode("ret", self.line));
        for operand in self.function.code.iter_mut().flat_map(|instruction| &mut instruction.operands) {
            if let Operand::Label(name) = operand {
                *operand = Operand::Constant(*labels.get(name.as_str()).ok_or(format!("`{name}` is not declared"))?);
            }
        }
        Ok(())
    }

    fn register(&mut self, name: &'a str) -> usize {
        if let Some(&Operand::Register(index)) = self.locals.get(name) {
            return index;
        }
        self.locals.insert(name, Operand::Register(self.function.registers));
        self.function.registers += 1;
        self.function.registers - 1
    }

    fn instruction(&mut self, mut name: &'a str) -> Result {
        let mut guard = None;
        if name == "@" {
            let (wanted, predicate) = (!self.accept("!"), self.next()?);
            (guard, name) = (Some((self.register(predicate), wanted)), self.next()?);
        }
        let unsupported = || format!("the instruction `{name}` is not supported");
        let mut instruction = decode(name, self.line).ok_or_else(unsupported)?;
        (instruction.guard, instruction.operands) = (guard, self.list(";", Self::operand)?);
        if name.starts_with("red.") {
            instruction.operands.insert(0, Operand::Register(self.register("_")));
        }
        prepare(&mut instruction).ok_or_else(unsupported)?;
        self.function.code.push(instruction);
        Ok(())
    }

    fn operand(&mut self) -> Result<Operand> {
        let first = self.term()?;
        if self.accept("|") {
            return Ok(Operand::List(vec![first, self.term()?]));
        }
        let Operand::Constant(value) = first else { return Ok(first) };
        if self.accept("(") {
            // In an initialiser, a mask picks one byte of an address.
            Ok(Operand::Constant((self.constant()? & value) >> value.trailing_zeros()))
                .and_then(|byte| self.skip_past(")").map(|()| byte))
        } else {
            Ok(Operand::Constant(value.wrapping_add(if self.accept("+") { self.constant()? } else { 0 })))
        }
    }

    fn constant(&mut self) -> Result<u64> {
        if let Operand::Constant(value) = self.operand()? { Ok(value) } else { Err("a constant is expected".into()) }
    }

    fn term(&mut self) -> Result<Operand> {
        let word = self.next()?;
        let hex = |digits: &str| u64::from_str_radix(digits.trim_end_matches('U'), 16).ok();
        let is_register =
            self.declared.contains(&word) || self.declared.contains(&word.trim_end_matches(char::is_numeric));
        Ok(match word {
            "{" => Operand::List(self.list("}", Self::operand)?),
            "(" => Operand::List(self.list(")", Self::operand)?),
            // A global's address is generic already.
            "generic" if self.accept("(") => self.list(")", Self::operand)?.remove(0),
            "[" => {
                let base = Box::new(self.operand()?);
                let offset = if self.accept("+") { self.constant()? } else { 0 };
                self.skip_past("]").map(|()| Operand::Address(base, offset))?
            }
            "-" => Operand::Constant((self.number()? as u64).wrapping_neg()),
            "WARP_SZ" => Operand::Constant(32),
            "_" => Operand::Register(self.register(word)),
            "%smid" => Operand::Constant(0),
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => {
                let value = if word.get(1..2).is_some_and(|base| "xfFdD".contains(base)) {
                    hex(&word[2..])
                } else {
                    word.trim_end_matches('U').parse().ok()
                };
                Operand::Constant(value.ok_or(format!("the number `{word}` is not supported"))?)
            }
            _ if is_register => Operand::Register(self.register(word)),
            _ if word.starts_with('%') => Operand::Special(special(word).ok_or(format!("`{word}` is not supported"))?),
            _ => self.locals.get(word).or(self.names.get(word)).cloned().unwrap_or(Operand::Label(word.into())),
        })
    }
}

fn special(word: &str) -> Option<Special> {
    let (name, axis) = word.split_once('.').unwrap_or((word, "x"));
    let axis = "xyz".find(axis)?;
    Some(match name {
        "%tid" => Special::Thread(axis),
        "%ntid" => Special::BlockSize(axis),
        "%ctaid" => Special::Block(axis),
        "%nctaid" => Special::GridSize(axis),
        "%laneid" => Special::Lane,
        "%warpid" => Special::Warp,
        "%clock" | "%clock64" | "%globaltimer" => Special::Clock,
        "%dynamic_smem_size" => Special::DynamicSharedSize,
        _ => {
            let relation = name.strip_prefix("%lanemask_")?;
            Special::LaneMask(["", "lt", "eq", "le", "gt", "", "ge"].iter().position(|known| *known == relation)? as u8)
        }
    })
}

/// Works out ahead of time what the commonest instructions need.
fn prepare(instruction: &mut Instruction) -> Option<()> {
    let operands = &instruction.operands;
    let target_and_sources = || {
        let mut sources = [Source::default(); 4];
        for (index, operand) in operands.iter().skip(1).enumerate() {
            *sources.get_mut(index)? = Source::of(operand)?;
        }
        if let Operand::Register(target) = operands.first()? { Some((*target, sources)) } else { None }
    };
    match (instruction.operation, target_and_sources()) {
        (Operation::Compute(Compute::Move), None) => instruction.operation = Operation::Gather,
        (Operation::Compute(what), found) => {
            instruction.action = Some(rows::action(what, instruction.how, found?.0, found?.1)?);
        }
        (operation @ (Operation::ToGeneric | Operation::FromGeneric), Some((target, sources))) => {
            let window = super::access::window(instruction.space);
            let shift = if operation == Operation::ToGeneric { window } else { window.wrapping_neg() };
            instruction.action = Some(rows::each(target, sources, move |values| values[0].wrapping_add(shift)));
        }
        (operation @ (Operation::Load | Operation::Store | Operation::Atomic(_)), _) => {
            let (address, values) = if operation == Operation::Store { (0, 1) } else { (1, 0) };
            let values =
                parts(&operands[values]).iter().chain(&operands[2..]).map(Source::of).collect::<Option<_>>()?;
            let Operand::Address(base, offset) = &operands[address] else { return None };
            instruction.access = match **base {
                Operand::Frame(slot) => {
                    (Source { plus: offset.wrapping_add(slot.offset as u64), ..Source::default() }, true, values)
                }
                _ => (Source::of(&operands[address])?, false, values),
            };
        }
        _ => {}
    }
    Some(())
}
