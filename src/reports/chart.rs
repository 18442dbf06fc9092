//! One value over time, as the person's page draws it.

use std::ops::Range;

use serde::Serialize;

/// About as many as a chart has pixels across.
const COLUMNS: f64 = 400.0;

/// Seconds, and a position in the chart's range.
type Point = (f64, f64);

#[derive(Debug, Clone, Serialize)]
pub struct Chart {
    pub name: String,
    /// Goes beside the name, such as the least and the greatest value.
    pub note: String,
    pub seconds: f64,
    pub range: Range<f64>,
    /// Positions and their labels.
    pub ticks: Vec<(f64, String)>,
    /// A gap ends a line.
    pub lines: Vec<Vec<Point>>,
}

impl Chart {
    /// `lines` with only the first, lowest, highest and last point of each column, so that no peak is lost.
    pub fn thinned(seconds: f64, lines: Vec<Vec<Point>>) -> Vec<Vec<Point>> {
        let column = |point: &Point| (COLUMNS * point.0 / seconds) as u32;
        let mut joined: Vec<Vec<Point>> = Vec::new();
        for line in lines.into_iter().filter(|line| !line.is_empty()) {
            // A gap inside one column cannot be drawn.
            match joined.last_mut().filter(|last| last.last().map(column) == line.first().map(column)) {
                Some(last) => last.extend(line),
                None => joined.push(line),
            }
        }
        let outline = |points: &[Point]| {
            let by_height = |&a: &usize, &b: &usize| points[a].1.total_cmp(&points[b].1);
            let (lowest, highest) = ((0..points.len()).min_by(by_height), (0..points.len()).max_by(by_height));
            let is_kept = |at: &usize| [Some(0), lowest, highest, Some(points.len() - 1)].contains(&Some(*at));
            (0..points.len()).filter(is_kept).map(|at| points[at]).collect::<Vec<_>>()
        };
        joined.iter().map(|line| line.chunk_by(|a, b| column(a) == column(b)).flat_map(outline).collect()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_a_lone_peak_and_a_wide_gap() {
        let point = |at: u32| (f64::from(at) / 1e4, if at == 12_345 { 9.0 } else { 0.0 });
        let lines = [0..40_001, 40_002..50_000, 60_000..100_000].map(|line| line.map(point).collect());
        let thinned = Chart::thinned(10.0, lines.into());
        assert_eq!(thinned.len(), 2);
        assert!(thinned[0].contains(&point(12_345)) && thinned.concat().len() <= 4 * COLUMNS as usize);
    }
}
