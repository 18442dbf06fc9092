//! Bytes at scattered addresses.

use crate::base::Span;

/// Consecutive bytes.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Run {
    pub address: u32,
    pub bytes: Vec<u8>,
}

impl Run {
    pub fn span(&self) -> Span {
        Span::between(self.address, u64::from(self.address) + self.bytes.len() as u64)
    }

    pub fn slice(&self, span: Span) -> Option<&[u8]> {
        let offset = span.start.checked_sub(self.address)? as usize;
        self.bytes.get(offset..offset.checked_add(span.len as usize)?)
    }
}

/// Why pieces do not make up one memory image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clash {
    /// Two pieces give this address different values.
    Conflict(u32),
    /// The piece at this address runs past 4 GiB.
    Overflow(u32),
}

/// Sorted runs that neither touch nor overlap. A gap costs nothing, however wide.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sparse(Vec<Run>);

impl Sparse {
    pub fn from_runs(pieces: impl IntoIterator<Item = Run>) -> Result<Self, Clash> {
        let mut pieces: Vec<Run> = pieces.into_iter().filter(|run| !run.bytes.is_empty()).collect();
        pieces.sort_by_key(|run| run.address);
        let mut runs: Vec<Run> = Vec::new();
        for piece in pieces {
            if piece.span().len as usize != piece.bytes.len() {
                return Err(Clash::Overflow(piece.address));
            }
            match runs.last_mut() {
                Some(last) if u64::from(piece.address) <= last.span().end() => {
                    let shared = &last.bytes[(piece.address - last.address) as usize..];
                    if let Some(at) = shared.iter().zip(&piece.bytes).position(|(a, b)| a != b) {
                        return Err(Clash::Conflict(piece.address + at as u32));
                    }
                    let fresh = piece.bytes.get(shared.len()..).unwrap_or_default();
                    last.bytes.extend_from_slice(fresh);
                }
                _ => runs.push(piece),
            }
        }
        Ok(Self(runs))
    }

    /// Every byte of `spans` set to `value`.
    pub fn filled(spans: impl IntoIterator<Item = Span>, value: u8) -> Self {
        let fill = |span: Span| Run { address: span.start, bytes: vec![value; span.len as usize] };
        Self(Span::merge(spans, 0).into_iter().map(fill).collect())
    }

    pub fn runs(&self) -> &[Run] {
        &self.0
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> + '_ {
        self.0.iter().map(Run::span)
    }

