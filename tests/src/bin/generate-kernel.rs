//! Prints a kernel of seeded random expressions, for `programs/generated_main.c` to compare between a device and the host.

const INTEGERS: [&str; 8] = ["int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "uint64_t"];

/// A C expression of the inputs `v[0..4]` whose value is defined, given `-fwrapv -ffp-contract=off`, and is the same on every target.
fn expression(random: &mut fastrand::Rng, depth: u32, floating: bool) -> String {
    let kind = if floating { ["float", "double"][random.usize(..2)] } else { INTEGERS[random.usize(..8)] };
    if depth == 0 {
        return format!("({kind})v[{}]", random.usize(..4));
    }
    let [a, b] = [(); 2].map(|()| expression(random, depth - 1, floating));
    let other = expression(random, depth - 1, !floating);
    let forms: &[&str] = if floating {
        &[
            "A + B",
            "A - B",
            "A * B",
            "A / (fabs(B) + 1)",
            "sqrt(fabs(A))",
            "-A",
            "fmin(A, B) + 0.0",
            "fmax(A, B) + 0.0",
            "fma(A, B, 0.3)",
            "fmaf(A, 0.1f, B)",
            "floor(A / 7)",
            "rint(A / 4)",
            "round(A / 2)",
            "trunc(A / 3)",
            "copysign(A, B < 0 ? -1 : 1)",
            "O",
            "O & 1 ? A : B",
        ]
    } else {
        &[
            "A + B",
            "A - B",
            "A * B",
            "A / (B % 1000 * 2 | 1 << 11)",
            "A % (B & 0x7f | 2)",
            "A / 7",
            "A & B",
            "A | B",
            "A ^ ~B",
            "-A",
            "(uint64_t)A << (B & 63)",
            "A >> (B & 31)",
            "A >> 5 & 0x3ff",
            "A < B",
            "A >= B ? A : B",
            "A == B",
            "(int64_t)(int32_t)A * (int32_t)B",
            "__builtin_clzll(A | 1)",
            "__builtin_popcountll(A)",
            "(int64_t)fmax(fmin(O, 1e15), -1e15)",
            "O > 1e6",
            "!(O <= 0)",
        ]
    };
    let filled = forms[random.usize(..forms.len())].chars().map(|c| match c {
        'A' => format!("({a})"),
        'B' => format!("({b})"),
        'O' => format!("({other})"),
        _ => c.to_string(),
    });
    format!("({kind})({})", filled.collect::<String>())
}

fn main() {
    let mut random = fastrand::Rng::with_seed(5);
    println!("#include <unibin/kernel.h>\nunion result {{ double real; int64_t whole; }};");
    println!("UNIBIN_KERNEL(generated, (const int64_t *, v), (union result *, out)) {{");
    println!("if (unibin_team_id() || unibin_thread_id()) return;");
    for index in 0..400 {
        let floating = index % 2 == 0;
        let field = if floating { "real" } else { "whole" };
        println!("out[{index}].{field} = {};", expression(&mut random, 1 + index % 3, floating));
    }
    println!("}}");
}
