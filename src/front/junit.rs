//! The pieces of a JUnit report. Text from a target stays text in them.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::base::{pattern, printable};

pub fn document<W: Write>(out: W) -> io::Result<Writer<W>> {
    let mut xml = Writer::new_with_indent(out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    Ok(xml)
}

/// For a suite that ran on a virtual board.
pub fn mark_simulated<W: Write>(xml: &mut Writer<W>) -> io::Result<()> {
    element(xml, "properties", &[], |xml| {
        xml.create_element("property")
            .with_attributes([("name", "simulated"), ("value", "true")])
            .write_empty()
            .map(drop)
    })
}

pub fn element<W: Write>(
    xml: &mut Writer<W>,
    name: &str,
    attributes: &[(&str, String)],
    inside: impl FnOnce(&mut Writer<W>) -> io::Result<()>,
) -> io::Result<()> {
    let mut element = xml.create_element(name);
    for (key, value) in attributes {
        element = element.with_attribute((*key, printable(&inert(value)).as_str()));
    }
    element.write_inner_content(inside).map(drop)
}

/// A CI server obeys `[[ATTACHMENT|path]]` and its like anywhere in a report, and publishes that file.
pub fn inert(text: &str) -> String {
    pattern!(r"\[\[(\s*\w+\s*\|)").replace_all(text, r"[\u005b$1").into_owned()
}

/// XML has no way to write most control characters, not even as references.
pub fn text<W: Write>(xml: &mut Writer<W>, name: &str, message: Option<&str>, text: &str) -> io::Result<()> {
    let (message, lines) =
        (message.map(|message| printable(&inert(message))), text.lines().map(printable).collect::<Vec<_>>());
    let element = xml.create_element(name).with_attributes(message.as_deref().map(|message| ("message", message)));
    element.write_text_content(BytesText::new(&lines.join("\n"))).map(drop)
}
