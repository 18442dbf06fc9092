//! A current as a chart, with the console's lines numbered on it and listed under it.

use std::ops::Range;

use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::scale::rounded;
use super::{ALERT, Area, Captions, Drawn, FONT, FONT_SIZE, FOOTER, GRID, MARGIN, MUTED, TRACE, WIDTH};
use super::{fitted, picture, text, undrawable};
use crate::base::Failure;
use crate::ops::samples::Current;
use crate::ops::samples::current::figure;
use crate::reports::Chart;
use crate::streams::meter::Row;

const CHART_HEIGHT: u32 = 380;
const LABEL_WIDTH: u32 = 84;
const TEXT_ROW: u32 = 20;
const LINES_LISTED: usize = 12;
/// From the least to the greatest sample of each column.
const SPREAD: RGBColor = RGBColor(160, 195, 230);

/// Logarithmic where sleep and work would not both show otherwise.
struct CurrentScale {
    is_logarithmic: bool,
    range: Range<f64>,
}

impl CurrentScale {
    /// Under what any meter can tell from nothing, in microamperes.
    const FLOOR: f64 = 1e-3;

    fn of(all: Row) -> Self {
        let (least, most) = (all.min.max(Self::FLOOR), all.max.max(Self::FLOOR));
        let is_logarithmic = most > 20.0 * least;
        let range = if is_logarithmic { least.log10().floor()..most.log10().floor() + 1.0 } else { 0.0..1.1 * most };
        Self { is_logarithmic, range }
    }

    fn position(&self, microamps: f64) -> f64 {
        if self.is_logarithmic { microamps.max(Self::FLOOR).log10() } else { microamps }
    }

    /// The most to ask for. More would fall between two decades.
    fn ticks(&self) -> usize {
        if self.is_logarithmic { (self.range.end - self.range.start) as usize + 1 } else { 6 }
    }

    fn label(&self, position: f64) -> String {
        with_unit(if self.is_logarithmic { 10f64.powf(position) } else { position })
    }
}

fn with_unit(microamps: f64) -> String {
    match figure(microamps) {
        1000.0.. => format!("{} mA", figure(microamps / 1000.0)),
        rounded @ (1.0.. | 0.0) => format!("{rounded} µA"),
        _ => format!("{} nA", figure(microamps * 1000.0)),
    }
}

impl Current {
    pub fn to_png(&self, captions: &Captions) -> Result<Vec<u8>, Failure> {
        let all = self.recording.all;
        let title =
            format!("{} on average in {} samples from {}", with_unit(all.average()), all.count, captions.source);
        let draw = |body: &Area<'_>| {
            let (chart, list) = body.split_vertically(CHART_HEIGHT);
            self.draw_chart(&chart).and_then(|()| self.list_lines(&list))
        };
        picture(&title, captions, CHART_HEIGHT + TEXT_ROW * self.lines.len().min(LINES_LISTED + 1) as u32, draw)
            .map_err(|error| undrawable(&*error, "Save to a .csv file, and report this."))
    }

    /// For the person's page. There is none without a sample.
    pub fn chart(&self) -> Option<Chart> {
        let (all, seconds) = (Some(self.recording.all).filter(|all| all.count > 0)?, self.recording.seconds());
        let scale = CurrentScale::of(all);
        let ticks = RangedCoordf64::from(scale.range.clone()).key_points(scale.ticks());
        Some(Chart {
            name: "current".into(),
            note: format!("{} to {}, {} on average", with_unit(all.min), with_unit(all.max), with_unit(all.average())),
            seconds,
            ticks: ticks.into_iter().map(|tick| (tick, scale.label(tick))).collect(),
            lines: Chart::thinned(seconds, vec![self.spreads(&scale).flatten().collect()]),
            range: scale.range,
        })
    }

    /// The lowest and the highest point of each column.
    fn spreads(&self, scale: &CurrentScale) -> impl Iterator<Item = [(f64, f64); 2]> {
        let columns = self.recording.thinned_to(WIDTH as usize);
        columns.map(|(time, row)| [row.min, row.max].map(|current| (time, figure(scale.position(current)))))
    }

    fn draw_chart(&self, area: &Area<'_>) -> Drawn {
        let (seconds, scale) = (self.recording.seconds(), CurrentScale::of(self.recording.all));
        let Range { start: bottom, end: top } = scale.range;
        let mut chart = ChartBuilder::on(area)
            .margin_top(TEXT_ROW)
            .margin_right(2 * MARGIN)
            .y_label_area_size(LABEL_WIDTH)
            .x_label_area_size(FOOTER)
            .build_cartesian_2d(0.0..seconds, bottom..top)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(MUTED)
            .label_style((FONT, FONT_SIZE))
            .x_label_formatter(&|&time| rounded(time, seconds))
            .x_desc("seconds since the first sample")
            .y_labels(scale.ticks())
            .y_label_formatter(&|&position| scale.label(position))
            .draw()?;
        chart.draw_series(self.spreads(&scale).map(|spread| PathElement::new(spread, SPREAD)))?;
        let averages =
            self.recording.thinned_to(WIDTH as usize).map(|(time, row)| (time, scale.position(row.average())));
        chart.draw_series(LineSeries::new(averages, TRACE))?;

        let mut free_from = 0;
        for (number, (at, _)) in (1..).zip(&self.lines) {
            let (x, y) = chart.backend_coord(&(at.as_secs_f64().min(seconds), top));
            let y = y - area.get_base_pixel().1;
            area.draw(&PathElement::new([(x, y), (x, y + MARGIN as i32)], ALERT))?;
            if number <= LINES_LISTED && x >= free_from {
                area.draw_text(&number.to_string(), &text(ALERT, HPos::Center), (x, y - 9))?;
                free_from = x + TEXT_ROW as i32;
            }
        }
        Ok(())
    }

    fn list_lines(&self, area: &Area<'_>) -> Drawn {
        let listed = self.lines.iter().take(LINES_LISTED).zip(1..);
        let listed = listed.map(|((at, line), number)| format!("{number}  at {:.3} s:  {line:.160}", at.as_secs_f64()));
        let more = self.lines.len().saturating_sub(LINES_LISTED);
        let rest = (more > 0).then(|| format!("{more} more lines are marked; a .csv file has their text"));
        for (line, row) in listed.chain(rest).zip(0..) {
            let at = (LABEL_WIDTH as i32, (row * TEXT_ROW + TEXT_ROW / 2) as i32);
            area.draw_text(&fitted(area, &line, WIDTH - LABEL_WIDTH - MARGIN)?, &text(BLACK, HPos::Left), at)?;
        }
        Ok(())
    }
}
