//! Aligned columns.

use unicode_width::UnicodeWidthStr;

/// Rows that are printed a batch at a time. A column never narrows from one batch to the next.
#[derive(Debug)]
pub(super) struct Table {
    titles: Option<Vec<String>>,
    widths: Vec<usize>,
}

impl Table {
    pub(super) fn new(titles: &[&str]) -> Self {
        let widths = vec![0; titles.len()];
        Self { titles: Some(titles.iter().map(|&title| title.into()).collect()), widths }
    }

    /// The lines for `rows`, whose cells are already escaped. The titles come before the first row.
    pub(super) fn render(&mut self, rows: impl IntoIterator<Item = Vec<String>>) -> String {
        let mut rows = rows.into_iter().peekable();
        let titles = rows.peek().and_then(|_| self.titles.take());
        let rows: Vec<_> = titles.into_iter().chain(rows).collect();
        for row in &rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.width().max(*width);
            }
        }
        let mut text = String::new();
        for (last, cells) in rows.iter().filter_map(|row| row.split_last()) {
            for (cell, width) in cells.iter().zip(&self.widths) {
                text.extend([cell.as_str(), &" ".repeat(width - cell.width() + 2)]);
            }
            text.extend([last.as_str(), "\n"]);
        }
        text
    }
}

/// A cell that may have nothing to show, and still counts as a field for `awk`.
pub(super) fn or_dash(cell: Option<impl ToString>) -> String {
    cell.map_or_else(|| "-".to_owned(), |cell| cell.to_string())
}