    /// The number of bytes held.
    pub fn len(&self) -> usize {
        self.0.iter().map(|run| run.bytes.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes of `span`, if all are held.
    pub fn get(&self, span: Span) -> Option<&[u8]> {
        self.overlapping(span).next()?.slice(span)
    }

    pub fn byte(&self, address: u32) -> Option<u8> {
        self.get(Span::new(address, 1))?.first().copied()
    }

    pub fn word(&self, address: u32) -> Option<u32> {
        Some(u32::from_le_bytes(*self.get(Span::word(address))?.first_chunk()?))
    }

    /// Each byte with its address, in order.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u8)> + '_ {
        self.0.iter().flat_map(|run| (run.address..=u32::MAX).zip(run.bytes.iter().copied()))
    }

    /// Only the bytes inside `spans`.
    pub fn within(&self, spans: impl IntoIterator<Item = Span>) -> Self {
        let mut runs = Vec::new();
        for span in Span::merge(spans, 0) {
            runs.extend(self.overlapping(span).filter_map(|run| {
                let common = run.span().intersection(span)?;
                Some(Run { address: common.start, bytes: run.slice(common)?.to_vec() })
            }));
        }
        Self(runs)
    }

    /// Only the bytes outside `spans`.
    pub fn without(&self, spans: &[Span]) -> Self {
        self.within(Span::subtract(self.spans(), spans))
    }

    /// The addresses of both, with the values of `top` wherever it has one.
    pub fn joined(&self, top: &Sparse) -> Self {
        Self::filled(self.spans().chain(top.spans()), 0).overlaid(self).overlaid(top)
    }

    /// The aligned units of `unit` bytes in which `other` has another value. A byte that it lacks does not differ.
    pub fn differing_units(&self, other: &Sparse, unit: u32) -> Vec<Span> {
        let theirs = other.within(self.spans());
        let ours = self.within(theirs.spans());
        let unequal = ours.0.iter().zip(&theirs.0).filter(|(ours, theirs)| ours != theirs);
        let differing = unequal.flat_map(|(ours, theirs)| {
            let pairs = (ours.address..=u32::MAX).zip(ours.bytes.iter().zip(&theirs.bytes));
            pairs.filter(|(_, (ours, theirs))| ours != theirs).map(|(address, _)| address)
        });
        units_of(differing, unit)
    }

    /// These addresses, with the values of `top` wherever it has one.
    #[must_use]
    pub fn overlaid(mut self, top: &Sparse) -> Self {
        for run in &mut self.0 {
            for piece in top.within([run.span()]).0 {
                let offset = (piece.address - run.address) as usize;
                run.bytes[offset..offset + piece.bytes.len()].copy_from_slice(&piece.bytes);
            }
        }
        self
    }

    /// The aligned units of `unit` bytes that hold anything but `blank`.
    pub fn used_units(&self, blank: u8, unit: u32) -> Vec<Span> {
        // Most of flash is blank, and is passed over a row at a time.
        const ROW: usize = 256;
        let blank_row = [blank; ROW];
        let rows = self.0.iter().flat_map(|run| (run.address..=u32::MAX).step_by(ROW).zip(run.bytes.chunks(ROW)));
        let bytes = rows.filter(|&(_, row)| *row != blank_row).flat_map(|(start, row)| (start..=u32::MAX).zip(row));
        units_of(bytes.filter(|&(_, &byte)| byte != blank).map(|(address, _)| address), unit)
    }

    fn overlapping(&self, span: Span) -> impl Iterator<Item = &Run> {
        let first = self.0.partition_point(|run| run.span().end() <= span.start.into());
        self.0[first..].iter().take_while(move |run| u64::from(run.address) < span.end())
    }
}

/// The aligned units that hold `addresses`, which are in order.
fn units_of(addresses: impl Iterator<Item = u32>, unit: u32) -> Vec<Span> {
    let mut units: Vec<Span> = Vec::new();
    for address in addresses {
        match units.last_mut() {
            Some(last) if last.contains(address) => {}
            Some(last) if u64::from(address) < last.end() + u64::from(unit) => last.len = last.len.saturating_add(unit),
            _ => units.push(Span::new(address, 1).aligned(unit)),
        }
    }
    units
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(address: u32, bytes: &[u8]) -> Run {
        Run { address, bytes: bytes.to_vec() }
    }

    #[test]
    fn pieces_join_unless_they_disagree() {
        let joined = Sparse::from_runs([run(2, &[3, 4]), run(0, &[1, 2, 3]), run(1, &[2]), run(9, &[9])]).unwrap();
        assert_eq!(joined.runs(), [run(0, &[1, 2, 3, 4]), run(9, &[9])]);
        assert_eq!(Sparse::from_runs([run(0, &[1, 2]), run(1, &[7])]), Err(Clash::Conflict(1)));
        assert_eq!(Sparse::from_runs([run(u32::MAX, &[1, 2])]), Err(Clash::Overflow(u32::MAX)));
    }

    #[test]
    fn only_units_with_content_count_as_used() {
        let page =
            Sparse::filled([Span::new(0, 32)], 0xFF).overlaid(&Sparse::filled([Span::new(9, 1), Span::new(31, 9)], 0));
        assert_eq!(page.len(), 32);
        assert_eq!(page.used_units(0xFF, 8), [Span::new(8, 8), Span::new(24, 8)]);
    }
}
