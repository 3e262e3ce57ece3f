//! The changes to LLVM's OpenMP device library that put `library/parallel.c` to work.

use super::lowering::with_aligned_malloc;

/// The function that runs a parallel region. It has the second name from LLVM 22 on.
const PARALLEL: [&str; 2] = [" @__kmpc_parallel_51(", " @__kmpc_parallel_60("];
const DECLARATIONS: &str =
    "declare i32 @__unibin_parallel_if(i32)\ndeclare i32 @__unibin_parallel_num_threads(i32, i32)\n";

/// Returns the library's IR with those changes, or `None` if it has no function for parallel regions.
///
/// That function is edited and not wrapped, because LLVM's optimiser knows it by its name.
pub fn mended(text: &str) -> Option<String> {
    let is_it = |line: &&str| line.starts_with("define ") && PARALLEL.iter().any(|name| line.contains(name));
    let header = text.lines().find(is_it)?;
    let (before, rest) = text.split_once(&format!("{header}\n"))?;
    let (body, after) = rest.split_once("\n}\n")?;
    let mut parameters = header.split([' ', ',']).filter(|word| word.starts_with('%'));
    let (condition, threads) = (parameters.nth(2)?, parameters.next()?);

    let renamed = |piece: &str| match piece.trim_end_matches([' ', ',', ')', '\n']) {
        name if name == condition => piece.replace(name, "%unibin.if"),
        name if name == threads => piece.replace(name, "%unibin.threads"),
        _ => piece.to_owned(),
    };
    // The calls go after the first label and the variables, which must stay at the very start.
    let start = body.split_inclusive('\n').take_while(|line| !line.starts_with(' ') || line.contains(" = alloca "));
    let (start, code) = body.split_at(start.map(str::len).sum());
    let code: String = code.split_inclusive([' ', ',', ')', '\n']).map(renamed).collect();
    let whole = format!(
        "{before}{header}\n{start}  %unibin.if = call i32 @__unibin_parallel_if(i32 {condition})
  %unibin.threads = call i32 @__unibin_parallel_num_threads(i32 {condition}, i32 {threads})
{code}\n}}\n{DECLARATIONS}{after}"
    );
    let whole = whole.replace("@__kmpc_barrier(", "@__unibin_llvm_barrier(");
    Some(with_aligned_malloc(&whole).unwrap_or(whole))
}
