//! What a user gives to look for in text. It always matches itself, and is a regular expression as well only if it
//! is plainly written as one: as a regular expression, `[PASS]` would match `[FAIL]`.

use std::fmt;
use std::ops::Range;

use regex::{Regex, RegexBuilder};
use regex_syntax::ast::{
    self, AssertionKind, Ast, ClassBracketed, ClassSet, ClassSetItem, GroupKind, LiteralKind, RepetitionKind,
    RepetitionRange,
};

/// A pattern that begins so is a regular expression, exactly as written.
const EXPLICIT: &str = "(?:";
const SHOWN_CHARS: usize = 200;

#[derive(Debug, Clone)]
pub struct Pattern {
    text: String,
    /// What it matches besides its own text.
    regex: Option<Regex>,
    /// All of it as a regular expression, or why it is none. This only explains a miss.
    as_regex: Result<Regex, regex::Error>,
}

/// A match, cut to a length that suits a result.
#[derive(Debug, Clone)]
pub struct Match {
    pub text: String,
    /// The line that it begins in.
    pub line: String,
}

impl Pattern {
    /// On failure, what `text` should have been.
    pub fn new(text: &str) -> Result<Self, String> {
        let as_regex = compile(text);
        let regex = match ast::parse::Parser::new().parse(text) {
            Ok(_) if text.starts_with(EXPLICIT) => Some(as_regex.clone()),
            Ok(ast) if is_plainly_regex(&ast, text) => Some(compile(&with_tags_escaped(&ast, text))),
            Err(error) if matches!(error.kind(), ast::ErrorKind::NestLimitExceeded(_)) => {
                return Err(format!("simpler ({})", error.kind()));
            }
            _ => None,
        };
        let regex = match regex {
            Some(Err(error @ regex::Error::CompiledTooBig(_))) => return Err(format!("simpler ({error})")),
            regex => regex.and_then(Result::ok),
        };
        if text.is_empty() || regex.as_ref().is_some_and(|regex| regex.is_match("")) {
            return Err("text, or a regular expression that needs some text to match".into());
        }
        Ok(Self { text: text.to_owned(), regex, as_regex })
    }

    /// The matches of its own text, and then those of the regular expression.
    pub fn find_iter(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let literal = text.match_indices(&self.text).map(|(at, found)| at..at + found.len());
        let by_regex = self.regex.iter().flat_map(move |regex| regex.find_iter(text)).map(|found| found.range());
        literal.chain(by_regex.filter(|found| !found.is_empty()))
    }

    pub fn find(&self, text: &str) -> Option<Match> {
        self.find_iter(text).next().map(|found| Match::at(text, found))
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.find_iter(text).next().is_some()
    }

