//! Writes out each cluster, register and field that has `derivedFrom`.
//!
//! `svd-parser` needs the whole file's tree for that, follows a circle until the stack overflows, and drops the
//! inherited members, with their read effects, from an element that adds its own.

use std::collections::{HashMap, HashSet};

use roxmltree::{Document, Node};
use svd_parser::svd::BitRange;
use svd_parser::{Config, Parse};

use super::bounds::{NAME_LIMIT, PERIPHERAL_BYTES};
use super::split::{self, DEPTH_LIMIT, malformed};
use crate::base::pattern;

pub const CHAIN_LIMIT: usize = 8;
/// Of a file that needs this, whose tree is held whole.
const ELEMENT_LIMIT: u32 = 1 << 21;
const MEMBERS: [&str; 4] = ["peripheral", "cluster", "register", "field"];
const LISTS: [&str; 3] = ["peripherals", "registers", "fields"];
const POSITION: [&str; 5] = ["bitRange", "lsb", "msb", "bitOffset", "bitWidth"];

/// As [`split::by_peripheral`], with `derivedFrom` left on no member of a peripheral.
pub fn by_peripheral(xml: &str, mut take: impl FnMut(&str) -> Result<(), String>) -> Result<(), String> {
    if !pattern!(r"<(cluster|register|field)\s[^<>]*derivedFrom").is_match(xml) {
        return split::by_peripheral(xml, take);
    }
    let mut pieces = String::from("<pieces>");
    split::by_peripheral(xml, |piece| {
        pieces.push_str(piece);
        Ok(())
    })?;
    pieces.push_str("</pieces>");
    if pieces.matches('<').count() > ELEMENT_LIMIT as usize {
        return Err("it has too many elements for a file with derivedFrom inside a peripheral".into());
    }
    let document = Document::parse(&pieces).map_err(malformed)?;
    let members = document.descendants().filter(is_member);
    let mut file = File { by_name: HashMap::new() };
    for member in members {
        file.by_name.entry((owner(member), name(member))).or_insert(member);
    }
    document.root_element().children().try_for_each(|device| {
        let mut piece = String::new();
        file.write(device, 0, &mut piece)?;
        take(&piece)
    })
}

struct File<'a> {
    /// A peripheral has no owner.
    by_name: HashMap<(Option<Node<'a, 'a>>, &'a str), Node<'a, 'a>>,
}

impl<'a> File<'a> {
    fn write(&self, node: Node<'a, 'a>, depth: usize, out: &mut String) -> Result<(), String> {
        if depth > DEPTH_LIMIT || out.len() as u64 > PERIPHERAL_BYTES {
            return Err("it has too many elements, counting derived ones, or one derives from what holds it".into());
        }
        let (tag, source) = (tag(node), &node.document().input_text()[node.range()]);
        if !is_member(&node) && !LISTS.contains(&tag) && tag != "device" {
            out.push_str(source);
            return Ok(());
        }
        // Peripherals share their registers in the index instead.
        let chain = if tag == "peripheral" { vec![node] } else { self.chain(node)? };
        match node.attributes().find(|attribute| tag == "peripheral" && attribute.name() == "derivedFrom") {
            Some(base) => out.push_str(&format!("<{tag} {}>", &node.document().input_text()[base.range()])),
            None => out.push_str(&format!("<{tag}>")),
        }
        let children = merged(&chain, |child| match self::tag(child) {
            "fields" => false,
            position if POSITION.contains(&position) => chain.len() == 1,
            // An element of an array can be the base of a single one.
            dim if dim.starts_with("dim") => child.parent() == Some(node) || name(node).contains("%s"),
            _ => true,
        });
        children.into_iter().try_for_each(|child| self.write(child, depth + 1, out))?;
        let lists: Vec<_> = chain.iter().flat_map(Node::children).filter(|it| it.has_tag_name("fields")).collect();
        if !lists.is_empty() {
            out.push_str("<fields>");
            merged(&lists, |_| true).into_iter().try_for_each(|field| self.write(field, depth + 1, out))?;
            out.push_str("</fields>");
        }
        out.extend(position(&chain).filter(|_| chain.len() > 1));
        out.push_str(&format!("</{tag}>"));
        Ok(())
    }

