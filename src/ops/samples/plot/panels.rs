//! The samples as a chart: a panel for each scalar, so that ranges need not agree, over one time axis.

use std::collections::BTreeSet;

use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::scale::{Scale, rounded};
use super::{ALERT, Area, Captions, Drawn, FONT, FONT_SIZE, FOOTER, GRID, MARGIN, MUTED, TRACE, WIDTH};
use super::{fitted, picture, text, undrawable, width_of};
use crate::base::Failure;
use crate::ops::samples::{Samples, Series, shortened};
use crate::program::variables::{Number, Scalar};
use crate::reports::Chart;

const PANELS: usize = 8;
/// Above each panel's frame.
const NAME_ROW: u32 = 26;
const RIGHT: u32 = WIDTH - 2 * MARGIN;
const LABEL_CHARS: usize = 20;
/// With more samples, their dots would merge.
const DOTS_LIMIT: usize = 150;

/// Seconds, and a position on a [`Scale`].
type Point = (f64, f64);

/// What there is to draw of one series.
#[derive(Default)]
struct Trace {
    /// A gap ends a line.
    lines: Vec<Vec<Point>>,
    dots: Vec<Point>,
    gap_times: Vec<f64>,
    gap_causes: BTreeSet<String>,
}

impl Samples {
    /// How many scalars a plot has no room for.
    pub fn not_plotted(&self) -> usize {
        self.series.len().saturating_sub(PANELS)
    }

    pub fn to_png(&self, captions: &Captions) -> Result<Vec<u8>, Failure> {
        let (count, left_out) = (self.len(), self.not_plotted());
        let mut title = format!("{count} sample{} from {}", if count == 1 { "" } else { "s" }, captions.source);
        title.extend((left_out > 0).then(|| format!("; {left_out} more values are not plotted")));
        let panels: Vec<_> = self.by_interest().take(PANELS).map(|series| (series, Scale::of(series))).collect();
        let each = (600 / panels.len().max(1) as u32).clamp(160, 340);
        let draw = |body: &Area<'_>| {
            let left = label_width(body, panels.iter().map(|(_, scale)| scale))? + 2 * MARGIN;
            let breaks: Vec<u32> = (1..panels.len() as u32).map(|above| above * each).collect();
            let areas = body.split_by_breakpoints([0u32; 0], breaks);
            for (at, (area, (series, scale))) in areas.iter().zip(&panels).enumerate() {
                self.draw_panel(area, series, scale, left, if at + 1 == panels.len() { FOOTER } else { 0 })?;
            }
            Ok(())
        };
        picture(&title, captions, each * panels.len() as u32 + FOOTER, draw)
            .map_err(|error| undrawable(&*error, "Save to a .csv file, and report this."))
    }

    /// The same panels for the page. Text is left out, as it may have been typed at the device.
    pub fn charts(&self) -> Vec<Chart> {
        let chart = |series: &Series| {
            let scale = Scale::of(series);
            let ticks = RangedCoordf64::from(scale.range()).key_points(scale.ticks());
            Chart {
                name: shortened(&series.name, 56),
                note: scale.limits_in_words().unwrap_or_default(),
                seconds: self.seconds(),
                range: scale.range(),
                ticks: ticks.into_iter().map(|tick| (tick, shortened(&scale.label(tick), LABEL_CHARS))).collect(),
                lines: Chart::thinned(self.seconds(), self.trace(series, &scale).lines),
            }
        };
        let has_numbers = |series: &&Series| series.values().any(|value| value.number().is_some());
        self.by_interest().filter(has_numbers).take(PANELS).map(chart).collect()
    }

    fn draw_panel(&self, area: &Area<'_>, series: &Series, scale: &Scale, left: u32, footer: u32) -> Drawn {
        let (seconds, range, trace) = (self.seconds(), scale.range(), self.trace(series, scale));
        let margin = if seconds > 0.0 { 0.01 * seconds } else { 1.0 };
        let mut chart = ChartBuilder::on(area)
            .margin_top(NAME_ROW)
            .margin_right(WIDTH - RIGHT)
            .y_label_area_size(left)
            .x_label_area_size(footer)
            .build_cartesian_2d(-margin..seconds + margin, range.clone())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(MUTED)
            .label_style((FONT, FONT_SIZE))
            .x_labels(if seconds > 0.0 { 11 } else { 1 })
            .x_label_formatter(&|&time| rounded(time, seconds + 2.0 * margin))
            .x_desc("seconds since the first sample")
            .y_labels(scale.ticks())
            .y_label_formatter(&|&position| shortened(&scale.label(position), LABEL_CHARS))
            .draw()?;
        chart.draw_series([Rectangle::new([(-margin, range.start), (seconds + margin, range.end)], MUTED)])?;
        for line in trace.lines {
            chart.draw_series(LineSeries::new(line, TRACE))?;
        }
        chart.draw_series(trace.dots.iter().map(|&dot| Circle::new(dot, 2, TRACE.filled())))?;
        let cross = |&time: &f64| EmptyElement::at((time, range.start)) + Cross::new((0, -5), 3, ALERT);
        chart.draw_series(trace.gap_times.iter().map(cross))?;

        let (y, mut room) = (NAME_ROW as i32 - 10, RIGHT - left);
        if !trace.gap_times.is_empty() {
            let causes = Vec::from_iter(trace.gap_causes).join(" or ");
            let legend = fitted(area, &format!("× {causes}: {} of {}", trace.gap_times.len(), self.len()), room / 2)?;
            area.draw_text(&legend, &text(ALERT, HPos::Right), (RIGHT as i32, y))?;
            room -= width_of(area, &legend)? + MARGIN;
        }
        let mut name = shortened(&series.name, 56);
        name.extend(scale.limits_in_words().map(|limits| format!("  ({limits})")));
        Ok(area.draw_text(&fitted(area, &name, room)?, &text(TRACE, HPos::Left), (left as i32, y))?)
    }

    fn trace(&self, series: &Series, scale: &Scale) -> Trace {
        let (mut trace, mut line) = (Trace::default(), Vec::<Point>::new());
        for (sample, &time) in self.times.iter().enumerate() {
            let value = series.at(sample);
            let Some(position) = value.and_then(|value| scale.position(value)) else {
                trace.lines.extend((!line.is_empty()).then(|| std::mem::take(&mut line)));
                trace.gap_times.push(time);
                trace.gap_causes.insert(value.map_or("no value".into(), Scalar::to_string));
                continue;
            };
            trace.dots.extend((line.is_empty() || self.len() <= DOTS_LIMIT).then_some((time, position)));
            // Only a measurement can be thought to pass through the values between two samples.
            let is_smooth = matches!(value, Some(Scalar::Number(Number::Single(_) | Number::Double(_))));
            let corner = line.last().filter(|_| !is_smooth).map(|&(_, before)| (time, before));
            line.extend(corner.into_iter().chain([(time, position)]));
        }
        trace.lines.push(line);
        trace
    }
}