    /// If it misses `text` for how it was read, a sentence that says so and how to write it.
    pub fn explain_miss(&self, text: &str) -> Option<String> {
        match &self.as_regex {
            _ if self.is_match(text) => None,
            // As a regular expression it would be refused.
            Ok(regex) if regex.is_match("") => None,
            Ok(regex) => {
                let found =
                    text.lines().chain([text]).flat_map(|text| regex.find_iter(text)).find(|m| !m.is_empty())?;
                let (found, whole) = (format!("{:.60}", found.as_str()), format!("{EXPLICIT}{self})"));
                let part = if self.regex.is_some() { "The word in brackets in " } else { "" };
                Some(format!(
                    "{part}`{self}` was read as plain text, which is not there. Only as a regular expression would it \
                     match {found:?}: if that is what you mean, write `{whole}`."
                ))
            }
            Err(error) => {
                let why = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                Some(format!("`{self}` was read as plain text, as it is no valid regular expression ({why})."))
            }
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Match {
    pub fn at(text: &str, found: Range<usize>) -> Self {
        let matched = &text[found.clone()];
        let start = found.start + (matched.len() - matched.trim_start_matches(['\r', '\n']).len());
        let line_start = text[..start].rfind(['\r', '\n']).map_or(0, |end| end + 1);
        // Of a long line, the part with the match.
        let from = text.ceil_char_boundary(line_start.max(start.saturating_sub(SHOWN_CHARS / 2)));
        let line = text[from..].chars().take_while(|c| !matches!(c, '\r' | '\n')).take(SHOWN_CHARS).collect();
        Self { text: matched.chars().take(SHOWN_CHARS).collect(), line }
    }
}

/// `^` and `$` match at each line, whichever way the firmware ends them.
fn compile(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).multi_line(true).crlf(true).size_limit(1 << 20).build()
}

/// Whether it has something that firmware would hardly print. `.`, `?`, `+`, `*` and brackets are everyday text.
/// The parser bounds the depth.
fn is_plainly_regex(ast: &Ast, text: &str) -> bool {
    let inner = |ast: &Ast| is_plainly_regex(ast, text);
    match ast {
        Ast::Empty(_) | Ast::Dot(_) => false,
        Ast::Flags(_) | Ast::ClassPerl(_) | Ast::ClassUnicode(_) => true,
        Ast::Literal(literal) => literal.kind != LiteralKind::Verbatim,
        Ast::ClassBracketed(class) => is_plainly_class(class),
        Ast::Assertion(assertion) => match assertion.kind {
            AssertionKind::StartLine => assertion.span.start.offset == 0 && !is_control_key(text),
            AssertionKind::EndLine => assertion.span.end.offset == text.len() && !is_shell_prompt(text),
            _ => true,
        },
        Ast::Repetition(repetition) => match (&repetition.op.kind, &*repetition.ast) {
            (RepetitionKind::ZeroOrOne, ast) => inner(ast),
            (_, Ast::Dot(_)) => true,
            (RepetitionKind::ZeroOrMore, Ast::ClassBracketed(class)) => !is_tag(class, text),
            (_, Ast::ClassBracketed(_)) => true,
            (RepetitionKind::Range(range), ast) => {
                let (RepetitionRange::Exactly(least)
                | RepetitionRange::AtLeast(least)
                | RepetitionRange::Bounded(least, _)) = range;
                *least > 1 || inner(ast)
            }
            (_, ast) => inner(ast),
        },
        Ast::Group(group) => !matches!(group.kind, GroupKind::CaptureIndex(_)) || inner(&group.ast),
        Ast::Concat(concat) => concat.asts.iter().any(inner),
        Ast::Alternation(choice) => {
            // A table's row has spaces beside its bars, or a bar at its edge.
            let is_cell = |ast: &Ast| {
                let branch = &text[range_of(ast.span())];
                branch.is_empty() || branch.trim() != branch
            };
            !choice.asts.iter().any(is_cell) || choice.asts.iter().any(inner)
        }
    }
}

/// `^C`, as a terminal shows Ctrl-C.
fn is_control_key(text: &str) -> bool {
    matches!(text.as_bytes(), [b'^'] | [b'^', b'A'..=b'Z'])
}

/// `uart:~$`, or `root@board:/tmp$`.
fn is_shell_prompt(text: &str) -> bool {
    text == "$" || text.contains(['~', '@']) || text.contains(":/")
}

fn range_of(span: &ast::Span) -> Range<usize> {
    span.start.offset..span.end.offset
}

fn items_of(class: &ClassBracketed) -> &[ClassSetItem] {
    match &class.kind {
        ClassSet::Item(ClassSetItem::Union(union)) => &union.items,
        ClassSet::Item(item) => std::slice::from_ref(item),
        ClassSet::BinaryOp(_) => &[],
    }
}

/// `[0-9a-f]`, `[^,]`, `[\d.]`, `[Rr]` or `[>#]`, but not `[OK]`, nor `[self-test]` with its range from f to t.
fn is_plainly_class(class: &ClassBracketed) -> bool {
    let (mut listed, mut has_range) = (Vec::new(), false);
    for item in items_of(class) {
        match item {
            ClassSetItem::Literal(literal) if literal.kind == LiteralKind::Verbatim => listed.push(literal.c),
            ClassSetItem::Range(range) => has_range |= range.start.c.is_alphanumeric() && range.end.c.is_alphanumeric(),
            ClassSetItem::Empty(_) | ClassSetItem::Bracketed(_) | ClassSetItem::Union(_) => {}
            _ => return true,
        }
    }
    let is_either =
        |a: char, b: char| a != b && (a.eq_ignore_ascii_case(&b) || [a, b].iter().all(|c| ">#$".contains(*c)));
    class.negated
        || (has_range && !listed.iter().any(|c| c.is_alphanumeric()))
        || matches!(listed[..], [a, b] if is_either(a, b))
}

/// A word in brackets, such as `[PASS]`, `[OK]` or `[C]`, and no list of letters, such as `[EW]` or `[abc]`.
fn is_tag(class: &ClassBracketed, text: &str) -> bool {
    let letters: Vec<char> = text[range_of(&class.span)].to_lowercase().chars().filter(|c| c.is_alphabetic()).collect();
    let is_list = match letters[..] {
        [_] => false,
        [first, second] => first < second,
        _ => letters.is_sorted_by(|a, b| u32::from(*a) + 1 == u32::from(*b)),
    };
    !is_plainly_class(class) && !is_list
}

/// In `test.*[PASS]`, the word in brackets is still text. One that is repeated, as in `[xo]+`, is a class.
fn with_tags_escaped(ast: &Ast, text: &str) -> String {
    let (mut escaped, mut unvisited) = (text.to_owned(), vec![ast]);
    // From the right, so that the offsets still to be used stay true.
    while let Some(ast) = unvisited.pop() {
        match ast {
            Ast::ClassBracketed(class) if is_tag(class, text) => {
                escaped.replace_range(range_of(&class.span), &regex::escape(&text[range_of(&class.span)]));
            }
            Ast::Repetition(repetition) if matches!(*repetition.ast, Ast::Group(_)) => unvisited.push(&repetition.ast),
            Ast::Group(group) => unvisited.push(&group.ast),
            Ast::Concat(concat) => unvisited.extend(&concat.asts),
            Ast::Alternation(choice) => unvisited.extend(&choice.asts),
            _ => {}
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_matches_itself_and_not_what_it_would_as_a_regex() {
        for (text, other) in [
            ("[PASS]", "Self test [FAIL]"),
            ("[ OK ]", "not OK"),
            ("[self-test]", "s"),
            ("[0-100]", "1"),
            ("Continue [y/n]?", "Continue "),
            ("[*]", "*"),
            ("[WARN]*** hot", "not hot"),
            ("v1.2", "v112"),
            ("ready?", "read"),
            ("Loading...", "Loading failed"),
            ("(ok)", "broken"),
            ("1+1", "11"),
            ("(1+2)*3", "3"),
            ("a | b", "a failure"),
            ("C++ ok", "C ok"),
            ("set {1,2}", "set "),
            ("uart:~$", "uart:~"),
            ("^C", "Crash"),
            ("test.*[PASS]", "Self test [FAIL]"),
            ("[PASS]|[OK]", "[FAIL]"),
        ] {
            let pattern = Pattern::new(text).unwrap();
            assert!(pattern.is_match(&format!("so {text} then")) && !pattern.is_match(other), "{text}");
            assert!(pattern.explain_miss(other).is_some_and(|why| why.contains(EXPLICIT)), "{text}");
        }
    }

    #[test]
    fn plain_text_that_would_need_no_text_as_a_regex_still_needs_itself() {
        for text in ["|ok|", "| a | b |", "x*", "(ok)?", "$"] {
            let pattern = Pattern::new(text).unwrap();
            assert!(pattern.is_match(&format!("so {text} then")) && !pattern.is_match("a broken box"), "{text}");
        }
    }

    #[test]
    fn what_is_plainly_a_regex_is_one() {
        for (text, line) in [
            (r"tick \d+", "tick 12"),
            ("^ready$", "x\r\nready\r\n"),
            ("ready$", "ready\n"),
            ("PASS|FAIL", "FAIL"),
            ("link (up|down)", "link up"),
            ("temp=[0-9]+", "temp=21"),
            ("0x[0-9a-fA-F]", "0xb"),
            ("[01]+ bits", "0110 bits"),
            ("boot.*done", "boot is done"),
            ("(?i)ready", "READY"),
            ("[Rr]eady", "ready"),
            ("^[EW] ", "W low"),
            (r"\[PASS\]", "[PASS]"),
            (r"[PASS] \d+ of [INFO]", "[PASS] 3 of [INFO]"),
            ("[ACGT]+", "GATTACA"),
            (r"[CPU] temp [C]: \d", "[CPU] temp [C]: 4"),
            ("^port [ABC]", "port B"),
            ("w{3}", "www"),
            ("(?:colou?r [xo])", "color o"),
        ] {
            assert!(Pattern::new(text).unwrap().is_match(line), "{text}");
        }
        assert!(["", ".*", r"\d*"].iter().all(|text| Pattern::new(text).is_err()));
    }
}
