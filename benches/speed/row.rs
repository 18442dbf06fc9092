//! One line of the table.

use std::fmt;
use std::time::Duration;

pub struct Row {
    pub work: String,
    pub baseline: String,
    pub product: String,
    pub result: String,
    pub target: String,
    pub met: bool,
}

impl Row {
    pub const HEADING: &str = "| Work | Baseline | stlink-witness | Result | Target |\n|---|---|---|---|---|";

    /// A row whose target, if it has one, is to be `least` times faster.
    pub fn faster(work: &str, baseline: Duration, product: Duration, least: Option<f64>) -> Row {
        let ratio = baseline.div_duration_f64(product);
        Row {
            work: work.to_owned(),
            baseline: time(baseline),
            product: time(product),
            result: match ratio >= 1.0 {
                true => format!("{ratio:.1} times faster"),
                false => format!("{:.1} times slower", 1.0 / ratio),
            },
            target: least.map_or_else(|| "None".to_owned(), |least| format!("{least} times")),
            met: least.is_none_or(|least| ratio >= least),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Row { work, baseline, product, result, target, met } = self;
        let miss = if *met { "" } else { ": **missed**" };
        write!(out, "| {work} | {baseline} | {product} | {result} | {target}{miss} |")
    }
}

pub fn time(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds @ 0.02.. => format!("{:.0} ms", 1000.0 * seconds),
        seconds => format!("{:.1} ms", 1000.0 * seconds),
    }
}
