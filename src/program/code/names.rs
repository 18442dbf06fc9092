//! A function's name as C, C++ or Rust writes it, in a form in which different spellings compare equal.

use crate::base::pattern;

#[derive(Debug, Clone, Default)]
pub(super) struct Name {
    /// Its scopes, then its own name.
    parts: Vec<Part>,
    parameters: Option<String>,
    /// Such as the `const` of a method.
    qualifiers: String,
}

#[derive(Debug, Clone)]
struct Part {
    name: String,
    template_arguments: Option<String>,
}

impl Name {
    /// `None` if `text` is no such name.
    pub fn parse(text: &str) -> Option<Self> {
        let token = pattern!(
            r"(?x)\boperator\b\s*(\(\s*\)|\[\s*\]|(new|delete)\b(\s*\[\s*\])?|->\*?|<=>|<<=?|>>=?|&&|\|\||\+\+|--|[-+*/%^&|~!=<>]=?|,)
            |::|->|~?[\w$]+|\S"
        );
        let tokens: Vec<&str> = token.find_iter(text).map(|found| found.as_str()).collect();
        let (mut name, mut rest) = (Self::default(), &tokens[..]);
        let (mut starts_part, mut has_result_type) = (true, false);
        while let Some(&first) = rest.first() {
            let len = match first {
                "(" | "<" | "{" | "[" => group_len(rest)?,
                // A conversion is named by a type.
                "operator" => rest.iter().position(|&token| token == "(").unwrap_or(rest.len()),
                _ => 1,
            };
            let (taken, inside) = (&rest[..len], rest.get(1..len - 1).unwrap_or_default());
            match first {
                "::" => name.parameters = None,
                // An ABI tag, the mark of a compiler's copy, and `(anonymous namespace)`.
                "[" => {}
                "(" if starts_part => {}
                "const" | "volatile" | "&" if name.parameters.is_some() => name.qualifiers.push_str(first),
                _ if name.parameters.is_some() => return None,
                "(" => {
                    name.parameters = Some(if inside == ["void"] { String::new() } else { canonical(inside) });
                    name.qualifiers.clear();
                }
                "<" if !starts_part => name.parts.last_mut()?.template_arguments = Some(canonical(inside)),
                "*" | "&" => has_result_type = true,
                _ if pattern!(r"^([<{]|~?[\w$])").is_match(first) => {
                    if !starts_part {
                        has_result_type = true;
                        name.parts.clear();
                    }
                    name.parts.push(Part { name: canonical(taken), template_arguments: None });
                }
                _ => return None,
            }
            (starts_part, rest) = (first == "::", &rest[len..]);
        }
        // Only a template's symbol has the type of its result.
        let is_template = name.parts.last()?.template_arguments.is_some();
        (!starts_part && (is_template || !has_result_type)).then_some(name)
    }

    /// What every spelling of it has in it, which is cheap to look for.
    pub fn stem(&self) -> &str {
        let own = self.parts.last().map_or("", |part| &part.name);
        own.split(|c: char| !c.is_alphanumeric() && c != '_').find(|word| !word.is_empty()).unwrap_or_default()
    }

    /// The name of all its overloads and instances.
    pub fn family(&self) -> Self {
        let parts = self.parts.iter().map(|part| Part { template_arguments: None, ..part.clone() });
        Self { parts: parts.collect(), ..Self::default() }
    }

    /// The `items` that it names by any of their `spellings`. What it leaves out may be anything: outer scopes,
    /// template arguments or parameters. So may a `const`, unless that tells two overloads apart.
    pub fn select<T>(&self, items: impl Iterator<Item = T>, spellings: impl Fn(&T) -> Vec<String>) -> Vec<T> {
        let fit = |item: T| {
            let names = spellings(&item).into_iter().filter_map(|text| Self::parse(&text));
            let own = names.filter(|own| self.covers(own)).max_by_key(|own| own.qualifiers.len())?;
            Some((self.parameters.is_none() || own.qualifiers == self.qualifiers, item))
        };
        let found: Vec<(bool, T)> = items.filter_map(fit).collect();
        let takes_any = self.qualifiers.is_empty() && !found.iter().any(|(is_exact, _)| *is_exact);
        found.into_iter().filter(|(is_exact, _)| *is_exact || takes_any).map(|(_, item)| item).collect()
    }

    fn covers(&self, own: &Self) -> bool {
        let allows = |given: &Option<String>, own: &Option<String>| given.is_none() || given == own;
        let mut pairs = self.parts.iter().rev().zip(own.parts.iter().rev());
        self.parts.len() <= own.parts.len()
            && pairs.all(|(a, b)| a.name == b.name && allows(&a.template_arguments, &b.template_arguments))
            && allows(&self.parameters, &own.parameters)
    }
}

/// How many of `tokens` it takes to close the bracket that they start with.
fn group_len(tokens: &[&str]) -> Option<usize> {
    let mut depth = 0;
    let is_closed = |token: &&str| {
        depth +=
            i32::from(matches!(*token, "(" | "<" | "{" | "[")) - i32::from(matches!(*token, ")" | ">" | "}" | "]"));
        depth == 0
    };
    tokens.iter().position(is_closed).map(|last| last + 1)
}

/// GCC writes `Ring<const short int*, 4>` where the symbol has `Ring<short const*, (unsigned char)4>`.
fn canonical(tokens: &[&str]) -> String {
    let (mut words, mut waiting, mut outer) = (Vec::new(), Vec::new(), Vec::new());
    for &token in tokens.iter().chain(&[","]) {
        match token {
            "const" | "volatile" => waiting.push(token.to_owned()),
            "struct" | "class" | "union" | "enum" => {}
            _ => {
                if matches!(token, "*" | "&" | "," | ")" | ">") {
                    waiting.sort_unstable();
                    words.append(&mut waiting);
                }
                match token {
                    "<" => outer.push(std::mem::take(&mut waiting)),
                    ">" => waiting = outer.pop().unwrap_or_default(),
                    _ => {}
                }
                words.push(token.split_whitespace().collect::<String>().replacen("operator", "operator ", 1));
            }
        }
    }
    let text = words.join(" ");
    let text = pattern!(r"(?:\( [^()]* \) )?(- )?\b([0-9]+)[uUlL]*\b").replace_all(&text, "$1$2");
    let integer = |found: &regex::Captures<'_>| {
        let is_needed = |word: &&str| *word != "int" && (*word != "signed" || found[0].contains("char"));
        let mut words: Vec<&str> = found[0].split_whitespace().filter(is_needed).collect();
        words.sort_unstable();
        format!("int {} ", words.join(" "))
    };
    pattern!(r"(?:\b(?:unsigned|signed|short|long|int|char) )+").replace_all(&text, integer).into_owned()
}

/// The file before a function's name, as in `main.c:loop` or `'main.c'::loop`, and that name.
pub(super) fn split_file(location: &str) -> (Option<&str>, &str) {
    match pattern!(r#"^(.+?\.[A-Za-z+]{1,4}['"]?)::?([^:].*)$"#).captures(location).map(|found| found.extract()) {
        Some((_, [file, name])) => (Some(unquoted(file)), unquoted(name)),
        None => (None, unquoted(location)),
    }
}

/// GDB needs quotes around some names, so people write them.
pub(super) fn unquoted(text: &str) -> &str {
    let text = text.trim();
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}
