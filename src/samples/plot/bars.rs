//! A profile as a PNG: a bar for each function, then for each line.

use std::error::Error;

use super::canvas::{Anchor, CHAR_WIDTH, Canvas};
use super::{BLACK, Captions, GRID, HEADER, MUTED, RIGHT, TRACE, WIDTH, encode, undrawable};
use crate::base::Failure;
use crate::samples::Profile;
use crate::samples::profile::ROWS;

const ROW: i32 = 22;
const HALF_BAR: i32 = 7;
const NAME_CHARS: usize = 44;
const BARS_LEFT: i32 = 20 + CHAR_WIDTH * NAME_CHARS as i32;
/// Leaves room for the figures.
const BARS_RIGHT: i32 = RIGHT - 16 * CHAR_WIDTH;

impl Profile {
    pub fn to_png(&self, captions: &Captions) -> Result<Vec<u8>, Failure> {
        self.render(captions).map_err(|error| undrawable(&*error, "Leave out `save_to`, and report this."))
    }

    fn render(&self, captions: &Captions) -> Result<Vec<u8>, Box<dyn Error>> {
        let sections = [("functions", &self.functions), ("lines", &self.lines)];
        let rows: usize = sections.iter().map(|(_, ranking)| 1 + ranking.len().min(ROWS)).sum();
        let size = (WIDTH as u32, (HEADER + ROW * (rows as i32 + 1)) as u32);
        let mut pixels = vec![u8::MAX; 3 * (size.0 * size.1) as usize];
        {
            let (mut canvas, mut y) = (Canvas::on(&mut pixels, size)?, HEADER - ROW / 2);
            captions.draw(&mut canvas, &format!("{} PC samples, in bursts, from {}", self.samples, captions.source))?;
            for (heading, ranking) in sections {
                y += ROW;
                canvas.text(heading, (BARS_LEFT, y), Anchor::Start, MUTED)?;
                for (name, samples) in ranking.iter().take(ROWS) {
                    y += ROW;
                    let percent = self.percent(*samples);
                    let end = BARS_LEFT + (percent / 100.0 * f64::from(BARS_RIGHT - BARS_LEFT)).round() as i32;
                    canvas.text(&ending(name), (BARS_LEFT - 8, y), Anchor::End, BLACK)?;
                    canvas.block((BARS_LEFT, y - HALF_BAR), (BARS_RIGHT, y + HALF_BAR), GRID)?;
                    canvas.block((BARS_LEFT, y - HALF_BAR), (end, y + HALF_BAR), TRACE)?;
                    canvas.text(&format!("{percent:5.1}% {samples:6}"), (RIGHT, y), Anchor::End, BLACK)?;
                }
            }
        }
        Ok(encode(&pixels, size)?)
    }
}

/// Paths and scoped names differ at their ends.
fn ending(name: &str) -> String {
    match name.chars().count().saturating_sub(NAME_CHARS) {
        0 => name.to_owned(),
        excess => std::iter::once('…').chain(name.chars().skip(excess + 1)).collect(),
    }
}
