//! The profile in the JSON trace format that Perfetto opens. A device is shown as a process, and a stream as a thread.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Instant;

use super::{Activity, Row, Span, thousandths};
use crate::backend::Direction;

pub fn save(path: &Path, start: Instant, rows: &[Row], spans: &[Span]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    write(&mut BufWriter::new(file.as_file()), start, rows, spans)?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

fn write(out: &mut dyn Write, start: Instant, rows: &[Row], spans: &[Span]) -> io::Result<()> {
    let names = rows.iter().map(|row| serde_json::to_string(&row.label.to_string())).collect::<Result<Vec<_>, _>>()?;
    let (mut streams, mut separator) = (BTreeMap::new(), "");
    write!(out, r#"{{"traceEvents":["#)?;
    let mut event = |fields: String| write!(out, "{}\n{{{fields}}}", std::mem::replace(&mut separator, ","));
    for Span { row, activity, timing } in spans {
        let (device, name, next) = (rows[*row].device, &names[*row], streams.len() + 1);
        let stream = *streams.entry(timing.stream).or_insert(next);
        let track = format!(r#""pid":{},"tid":{stream}"#, device.index + 1);
        if stream == next {
            for (kind, title) in [("process_name", device.to_string()), ("thread_name", "stream".into())] {
                let title = serde_json::to_string(&title)?;
                event(format!(r#""ph":"M",{track},"name":"{kind}","args":{{"name":{title}}}"#))?;
            }
        }
        let what = match *activity {
            Activity::Launch => format!(r#""cat":"kernel","name":{name}"#),
            Activity::Copy(direction, size) => {
                let way = match direction {
                    Direction::ToDevice => "in",
                    Direction::ToHost => "out",
                    Direction::WithinDevice => "within",
                };
                format!(r#""cat":"copy","name":"copy {way}","args":{{"bytes":{size},"for":{name}}}"#)
            }
        };
        let [from, length] = [timing.start - start, timing.length].map(|time| thousandths(time.as_nanos()));
        event(format!(r#""ph":"X",{track},"ts":{from},"dur":{length},{what}"#))?;
    }
    writeln!(out, "\n]}}")?;
    out.flush()
}
