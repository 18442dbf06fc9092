//! Samples and profiles as PNG files, drawn by `plotters`.

mod bars;
mod current;
mod panels;
mod png_file;
mod scale;

use std::error::Error;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::register_font;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub(super) use self::png_file::is_ours;
use super::shortened;
use crate::base::{ErrorKind, Failure};

const WIDTH: u32 = 960;
const HEADER: u32 = 48;
const MARGIN: u32 = 12;
/// Under a chart, for the labels of its ticks and what they count.
const FOOTER: u32 = 44;
const FONT: &str = "sans-serif";
const FONT_SIZE: u32 = 16;

const TRACE: RGBColor = RGBColor(0, 90, 180);
const ALERT: RGBColor = RGBColor(200, 50, 0);
const MUTED: RGBColor = RGBColor(100, 100, 100);
const GRID: RGBColor = RGBColor(228, 228, 228);

type Area<'a> = DrawingArea<BitMapBackend<'a>, Shift>;
type Drawn<T = ()> = Result<T, Box<dyn Error>>;

/// What a plot says besides the values. It may be seen without its result.
pub struct Captions {
    pub source: String,
    /// Why the values are not verified.
    pub warning: Option<String>,
}

/// A PNG of the title and the warning, above what `draw` puts in an area of this height.
fn picture(title: &str, captions: &Captions, height: u32, draw: impl FnOnce(&Area<'_>) -> Drawn) -> Drawn<Vec<u8>> {
    // The font is built in, as a machine may have none.
    register_font(FONT, FontStyle::Normal, dejavu::sans::regular()).map_err(|_| "the font is damaged")?;
    let size = (WIDTH, HEADER + height);
    let mut pixels = vec![u8::MAX; 3 * (size.0 * size.1) as usize];
    {
        let sheet = BitMapBackend::with_buffer(&mut pixels, size).into_drawing_area();
        let (header, body) = sheet.split_vertically(HEADER);
        for (line, colour, y) in [(title, BLACK, 14), (captions.warning.as_deref().unwrap_or_default(), ALERT, 34)] {
            let line = fitted(&header, line, WIDTH - 2 * MARGIN)?;
            header.draw_text(&line, &text(colour, HPos::Left), (MARGIN as i32, y))?;
        }
        draw(&body)?;
        sheet.present()?;
    }
    Ok(png_file::encode(&pixels, size)?)
}

fn text(colour: RGBColor, side: HPos) -> TextStyle<'static> {
    (FONT, FONT_SIZE).into_font().color(&colour).pos(Pos::new(side, VPos::Center))
}

fn width_of(area: &Area<'_>, line: &str) -> Drawn<u32> {
    Ok(area.estimate_text_size(line, &text(BLACK, HPos::Left))?.0)
}

/// `line` in at most `width` pixels.
fn fitted(area: &Area<'_>, line: &str, width: u32) -> Drawn<String> {
    let line = line.replace(char::is_control, " ");
    // No character is narrower than three pixels.
    for limit in (1..=line.chars().count().min(width as usize / 3)).rev() {
        let short = shortened(&line, limit);
        if width_of(area, &short)? <= width {
            return Ok(short);
        }
    }
    Ok(String::new())
}

fn undrawable(error: &dyn Error, next_step: &str) -> Failure {
    Failure::new(ErrorKind::Internal, format!("the plot could not be drawn: {error}")).next(next_step)
}
