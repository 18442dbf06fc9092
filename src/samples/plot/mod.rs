//! The samples as a PNG: a panel for each scalar, so that ranges need not agree, over one time axis.

mod axis;
mod bars;
mod canvas;

use std::error::Error;
use std::io::Cursor;

use self::axis::{Axis, LABEL_CHARS, round_values};
use self::canvas::{Anchor, CHAR_WIDTH, Canvas, Colour, Drawn, Point};
use super::{AUTHOR, Samples, Series, shortened};
use crate::base::{ErrorKind, Failure};
use crate::variables::{Number, Scalar};

const PANELS: usize = 8;
const WIDTH: i32 = 960;
const HEADER: i32 = 48;
const FOOTER: i32 = 44;
/// Above each panel's frame.
const NAME_ROW: i32 = 26;
/// Between a frame and the limits inside it.
const INSET: i32 = 8;
const RIGHT: i32 = WIDTH - 24;
/// With more samples, their dots would merge.
const DOTS_LIMIT: usize = 150;

const BLACK: Colour = (0, 0, 0);
const TRACE: Colour = (0, 90, 180);
const ALERT: Colour = (200, 50, 0);
const MUTED: Colour = (100, 100, 100);
const GRID: Colour = (228, 228, 228);
const AUTHOR_KEY: &str = "Software";

/// What a plot says besides the values. It may be seen without its result.
pub struct Captions {
    pub source: String,
    /// Why the values are not verified.
    pub warning: Option<String>,
}

impl Captions {
    fn draw(&self, canvas: &mut Canvas<'_>, title: &str) -> Drawn {
        canvas.text(&one_line(title), (12, 14), Anchor::Start, BLACK)?;
        canvas.text(&one_line(self.warning.as_deref().unwrap_or_default()), (12, 34), Anchor::Start, ALERT)
    }
}

impl Samples {
    /// How many scalars a plot has no room for.
    pub fn not_plotted(&self) -> usize {
        self.series.len().saturating_sub(PANELS)
    }

    pub fn to_png(&self, captions: &Captions) -> Result<Vec<u8>, Failure> {
        self.render(captions).map_err(|error| undrawable(&*error, "Save to a .csv file, and report this."))
    }

    fn render(&self, captions: &Captions) -> Result<Vec<u8>, Box<dyn Error>> {
        let panels: Vec<_> = self.by_interest().take(PANELS).map(|series| (series, Axis::of(series))).collect();
        let each = (600 / panels.len().max(1) as i32).clamp(140, 340);
        let bottom = HEADER + each * panels.len() as i32;
        let size = (WIDTH as u32, (bottom + FOOTER) as u32);
        let labels = panels.iter().flat_map(|(_, axis)| axis.ticks()).map(|(_, label)| label.chars().count());
        let left = 20 + CHAR_WIDTH * labels.max().unwrap_or(0).min(LABEL_CHARS) as i32;

        let mut pixels = vec![u8::MAX; 3 * (size.0 * size.1) as usize];
        {
            let mut sheet = Sheet { canvas: Canvas::on(&mut pixels, size)?, left, samples: self, captions };
            sheet.margins(bottom)?;
            for (top, (series, axis)) in (HEADER..).step_by(each as usize).zip(&panels) {
                sheet.panel(series, axis, top + NAME_ROW, top + each)?;
            }
        }

        Ok(encode(&pixels, size)?)
    }
}

fn undrawable(error: &dyn Error, next_step: &str) -> Failure {
    Failure::new(ErrorKind::Internal, format!("the plot could not be drawn: {error}")).next(next_step)
}

fn one_line(text: &str) -> String {
    shortened(&text.replace(char::is_control, " "), (WIDTH / CHAR_WIDTH - 3) as usize)
}

fn encode(pixels: &[u8], (width, height): (u32, u32)) -> Result<Vec<u8>, png::EncodingError> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    // An editor may keep this text, but will not bring the checksum up to date.
    encoder.add_text_chunk(AUTHOR_KEY.into(), format!("{AUTHOR} {:08X}", crc32fast::hash(pixels)))?;
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()?;
    Ok(file)
}

