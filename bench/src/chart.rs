//! The README's chart of the headline ratios.

use std::sync::Mutex;

/// Each is a label, and unibin's figure over the peer's.
pub static BARS: Mutex<Vec<(String, f64)>> = Mutex::new(Vec::new());

const ROW: usize = 26;
/// Where the bars start, and the length of the peer's.
const LEFT: f64 = 370.0;
const FULL: f64 = 320.0;

pub fn svg() -> String {
    let bars = BARS.lock().unwrap();
    let row = |(index, (label, ratio)): (usize, &(String, f64))| {
        let (top, width) = ((index + 1) * ROW + 8, ratio * FULL);
        let (line, end, after) = (top + 14, LEFT - 10.0, LEFT + width + 6.0);
        format!(
            r##"<text x="{end}" y="{line}" text-anchor="end">{label}</text>
<rect x="{LEFT}" y="{top}" width="{FULL}" height="18" fill="#e3e6ea"/>
<rect x="{LEFT}" y="{top}" width="{width:.0}" height="18" fill="#2563a8"/>
<text x="{after:.0}" y="{line}">{ratio:.2}</text>
"##
        )
    };
    let (rows, height) = (String::from_iter(bars.iter().enumerate().map(row)), (bars.len() + 1) * ROW + 12);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LEFT}" y="22" font-weight="bold">unibin as a fraction of the peer; less is better</text>
{rows}</svg>
"##
    )
}
