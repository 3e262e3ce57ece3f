//! PTX text, as NVIDIA's PTX ISA manual defines it. Only declarations are read; function bodies are skipped.

use unibin_format::{Parameter, Shape, Target};

use super::{Binding, Description, Symbol};
use unibin_common::Error;
use unibin_common::damaged;

/// What a PTX module declares.
#[derive(Default)]
pub(crate) struct Declarations<'a> {
    version: Option<u32>,
    target: Option<&'a str>,
    symbols: Vec<Symbol>,
    /// What it uses and does not define, leaving out what the driver provides.
    pub undefined: Vec<&'a str>,
}

pub(super) fn describe(bytes: &[u8]) -> Result<Option<Description>, Error> {
    let Some(declarations) = declarations(bytes)? else { return Ok(None) };
    if let Some(name) = declarations.undefined.first() {
        return Err(Error::input(format!("`{name}` is used but not defined, so no driver can load this PTX"))
            .help("define it in the same source, or link the library that has it into the PTX"));
    }
    check_characters(bytes)?;
    declarations.describe().map(Some)
}

/// NVIDIA's compiler takes nothing but ASCII, even in a comment.
pub fn check_characters(bytes: &[u8]) -> Result<(), Error> {
    let text = unibin_format::ptx_text(bytes);
    let Some(place) = text.iter().position(|byte| !byte.is_ascii()) else { return Ok(()) };
    let line = 1 + text[..place].iter().filter(|&&byte| byte == b'\n').count();
    Err(Error::input(format!(
        "line {line} of the PTX has a character that is not ASCII, which NVIDIA's compiler refuses"
    ))
    .help("take it out, even if it is in a comment or a file's name"))
}

impl Declarations<'_> {
    pub(super) fn describe(self) -> Result<Description, Error> {
        let version = self.version.ok_or_else(|| damaged("its .version is not a number"))?;
        let target = self.target.ok_or_else(|| damaged("it has no .target"))?;
        Description::new(Target::Ptx(target.parse()?), version, self.symbols)
    }
}

/// `None` if `bytes` are not PTX, which always starts with `.version`.
pub(crate) fn declarations(bytes: &[u8]) -> Result<Option<Declarations<'_>>, Error> {
    let mut tokens = Tokens(unibin_format::ptx_text(bytes));
    if tokens.next() != Some(".version") {
        return Ok(None);
    }
    let version = tokens.next().and_then(|number| {
        let (major, minor) = number.split_once('.')?;
        Some(u32::from(major.parse::<u8>().ok()?) * 10 + u32::from(minor.parse::<u8>().ok()?))
    });
    let mut found = Declarations { version, ..Declarations::default() };
    let mut linkage = "";
    while let Some(token) = tokens.next() {
        let binding = match linkage {
            ".visible" => Binding::Global,
            ".weak" | ".common" => Binding::Weak,
            _ => Binding::Local,
        };
        let understood = match token {
            ".target" => tokens.next().map(|target| found.target = Some(target)),
            ".entry" => entry(&mut tokens).map(|(name, parameters)| {
                if let Some(parameters) = parameters {
                    found.symbols.push(Symbol { name: name.to_owned(), shape: Shape::Kernel(parameters), binding });
                }
            }),
            ".func" if linkage == ".extern" => function_name(&mut tokens).map(|name| {
                let from_driver = matches!(name, "vprintf" | "malloc" | "free" | "__assertfail" | "__cuda_syscall");
                found.undefined.extend(Some(name).filter(|_| !from_driver));
            }),
            ".global" | ".const" => variable(&mut tokens).map(|Variable { name, size, .. }| match linkage {
                ".extern" => found.undefined.push(name),
                _ if size == 0 => {}
                _ => found.symbols.push(Symbol { name: name.to_owned(), shape: Shape::Global(size), binding }),
            }),
            "{" => tokens.skip_past("{", "}"),
            "(" => tokens.skip_past("(", ")"),
            _ => Some(()),
        };
        understood.ok_or_else(|| {
            let line = 1 + bytes[..bytes.len() - tokens.0.len()].iter().filter(|&&byte| byte == b'\n').count();
            damaged(format!("the PTX cannot be read near line {line}"))
        })?;
        linkage = token;
    }
    Ok(Some(found))
}

/// A kernel's name, and its parameters unless this only declares it.
fn entry<'a>(tokens: &mut Tokens<'a>) -> Option<(&'a str, Option<Vec<Parameter>>)> {
    let name = tokens.next()?;
    let mut fields = Vec::new();
    loop {
        match tokens.next()? {
            ".param" => {
                let parameter = variable(tokens)?;
                fields.push((parameter.size.try_into().ok()?, parameter.alignment.try_into().ok()?));
            }
            ".pragma" => drop(tokens.find(|&token| token == ";")?),
            ";" => return Some((name, None)),
            "{" => break,
            _ => {}
        }
    }
    tokens.skip_past("{", "}")?;
    Some((name, Some(Parameter::lay_out(fields)?)))
}

