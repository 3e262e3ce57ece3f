//! Text for people: aligned columns and sizes.

use unibin_format::Printable;

/// Lines of cells, padded so that the columns line up. Cells may hold names from a file.
pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| Printable(&cell).to_string())).collect();
    // One long C++ name should not push every row's other cells out of sight.
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// A size such as `812 B` or `14.2 kB`.
pub fn size(bytes: u64) -> String {
    match [("GB", 1e9), ("MB", 1e6), ("kB", 1e3)].into_iter().find(|(_, scale)| bytes as f64 >= *scale) {
        Some((unit, scale)) => format!("{:.1} {unit}", bytes as f64 / scale),
        None => format!("{bytes} B"),
    }
}

/// [`columns`] under a line of headings.
pub fn headed<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    columns([headings.map(String::from)].into_iter().chain(rows))
}

/// The items, with commas between them.
pub fn commas(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A symbol as its source spells it.
pub fn demangled(name: &str) -> String {
    let symbol = Some(name).filter(|name| name.starts_with("_Z")).and_then(|name| cpp_demangle::Symbol::new(name).ok());
    // A short name can stand for a text of any length.
    let mut text = Bounded(String::new());
    let done = symbol.is_some_and(|symbol| symbol.structured_demangle(&mut text, &Default::default()).is_ok());
    if done { text.0 } else { name.to_owned() }
}

struct Bounded(String);

impl cpp_demangle::DemangleWrite for Bounded {
    fn write_string(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 16 << 10 { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// `text`, cut to `most` characters.
pub fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or(text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}

/// The first few of what may be thousands of kernels.
pub fn some_names(names: &[&str]) -> String {
    const MOST: usize = 5;
    let brief = |name: &&str| {
        let whole = demangled(name).replace("(anonymous namespace)::", "");
        let whole = whole.strip_prefix("void ").unwrap_or(&whole);
        format!("`{}`", Printable(&shortened(whole.split(['<', '(']).next().unwrap_or(whole), 80)))
    };
    // The instances of a template have one name.
    let mut shown: Vec<_> = names.iter().take(MOST).map(brief).collect();
    shown.dedup();
    match names.len() - shown.len() {
        0 => commas(shown),
        rest => format!("{} and {rest} more", commas(shown)),
    }
}
