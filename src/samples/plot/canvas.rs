//! Lines, dots and text on white pixels.

use std::error::Error;

use ab_glyph::{Font, FontRef, point};
use plotters_backend::{BackendColor, DrawingBackend};
use plotters_bitmap::BitMapBackend;

pub const CHAR_WIDTH: i32 = 8;
/// At this height the font's characters are that wide.
const FONT_HEIGHT: f32 = 15.5;
/// From the middle of a digit down to its foot.
const BASELINE: i32 = 5;

pub type Drawn = Result<(), Box<dyn Error>>;
pub type Point = (i32, i32);
pub type Colour = (u8, u8, u8);

/// Which part of a text lies at its point.
#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

pub struct Canvas<'a> {
    backend: BitMapBackend<'a>,
    font: FontRef<'static>,
}

fn opaque(rgb: Colour) -> BackendColor {
    BackendColor { alpha: 1.0, rgb }
}

impl<'a> Canvas<'a> {
    /// Three bytes a pixel.
    pub fn on(pixels: &'a mut [u8], size: (u32, u32)) -> Result<Self, Box<dyn Error>> {
        let font = FontRef::try_from_slice(dejavu::sans_mono::regular())?;
        Ok(Self { backend: BitMapBackend::with_buffer(pixels, size), font })
    }

    pub fn line(&mut self, points: impl IntoIterator<Item = Point>, colour: Colour) -> Drawn {
        Ok(self.backend.draw_path(points, &opaque(colour))?)
    }

    pub fn frame(&mut self, from: Point, to: Point, colour: Colour) -> Drawn {
        Ok(self.backend.draw_rect(from, to, &opaque(colour), false)?)
    }

    pub fn block(&mut self, from: Point, to: Point, colour: Colour) -> Drawn {
        Ok(self.backend.draw_rect(from, to, &opaque(colour), true)?)
    }

    pub fn dot(&mut self, at: Point, colour: Colour) -> Drawn {
        Ok(self.backend.draw_circle(at, 2, &opaque(colour), true)?)
    }

    /// Plotters' own text drops each glyph's side bearing, which turns 3.25 into "3. 25".
    pub fn text(&mut self, text: &str, (x, y): Point, anchor: Anchor, rgb: Colour) -> Drawn {
        let width = CHAR_WIDTH * text.chars().count() as i32;
        let start = match anchor {
            Anchor::Start => x,
            Anchor::Middle => x - width / 2,
            Anchor::End => x - width,
        };
        let mut inked = Vec::new();
        for (x, c) in (start..).step_by(CHAR_WIDTH as usize).zip(text.chars()) {
            let origin = point(x as f32, (y + BASELINE) as f32);
            let glyph = self.font.glyph_id(c).with_scale_and_position(FONT_HEIGHT, origin);
            let Some(outline) = self.font.outline_glyph(glyph) else { continue };
            let corner = outline.px_bounds().min;
            outline.draw(|x, y, cover| inked.push(((corner.x as i32 + x as i32, corner.y as i32 + y as i32), cover)));
        }
        for (at, cover) in inked {
            self.backend.draw_pixel(at, BackendColor { alpha: cover.min(1.0).into(), rgb })?;
        }
        Ok(())
    }
}
