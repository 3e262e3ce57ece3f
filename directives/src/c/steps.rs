//! Finding the sections with a step in OpenMP's `target update`, for which clang may describe the wrong elements.
//!
//! The loader cannot notice that, since clang does not pass it enough to tell.

use crate::Message;
use crate::syntax::split;

/// Returns a line number and a warning for each directive in `source` that may be affected. The source is not
/// preprocessed, so macros, headers and `#if` are not seen. `may_drop_steps` says that the compiler ignores the step of a
/// section that is otherwise contiguous.
pub fn doubtful_updates(source: &str, may_drop_steps: bool) -> Vec<(usize, Message)> {
    let (mut found, mut lines) = (Vec::new(), (1..).zip(source.lines()));
    while let Some((number, first)) = lines.next() {
        let Some(mut text) = first.trim_start().strip_prefix('#').map(str::to_owned) else { continue };
        while text.ends_with('\\') {
            text.pop();
            text += lines.next().map_or("", |next| next.1);
        }
        text.truncate(text.find("//").unwrap_or(text.len()));
        let is_update = text.split_whitespace().take(4).eq(["pragma", "omp", "target", "update"]);
        if is_update && has_doubtful_step(&text, may_drop_steps) {
            let text = "clang may copy the wrong elements of this section, since it has a step";
            found.push((number, Message::warning(0, text, "update a section without a step").about("update")));
        }
    }
    found
}

fn has_doubtful_step(directive: &str, may_drop_steps: bool) -> bool {
    let mut starts = Vec::new();
    for (place, bracket) in directive.match_indices(['[', ']']) {
        if bracket == "[" {
            starts.push(place + 1);
        } else if let Some(start) = starts.pop().filter(|_| starts.is_empty())
            && let [first, _, step] = split(&directive[start..place], b':')[..]
        {
            // In any dimension but the last, every clang multiplies the first index by the step.
            let starts_wrongly = directive[place + 1..].trim_start().starts_with('[') && !["", "0"].contains(&first);
            if !["", "1"].contains(&step) && (may_drop_steps || starts_wrongly) {
                return true;
            }
        }
    }
    false
}
