//! Messages on standard error, at the level that `UNIBIN_LOG` sets.

use std::io::Write;
use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Level {
    Off,
    /// The default: a GPU that cannot be used.
    Warning,
    /// What was found, what was chosen, and why.
    Info,
    /// Every launch and copy.
    Debug,
}

pub fn enabled(level: Level) -> bool {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| match crate::environment::word("UNIBIN_LOG").as_deref() {
        Some("off" | "0" | "error") => Level::Off,
        None | Some("warn" | "warning") => Level::Warning,
        Some("debug" | "trace") => Level::Debug,
        // Whoever set it to something else wants to see more.
        Some(_) => Level::Info,
    });
    level <= *LEVEL
}

#[cold]
pub fn write(level: Level, message: std::fmt::Arguments<'_>) {
    let prefix = if level == Level::Warning { "warning: " } else { "" };
    // One write, so that threads do not mix their lines. A closed stream is no reason to fail a launch.
    let _ = std::io::stderr().write_all(format!("unibin: {prefix}{message}\n").as_bytes());
}

macro_rules! log {
    ($level:ident, $($message:tt)*) => {
        if $crate::log::enabled($crate::log::Level::$level) {
            $crate::log::write($crate::log::Level::$level, format_args!($($message)*));
        }
    };
}
pub(crate) use log;
