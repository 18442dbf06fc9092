//! Reading all that can be read of some flash. A read fails whole if one word of it does.

use tokio::time::Instant;

use super::Region;
use crate::base::{ErrorKind, Failure, Span};
use crate::effects;
use crate::program::image::Sparse;
use crate::session::{Board, ReadBack, flash_io};

const READ_TRIES: usize = 3;
/// Every flash size is a multiple of this.
const SIZE_STEP: u32 = 2 << 10;
/// Inside an unreadable range, a word is tried at least this often.
const LONGEST_STRIDE: u32 = 16 << 10;
/// Each costs some fifteen batches. After so many, the rest of the block counts as unreadable.
const MOST_HOLES: usize = 64;

#[derive(Debug, Clone, Default)]
pub struct Contents {
    pub bytes: Sparse,
    pub unreadable: Vec<Span>,
    /// The same bytes as evidence, if no read failed and the core stayed halted for each.
    pub sound: Option<ReadBack>,
}

/// `blocks` are what a change to `spans` can touch. One batch a block, unless part of it is unreadable.
pub async fn read(target: &mut Board, region: &Region, blocks: &[Span], spans: &[Span]) -> Result<Contents, Failure> {
    let mut search = Search { target, region, reads: Vec::new(), refusal: None };
    let mut unreadable = Vec::new();
    for &block in blocks {
        let mut holes = search.holes_in(block).await?;
        // Where the size is not known, this is how the end of flash shows.
        let end =
            holes.pop_if(|hole| region.size.is_none() && hole.end() == block.end() && hole.start % SIZE_STEP == 0);
        if let Some(refusal) = search.refusal.take()
            && end.is_some_and(|end| spans.iter().any(|span| span.overlaps(end)))
        {
            return Err(refusal);
        }
        unreadable.extend(holes);
    }
    let read = search.reads.into_iter().reduce(|all, next| all.then(&next));
    let bytes = read.as_ref().map(|read| read.bytes.clone()).unwrap_or_default();
    let tried: Vec<Span> = bytes.spans().chain(unreadable.iter().copied()).collect();
    match Span::subtract(spans.iter().copied(), &tried).first() {
        Some(span) => Err(Failure::new(ErrorKind::BackupFailed, format!("{span} was not read"))),
        None => {
            Ok(Contents { sound: read.filter(|read| unreadable.is_empty() && !read.left_its_halt), bytes, unreadable })
        }
    }
}

struct Search<'a> {
    target: &'a mut Board,
    region: &'a Region,
    reads: Vec<ReadBack>,
    /// Of the last read that failed.
    refusal: Option<Failure>,
}

impl Search<'_> {
    async fn holes_in(&mut self, block: Span) -> Result<Vec<Span>, Failure> {
        let (mut rest, mut holes) = (block, Vec::new());
        while rest.len > 0 && !self.keep(rest).await? {
            if holes.len() == MOST_HOLES {
                holes.push(rest);
                break;
            }
            let suspect = Span::between(self.readable_up_to(rest).await?, block.end());
            let hole = Span::new(suspect.start, self.unreadable_len(suspect).await?);
            holes.push(hole);
            // A failure that does not repeat leaves an empty hole.
            rest = Span::new(hole.start.wrapping_add(hole.len), suspect.len - hole.len);
        }
        Ok(Span::merge(holes, 0))
    }

    /// Keeps the start of `span`, which failed as a whole, and returns the first write unit that may be to blame.
    async fn readable_up_to(&mut self, mut span: Span) -> Result<u32, Failure> {
        let unit = self.region.write_unit();
        while span.len >= 2 * unit {
            let half = Span::new(span.start, span.len / unit / 2 * unit);
            span = if self.keep(half).await? { Span::new(half.start + half.len, span.len - half.len) } else { half };
        }
        Ok(span.start)
    }

    /// How much of the start of `span` is unreadable, going by single units at growing strides.
    async fn unreadable_len(&mut self, span: Span) -> Result<u32, Failure> {
        let unit = self.region.write_unit();
        let (mut bad, mut tried) = (0, 0);
        while self.try_read(Span::new(span.start + tried, unit)).await?.is_none() {
            bad = tried + unit;
            if bad >= span.len {
                return Ok(span.len);
            }
            let stride = (tried / 2).clamp(unit, LONGEST_STRIDE).next_multiple_of(unit);
            tried = (tried + stride).min(span.len - unit);
        }
        while bad < tried {
            let middle = bad + (tried - bad) / unit / 2 * unit;
            match self.try_read(Span::new(span.start + middle, unit)).await? {
                Some(_) => tried = middle,
                None => bad = middle + unit,
            }
        }
        Ok(bad)
    }

    async fn keep(&mut self, span: Span) -> Result<bool, Failure> {
        let read = self.try_read(span).await?;
        Ok(read.map(|read| self.reads.push(read)).is_some())
    }

    async fn try_read(&mut self, span: Span) -> Result<Option<ReadBack>, Failure> {
        let started = Instant::now();
        let outcome = read_awake(self.target, self.region, span).await;
        // The search has its own bound, and must not use up the time of the write.
        if self.refusal.is_some() {
            self.target.call().allow(started.elapsed());
        }
        match outcome {
            Err(failure) if failure.kind == ErrorKind::ReadFailed => {
                self.refusal = Some(failure);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

/// A program that runs may sleep, and flash can then read as zeros. Such a read counts only if the next agrees.
async fn read_awake(target: &mut Board, region: &Region, span: Span) -> Result<ReadBack, Failure> {
    let mut earlier = None;
    for _ in 0..READ_TRIES {
        let read = flash_io::read(target, region.write_access(), vec![effects::clear(span)?]).await?;
        let is_all_zeros = || read.bytes.runs().iter().all(|run| run.bytes.iter().all(|&byte| byte == 0));
        if !read.left_its_halt || (!read.asleep && !is_all_zeros() && earlier.as_ref() == Some(&read.bytes)) {
            return Ok(read);
        }
        earlier = Some(read.bytes);
    }
    Err(Failure::new(ErrorKind::BackupFailed, format!("the core did not stay halted while {span} was read"))
        .next("Look for a watchdog that the option bytes start, or for something else that pulls NRST."))
}