/// Of the widest label in any panel, so that their time axes line up.
fn label_width<'a>(area: &Area<'_>, scales: impl Iterator<Item = &'a Scale>) -> Drawn<u32> {
    let mut widest = 0;
    for scale in scales {
        for tick in RangedCoordf64::from(scale.range()).key_points(scale.ticks()) {
            widest = widest.max(width_of(area, &shortened(&scale.label(tick), LABEL_CHARS))?);
        }
    }
    Ok(widest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_series(values: impl IntoIterator<Item = Option<Number>>) -> Samples {
        Samples::of(&[("x", values.into_iter().map(|value| value.map(Scalar::Number)).collect())])
    }

    #[test]
    fn a_count_steps_a_measurement_slopes_and_no_line_crosses_a_gap() {
        let trace = |samples: Samples| samples.trace(&samples.series[0], &Scale::of(&samples.series[0]));
        let count = trace(one_series([Some(1), Some(2), None, Some(3)].map(|n| n.map(Number::Natural))));
        assert_eq!(count.lines, [vec![(0.0, 1.0), (0.1, 1.0), (0.1, 2.0)], vec![(0.3, 3.0)]]);
        let measured = trace(one_series([1.0, 2.0, f64::NAN, 3.0].map(|n| Some(Number::Double(n)))));
        assert_eq!(measured.lines, [vec![(0.0, 1.0), (0.1, 2.0)], vec![(0.3, 3.0)]]);
        assert_eq!([count.gap_times, measured.gap_times], [[0.2], [0.2]]);
    }

    /// `plotters` panics or never returns on a range that is empty, infinite or too fine.
    #[test]
    fn any_two_numbers_can_be_drawn() {
        let doubles = [0.0, 5e-324, 1e-4, 1.0, 1.0 + f64::EPSILON, f64::MIN, f64::MAX, f64::NAN].map(Number::Double);
        let wholes =
            [Number::Natural(0), Number::Natural(1 << 119), Number::Natural(u128::MAX), Number::Negative(i128::MIN)];
        let captions = Captions { source: String::new(), warning: None };
        for numbers in [&doubles[..], &wholes] {
            for (at, &first) in numbers.iter().enumerate() {
                for &second in &numbers[at..] {
                    let samples = one_series([Some(first), Some(second)]);
                    let body = |area: &Area<'_>| {
                        samples.draw_panel(area, &samples.series[0], &Scale::of(&samples.series[0]), 100, 0)
                    };
                    picture("", &captions, 60, body).unwrap();
                }
            }
        }
    }
}
