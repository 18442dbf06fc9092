//! Refuses what `svd-parser` would pass over in silence, or follow without a limit.

use roxmltree::Node;
use svd_parser::Parse;

use crate::base::pattern;

/// Bytes of XML once arrays are written out. ST's largest peripheral has 2.5 MB.
pub const PERIPHERAL_BYTES: u64 = 8 << 20;
const FILE_BYTES: u64 = 96 << 20;
pub const NAME_LIMIT: usize = 100;
const BIT_NUMBER_LIMIT: u64 = 9999;

/// What the rest of a file may still take.
pub struct Room(u64);

impl Default for Room {
    fn default() -> Self {
        Self(FILE_BYTES)
    }
}

impl Room {
    pub fn admit(&mut self, device: Node<'_, '_>) -> Result<(), String> {
        let Extent { bytes, last_address } = extent(device)?;
        if last_address > u32::MAX.into() {
            return Err("it has a register beyond the address space".into());
        }
        let left = self.0.checked_sub(bytes).filter(|_| bytes <= PERIPHERAL_BYTES);
        self.0 = left.ok_or("it has too many elements, counting those of arrays")?;
        Ok(())
    }
}

/// Of an element with its arrays written out.
struct Extent {
    bytes: u64,
    last_address: u64,
}

/// The file's depth has been checked, so this recursion ends soon.
fn extent(node: Node<'_, '_>) -> Result<Extent, String> {
    let (mut bytes, mut inner_address) = (node.range().len() as u64, 0);
    let (mut start, mut count, mut step, mut lists) = (0u64, None, None, 0);
    let is_field = node.has_tag_name("field");
    for child in node.children().filter(Node::is_element) {
        let tag = child.tag_name().name();
        let number = || u64::parse(&child, &()).ok();
        match tag {
            // Any that `derive` has not found.
            "cluster" | "register" | "field" if child.has_attribute("derivedFrom") => {
                return Err(format!("it has a {tag} whose derivedFrom cannot be followed"));
            }
            "msb" | "lsb" | "bitOffset" | "dimIncrement" if is_field && number() > Some(BIT_NUMBER_LIMIT) => {
                return Err(format!("a field's {tag} is far too large"));
            }
            "bitRange" | "dimIndex" if pattern!("[0-9]{5}|[^,]{17}").is_match(child.text().unwrap_or_default()) => {
                return Err(format!("a {tag} is far too large"));
            }
            // The library copies these for everything inside them.
            "name" if !node.has_tag_name("enumeratedValue") && child.text().map(str::len) > Some(NAME_LIMIT) => {
                return Err(format!("it has a name of more than {NAME_LIMIT} bytes"));
            }
            "baseAddress" | "addressOffset" => start = start.max(number().unwrap_or(0)),
            "dim" => count = count.or(Some(number().unwrap_or(0))),
            "dimIncrement" => step = step.or(number()),
            "registers" | "fields" => lists += 1,
            _ => {}
        }
        if child.first_element_child().is_some() {
            let inner = extent(child)?;
            bytes = bytes.saturating_add(inner.bytes - child.range().len() as u64);
            inner_address = inner.last_address.max(inner_address);
        }
    }
    let (count, step) = match (count, step) {
        _ if lists > 1 => return Err("it has a second list of registers or fields in one element".into()),
        (None, _) => (1, 0),
        (Some(count @ 1..), Some(step)) => (count, step),
        _ => return Err("one of its arrays lacks a usable dim or dimIncrement".into()),
    };
    let last_address = start.saturating_add(step.saturating_mul(count - 1)).saturating_add(inner_address);
    Ok(Extent { bytes: bytes.saturating_mul(count), last_address })
}
