//! What Intel HEX and S-record files share: one record to a line, among what toolchains and editors add.

use super::Run;
use crate::base::{files, pattern};

/// Text in another encoding is converted, which takes several times its size.
const CONVERSION_LIMIT: usize = 32 << 20;
/// Records that do not continue the one before.
const RUN_LIMIT: usize = 1 << 18;
/// A licence may come before the first record.
const OPENING_LIMIT: usize = 64 << 10;
pub(super) const JOINED: &str = "there is more after the end-of-file record, as when two files are joined";

/// The contents of such a file.
#[derive(Default)]
pub struct HexFile {
    pub runs: Vec<Run>,
    /// The value of Intel's start linear address record.
    pub start: Option<u32>,
}

impl HexFile {
    pub(super) fn add(&mut self, address: u32, bytes: Vec<u8>) -> Result<(), String> {
        match self.runs.last_mut() {
            Some(last) if last.span().end() == u64::from(address) => last.bytes.extend(bytes),
            _ => self.runs.push(Run { address, bytes }),
        }
        match self.runs.len() > RUN_LIMIT {
            true => Err(format!("the data is in more than {RUN_LIMIT} separate pieces")),
            false => Ok(()),
        }
    }
}

/// `None` unless `data` begins as text with records in it.
pub(super) fn parse_saved(data: &[u8]) -> Option<Result<HexFile, String>> {
    let opening = files::decode_text(&data[..data.len().min(OPENING_LIMIT)]);
    let is_text = |line: &str| !line.contains(|c: char| c.is_ascii_control() && c != '\t');
    let (_, first) = lines(&opening).find(|(_, line)| is_record(line) || !is_text(line))?;
    let parse = match first {
        _ if pattern!("^:[0-9A-Fa-f]{8}").is_match(first) => super::hex::parse,
        _ if pattern!("^[Ss][0-9][0-9A-Fa-f]{8}").is_match(first) => super::srec::parse,
        _ => return None,
    };
    if data.len() > CONVERSION_LIMIT && !data.is_ascii() {
        return Some(Err(format!("it is not plain text, as one of more than {} MiB must be", CONVERSION_LIMIT >> 20)));
    }
    Some(parse(&files::decode_text(data)))
}

/// Gives `take` each record. Words that are not marked as a comment may come before and after the records, but between
/// them they could be what is left of one.
pub(super) fn for_each(text: &str, mut take: impl FnMut(&str) -> Result<(), String>) -> Result<(), String> {
    let mut words = None;
    for (number, line) in lines(text).skip_while(|(_, line)| !is_record(line)) {
        match (is_record(line), words) {
            (false, _) => words = words.or(Some(number)),
            (true, Some(number)) => {
                return Err(format!("line {number}: not a valid record, nor a comment after ; or #"));
            }
            (true, None) => take(line).map_err(|problem| format!("line {number}: {problem}"))?,
        }
    }
    Ok(())
}

/// Those that have more than a comment and padding, by their numbers. Old DOS tools end a file with Ctrl-Z.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r')).map(|line| {
        let comment = memchr::memchr3(b';', b'#', b'/', line.as_bytes());
        let comment = comment.filter(|&at| !line[at..].starts_with('/') || line[at..].starts_with("//"));
        line[..comment.unwrap_or(line.len())].trim_matches(|c: char| c.is_whitespace() || "\0\x1A\u{FEFF}".contains(c))
    });
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

/// A damaged one counts, so that it is refused and not passed over.
fn is_record(line: &str) -> bool {
    line.starts_with(':') || pattern!(r"^[Ss][0-9][0-9A-Fa-f]{4}|^\S*[0-9A-Fa-f]{10}\S*$").is_match(line)
}
