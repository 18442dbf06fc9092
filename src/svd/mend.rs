//! Takes small flaws out of a peripheral. `svd-parser` refuses all of it for one, even with validation off.

use roxmltree::{Document, Node};
use svd_parser::elementext::ElementExt;
use svd_parser::svd::{Access, EnumeratedValue, EnumeratedValues, Field, Interrupt, ReadAction};
use svd_parser::{Config, Parse};

use super::split::malformed;

/// What to write in place of an element, if it is flawed.
type Remedy = fn(Node<'_, '_>, &Config) -> Option<String>;

/// Goes from the inside out, so that a field is not lost for one of its meanings.
pub fn without_flaws(xml: &str, config: &Config) -> Result<String, String> {
    [detail as Remedy, meanings, field].into_iter().try_fold(xml.to_owned(), |xml, remedy| {
        let document = Document::parse(&xml).map_err(malformed)?;
        let (mut mended, mut done) = (String::new(), 0);
        for node in document.descendants().filter(Node::is_element) {
            if let Some((before, text)) = xml.get(done..node.range().start).zip(remedy(node, config)) {
                mended.extend([before, &text]);
                done = node.range().end;
            }
        }
        Ok(mended + &xml[done..])
    })
}

fn detail(node: Node<'_, '_>, config: &Config) -> Option<String> {
    let is_dropped = match node.tag_name().name() {
        // A misspelt mark still says that a read does something.
        "readAction" => {
            return ReadAction::parse(&node, config).is_err().then(|| "<readAction>modify</readAction>".into());
        }
        // The schema lets one bit go without a width, and the library does not.
        "bitOffset" if node.parent()?.get_child("bitWidth").is_none() => {
            return Some(format!("<bitOffset>{}</bitOffset><bitWidth>1</bitWidth>", u32::parse(&node, &()).ok()?));
        }
        "access" => Access::parse(&node, config).is_err(),
        "size" => u32::parse(&node, &()).is_err(),
        "interrupt" => Interrupt::parse(&node, config).is_err(),
        "enumeratedValue" => EnumeratedValue::parse(&node, config).is_err(),
        // We use none of these.
        "addressBlock" | "resetValue" | "resetMask" | "protection" | "dataType" => true,
        "modifiedWriteValues" | "writeConstraint" => true,
        _ => false,
    };
    is_dropped.then(String::new)
}

fn meanings(node: Node<'_, '_>, config: &Config) -> Option<String> {
    (node.has_tag_name("enumeratedValues") && EnumeratedValues::parse(&node, config).is_err()).then(String::new)
}

/// One with a read effect stays, as does an array, and makes the file unusable.
fn field(node: Node<'_, '_>, config: &Config) -> Option<String> {
    let can_go = node.has_tag_name("field") && ["readAction", "dim"].iter().all(|tag| node.get_child(tag).is_none());
    (can_go && Field::parse(&node, config).is_err()).then(String::new)
}
