//! Cuts an SVD file into one small file for each peripheral, as `svd-parser` holds a tree of all that it is given.

use std::fmt::Display;

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;

pub const DEPTH_LIMIT: usize = 32;
/// In one peripheral. ST's largest has some 53,000.
const ELEMENT_LIMIT: usize = 1 << 18;
/// The time to check a tag grows with the square of its attributes, and every piece repeats the defaults.
const MARKUP_LIMIT: usize = 1024;

pub fn malformed(error: impl Display) -> String {
    format!("it is not well-formed XML ({error})")
}

/// Gives `take` a device for each peripheral, with the size and access that the whole file's device sets.
pub fn by_peripheral(xml: &str, mut take: impl FnMut(&str) -> Result<(), String>) -> Result<(), String> {
    let mut reader = quick_xml::Reader::from_str(xml);
    let (mut defaults, mut cut) = (String::new(), String::new());
    // The depth of the element that is being cut out.
    let mut cut_at = None;
    let (mut depth, mut elements) = (0, 0);
    loop {
        let from = reader.buffer_position() as usize;
        let event = reader.read_event().map_err(malformed)?;
        let written = xml.get(from..reader.buffer_position() as usize).unwrap_or_default();
        match &event {
            Event::Start(_) if depth == DEPTH_LIMIT => return Err("it is nested too deeply".into()),
            Event::Start(tag) => {
                if cut_at.is_none() && matches!((tag.name().0, depth), ("peripheral", _) | ("size" | "access", 1)) {
                    (cut_at, elements) = (Some(depth), 0);
                }
                depth += 1;
            }
            Event::End(_) => depth = depth.saturating_sub(1),
            Event::Eof if depth > 0 => return Err("it is cut short".into()),
            Event::Eof => return Ok(()),
            _ => {}
        }
        if cut_at.is_none() {
            continue;
        }
        let is_tag = matches!(event, Event::Start(_) | Event::Empty(_));
        elements += usize::from(is_tag);
        if elements > ELEMENT_LIMIT || (is_tag && written.len() > MARKUP_LIMIT) {
            return Err("it has too many elements or attributes".into());
        }
        copy(&event, written, &mut cut);
        if cut_at == Some(depth) {
            if cut.starts_with("<peripheral") {
                take(&format!("<device><name>piece</name>{defaults}<peripherals>{cut}</peripherals></device>"))?;
            } else if defaults.len() + cut.len() <= MARKUP_LIMIT {
                defaults.push_str(&cut);
            }
            cut_at = None;
            cut.clear();
        }
    }
}

/// Leaves out what a stricter XML parser would refuse in a description, and what would split a text in two.
fn copy(event: &Event<'_>, written: &str, cut: &mut String) {
    let is_forbidden = |c: char| (c < ' ' && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{FFFE}' | '\u{FFFF}');
    match event {
        Event::Start(_) | Event::End(_) | Event::Empty(_) => cut.push_str(written),
        Event::Text(_) if cut.ends_with('>') && written.trim_ascii().is_empty() => {}
        Event::Text(_) | Event::CData(_) => cut.extend(written.split(is_forbidden)),
        Event::GeneralRef(entity) => {
            let is_character = matches!(entity.resolve_char_ref(), Ok(Some(c)) if !is_forbidden(c));
            cut.push_str(if is_character || resolve_predefined_entity(entity).is_some() { written } else { "?" });
        }
        _ => {}
    }
}
