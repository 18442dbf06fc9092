//! A profile as a chart: a bar for each function, then for each line.

use std::ops::Range;

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::{Area, Captions, Drawn, FONT, FONT_SIZE, FOOTER, GRID, MARGIN, MUTED, TRACE};
use super::{picture, text, undrawable, width_of};
use crate::base::Failure;
use crate::ops::samples::Profile;
use crate::ops::samples::profile::ROWS;

const ROW: u32 = 22;
const HEADING: u32 = 26;
const NAME_CHARS: usize = 44;
/// Right of the longest bar.
const FIGURES_WIDTH: u32 = 130;

impl Profile {
    pub fn to_png(&self, captions: &Captions) -> Result<Vec<u8>, Failure> {
        let [functions, lines] = [&self.functions, &self.lines].map(|all| &all[..all.len().min(ROWS)]);
        let height =
            |rows: &[(String, usize)]| if rows.is_empty() { 0 } else { HEADING + ROW * rows.len() as u32 + FOOTER };
        let draw = |body: &Area<'_>| {
            let mut widths = functions.iter().chain(lines).map(|(name, _)| width_of(body, &ending(name)));
            let left = widths.try_fold(0, |widest, width| width.map(|width| width.max(widest)))? + 2 * MARGIN;
            let (upper, lower) = body.split_vertically(height(functions));
            self.draw_bars(&upper, "functions", functions, left)?;
            self.draw_bars(&lower, "lines", lines, left)
        };
        let title = format!("{} PC samples, in bursts, from {}", self.samples, captions.source);
        picture(&title, captions, height(functions) + height(lines), draw)
            .map_err(|error| undrawable(&*error, "Leave out `save_to`, and report this."))
    }

    fn draw_bars(&self, area: &Area<'_>, heading: &str, rows: &[(String, usize)], left: u32) -> Drawn {
        if rows.is_empty() {
            return Ok(());
        }
        area.draw_text(heading, &text(TRACE, HPos::Left), (left as i32, HEADING as i32 - 10))?;
        let name_at = |y: &f64| rows.get(-y.round() as usize).map(|(name, _)| ending(name)).unwrap_or_default();
        let mut chart = ChartBuilder::on(area)
            .margin_top(HEADING)
            .margin_right(FIGURES_WIDTH)
            .y_label_area_size(left)
            .x_label_area_size(FOOTER)
            .build_cartesian_2d(0.0..100.0, row_range(rows.len()))?;
        chart
            .configure_mesh()
            .disable_y_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(MUTED)
            .label_style((FONT, FONT_SIZE))
            .x_label_formatter(&|percent| format!("{percent:.0}%"))
            .y_labels(rows.len())
            .y_label_formatter(&name_at)
            .draw()?;
        let bars =
            || rows.iter().zip(0..).map(|(&(_, samples), row)| (self.percent(samples), samples, -f64::from(row)));
        chart.draw_series(
            bars().map(|(end, _, y)| Rectangle::new([(0.0, y + 0.32), (end, y - 0.32)], TRACE.filled())),
        )?;
        chart.draw_series(bars().map(|(end, samples, y)| {
            EmptyElement::at((end, y)) + Text::new(format!("{end:.1}% ({samples})"), (6, 0), text(BLACK, HPos::Left))
        }))?;
        Ok(())
    }
}

/// The first row is at 0, and the others are below it.
fn row_range(rows: usize) -> Range<f64> {
    0.5 - rows as f64..0.5
}

/// Paths and scoped names differ at their ends.
fn ending(name: &str) -> String {
    match name.chars().count().saturating_sub(NAME_CHARS) {
        0 => name.to_owned(),
        excess => std::iter::once('…').chain(name.chars().skip(excess + 1)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use plotters::coord::types::RangedCoordf64;

    use super::*;

    #[test]
    fn every_row_has_one_tick_for_its_name() {
        for rows in 1..=ROWS {
            let due: Vec<f64> = (0..rows).rev().map(|row| -(row as f64)).collect();
            assert_eq!(RangedCoordf64::from(row_range(rows)).key_points(rows), due);
        }
    }
}
