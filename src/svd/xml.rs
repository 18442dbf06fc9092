//! Reads an SVD file, holding the XML of only one peripheral at a time.
//!
//! ST's files break the schema in small ways, so a flawed field or meaning is dropped. Whatever
//! could hide a register from the read-effect registry makes the file unusable instead.

use std::collections::BTreeMap;

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;

use super::index::{Details, Entry, Index};
use super::register::Field;

const DEPTH_LIMIT: usize = 32;
/// ST's largest files have a few hundred peripherals, of up to some 100,000 elements.
const PERIPHERAL_LIMIT: usize = 4096;
const ELEMENT_LIMIT: usize = 1 << 20;
const REGISTER_LIMIT: usize = 8192;
const CHAIN_LIMIT: usize = 8;
const NAME_LIMIT: usize = 100;
const TEXT_LIMIT: usize = 160;

#[derive(Default)]
struct Node {
    tag: String,
    text: String,
    derived_from: Option<String>,
    children: Vec<Node>,
}

pub fn parse(name: &str, xml: &str) -> Result<Index, String> {
    let malformed = |error| format!("it is not well-formed XML ({error})");
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut index, mut bases) = (Index::new(name), Vec::new());
    let (mut node, mut ancestors, mut held) = (Node::default(), Vec::new(), 0);
    loop {
        match reader.read_event().map_err(malformed)? {
            Event::Start(_) if ancestors.len() == DEPTH_LIMIT => return Err("it is nested too deeply".into()),
            Event::Start(_) if held == ELEMENT_LIMIT || bases.len() == PERIPHERAL_LIMIT => {
                return Err("it has too many elements".into());
            }
            Event::Start(start) => {
                let tag = start.name().0.to_owned();
                let derived_from = start.try_get_attribute("derivedFrom").ok().flatten();
                let derived_from = derived_from.map(|base| base.value.trim().to_owned());
                if tag == "cluster" || tag == "dim" || (tag == "register" && derived_from.is_some()) {
                    return Err("it has arrays, clusters or derived registers, which are not supported".into());
                }
                held += 1;
                ancestors.push(std::mem::replace(&mut node, Node { tag, derived_from, ..Node::default() }));
            }
            Event::End(_) => {
                let closed = std::mem::replace(&mut node, ancestors.pop().ok_or("it closes too many elements")?);
                match ancestors.last() {
                    Some(device) if closed.tag == "peripheral" => {
                        add_peripheral(&mut index, &closed, Inherited::default().under(device))?;
                        held -= closed.count();
                        bases.push(closed.derived_from);
                    }
                    _ => node.children.push(closed),
                }
            }
            // Only leaves have text worth keeping.
            Event::Text(text) if node.children.is_empty() => node.text.push_str(&text),
            Event::CData(text) => node.text.push_str(&text),
            Event::GeneralRef(entity) => match entity.resolve_char_ref() {
                Ok(Some(character)) => node.text.push(character),
                _ => node.text.push_str(resolve_predefined_entity(&entity).unwrap_or("?")),
            },
            Event::Eof if !ancestors.is_empty() => return Err("it is cut short".into()),
            Event::Eof if bases.is_empty() => return Err("it describes no peripheral".into()),
            Event::Eof => return inherit(index, &bases),
            _ => {}
        }
    }
}

/// Gives each derived peripheral the registers and group of its bases, which may come later in the file.
fn inherit(mut index: Index, bases: &[Option<String>]) -> Result<Index, String> {
    let written = index.instances.clone();
    let by_name: BTreeMap<_, _> = written.iter().zip(bases).map(|pair| (&pair.0.name, pair)).collect();
    for (instance, mut next) in index.instances.iter_mut().zip(bases) {
        while let Some(name) = next {
            let (base, its_base) = by_name
                .get(name)
                .filter(|_| instance.layouts.len() <= CHAIN_LIMIT)
                .ok_or_else(|| format!("{} derives from itself or from a missing peripheral", instance.name))?;
            instance.layouts.extend(&base.layouts);
            instance.group = instance.group.take().or_else(|| base.group.clone());
            next = its_base;
        }
    }
    Ok(index)
}

/// What a register or field takes from the elements around it.
#[derive(Clone, Copy, Default)]
struct Inherited {
    bits: Option<u32>,
    write_only: bool,
}

impl Inherited {
    fn under(self, node: &Node) -> Self {
        Self {
            bits: node.number("size").or(self.bits),
            write_only: node
                .text("access")
                .map_or(self.write_only, |access| matches!(access, "write-only" | "writeOnce")),
        }
    }
}

