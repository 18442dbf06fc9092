//! Every sample as a row, in cells that no spreadsheet takes for a formula.

use super::{AUTHOR, Samples};
use crate::base::pattern;
use crate::variables::Scalar;

const FIRST_HEADING: &str = "time_s";

fn last_heading() -> String {
    format!("core ({AUTHOR})")
}

impl Samples {
    pub fn to_csv(&self) -> String {
        let row = |first: &str, cells: Vec<String>, last: &str| {
            [vec![first.to_owned()], cells, vec![last.to_owned()]].concat().join(",") + "\n"
        };
        let names = self.series.iter().map(|series| text_cell(&series.name));
        let mut table = row(FIRST_HEADING, names.collect(), &last_heading());
        for (sample, (time, core)) in self.times.iter().zip(&self.cores).enumerate() {
            let cells = self.series.iter().map(|series| series.at(sample).map(cell).unwrap_or_default());
            table += &row(&format!("{time:.3}"), cells.collect(), core.name());
        }
        table
    }
}

/// Whether it is a table of ours, to which nobody has added a column or a line of notes.
pub(super) fn is_ours(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.lines();
    let is_heading = |line: &str| line.starts_with(FIRST_HEADING) && line.ends_with(&last_heading());
    lines.next().is_some_and(is_heading)
        && lines.all(|line| pattern!(r"^[0-9]+\.[0-9]{3},(.*,)?[a-z ]+$").is_match(line))
}

fn cell(value: &Scalar) -> String {
    match value {
        Scalar::Number(number) if number.as_f64().is_finite() => number.to_string(),
        _ => text_cell(&value.to_string()),
    }
}

fn text_cell(text: &str) -> String {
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
    use crate::variables::Number;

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
    fn a_table_is_ours_until_someone_adds_to_it() {
        let table = Samples::of(&[("=a", vec![Some(Scalar::Bool(true)), None])]).to_csv();
        assert_eq!(table, "time_s,'=a,core (stlink-witness)\n0.000,true,running\n0.100,,running\n");
        assert!(is_ours(table.as_bytes()));
        for other in [table.clone() + "my notes\n", table.replace('\n', ",mine\n"), "time_s,a\n".into(), String::new()]
        {
            assert!(!is_ours(other.as_bytes()), "{other}");
        }
    }
}
