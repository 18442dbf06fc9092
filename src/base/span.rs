//! Addresses and ranges of the target's 32-bit address space.

use std::fmt;

use super::{ErrorKind, Failure};

/// An address or word as results write it.
pub fn hex(value: u32) -> String {
    format!("0x{value:08X}")
}

/// The little-endian value of up to four bytes.
pub fn word_of(bytes: &[u8]) -> u32 {
    bytes.iter().take(4).rev().fold(0, |word, byte| word << 8 | u32::from(*byte))
}

/// Reads `0x` hex, or decimal with no leading zero: `08000000` is more likely hex than meant.
pub fn parse_address(text: &str) -> Option<u32> {
    let text = text.trim().replace('_', "");
    let (digits, radix) = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None if text.len() > 1 && text.starts_with('0') => return None,
        None => (text.as_str(), 10),
    };
    let plain = digits.chars().all(|c| c.is_digit(radix));
    u32::from_str_radix(digits, radix).ok().filter(|_| plain)
}

/// Refuses digits that look like an STM32 address in hex with no `0x`. As decimal numbers they would be no address
/// of any STM32, or no number at all.
pub fn check_unambiguous(text: &str) -> Result<(), Failure> {
    let digits = text.trim().replace('_', "");
    if !super::pattern!("(?i)^([0-9][0-9a-f]{7}|[89][0-9a-f]{6}|e00[0-9a-f]{5})$").is_match(&digits) {
        return Ok(());
    }
    Err(Failure::new(ErrorKind::InvalidArgument, format!("{digits} has no 0x, so it is not clear that it is hex"))
        .next(format!("For the hex address, give \"0x{digits:0>8}\".")))
}

/// `len` bytes from `start`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    pub const fn new(start: u32, len: u32) -> Self {
        Self { start, len }
    }

    pub const fn word(address: u32) -> Self {
        Self::new(address, 4)
    }

    /// From `start` up to `end`, which is clipped to the address space.
    pub fn between(start: u32, end: u64) -> Self {
        let len = end.min(1 << 32).saturating_sub(start.into());
        Self::new(start, u32::try_from(len).unwrap_or(u32::MAX))
    }

    /// One past the last byte, which can be 2^32.
    pub fn end(self) -> u64 {
        u64::from(self.start) + u64::from(self.len)
    }

    pub fn last(self) -> u32 {
        self.start.saturating_add(self.len.saturating_sub(1))
    }

    pub fn contains(self, address: u32) -> bool {
        address >= self.start && u64::from(address) < self.end()
    }

    pub fn covers(self, other: Span) -> bool {
        other.start >= self.start && other.end() <= self.end()
    }

    pub fn intersection(self, other: Span) -> Option<Span> {
        let common = Span::between(self.start.max(other.start), self.end().min(other.end()));
        (common.len > 0).then_some(common)
    }

    pub fn overlaps(self, other: Span) -> bool {
        self.intersection(other).is_some()
    }

    /// Widened at both ends to multiples of `unit`.
    pub fn aligned(self, unit: u32) -> Span {
        let unit = unit.max(1);
        Span::between(self.start - self.start % unit, self.end().next_multiple_of(unit.into()))
    }

    /// Sorts spans and joins those that are at most `gap` bytes apart.
    pub fn merge(spans: impl IntoIterator<Item = Span>, gap: u32) -> Vec<Span> {
        let mut sorted: Vec<Span> = spans.into_iter().filter(|span| span.len > 0).collect();
        sorted.sort();
        let mut merged: Vec<Span> = Vec::new();
        for span in sorted {
            match merged.last_mut() {
                Some(last) if u64::from(span.start) <= last.end() + u64::from(gap) => {
                    *last = Span::between(last.start, last.end().max(span.end()));
                }
                _ => merged.push(span),
            }
        }
        merged
    }

    /// What is in `spans` and in none of `holes`, in order.
    pub fn subtract(spans: impl IntoIterator<Item = Span>, holes: &[Span]) -> Vec<Span> {
        let holes = Span::merge(holes.iter().copied(), 0);
        let mut left = Vec::new();
        for span in Span::merge(spans, 0) {
            let mut start = Some(span.start);
            let first = holes.partition_point(|hole| hole.end() <= span.start.into());
            for hole in holes[first..].iter().take_while(|hole| u64::from(hole.start) < span.end()) {
                left.extend(start.map(|start| Span::between(start, hole.start.into())));
                start = hole.end().try_into().ok();
            }
            left.extend(start.map(|start| Span::between(start, span.end())));
        }
        left.retain(|span| span.len > 0);
        left
    }

    /// What is in both, in order.
    pub fn common(spans: &[Span], others: &[Span]) -> Vec<Span> {
        Span::subtract(spans.iter().copied(), &Span::subtract(spans.iter().copied(), others))
    }

    /// For a message.
    pub fn list(spans: &[Span]) -> String {
        spans.iter().map(Span::to_string).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", hex(self.start), hex(self.last()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_hex_or_plain_decimal() {
        assert_eq!(parse_address(" 0X0800_0000 "), Some(0x0800_0000));
        assert_eq!(parse_address("1024"), Some(1024));
        assert_eq!(parse_address("0"), Some(0));
        for bad in ["08000000", "0x", "0x100000000", "-4", "+4", "0x+4", "ff", ""] {
            assert_eq!(parse_address(bad), None, "{bad}");
        }
    }

    #[test]
    fn spans_reach_the_top_of_the_address_space() {
        let top = Span::new(0xFFFF_FFFD, 3);
        assert_eq!(top.aligned(4), Span::word(0xFFFF_FFFC));
        assert!(top.contains(u32::MAX));
        assert_eq!(top.last(), u32::MAX);
    }

    #[test]
    fn holes_cut_spans_at_either_end_and_inside() {
        let (spans, holes) =
            ([Span::new(4, 12), Span::new(u32::MAX, 1)], [Span::new(0, 6), Span::new(8, 2), Span::new(15, 9)]);
        assert_eq!(Span::subtract(spans, &holes), [Span::new(6, 2), Span::new(10, 5), Span::new(u32::MAX, 1)]);
        assert_eq!(Span::common(&spans, &holes), [Span::new(4, 2), Span::new(8, 2), Span::new(15, 1)]);
        assert_eq!(Span::subtract(spans, &spans), []);
    }

    #[test]
    fn merging_bridges_only_small_gaps() {
        let spans = [Span::new(20, 4), Span::new(0, 4), Span::new(8, 4), Span::new(9, 1)];
        assert_eq!(Span::merge(spans, 4), [Span::new(0, 12), Span::new(20, 4)]);
    }
}