fn add_peripheral(index: &mut Index, node: &Node, inherited: Inherited) -> Result<(), String> {
    let name = node.name("name").ok_or("a peripheral has no usable name")?;
    let base = node.number("baseAddress").ok_or_else(|| format!("{name} has no usable baseAddress"))?;
    let inherited = inherited.under(node);
    let registers = node.all("registers").flat_map(|list| list.all("register"));
    let entries: Option<Vec<Entry>> = registers.map(|register| entry(index, register, inherited)).collect();
    let entries = entries.ok_or_else(|| format!("a register of {name} has no usable name or addressOffset"))?;
    if entries.len() > REGISTER_LIMIT {
        return Err(format!("{name} has more than {REGISTER_LIMIT} registers"));
    }
    for (number, name) in node.all("interrupt").filter_map(|it| it.number("value").zip(it.name("name"))) {
        index.interrupts.entry(number).or_insert(name);
    }
    index.add(name, node.name("groupName"), base, entries);
    Ok(())
}

fn entry(index: &mut Index, node: &Node, inherited: Inherited) -> Option<Entry> {
    let inherited = inherited.under(node);
    let field_nodes = || node.all("fields").flat_map(|list| list.all("field"));
    let mut fields: Vec<Field> = field_nodes().filter_map(|node| field(node, inherited)).collect();
    fields.sort_by_key(|field| field.offset);
    let ends = fields.iter().map(|field| u32::from(field.offset + field.width));
    let bits = ends.fold(inherited.bits.unwrap_or(32), u32::max);
    let write_only = if fields.is_empty() { inherited.write_only } else { fields.iter().all(|field| field.write_only) };
    let details = Details { description: prose(node.text("description").unwrap_or_default()), write_only, fields };
    let bytes = bits.clamp(8, 32).div_ceil(8).next_power_of_two() as u8;
    let mut entry = index.pack(node.name("name")?, node.number("addressOffset")?, bytes, &details);
    let actions: Vec<String> = std::iter::once(node).chain(field_nodes()).filter_map(read_action).collect();
    entry.read_action = Some(prose(&actions.join(", "))).filter(|text| !text.is_empty());
    Some(entry)
}

fn read_action(node: &Node) -> Option<String> {
    let verb = match node.text("readAction")? {
        "clear" => "clears",
        "set" => "sets",
        _ => "changes",
    };
    Some(format!("{verb} {}", node.text("name").unwrap_or("a field")))
}

fn field(node: &Node, inherited: Inherited) -> Option<Field> {
    let between = |high: u32, low: u32| Some((low, high.checked_sub(low)?.checked_add(1)?));
    let (offset, width) = match (node.number("bitOffset"), node.text("bitRange")) {
        (Some(offset), _) => (offset, node.number("bitWidth").unwrap_or(1)),
        (None, Some(range)) => {
            let (high, low) = range.trim_matches(['[', ']']).split_once(':')?;
            between(number(high)?, number(low)?)?
        }
        (None, None) => between(node.number("msb")?, node.number("lsb")?)?,
    };
    if width == 0 || offset.checked_add(width)? > 32 {
        return None;
    }
    let lists = node.all("enumeratedValues").filter(|list| list.text("usage") != Some("write"));
    Some(Field {
        name: node.name("name")?,
        offset: offset as u8,
        width: width as u8,
        write_only: inherited.under(node).write_only,
        meanings: lists.flat_map(|list| list.all("enumeratedValue")).filter_map(meaning).collect(),
    })
}

/// ST names most values after their number, as `B_0x1`, and puts the meaning in the description.
fn meaning(node: &Node) -> Option<(u32, String)> {
    let text = node.text("description").or_else(|| node.text("name").filter(|name| !name.starts_with("B_0")))?;
    Some((node.number("value")?, prose(text)))
}

/// On one line, and short enough for a result.
fn prose(text: &str) -> String {
    let mut line = String::new();
    for word in text.split_ascii_whitespace() {
        if line.len() + word.len() > TEXT_LIMIT {
            return line + "...";
        }
        line.push_str(word);
        line.push(' ');
    }
    line.pop();
    line
}

fn number(text: &str) -> Option<u32> {
    let text = text.trim();
    match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => u32::from_str_radix(digits, 16).ok(),
        Some(("0b", digits)) => u32::from_str_radix(digits, 2).ok(),
        _ => text.strip_prefix('#').map_or_else(|| text.parse(), |digits| u32::from_str_radix(digits, 2)).ok(),
    }
}

impl Node {
    fn all(&self, tag: &'static str) -> impl Iterator<Item = &Node> {
        self.children.iter().filter(move |child| child.tag == tag)
    }

    fn text(&self, tag: &'static str) -> Option<&str> {
        Some(self.all(tag).next()?.text.trim_ascii()).filter(|text| !text.is_empty())
    }

    fn name(&self, tag: &'static str) -> Option<String> {
        self.text(tag).filter(|name| name.len() <= NAME_LIMIT).map(str::to_owned)
    }

    fn number(&self, tag: &'static str) -> Option<u32> {
        number(self.text(tag)?)
    }

    fn count(&self) -> usize {
        1 + self.children.iter().map(Node::count).sum::<usize>()
    }
}
