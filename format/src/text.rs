//! Showing names that came from a file.

use std::fmt::{self, Write};

/// Displays text with everything that a terminal would act on escaped.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(self.0.len());
        for c in self.0.chars() {
            let reorders_text =
                matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || reorders_text {
                write!(text, "{}", c.escape_unicode())?;
            } else {
                text.push(c);
            }
        }
        f.pad(&text)
    }
}

#[test]
fn escapes_controls_and_keeps_letters() {
    assert_eq!(Printable("é\x1b[2J\n\u{202e}").to_string(), r"é\u{1b}[2J\u{a}\u{202e}");
}
