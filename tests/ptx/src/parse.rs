//! From PTX text to a module. Names are resolved as they are met, since PTX declares before it uses.

use std::collections::{HashMap, HashSet};

use crate::decode::{decode, type_named};
use crate::program::{FUNCTIONS, Function, Global, Module, Operand, Slot};

type Result<T = ()> = std::result::Result<T, String>;

pub fn parse(text: &str) -> Result<Module> {
    let mut parser = Parser { tokens: tokens(text), ..Parser::default() };
    parser.tokens.reverse();
    while !parser.tokens.is_empty() {
        parser.top_level().map_err(|error| format!("PTX line {}: {error}", parser.line))?;
    }
    Ok(parser.module)
}

/// Words and punctuation, each with its line.
fn tokens(text: &str) -> Vec<(&str, usize)> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "_$%.".contains(c);
    let mut tokens = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let mut rest = line.split("//").next().unwrap_or_default().trim();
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
    names: HashMap<&'a str, Operand>,
    /// The function that is being read, and its own names.
    function: Function,
    locals: HashMap<&'a str, Operand>,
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
            ".version" | ".target" | ".address_size" => self.next().map(drop),
            ".visible" | ".weak" | ".extern" => Ok(()),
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
        let Variable { name, element, size, .. } = self.variable()?;
        // The extra words keep the next allocation from being just past this one's end.
        let global = Global { name: name.into(), size, storage: (0..size / 16 + 2).map(|_| 0.into()).collect() };
        self.names.insert(name, Operand::Constant(global.address()));
        let values = match self.accept("=").then(|| self.operand()).transpose()? {
            Some(Operand::List(values)) => values,
            single => Vec::from_iter(single),
        };
        for (index, value) in values.iter().enumerate() {
            let (Operand::Constant(value), true) = (value, index * element < size) else {
                return Err("a bad initialiser".into());
            };
            // SAFETY: the element has just been found to lie within the storage, which nothing else is using.
            unsafe {
                (global.address() as *mut u8).add(index * element).copy_from(value.to_le_bytes().as_ptr(), element)
            };
        }
        self.module.globals.push(global);
        if self.accept(";") { Ok(()) } else { Err("this initialiser is not supported".into()) }
    }

    fn shared(&mut self) -> Result {
        let variable = self.variable()?;
        // No better aligned than it asks to be.
        let start = self.module.shared_end() + variable.alignment as u64;
        self.names
            .insert(variable.name, if variable.size == 0 { Operand::DynamicShared } else { Operand::Constant(start) });
        self.module.shared.push(start..start + variable.size as u64);
        self.skip_past(";")
    }

    fn slot(&mut self) -> Result<Slot> {
        let Variable { name, size, alignment, .. } = self.variable()?;
        let slot = Slot { offset: self.function.frame_size.next_multiple_of(alignment), size, alignment };
        self.function.frame_size = slot.offset + size;
        self.locals.insert(name, Operand::Frame(slot));
        Ok(slot)
    }

    fn function(&mut self, is_kernel: bool) -> Result {
        (self.function, self.locals) = (Function { is_kernel, ..Function::default() }, HashMap::new());
        let slots = |parser: &mut Self| if parser.accept("(") { parser.list(")", Self::slot) } else { Ok(Vec::new()) };
        self.function.results = slots(self)?;
        let name = self.next()?;
        (self.function.name, self.function.parameters) = (name.into(), slots(self)?);
        let functions = &mut self.module.functions;
        let index = functions.iter().position(|function| function.name == name).unwrap_or(functions.len());
        functions.resize_with(functions.len().max(index + 1), Function::default);
        self.names.insert(name, Operand::Constant(FUNCTIONS + index as u64));
        // The driver reads `.maxntid`, which may come between.
        loop {
            match self.next()? {
                "{" => break self.body()?,
                ";" => break,
                _ => {}
            }
        }
        self.module.functions[index] = std::mem::take(&mut self.function);
        Ok(())
    }

    fn body(&mut self) -> Result {
        let (mut depth, mut labels) = (1, HashMap::new());
        while depth > 0 {
            match self.next()? {
                "{" => depth += 1,
                "}" => depth -= 1,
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
        let mut instruction = decode(name, self.line).ok_or(format!("the instruction `{name}` is not supported"))?;
        (instruction.guard, instruction.operands) = (guard, self.list(";", Self::operand)?);
        self.function.code.push(instruction);
        Ok(())
    }

    fn operand(&mut self) -> Result<Operand> {
        let word = self.next()?;
        let hex = |digits: &str| u64::from_str_radix(digits.trim_end_matches('U'), 16).ok();
        let place = |(name, axis): (&str, &str)| {
            Some(Operand::Place(
                ["%tid", "%ntid", "%ctaid", "%nctaid"].iter().position(|known| *known == name)?,
                "xyz".find(axis)?,
            ))
        };
        let is_register =
            self.declared.contains(&word) || self.declared.contains(&word.trim_end_matches(char::is_numeric));
        Ok(match word {
            "{" => Operand::List(self.list("}", Self::operand)?),
            "(" => Operand::List(self.list(")", Self::operand)?),
            // A global's address is generic already.
            "generic" if self.accept("(") => self.list(")", Self::operand)?.remove(0),
            "[" => {
                let base = Box::new(self.operand()?);
                match self
                    .accept("+")
                    .then(|| self.operand())
                    .transpose()
                    .and_then(|offset| self.skip_past("]").map(|()| offset))?
                {
                    Some(Operand::Constant(offset)) => Operand::Address(base, offset),
                    _ => Operand::Address(base, 0),
                }
            }
            "-" => Operand::Constant((self.number()? as u64).wrapping_neg()),
            "WARP_SZ" => Operand::Constant(32),
            "%laneid" => Operand::Lane,
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => {
                let value = if word.get(1..2).is_some_and(|base| "xfFdD".contains(base)) {
                    hex(&word[2..])
                } else {
                    word.parse().ok()
                };
                Operand::Constant(value.ok_or(format!("the number `{word}` is not supported"))?)
            }
            _ if is_register => Operand::Register(self.register(word)),
            _ if word.starts_with('%') => {
                word.split_once('.').and_then(place).ok_or(format!("`{word}` is not supported"))?
            }
            _ => self.locals.get(word).or(self.names.get(word)).cloned().unwrap_or(Operand::Label(word.into())),
        })
    }
}
