//! A type's name as its language writes it.

use gimli::constants as dw;

use super::DebugInfo;
use super::dwarf::{Die, Language};
use super::load::dimensions;

/// Entries that one name may visit: a damaged type can refer to itself.
const FUEL: usize = 48;
const LENGTH_LIMIT: usize = 300;

impl DebugInfo {
    /// Leaves out the first `outer` dimensions of an array, which names one of its rows.
    pub(super) fn spell(&self, die: &Die<'_>, outer: usize) -> String {
        let mut speller = Speller { info: self, fuel: FUEL, outer };
        let mut name = speller.declaration(Some(die.clone()), String::new());
        if name.len() > LENGTH_LIMIT {
            name.truncate(name.floor_char_boundary(LENGTH_LIMIT));
            name.push_str("...");
        }
        name
    }

    /// What follows a function's name, such as `(uint8_t, const char *) const`.
    pub(super) fn spell_parameters(&self, function: &Die<'_>) -> String {
        let this = function.children().unwrap_or_default().into_iter().find(|child| child.flag(dw::DW_AT_artificial));
        let types = std::iter::successors(this, |die| die.follow(dw::DW_AT_type)).take(4);
        let object = types.skip_while(|die| die.tag() != dw::DW_TAG_pointer_type).nth(1);
        let qualifier = if object.is_some_and(|die| die.tag() == dw::DW_TAG_const_type) { " const" } else { "" };
        format!("({}){qualifier}", Speller { info: self, fuel: FUEL, outer: 0 }.parameters(function))
    }
}

struct Speller<'a> {
    info: &'a DebugInfo,
    fuel: usize,
    outer: usize,
}

impl Speller<'_> {
    /// C's declarations read from the inside out: `declarator` is what has been gathered so far.
    fn declaration(&mut self, mut next: Option<Die<'_>>, mut declarator: String) -> String {
        let mut qualifiers: Vec<&str> = Vec::new();
        let base = loop {
            let Some(die) = next else { break "void".to_owned() };
            let Some(fuel) = self.fuel.checked_sub(1) else { break "...".to_owned() };
            self.fuel = fuel;
            next = die.follow(dw::DW_AT_type);
            let rust = die.language == Language::Rust;
            match die.tag() {
                dw::DW_TAG_const_type => qualifiers.push("const"),
                dw::DW_TAG_volatile_type => qualifiers.push("volatile"),
                dw::DW_TAG_atomic_type => qualifiers.push("_Atomic"),
                dw::DW_TAG_restrict_type | dw::DW_TAG_packed_type => {}
                dw::DW_TAG_pointer_type if rust && die.has(dw::DW_AT_name) => break die.name().unwrap_or_default(),
                dw::DW_TAG_pointer_type => declarator = pointer("*", &mut qualifiers, &declarator),
                dw::DW_TAG_reference_type => declarator = pointer("&", &mut qualifiers, &declarator),
                dw::DW_TAG_rvalue_reference_type => declarator = pointer("&&", &mut qualifiers, &declarator),
                dw::DW_TAG_ptr_to_member_type => {
                    let class = self.declaration(die.follow(dw::DW_AT_containing_type), String::new());
                    declarator = pointer(&format!("{class}::*"), &mut qualifiers, &declarator);
                }
                dw::DW_TAG_array_type => {
                    let lengths =
                        dimensions(&die).unwrap_or_default().into_iter().skip(std::mem::take(&mut self.outer));
                    let lengths = lengths.map(|len| len.map(|len| len.to_string()).unwrap_or_default());
                    if rust {
                        let element = self.declaration(next, String::new());
                        break lengths.take(FUEL).rfold(element, |element, len| format!("[{element}; {len}]"));
                    }
                    declarator = lengths.fold(enclosed(declarator), |declarator, len| declarator + "[" + &len + "]");
                }
                dw::DW_TAG_subroutine_type => {
                    declarator = format!("{}({})", enclosed(declarator), self.parameters(&die))
                }
                _ => break self.plain_name(&die),
            }
        };
        joined(&[&drained(&mut qualifiers), &base, &declarator])
    }

    fn parameters(&mut self, function: &Die<'_>) -> String {
        let children = function.children().unwrap_or_default();
        let written = children.iter().filter(|child| !child.flag(dw::DW_AT_artificial));
        let spelt = written.filter_map(|child| match child.tag() {
            dw::DW_TAG_formal_parameter => Some(self.declaration(child.follow(dw::DW_AT_type), String::new())),
            dw::DW_TAG_unspecified_parameters => Some("...".to_owned()),
            _ => None,
        });
        let spelt: Vec<String> = spelt.collect();
        if spelt.is_empty() { "void".to_owned() } else { spelt.join(", ") }
    }

    fn plain_name(&self, die: &Die<'_>) -> String {
        let keyword = match die.tag() {
            dw::DW_TAG_structure_type => "struct",
            dw::DW_TAG_class_type => "class",
            dw::DW_TAG_union_type => "union",
            dw::DW_TAG_enumeration_type => "enum",
            _ => "",
        };
        match die.name() {
            None => joined(&[keyword, "{...}"]),
            Some(name) if die.language == Language::C => joined(&[keyword, &name]),
            Some(name) => [self.info.index.scopes(&self.info.dwarf, die), vec![name]].concat().join("::"),
        }
    }
}

fn pointer(sign: &str, qualifiers: &mut Vec<&str>, declarator: &str) -> String {
    if qualifiers.is_empty() {
        format!("{sign}{declarator}")
    } else {
        joined(&[sign, &drained(qualifiers), declarator])
    }
}

fn drained(qualifiers: &mut Vec<&str>) -> String {
    qualifiers.sort_unstable();
    qualifiers.dedup();
    std::mem::take(qualifiers).join(" ")
}

/// A pointer to an array or a function needs parentheses.
fn enclosed(declarator: String) -> String {
    if declarator.is_empty() || declarator.starts_with(['[', '(']) { declarator } else { format!("({declarator})") }
}

fn joined(words: &[&str]) -> String {
    words.iter().copied().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
