//! Every sample as a row, in cells that no spreadsheet takes for a formula.

use super::{AUTHOR, Samples};
use crate::program::variables::Scalar;

const FIRST_HEADING: &str = "time_s";

/// The last heading gets a checksum of the rest of the table, which tells whether anyone has changed that.
pub(super) fn signed_table(headings: &str, last: &str, rows: &str) -> String {
    format!("{headings},{last} ({AUTHOR} {:08X})\n{rows}", crc32fast::hash([headings, "\n", rows].concat().as_bytes()))
}

impl Samples {
    pub fn to_csv(&self) -> String {
        let row = |first: &str, cells: Vec<String>, last: &str| {
            [vec![first.to_owned()], cells, vec![last.to_owned()]].concat().join(",") + "\n"
        };
        let names = self.series.iter().map(|series| text_cell(&series.name));
        let headings = [FIRST_HEADING.to_owned()].into_iter().chain(names).collect::<Vec<_>>().join(",");
        let mut rows = String::new();
        for (sample, (time, core)) in self.times.iter().zip(&self.cores).enumerate() {
            let cells = self.series.iter().map(|series| series.at(sample).map(cell).unwrap_or_default());
            rows += &row(&format!("{time:.3}"), cells.collect(), core.name());
        }
        signed_table(&headings, "core", &rows)
    }
}

/// Whether it is a table of ours, just as we wrote it.
pub(super) fn is_ours(bytes: &[u8]) -> bool {
    let Some((first, rows)) = str::from_utf8(bytes).ok().and_then(|text| text.split_once('\n')) else { return false };
    let Some((headings, _)) = first.rsplit_once(',') else { return false };
    ["core", "console"].into_iter().any(|last| signed_table(headings, last, rows).as_bytes() == bytes)
}

fn cell(value: &Scalar) -> String {
    match value {
        Scalar::Number(number) if number.as_f64().is_finite() => number.to_string(),
        _ => text_cell(&value.to_string()),
    }
}

pub(super) fn text_cell(text: &str) -> String {
    // Some spreadsheets also act on the full-width signs.
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let mut cell = String::from(if is_formula { "'" } else { "" });
    for c in text.chars() {
        match c {
            // Where the separator is a semicolon or a tab, one of those starts a cell, quoted or not.
            c if c == ';' || c.is_control() => cell += &format!("\\x{:02X}", u32::from(c)),
            '"' => cell += "\"\"",
            c => cell.push(c),
        }
    }
    if cell.contains([',', '"']) { format!("\"{cell}\"") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::variables::Number;

    #[test]
    fn text_is_never_a_formula_and_numbers_stay_numbers() {
        let text = |text: &str| Scalar::Text(text.into());
        let cells = [
            (text("=1+1"), "'=1+1"),
            (text("  @A1"), "'  @A1"),
            (text("+A1"), "'+A1"),
            (text("-2+3"), "'-2+3"),
            (text("＝1"), "'＝1"),
            (text("\t=1\r\n=2"), r"'\x09=1\x0D\x0A=2"),
            (text("a;=1"), r"a\x3B=1"),
            (text("\",=1"), "\"\"\",=1\""),
            (Scalar::Number(Number::Negative(-5)), "-5"),
            (Scalar::Number(Number::Single(-1.5e-9)), "-1.5e-9"),
            (Scalar::Number(Number::Double(f64::NEG_INFINITY)), "'-inf"),
        ];
        for (value, expected) in cells {
            assert_eq!(cell(&value), expected);
        }
    }

    #[test]
    fn a_table_is_ours_until_someone_changes_it() {
        let table = Samples::of(&[("=a", vec![Some(Scalar::Bool(true)), None])]).to_csv();
        assert!(table.starts_with("time_s,'=a,core (stlink-witness "), "{table}");
        assert!(table.ends_with(")\n0.000,true,running\n0.100,,running\n"), "{table}");
        assert!(is_ours(table.as_bytes()));
        let with_column = table.replace(",core", ",mine,core").replace(",running", ",1,running");
        let edited = [with_column, table.replace("true", "false"), table.replace("'=a", "speed")];
        let added = [table.clone() + "my notes\n", table.replace('\n', ",mine\n"), "time_s,a\n".into(), String::new()];
        for other in edited.into_iter().chain(added) {
            assert!(!is_ours(other.as_bytes()), "{other}");
        }
    }
}
