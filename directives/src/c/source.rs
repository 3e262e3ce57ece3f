//! The preprocessor's output: its lines, where each came from, and its pragmas.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

/// Pragmas that are about the loop after them, besides OpenMP's.
const LOOP_HINTS: [&str; 7] = ["unroll", "nounroll", "clang loop", "GCC unroll", "GCC ivdep", "ivdep", "vector"];
/// Starts each directive in the text whose macros are expanded.
const MARK: &str = "__unibin_directive";

pub struct Source {
    /// The text, with `#define` and `#undef` lines replaced by blanks.
    pub text: String,
    /// `text`, with every line that starts with `#` replaced by blanks. Offsets are the same in both.
    pub code: String,
    pub pragmas: Vec<Pragma>,
    /// A source with only the macro definitions and the directives. It is `None` if no directive uses a macro.
    pub for_expansion: Option<String>,
    line_starts: Vec<usize>,
    origins: Vec<Origin>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    OpenAcc,
    OpenMp,
    LoopHint,
}

pub struct Pragma {
    pub span: Range<usize>,
    pub family: Family,
    /// The text after `acc` or `omp`.
    pub words: String,
}

/// What a line marker says.
struct Origin {
    /// The index of the next line in the text.
    first: usize,
    line: usize,
    /// The file's name, escaped as in a string literal but without the quotes.
    file: String,
    is_system: bool,
}

pub struct Position<'a> {
    pub file: &'a str,
    pub line: usize,
    pub column: usize,
    pub is_system: bool,
}

pub fn is_word_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || letter == '$'
}

fn after_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    text.trim_start().strip_prefix(word).filter(|rest| !rest.starts_with(is_word_letter)).map(str::trim)
}

/// Where the raw string literals are, whose lines may look like anything. Each comes with its delimiter.
fn raw_strings(text: &str) -> Vec<(Range<usize>, &str)> {
    let mut found: Vec<(Range<usize>, &str)> = Vec::new();
    for (start, _) in text.match_indices("R\"") {
        // Quotes are counted from the start of the line, or from the end of the last raw string if that is later.
        let Some(since_last) = text.get(found.last().map_or(0, |last| last.0.end)..start) else { continue };
        let line = since_last.rsplit('\n').next().unwrap_or_default();
        let prefix = &line[line.trim_end_matches(is_word_letter).len()..];
        let starts_one = ["", "L", "u", "U", "u8"].contains(&prefix)
            && !line.starts_with('#')
            && line.matches('"').count().is_multiple_of(2);
        let length = text[start + 2..].bytes().take(17).position(|byte| byte == b'(').filter(|_| starts_one);
        if let Some(delimiter) = length.map(|length| &text[start + 2..][..length]) {
            let end = format!("){delimiter}\"");
            found.extend(text[start..].find(&end).map(|length| (start..start + length + end.len(), delimiter)));
        }
    }
    found
}

/// Returns the source with an escape in place of each byte that is NUL or not UTF-8. Only a literal can hold such a byte.
/// A raw string has no escapes, so it is ended before the byte and started again after it.
fn with_escapes(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) {
        return text.into();
    }
    let mut pieces = Vec::new();
    for chunk in bytes.utf8_chunks() {
        let mut texts = chunk.valid().split('\0');
        let last = texts.next_back().unwrap_or_default();
        pieces.extend(texts.map(|text| (text, &b"\0"[..])).chain([(last, chunk.invalid())]));
    }
    let valid = String::from_iter(pieces.iter().map(|piece| piece.0));
    let (raw, mut whole, mut at) = (raw_strings(&valid), String::new(), 0);
    for (text, odd_bytes) in pieces {
        whole += text;
        at += text.len();
        for byte in odd_bytes {
            _ = match raw_string_at(&raw, at) {
                Some(delimiter) => write!(whole, "){delimiter}\" \"\\{byte:03o}\" R\"{delimiter}("),
                None => write!(whole, "\\{byte:03o}"),
            };
        }
    }
    whole.into()
}

/// The delimiter of the raw string that the offset `at` lies within, if there is one.
fn raw_string_at<'a>(raw: &[(Range<usize>, &'a str)], at: usize) -> Option<&'a str> {
    let (span, delimiter) = raw.get(raw.partition_point(|own| own.0.end <= at))?;
    (span.start < at).then_some(delimiter)
}

impl Source {
    pub fn new(bytes: &[u8]) -> Self {
        let whole = with_escapes(bytes);
        let (text, code, pragmas, line_starts, origins) = Default::default();
        let mut source = Self { text, code, pragmas, for_expansion: None, line_starts, origins };
        let (raw, mut macros, mut expansion, mut uses_macro) =
            (raw_strings(&whole), BTreeSet::new(), String::new(), false);
        for line in whole.split_inclusive('\n') {
            let start = source.text.len();
            source.line_starts.push(start);
            let is_raw = raw_string_at(&raw, start).is_some();
            let Some(rest) = line.trim_start().strip_prefix('#').filter(|_| !is_raw) else {
                source.text += line;
                source.code += line;
                continue;
            };
            let (blank, definition) =
                (" ".repeat(line.len() - 1) + "\n", after_word(rest, "define").or(after_word(rest, "undef")));
            source.code += &blank;
            source.text += if definition.is_some() { &blank } else { line };
            if let Some(definition) = definition {
                macros.extend(definition.split(|letter| !is_word_letter(letter)).next());
                expansion += line;
            } else if let Some(pragma) = after_word(rest, "pragma") {
                let span = start..start + line.trim_end().len();
                if let Some(words) = after_word(pragma, "acc") {
                    uses_macro |= words.split(|letter| !is_word_letter(letter)).any(|word| macros.contains(word));
                    expansion += &format!("{MARK} {words}\n");
                    source.pragmas.push(Pragma { span, family: Family::OpenAcc, words: words.into() });
                } else if let Some(words) = after_word(pragma, "omp") {
                    source.pragmas.push(Pragma { span, family: Family::OpenMp, words: words.into() });
                } else if LOOP_HINTS.iter().any(|hint| after_word(pragma, hint).is_some()) {
                    source.pragmas.push(Pragma { span, family: Family::LoopHint, words: String::new() });
                }
            } else {
                source.origins.extend(Origin::read(rest, source.line_starts.len()));
            }
        }
        source.for_expansion = uses_macro.then_some(expansion);
        source
    }