fn function_name<'a>(tokens: &mut Tokens<'a>) -> Option<&'a str> {
    match tokens.next()? {
        "(" => tokens.skip_past("(", ")").and_then(|()| tokens.next()),
        name => Some(name),
    }
}

struct Variable<'a> {
    name: &'a str,
    size: u64,
    alignment: u64,
}

/// Reads from after the state space to the end of the array dimensions.
fn variable<'a>(tokens: &mut Tokens<'a>) -> Option<Variable<'a>> {
    let (mut element, mut lanes, mut alignment, mut is_pointer) = (0, 1, None, false);
    let name = loop {
        match tokens.next()? {
            ".ptr" => is_pointer = true,
            // After `.ptr` it is the alignment of what is pointed to.
            ".align" => alignment = Some(tokens.number()?).filter(|_| !is_pointer).or(alignment),
            ".attribute" => tokens.next().and_then(|_| tokens.skip_past("(", ")"))?,
            ".v2" => lanes = 2,
            ".v4" => lanes = 4,
            ".f16x2" | ".bf16x2" => element = 4,
            word if word.starts_with('.') => {
                let bits = word.trim_start_matches(['.', 'b', 'f', 's', 'u']).parse::<u8>();
                element = bits.map_or(element, |bits| u64::from(bits) / 8);
            }
            name => break name,
        }
    };
    let mut size = element * lanes;
    while tokens.clone().next() == Some("[") {
        tokens.next();
        size = size.checked_mul(tokens.clone().number().unwrap_or(0))?;
        tokens.skip_past("[", "]")?;
    }
    Some(Variable { name, size, alignment: alignment.unwrap_or(element * lanes) })
}

/// The unread text. Yields directives, words and single characters; drops comments and strings.
#[derive(Clone)]
struct Tokens<'a>(&'a [u8]);

impl Tokens<'_> {
    fn number(&mut self) -> Option<u64> {
        let word = self.next()?;
        word.strip_prefix("0x").map_or_else(|| word.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
    }

    /// Skips to the end of a bracket that has just been opened.
    fn skip_past(&mut self, open: &str, close: &str) -> Option<()> {
        let mut depth = 1usize;
        while depth > 0 {
            let token = self.next()?;
            depth = depth + usize::from(token == open) - usize::from(token == close);
        }
        Some(())
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%".contains(byte);
        loop {
            let text = self.0.trim_ascii_start();
            let past = |start: usize, end: &[u8]| {
                text[start..].windows(end.len()).position(|w| w == end).map_or(text.len(), |at| start + at + end.len())
            };
            let (length, wanted) = match text {
                [] => return None,
                [b'/', b'/', ..] => (past(2, b"\n"), false),
                [b'/', b'*', ..] => (past(2, b"*/"), false),
                [b'"', ..] => (past(1, b"\""), false),
                [b'0'..=b'9', ..] => (text.iter().take_while(|&byte| in_word(byte) || *byte == b'.').count(), true),
                [first, rest @ ..] if in_word(first) || *first == b'.' => {
                    (1 + rest.iter().take_while(|byte| in_word(byte)).count(), true)
                }
                _ => (1, true),
            };
            let token;
            (token, self.0) = text.split_at(length);
            if wanted {
                return Some(str::from_utf8(token).unwrap_or("?"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "// .entry in_a_comment() {}\n.version 8.7\n.target sm_90a, debug\n.file 1 \"a{.cu\"\n\
        .extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);\n\
        .visible .global .align 8 .v2 .f32 table[2][3] = {{1, 2}};\n.const .b8 $str[3];\n.visible .entry k(.param .u8 a);\n\
        .visible .entry k(.param.u8 a, .param .u64 .ptr .global .align 1 b, /* c */ .param .align 16 .b8 c[0x20])\n\
        .maxntid 256, 1, 1 { { ld.global.u32 %r1, [x]; } }\n.weak .entry w { }\n.entry _Z1tIiEvv() { }\n";

    fn summary(bytes: &[u8]) -> String {
        let found = describe(bytes).unwrap().unwrap();
        let symbols = found.symbols.iter().map(|s| format!("; {} {} {:?}", s.name, s.shape, s.binding));
        format!("{} {}{}", found.target, found.version, symbols.collect::<String>())
    }

    #[test]
    fn declarations_are_read_however_the_file_was_saved() {
        let expected =
            "compute_90a 87; _Z1tIiEvv () Weak; k (1@0, 8@8, 32@16) Global; table 48 bytes Global; w () Weak";
        for text in [TEXT.to_owned(), TEXT.replace('\n', "\r\n"), format!("\u{feff}{TEXT}"), format!("{TEXT}\0\0")] {
            assert_eq!(summary(text.as_bytes()), expected);
        }
    }

    #[test]
    fn a_cut_inside_a_kernel_is_an_error() {
        for cut in TEXT.find(".param.u8").unwrap()..TEXT.find("}\n.weak").unwrap() {
            assert!(describe(&TEXT.as_bytes()[..cut]).is_err(), "at {cut}");
        }
    }
}
