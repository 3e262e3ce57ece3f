//! `generate-regions FIRST COUNT` prints C for that many seeded programs of OpenMP data constructs and regions. Each
//! prints what it has computed and what is present, for comparison between two runtimes.
//!
//! The generator follows reference counts, so that no construct extends a mapping and no undefined byte is read.

use std::fmt::Write;
use std::ops::Range;

const LENGTH: usize = 16;

/// Storage, and how a clause names it. Each is mapped as one range at a time.
const ARRAYS: [&str; 6] = ["a", "b", "p", "s.inner", "t.first", "u->second"];

#[derive(Clone, Default)]
struct State {
    range: Range<usize>,
    /// References held by enclosing regions, and by `enter data`.
    nested: usize,
    entered: usize,
}

struct Program {
    random: fastrand::Rng,
    states: [State; ARRAYS.len()],
    text: String,
}

impl Program {
    fn line(&mut self, text: &str) {
        writeln!(self.text, "{text}").unwrap();
    }

    fn is_present(&self, array: usize) -> bool {
        self.states[array].nested + self.states[array].entered > 0
    }

    /// A part of what is present, or any range of an absent array.
    fn section(&mut self, array: usize) -> (Range<usize>, String) {
        let within = if self.is_present(array) { self.states[array].range.clone() } else { 0..LENGTH };
        let start = self.random.usize(within.clone());
        let end = self.random.usize(start + 1..=within.end);
        (start..end, format!("{}[{start}:{}]", ARRAYS[array], end - start))
    }

    /// Clauses for a few arrays. An absent one is always copied in.
    fn clauses(&mut self, kinds: &[&str]) -> (Vec<(usize, Range<usize>)>, String) {
        let mut arrays: Vec<_> = (0..ARRAYS.len()).collect();
        self.random.shuffle(&mut arrays);
        let (mut chosen, mut text) = (Vec::new(), String::new());
        for &array in &arrays[..self.random.usize(1..=3)] {
            let (range, section) = self.section(array);
            let kinds: Vec<_> = kinds.iter().filter(|kind| self.is_present(array) || kind.starts_with("to")).collect();
            let modifier =
                ["", "", "always, ", "present, "][self.random.usize(..3 + usize::from(self.is_present(array)))];
            write!(text, " map({modifier}{}: {section})", kinds[self.random.usize(..kinds.len())]).unwrap();
            if !self.is_present(array) {
                self.states[array].range = range.clone();
            }
            chosen.push((array, range));
        }
        (chosen, text)
    }

    fn statement(&mut self, depth: usize) {
        let (array, number) = (self.random.usize(..ARRAYS.len()), self.random.u32(1..100));
        let name = ARRAYS[array];
        match self.random.usize(..if depth < 3 { 9 } else { 7 }) {
            0 => self.line(&format!("for (int i = 0; i < {LENGTH}; i++) {name}[i] += {number} + i;")),
            1 | 2 => {
                let (chosen, clauses) = self.clauses(&["to", "tofrom", "tofrom", "from", "alloc"]);
                self.line(&format!("#pragma omp target{clauses}\n{{"));
                for (array, Range { start, end }) in chosen {
                    let name = ARRAYS[array];
                    self.line(&format!("for (int i = {start}; i < {end}; i++) {name}[i] = {name}[i] * 3 + {number};"));
                }
                self.line("}");
            }
            3 => {
                let (chosen, clauses) = self.clauses(&["to", "alloc"]);
                chosen.iter().for_each(|(array, _)| self.states[*array].entered += 1);
                self.line(&format!("#pragma omp target enter data{clauses}"));
            }
            4 => self.leave(array),
            5 => {
                let (direction, (_, section)) = (["to", "from"][self.random.usize(..2)], self.section(array));
                self.line(&format!("#pragma omp target update {direction}({section})"));
            }
            6 if self.is_present(array) => {
                // Through a pointer into the middle, which only the table can translate.
                let (Range { start, end }, _) = self.section(array);
                self.line(&format!("{{ unsigned *alias = &{name}[{start}];\n#pragma omp target"));
                self.line(&format!("for (int i = 0; i < {}; i++) alias[i] ^= {number}; }}", end - start));
            }
            6 => self.line("LOOK;"),
            _ => {
                let (chosen, clauses) = self.clauses(&["to", "tofrom", "tofrom", "from", "alloc"]);
                chosen.iter().for_each(|(array, _)| self.states[*array].nested += 1);
                self.line(&format!("#pragma omp target data{clauses}\n{{"));
                (0..self.random.usize(1..4)).for_each(|_| self.statement(depth + 1));
                self.line("LOOK; }");
                chosen.iter().for_each(|(array, _)| self.states[*array].nested -= 1);
            }
        }
    }

    /// Drops a reference that `enter data` holds, if there is one.
    fn leave(&mut self, array: usize) {
        if self.states[array].entered > 0 {
            let kind = ["from", "release", "always, from"][self.random.usize(..3)];
            let (_, section) = self.section(array);
            self.line(&format!("#pragma omp target exit data map({kind}: {section})"));
            self.states[array].entered -= 1;
        }
    }
}

const PROLOGUE: &str = r#"#include <omp.h>
#include <stdio.h>
struct holder { char pad; unsigned before, inner[16], *first, *second; };
static unsigned fold(unsigned hash, const unsigned *values) {
    for (int i = 0; i < 16; i++) hash = (hash * 31 + values[i]) * 2 + !!omp_target_is_present(values + i, 0);
    return hash * 2654435761u ^ hash >> 7;
}
#define LOOK hash = fold(fold(fold(fold(fold(fold(hash, a), b), p), s.inner), t.first), u->second)
#define BEGIN unsigned hash = 0, a[16] = {1}, b[16] = {2}, heap[3][16] = {{3}, {4}, {5}}, *p = heap[0]; \
    struct holder s = {0}, t = {.first = heap[1]}, v = {.second = heap[2]}, *u = &v
"#;

fn main() {
    let numbers: Vec<u64> = std::env::args().skip(1).map(|word| word.parse().unwrap()).collect();
    let seeds = numbers[0]..numbers[0] + numbers[1];
    print!("{PROLOGUE}");
    for seed in seeds.clone() {
        let mut program =
            Program { random: fastrand::Rng::with_seed(seed), states: Default::default(), text: String::new() };
        (0..8).for_each(|_| program.statement(0));
        for array in 0..ARRAYS.len() {
            (0..program.states[array].entered).for_each(|_| program.leave(array));
        }
        println!("static unsigned program{seed}(void) {{\nBEGIN;\n{}LOOK;\nreturn hash;\n}}", program.text);
    }
    let names: Vec<_> = seeds.map(|seed| format!("program{seed}")).collect();
    println!(
        r#"int main(void) {{
    unsigned (*programs[])(void) = {{{}}}, results[{count}];
#pragma omp parallel for schedule(static, 1)
    for (int i = 0; i < {count}; i++) results[i] = programs[i]();
    for (int i = 0; i < {count}; i++) printf("%d %08x\n", {} + i, results[i]);
}}"#,
        names.join(", "),
        numbers[0],
        count = names.len()
    );
}