    /// Replaces each directive's words with those in `expanded`. Returns whether every directive was found there.
    pub fn expand(&mut self, expanded: &str) -> bool {
        let mut each = expanded.split(MARK).skip(1);
        let mut own = self.pragmas.iter_mut().filter(|pragma| pragma.family == Family::OpenAcc);
        own.all(|pragma| each.next().map(|words| pragma.words = words.trim().replace('\n', " ")).is_some())
    }

    /// Returns the text for libclang, with our pragmas blanked, since clang would wrap the statement after one in an
    /// extra node.
    pub fn for_analysis(&self) -> String {
        let mut text = self.text.clone();
        self.pragmas.iter().for_each(|pragma| text.replace_range(pragma.span.clone(), &self.code[pragma.span.clone()]));
        text
    }

    pub fn position(&self, offset: usize) -> Position<'_> {
        let index = self.line_starts.partition_point(|&start| start <= offset).saturating_sub(1);
        let origin = self.origins[..self.origins.partition_point(|origin| origin.first <= index)].last();
        let column = offset - self.line_starts.get(index).unwrap_or(&0) + 1;
        origin.map_or(Position { file: "", line: index + 1, column, is_system: false }, |origin| Position {
            file: &origin.file,
            line: origin.line + index - origin.first,
            column,
            is_system: origin.is_system,
        })
    }

    /// Returns a line marker that attributes the next line to the source line at `offset`.
    pub fn marker(&self, offset: usize) -> String {
        let Position { file, line, is_system, .. } = self.position(offset);
        format!("\n# {line} \"{file}\"{}\n", if is_system { " 3" } else { "" })
    }

    /// The code before `offset`, without the blanks at its end.
    pub fn code_before(&self, offset: usize) -> &str {
        self.code[..offset].trim_end()
    }

    /// The pragmas that start within `span`.
    pub fn pragmas_in(&self, span: Range<usize>) -> &[Pragma] {
        let [first, end] =
            [span.start, span.end].map(|edge| self.pragmas.partition_point(|pragma| pragma.span.start < edge));
        &self.pragmas[first..end]
    }

    /// The pragmas between `offset` and the last code before it.
    pub fn pragmas_before(&self, offset: usize) -> &[Pragma] {
        self.pragmas_in(self.code_before(offset).len()..offset)
    }
}

impl Origin {
    fn read(marker: &str, first: usize) -> Option<Self> {
        let (line, rest) = marker.split_once('"')?;
        let (file, flags) = rest.rsplit_once('"')?;
        Some(Self { first, line: line.trim().parse().ok()?, file: file.into(), is_system: flags.contains('3') })
    }
}

impl Pragma {
    /// Whether it is one of OpenMP's that apply to a loop.
    pub fn is_openmp_loop(&self) -> bool {
        let mut names = self.words.split('(').next().unwrap_or_default().split_whitespace();
        self.family == Family::OpenMp
            && !self.words.starts_with("declare")
            && names.any(|name| ["for", "simd", "loop", "distribute", "taskloop"].contains(&name))
    }
}

impl Position<'_> {
    /// The file's name, without a literal's escapes.
    pub fn path(&self) -> Vec<u8> {
        let (mut path, mut rest) = (Vec::new(), self.file.as_bytes());
        while let [first, others @ ..] = rest {
            let byte;
            (byte, rest) = match (first, others) {
                (b'\\', [a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..]) => {
                    ((a & 7) << 6 | (b & 7) << 3 | c & 7, after)
                }
                (b'\\', [escaped, after @ ..]) => (*escaped, after),
                _ => (*first, others),
            };
            path.push(byte);
        }
        path
    }
}

#[test]
fn a_raw_string_holds_no_pragma_and_lines_keep_their_origin() {
    let source = Source::new(
        b"# 7 \"a\\\\\\303\\251.c\"\n#define N 3\nR\"x(\n#pragma acc no\n)x\" \"\xe9\"\n#pragma acc wait(N)\n",
    );
    let [pragma] = &source.pragmas[..] else { panic!("there is one pragma") };
    let position = source.position(pragma.span.start);
    assert_eq!((position.path(), position.line), ("a\\\u{e9}.c".into(), 11));
    assert!(source.text.contains("\"\\351\"") && source.text.contains("acc no") && !source.text.contains("define"));
    assert!(source.for_expansion.is_some());
}
