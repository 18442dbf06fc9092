//! The grammar of a path such as `file.c::g.pos[2].x` or `(*p)->next`.

use std::fmt;

use crate::base::{ErrorKind, Failure, hex, parse_address, pattern};

const LENGTH_LIMIT: usize = 1024;
/// Each step can cost a read of the target.
const STEP_LIMIT: usize = 64;

/// A variable's name, with as much around it as was given.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Name {
    pub file: Option<String>,
    /// Written with a leading `::`, so that no scope is left out.
    pub rooted: bool,
    pub scopes: Vec<String>,
    pub last: String,
    /// `name@0x20000010`, for twins that nothing else tells apart.
    pub address: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Member(String),
    Index(u32),
    Pointee,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Path {
    pub name: Name,
    pub steps: Vec<Step>,
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let refuse = |problem: String| {
            Failure::new(ErrorKind::InvalidArgument, problem)
                .next("Write it like `count`, `g.pos[2].x`, `p->next->id`, `*p` or `file.c::count`.")
        };
        if text.len() > LENGTH_LIMIT {
            return Err(refuse(format!("a variable's path has at most {LENGTH_LIMIT} characters")));
        }
        match parse_path(text.trim_matches(' ')) {
            Some(path) if path.steps.len() <= STEP_LIMIT => Ok(path),
            Some(_) => Err(refuse(format!("a variable's path has at most {STEP_LIMIT} steps"))),
            None => Err(refuse(format!("{text:?} is not a variable's name or a path into one"))),
        }
    }
}

fn parse_path(text: &str) -> Option<Path> {
    let mut rest = text.trim_start_matches(['*', '(', ' ']);
    let mut open: Vec<char> = text[..text.len() - rest.len()].chars().filter(|&c| c != ' ').collect();
    let name = parse_name(&mut rest)?;
    let mut steps = Vec::new();
    loop {
        rest = rest.trim_start_matches(' ');
        if eat(&mut rest, "->") {
            steps.extend([Step::Pointee, Step::Member(word(&mut rest)?)]);
        } else if eat(&mut rest, ".") {
            steps.push(Step::Member(word(&mut rest)?));
        } else if eat(&mut rest, "[") {
            let (index, after) = rest.split_once(']')?;
            steps.push(Step::Index(parse_address(index)?));
            rest = after;
        } else {
            while open.pop_if(|c| *c == '*').is_some() {
                steps.push(Step::Pointee);
            }
            if open.pop().is_none() {
                return rest.is_empty().then_some(Path { name, steps });
            }
            rest = rest.strip_prefix(')')?;
        }
    }
}

fn parse_name(rest: &mut &str) -> Option<Name> {
    let mut name = Name::default();
    if let Some(found) = pattern!(r"^(?:'([^'\n]+)'|((?:[A-Za-z]:)?[\w ./\\+-]+\.[\w+]+))::").captures(rest) {
        name.file = Some(found.get(1).or(found.get(2))?.as_str().replace('\\', "/"));
        *rest = &rest[found.get(0)?.end()..];
    }
    name.rooted = eat(rest, "::");
    name.last = word(rest)?;
    while eat(rest, "::") {
        name.scopes.push(std::mem::replace(&mut name.last, word(rest)?));
    }
    if eat(rest, "@") {
        name.address = Some(parse_address(&word(rest)?)?);
    }
    // Rust's `crate::` does not say which crate, so it stands for any.
    if name.scopes.first().is_some_and(|first| first == "crate") {
        name.scopes.remove(0);
    }
    (!name.last.starts_with(|c: char| c.is_ascii_digit() || c == '$')).then_some(name)
}

fn eat(rest: &mut &str, token: &str) -> bool {
    rest.strip_prefix(token).map(|after| *rest = after).is_some()
}

/// An identifier with any template arguments, or a scope that rustc made up, such as `{impl#0}`.
fn word(rest: &mut &str) -> Option<String> {
    let mut end = pattern!(r"^(?:[\w$]+|\{\w+#\d+\})").find(rest)?.end();
    if rest[end..].starts_with('<') {
        let mut depth = 0;
        let arguments = pattern!(r"^[\w :,;*&<>\[\]-]+").find(&rest[end..])?.as_str();
        let closes = |c| {
            depth += i32::from(c == '<') - i32::from(c == '>');
            depth == 0
        };
        end += arguments.find(closes)? + 1;
    }
    let (word, after) = rest.split_at(end);
    *rest = after;
    Some(word.to_owned())
}

/// Splits at each `::` that is outside brackets.
pub fn split_scopes(name: &str) -> Vec<&str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, c) in name.char_indices() {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        if depth == 0 && at >= start && name[at..].starts_with("::") {
            parts.push(&name[start..at]);
            start = at + 2;
        }
    }
    parts.push(&name[start..]);
    parts
}

/// Compilers disagree about the spaces in `Ring<int, 4>`.
pub fn same_name(a: &str, b: &str) -> bool {
    a.chars().filter(|&c| c != ' ').eq(b.chars().filter(|&c| c != ' '))
}

/// Whether `given` are the innermost of `scopes`.
pub fn ends_with_scopes(scopes: &[String], given: &[impl AsRef<str>]) -> bool {
    given.len() <= scopes.len() && scopes.iter().rev().zip(given.iter().rev()).all(|(a, b)| same_name(a, b.as_ref()))
}

/// The path of `step` applied to `path`.
pub fn extended(path: &str, step: &Step) -> String {
    let enclosed = |path: &str| if path.starts_with('*') { format!("({path})") } else { path.to_owned() };
    match (step, path.strip_prefix('*')) {
        (Step::Pointee, _) => format!("*{path}"),
        (Step::Member(member), Some(pointer)) => format!("{}->{member}", enclosed(pointer)),
        (Step::Member(member), None) => format!("{path}.{member}"),
        (Step::Index(index), _) => format!("{}[{index}]", enclosed(path)),
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = self.rooted.then_some("");
        for scope in self.file.as_deref().into_iter().chain(root).chain(self.scopes.iter().map(String::as_str)) {
            write!(f, "{scope}::")?;
        }
        f.write_str(&self.last)?;
        self.address.map_or(Ok(()), |address| write!(f, "@{}", hex(address)))
    }
}