    /// `node`, its base, and so on.
    fn chain(&self, node: Node<'a, 'a>) -> Result<Vec<Node<'a, 'a>>, String> {
        let (mut chain, mut last) = (vec![node], node);
        while let Some(path) = last.attribute("derivedFrom") {
            last = self.base(last, path.trim()).filter(|_| chain.len() <= CHAIN_LIMIT).ok_or_else(|| {
                format!("{:.NAME_LIMIT$} derives from itself or from a missing {}", name(node), tag(node))
            })?;
            chain.push(last);
        }
        Ok(chain)
    }

    /// The path may start beside `node`, or beside anything that holds it.
    fn base(&self, node: Node<'a, 'a>, path: &'a str) -> Option<Node<'a, 'a>> {
        let scopes = std::iter::successors(Some(owner(node)), |scope| scope.map(owner));
        let from = |scope| path.split('.').try_fold(scope, |scope, name| self.member(scope, name).map(Some))?;
        scopes.filter_map(from).find(|base| *base != node && tag(*base) == tag(node))
    }

    /// Also one that `scope` has from a base beside it.
    fn member(&self, scope: Option<Node<'a, 'a>>, name: &str) -> Option<Node<'a, 'a>> {
        let base = |scope: &Option<Node<'a, 'a>>| {
            let scope = (*scope)?;
            self.own_member(owner(scope), scope.attribute("derivedFrom")?.trim()).map(Some)
        };
        std::iter::successors(Some(scope), base).take(CHAIN_LIMIT).find_map(|scope| self.own_member(scope, name))
    }

    /// `CCR1` finds the array `CCR%s`.
    fn own_member(&self, scope: Option<Node<'a, 'a>>, name: &str) -> Option<Node<'a, 'a>> {
        let array = |index: &str| pattern!(r"\[?[0-9]+\]?$").replace(name, index).into_owned();
        [name.to_owned(), array("%s"), array("[%s]")].iter().find_map(|name| {
            let members: &HashMap<(Option<Node<'a, 'a>>, &str), Node<'a, 'a>> = &self.by_name;
            members.get(&(scope, name.as_str())).copied()
        })
    }
}

/// The wanted children of all of `chain`, without those that an earlier one of it replaces.
fn merged<'a>(chain: &[Node<'a, 'a>], is_wanted: impl Fn(Node<'a, 'a>) -> bool) -> Vec<Node<'a, 'a>> {
    let key = |child: &Node<'a, 'a>| (tag(*child), is_member(child).then(|| name(*child)));
    let mut children = Vec::new();
    for link in chain {
        let replaced: HashSet<_> = children.iter().map(key).collect();
        children.extend(link.children().filter(|it| it.is_element() && is_wanted(*it) && !replaced.contains(&key(it))));
    }
    children
}

/// Of a derived field. It may give its offset alone, and its base may spell the width in another way.
fn position(chain: &[Node<'_, '_>]) -> Option<String> {
    let range = |field: &Node<'_, '_>| BitRange::parse(field, &Config::default()).ok();
    let number = |field: &Node<'_, '_>, tag| u32::parse(&field.children().find(|it| it.has_tag_name(tag))?, &()).ok();
    let offset = chain.iter().find_map(|field| number(field, "bitOffset").or_else(|| Some(range(field)?.offset)))?;
    let width = chain.iter().find_map(|field| number(field, "bitWidth").or_else(|| Some(range(field)?.width)));
    Some(format!("<bitOffset>{offset}</bitOffset><bitWidth>{}</bitWidth>", width.unwrap_or(1)))
}

fn tag<'a>(node: Node<'a, 'a>) -> &'a str {
    node.tag_name().name()
}

fn is_member(node: &Node<'_, '_>) -> bool {
    MEMBERS.contains(&node.tag_name().name())
}

fn name<'a>(node: Node<'a, 'a>) -> &'a str {
    node.children().find(|child| child.has_tag_name("name")).and_then(|name| name.text()).unwrap_or_default().trim()
}

fn owner<'a>(node: Node<'a, 'a>) -> Option<Node<'a, 'a>> {
    node.ancestors().skip(1).find(is_member)
}
