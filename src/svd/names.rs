//! The many ways in which ST's files spell one name.

use super::index::Instance;

/// `name`, and what follows each of its underscores: a prefix can be any word, or several.
pub fn tails(name: &str) -> impl Iterator<Item = &str> {
    std::iter::once(name).chain(name.match_indices('_').map(|(at, _)| &name[at + 1..]))
}

pub fn without_secure_prefix(name: &str) -> &str {
    name.strip_prefix("SEC_").unwrap_or(name)
}

/// The prefix of a register's name, if it only repeats the block, as in `USART_RDR`, `SPI1_DR` or `SPIx_DR`.
pub fn block_prefix<'a>(instance: &Instance, register: &'a str) -> Option<&'a str> {
    let (prefix, _) = register.split_once('_').filter(|(_, rest)| !rest.is_empty())?;
    let own = without_secure_prefix(&instance.name);
    let owners = [own.strip_suffix("_S").unwrap_or(own), instance.block()];
    owners.iter().any(|owner| unnumbered(owner).eq_ignore_ascii_case(unnumbered(prefix))).then_some(prefix)
}

pub fn unnumbered(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == 'x')
}

/// Whether `name` fits one of the blank-separated `patterns`, in any case.
/// In a pattern, `*` is any text and `#` is any digits; both may be empty.
pub fn fits_any(patterns: &str, name: &str) -> bool {
    patterns.split(' ').any(|pattern| fits(pattern.as_bytes(), name.as_bytes()))
}

fn fits(pattern: &[u8], name: &[u8]) -> bool {
    match pattern {
        [] => name.is_empty(),
        [wildcard @ (b'*' | b'#'), rest @ ..] => {
            let most = name.iter().take_while(|byte| *wildcard == b'*' || byte.is_ascii_digit()).count();
            (0..=most).any(|taken| fits(rest, &name[taken..]))
        }
        [letter, rest @ ..] => {
            matches!(name, [first, more @ ..] if first.eq_ignore_ascii_case(letter) && fits(rest, more))
        }
    }
}
