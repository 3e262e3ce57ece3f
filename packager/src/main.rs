//! The `packager` program.

fn main() -> std::process::ExitCode {
    unibin_packager::commands::run_program()
}