/// Whether it is the very file that we would make of its pixels.
pub(super) fn is_ours(bytes: &[u8]) -> bool {
    const PIXEL_BYTES_LIMIT: usize = 32 << 20;
    let Ok(mut reader) = png::Decoder::new(Cursor::new(bytes)).read_info() else { return false };
    let Some(len) = reader.output_buffer_size().filter(|&len| len <= PIXEL_BYTES_LIMIT) else { return false };
    let (mut pixels, size) = (vec![0; len], reader.info().size());
    reader.next_frame(&mut pixels).is_ok() && encode(&pixels, size).is_ok_and(|ours| ours == bytes)
}

struct Sheet<'a> {
    canvas: Canvas<'a>,
    /// Where the frames begin.
    left: i32,
    samples: &'a Samples,
    captions: &'a Captions,
}

impl Sheet<'_> {
    fn x(&self, seconds: f64) -> i32 {
        let share = if self.samples.seconds() > 0.0 { seconds / self.samples.seconds() } else { 0.5 };
        self.left + INSET + (share * f64::from(RIGHT - self.left - 2 * INSET)).round() as i32
    }

    fn time_ticks(&self) -> Vec<(f64, String)> {
        let ticks = round_values(0.0, self.samples.seconds(), 10, false);
        if ticks.is_empty() { vec![(0.0, "0".into())] } else { ticks }
    }

    /// The captions above the panels, and the time axis below them.
    fn margins(&mut self, bottom: i32) -> Drawn {
        let (count, left_out) = (self.samples.len(), self.samples.not_plotted());
        let mut title = format!("{count} sample{} from {}", if count == 1 { "" } else { "s" }, self.captions.source);
        title.extend((left_out > 0).then(|| format!("; {left_out} more values are not plotted")));
        self.captions.draw(&mut self.canvas, &title)?;
        for (seconds, label) in self.time_ticks() {
            self.text(&label, (self.x(seconds), bottom + 13), Anchor::Middle, BLACK)?;
        }
        self.text("seconds since the first sample", ((self.left + RIGHT) / 2, bottom + 32), Anchor::Middle, MUTED)
    }

    fn panel(&mut self, series: &Series, axis: &Axis, top: i32, bottom: i32) -> Drawn {
        let y = |height: f64| bottom - INSET - (height * f64::from(bottom - top - 2 * INSET)).round() as i32;
        for (seconds, _) in self.time_ticks() {
            let x = self.x(seconds);
            self.canvas.line([(x, top), (x, bottom)], GRID)?;
        }
        for (height, label) in axis.ticks() {
            self.canvas.line([(self.left, y(height)), (RIGHT, y(height))], GRID)?;
            self.text(&label, (self.left - 6, y(height)), Anchor::End, BLACK)?;
        }
        self.canvas.frame((self.left, top), (RIGHT, bottom), MUTED)?;
        self.text(&shortened(&series.name, 56), (self.left, top - 10), Anchor::Start, TRACE)?;

        // Only a measurement can be thought to pass through the values between two samples.
        let is_smooth = |value: &Scalar| matches!(value, Scalar::Number(Number::Single(_) | Number::Double(_)));
        let (mut previous, mut gaps) = (None, Vec::new());
        for (sample, &seconds) in self.samples.times.iter().enumerate() {
            let (x, value) = (self.x(seconds), series.at(sample));
            let point = value.and_then(|value| axis.height(value)).map(|height| (x, y(height)));
            match (previous, point) {
                (_, None) => {
                    self.text("×", (x, bottom - 4), Anchor::Middle, ALERT)?;
                    gaps.push(value.map_or("no value".into(), Scalar::to_string));
                }
                (Some(from), Some(to)) if value.is_some_and(is_smooth) => self.canvas.line([from, to], TRACE)?,
                (Some(from), Some(to)) => self.canvas.line([from, (x, from.1), to], TRACE)?,
                (None, Some(_)) => {}
            }
            if let Some(point) = point.filter(|_| previous.is_none() || self.samples.len() <= DOTS_LIMIT) {
                self.canvas.dot(point, TRACE)?;
            }
            previous = point;
        }
        let count = gaps.len();
        gaps.sort();
        gaps.dedup();
        if count > 0 {
            let legend = format!("× {}: {count} of {}", gaps.join(" or "), self.samples.len());
            self.text(&legend, (RIGHT, top - 10), Anchor::End, ALERT)?;
        }
        Ok(())
    }

    fn text(&mut self, text: &str, at: Point, anchor: Anchor, colour: Colour) -> Drawn {
        self.canvas.text(&one_line(text), at, anchor, colour)
    }
}
