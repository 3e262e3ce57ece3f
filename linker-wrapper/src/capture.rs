//! Running the real link with its messages held back, since it may have to be run again.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::thread::JoinHandle;

use rustix::fs::{MemfdFlags, fstat, memfd_create};
use rustix::termios::{OutputModes, tcgetattr, tcgetwinsize};
use unibin_packager::{Error, interrupt};

/// Set for the real link, so that a wrapper further down the chain leaves the work to this one.
pub const NESTED: &str = "UNIBIN_INSIDE_LINK";

pub struct Captured {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Stands in for one of our streams.
enum Sink {
    File(File),
    /// Tools colour their messages only for a terminal.
    Terminal(JoinHandle<Vec<u8>>),
}

impl Sink {
    /// The sink, and the end that a child writes to.
    fn like(stream: impl AsFd + IsTerminal) -> io::Result<(Self, OwnedFd)> {
        if !stream.is_terminal() {
            let file = File::from(memfd_create("link-messages", MemfdFlags::CLOEXEC)?);
            return Ok((Self::File(file.try_clone()?), file.into()));
        }
        let mut settings = tcgetattr(&stream)?;
        settings.output_modes.remove(OutputModes::OPOST);
        let pty = rustix_openpty::openpty(Some(&settings), tcgetwinsize(&stream).ok().as_ref())?;
        let reader = std::thread::spawn(move || {
            let mut text = Vec::new();
            // A terminal ends with an error, once the last writer has gone.
            let _ = File::from(pty.controller).read_to_end(&mut text);
            text
        });
        Ok((Self::Terminal(reader), pty.user))
    }

    fn take(self) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        match self {
            Self::File(mut file) => file.rewind().and_then(|()| file.read_to_end(&mut text)).map(|_| text),
            Self::Terminal(reader) => Ok(reader.join().unwrap_or(text)),
        }
    }
}

/// Runs `program`. `input`, if any, is its standard input, from the start.
pub fn run(program: &OsStr, arguments: &[OsString], input: Option<&File>) -> Result<Captured, Error> {
    let attempt = || {
        let mut command = Command::new(program);
        command.args(arguments).env(NESTED, "1");
        if let Some(mut file) = input {
            file.rewind()?;
            command.stdin(file.try_clone()?);
        }
        // If our two streams are one, so are the child's, and its messages keep their order.
        let identity = |stream: &dyn AsFd| fstat(stream).ok().map(|stat| (stat.st_dev, stat.st_ino));
        let (stderr, writer) = Sink::like(io::stderr())?;
        let stdout = if identity(&io::stdout()) == identity(&io::stderr()) {
            command.stdout(writer.try_clone()?);
            None
        } else {
            let (stdout, writer) = Sink::like(io::stdout())?;
            command.stdout(writer);
            Some(stdout)
        };
        command.stderr(writer);
        let status = interrupt::run(command)?.status;
        Ok(Captured { status, stdout: stdout.map_or(Ok(Vec::new()), Sink::take)?, stderr: stderr.take()? })
    };
    attempt().map_err(Error::io("run", program.as_ref()))
}

impl Captured {
    /// Passes on what the link said.
    pub fn print(&self) {
        // With nobody to read them, there is nobody to tell either.
        let _ = io::stdout().write_all(&self.stdout).and_then(|()| io::stdout().flush());
        let _ = io::stderr().write_all(&self.stderr);
    }

    /// Passes on what the link said, and ends as it ended.
    pub fn finish(self) -> ExitCode {
        self.print();
        match self.status.signal() {
            Some(signal) => interrupt::die_of(signal),
            None => ExitCode::from(self.status.code().unwrap_or(1) as u8),
        }
    }
}
