//! `generate-loops FIRST COUNT` prints a C program with that many seeded nests of loops under OpenACC directives. It
//! prints a checksum for each, which must be what it is with the directives ignored.
//!
//! Odd seeds give any loops at all under `kernels`, which must find the dependences. Even ones give loops that are
//! independent, under `parallel` with any levels.

const PRELUDE: &str = "#include <stdio.h>
enum { M = 12, SIZE = M * M + 40 };
typedef unsigned long word;
static word grid[M + 4][M + 4], other[M + 4][M + 4], memory[4][SIZE];
static word fill(word *values, int count, word sum) {
    for (int i = 0; i < count; i++) sum = sum * 31 + values[i], values[i] = (word)i * 2654435761u % 1000;
    return sum;
}
static word fill_all(word sum) {
    for (int i = 0; i < M + 4; i++) sum = fill(grid[i], M + 4, fill(other[i], M + 4, sum));
    for (int i = 0; i < 4; i++) sum = fill(memory[i], SIZE, sum);
    return sum;
}
";
const INDICES: [&str; 3] = ["i", "j", "k"];

struct Generator(fastrand::Rng);

impl Generator {
    fn one_of(&mut self, choices: &[&str]) -> String {
        choices[self.0.usize(..choices.len())].to_owned()
    }

    fn index(&mut self, depth: usize) -> String {
        let offset = self.one_of(&["", "", "", "", " + 1", " + 2"]);
        format!("({}{offset})", self.one_of(&INDICES[..depth]))
    }

    /// Mostly the element that belongs to the iteration, so that many loops can run in parallel.
    fn element(&mut self, depth: usize, arrays: &[&str]) -> String {
        let [a, b] = match self.0.u8(..3) {
            0 => [self.index(depth), self.index(depth)],
            _ => ["i".into(), INDICES[depth.min(2) - 1].into()],
        };
        match (self.one_of(arrays), self.0.u8(..10)) {
            (array, _) if array.len() > 1 => format!("{array}[{a}][{b}]"),
            (pointer, 0) => format!("{pointer}[{a} * (n - 2) + {b}]"),
            (pointer, 1) => format!("{pointer}[2 * {a} + {}]", self.0.u8(..3)),
            (pointer, 2) => format!("{pointer}[{b} * n + {a}]"),
            (pointer, 3) => format!("{pointer}[q[{a}] % 7]"),
            (pointer, _) => format!("{pointer}[{a} * n + {b}]"),
        }
    }

    fn header(&mut self, depth: usize) -> String {
        let (index, declared) = (INDICES[depth], self.one_of(&["int ", ""]));
        match self.0.u8(..7) {
            0 => format!("for ({declared}{index} = n - 1; {index} >= 0; {index}--)"),
            1 => format!("for ({declared}{index} = 1; {index} <= n - 2; {index} += 2)"),
            2 if depth > 0 => format!("for ({declared}{index} = i; {index} < n; ++{index})"),
            _ => format!("for ({declared}{index} = 0; {index} < n; {index}++)"),
        }
    }

    fn any_statement(&mut self, depth: usize) -> String {
        let arrays = ["grid", "other", "p", "q", "r", "w"];
        let [target, a, b] = [(); 3].map(|()| self.element(depth, &arrays));
        let scalar = self.one_of(&["s", "t"]);
        match self.0.u8(..14) {
            0 => format!("{scalar} += {a};"),
            1 => format!("{scalar} = {scalar} > {a} ? {scalar} : {a};"),
            2 => format!("u = {a} + 1; {target} = u * 3;"),
            3 => format!("if ({a} % 3) u = {b}; {target} += u;"),
            4 => format!("if ({a} % 5 == 0) continue;"),
            5 => format!("if ({a} % 41 == 0) break;"),
            6 => format!("{target} += {scalar}++;"),
            7 => format!("{{ word *at = &{a}; *at += {b}; }}"),
            _ => format!("{target} = {a} + 3 * {b};"),
        }
    }

    fn any_nest(&mut self, depth: usize) -> String {
        let mut text = self.header(depth) + " {\n";
        for _ in 0..self.0.u8(1..3).min(self.0.u8(1..3)) {
            text += &if depth < 2 && self.0.u8(..5) < 3 - 2 * depth as u8 {
                self.any_nest(depth + 1)
            } else {
                self.any_statement(depth + 1) + "\n"
            };
        }
        text + "}\n"
    }

    fn independent_nest(&mut self) -> String {
        let levels = [
            ["", ""],
            ["gang", "vector"],
            ["gang vector", ""],
            ["gang", "worker"],
            ["", "seq"],
            ["seq", "vector"],
            ["auto", "auto"],
            ["gang worker", "vector"],
        ];
        let ([outer, inner], said) = (levels[self.0.usize(..levels.len())], self.0.bool());
        let [sum, row_sum] = ["s", "u"].map(|name| if said { format!("reduction(+ : {name})") } else { String::new() });
        let [a, b] = [(); 2].map(|()| self.element(2, &["other", "q"]));
        let body = format!("t = {a} + 1; grid[i][j] += t * {b};");
        let (first, second, sizes) =
            (self.header(0), self.header(1), self.one_of(&["", "", "num_gangs(3)", "vector_length(64)"]));
        let sizes = if outer == "seq" { "" } else { &sizes };
        let nest = match self.0.u8(..3) {
            0 if !second.contains("= i;") => format!("collapse(2)\n{first} {second} {{ {body} s += t; }}"),
            1 => format!("\n{first} {{\n#pragma acc loop {inner} {sum}\n{second} {{ {body} s += t; }} }}"),
            _ => format!(
                "\n{first} {{ u = 1;\n#pragma acc loop {inner} {row_sum}\n{second} {{ {body} u += t; }}\np[i] = u; s += u; }}"
            ),
        };
        // A sequential loop finds no reduction, so there the clause is needed.
        let sum = if outer == "seq" || outer == "auto" { "reduction(+ : s)" } else { &sum };
        format!("#pragma acc parallel loop {sizes} {outer} {sum} {nest}\nt = u = 0;\n")
    }

    fn function(&mut self, seed: u64) -> String {
        let code = match seed % 2 {
            0 => self.independent_nest(),
            _ => format!(
                "#pragma acc kernels\n{{\n{}}}\n",
                (0..self.0.u8(1..3)).map(|_| self.any_nest(0)).collect::<String>()
            ),
        };
        format!(
            "static word f{seed}(int n, word *restrict p, word *restrict q, word *r, word *w) {{\n\
             word s = 1, t = 2, u = 3;\nint i, j, k;\n{code}return s * 7 + t{};\n}}\n",
            self.one_of(&["", "", " + u * 5"])
        )
    }
}

fn main() {
    let [first, count]: [u64; 2] = [1, 2].map(|place| std::env::args().nth(place).unwrap().parse().unwrap());
    let (mut functions, mut calls) = (String::new(), String::new());
    for seed in first..first + count {
        functions += &Generator(fastrand::Rng::with_seed(seed)).function(seed);
        calls += &format!(
            "#pragma acc data copy(memory)\nsum = f{seed}(M - 1, memory[0], memory[1], memory[2] + 1, memory[2]);\n\
             printf(\"{seed} %lu\\n\", fill_all(sum));\n"
        );
    }
    print!("{PRELUDE}{functions}int main(void) {{\nword sum = fill_all(0);\n{calls}}}\n");
}
