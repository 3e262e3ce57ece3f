//! The calls to the loader that a directive becomes. `modules.f90` declares them.

use super::source::Source;
use crate::Message;
use crate::syntax::{Clause, Directive, Kind};

/// A construct of its own lets any procedure use the module.
pub fn in_block(lines: &str) -> String {
    format!("block\nuse unibin_directives\n{lines}end block\n")
}

fn quoted(text: &str) -> String {
    format!("';{};'", text.replace('\'', "''").replace(|letter: char| letter.is_control() || letter == '\\', "?"))
}

/// `flags` are names from `unibin/detail/directives.h`, without their prefix.
pub fn name(text: &str, flags: &[&str]) -> String {
    let flags = flags.iter().chain(text.ends_with(')').then_some(&"dimension"));
    let sum: String = flags.map(|flag| format!(" + unibin_acc_{flag}")).collect();
    format!("call unibin_acc_name({}, 0{sum}, {text})\n", quoted(text))
}

/// Opens a directive, and has it wait.
pub fn open(source: &Source, function: &str, at: usize, directive: &Directive) -> String {
    let (file, line) = source.locate(at);
    let place = quoted(&format!("{};{function};{line};1;", file.replace(';', ",")));
    let mut lines = format!("call unibin_acc_open({place}, {})\n", u8::from(directive.kind.has_statement()));
    lines.extend(directive.value("if").map(|test| format!("if (.not. ({test})) call unibin_acc_disable\n")));
    if let Some(clause) = directive.clause("self").filter(|_| directive.kind.is_compute()) {
        lines += &format!("if ({}) call unibin_acc_stay\n", clause.arguments.first().map_or(".true.", String::as_str));
    }
    let is_unusual = directive.has_unusual_timing();
    if let Some(clause) = directive.clause("async").filter(|_| !is_unusual) {
        lines += &format!("call unibin_acc_queue({})\n", clause.arguments.first().map_or("-1", String::as_str));
    }
    lines += "call unibin_acc_begin\n";
    lines += if is_unusual { "call unibin_acc_after(-1)\n" } else { "" };
    for Clause { device, arguments, .. } in directive.all("wait") {
        let device = device.as_deref().unwrap_or("-1");
        lines.extend(arguments.iter().map(|queue| format!("call unibin_acc_after({device}, {queue})\n")));
        lines.extend(arguments.is_empty().then(|| format!("call unibin_acc_after({device})\n")));
    }
    lines
}

/// Names what its clauses do, and `implied`, and then calls `function`. The host needs none of that.
pub fn move_data(at: usize, directive: &Directive, implied: &str, function: &str) -> Result<String, Message> {
    let mut lines = String::new();
    for clause in directive.data_clauses() {
        if ["deviceptr", "attach", "detach"].contains(&clause.name) || clause.is("zero") {
            let word = if clause.is("zero") { "zero" } else { clause.name };
            let help = "name the data itself in a data clause, and assign it in a compute construct";
            return Err(Message::error(at, format!("`{word}` is not supported in Fortran"), help).about(word));
        }
        for text in &clause.arguments {
            if text.starts_with('/') {
                return Err(Message::error(at, "a clause cannot name a common block", "name its variables"));
            }
            lines += &name(text, &directive.flags_of(clause));
        }
    }
    Ok(format!("if (unibin_acc_offloads()) then\n{lines}{implied}call unibin_acc_{function}\nend if\n"))
}

/// `init`, `shutdown` and `set`.
pub fn devices(at: usize, directive: &Directive) -> Result<String, Message> {
    let number = directive.value("device_num").unwrap_or("-1");
    let call = |kind: i32| match directive.kind {
        Kind::Init => format!("call unibin_acc_start_devices({kind}, {number})\n"),
        Kind::Shutdown => format!("call unibin_acc_stop_devices({kind}, {number})\n"),
        _ => format!("call unibin_acc_choose_device({kind}, {}, {number})\n", u8::from(directive.has("device_num"))),
    };
    let queue = directive.value("default_async").map(|queue| format!("call unibin_acc_choose_queue({queue})\n"));
    let calls: String = directive.device_types(at)?.into_iter().map(call).chain(queue).collect();
    Ok(format!("if ({}) then\n{calls}end if\n", directive.value("if").unwrap_or(".true.")))
}
