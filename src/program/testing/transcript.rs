//! All that a program prints, read for tests as it comes. It keeps counts, not text.

use super::lines::Lines;
use super::suite::Suite;
use super::{Case, Event, Framework, Parser, Tally, cpputest, defmt_test, googletest, marks_in, unity, ztest};
use crate::base::strip_ansi;

/// Enough for a panic's message.
const LAST_WORDS: usize = 2 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Uart,
    Rtt,
    Semihosting,
}

struct Reader {
    lines: Lines,
    /// The first to claim a line has it. Unity's fixture prints names as CppUTest does, and says so first.
    parsers: [(Framework, Box<dyn Parser>); 5],
}

pub struct Transcript {
    readers: [Reader; 3],
    suites: Suites,
}

#[derive(Default)]
struct Suites {
    linked: Option<Framework>,
    /// A program that prints to two channels has each test twice. The first suite of a framework to name one counts.
    all: Vec<(Framework, Channel, Suite)>,
    cases: Vec<Case>,
    progress: u64,
    last_words: String,
}

impl Default for Reader {
    fn default() -> Self {
        let parsers: [(Framework, Box<dyn Parser>); 5] = [
            (Framework::Unity, Box::<unity::Unity>::default()),
            (Framework::GoogleTest, Box::<googletest::GoogleTest>::default()),
            (Framework::Ztest, Box::<ztest::Ztest>::default()),
            (Framework::DefmtTest, Box::<defmt_test::DefmtTest>::default()),
            (Framework::CppUTest, Box::<cpputest::CppUTest>::default()),
        ];
        Self { lines: Lines::default(), parsers }
    }
}

impl Transcript {
    pub fn new(linked: Option<Framework>) -> Self {
        Self { readers: Default::default(), suites: Suites { linked, ..Suites::default() } }
    }

    pub fn push(&mut self, channel: Channel, text: &str) {
        let (Reader { lines, parsers }, suites) = (&mut self.readers[channel as usize], &mut self.suites);
        // There the host does the counting, and a test's text must not be taken for a result.
        let is_hosted = suites.linked == Some(Framework::EmbeddedTest);
        lines.push(text, |line| {
            let line = if memchr::memchr(0x1B, line.as_bytes()).is_some() { strip_ansi(line) } else { line.into() };
            let (line, mut events) = (line.trim_matches('\0').trim_end(), Vec::new());
            suites.remember(line);
            for (framework, parser) in parsers.iter_mut().filter(|_| !is_hosted) {
                let is_claimed = parser.read(line, &mut events);
                events.drain(..).for_each(|event| suites.take_in(*framework, channel, event));
                if is_claimed {
                    break;
                }
            }
        });
        // A row of dots has no line end until the last.
        if !text.is_empty()
            && matches!(marks_in(&lines.partial), (marks, "") if !marks.is_empty())
            && suites.prints_marks()
        {
            suites.progress += 1;
        }
    }

    /// Takes in what has no line end, as no more is coming.
    pub fn finish(&mut self) {
        for channel in [Channel::Uart, Channel::Rtt, Channel::Semihosting] {
            if !self.readers[channel as usize].lines.partial.is_empty() {
                self.push(channel, "\n");
            }
            for (framework, parser) in &mut self.readers[channel as usize].parsers {
                let mut events = Vec::new();
                parser.finish(&mut events);
                events.into_iter().for_each(|event| self.suites.take_in(*framework, channel, event));
            }
        }
    }

    /// Adds what we saw ourselves: a test that never ended, or one that we ran.
    pub fn record(&mut self, event: Event) {
        let lead = self.suites.leading().next().map(|&(framework, channel, _)| (framework, channel));
        let (framework, channel) =
            lead.unwrap_or((self.suites.linked.unwrap_or(Framework::Unity), Channel::Semihosting));
        self.suites.take_in(framework, channel, event);
    }

    /// The named tests that have ended since this was last asked.
    pub fn take_cases(&mut self) -> Vec<Case> {
        std::mem::take(&mut self.suites.cases)
    }

    /// It grows whenever a test begins or ends.
    pub fn progress(&self) -> u64 {
        self.suites.progress
    }

    /// The end of what was printed since then.
    pub fn last_words(&self) -> &str {
        &self.suites.last_words
    }

    pub fn tally(&self) -> Tally {
        let mut whole = Tally { framework: self.suites.linked, ..Tally::default() };
        for (index, (framework, _, suite)) in self.suites.leading().enumerate() {
            let own = suite.tally();
            whole = Tally {
                framework: if index == 0 { Some(*framework) } else { whole.framework },
                counts: whole.counts + own.counts,
                not_run: whole.not_run + own.not_run,
                has_ended: own.has_ended && (index == 0 || whole.has_ended),
                disagreement: whole.disagreement.or(own.disagreement),
                running: whole.running.or(own.running),
                last_named: own.last_named.or(whole.last_named),
                ..whole
            };
        }
        // Bad news counts on any channel.
        for own in self.suites.all.iter().map(|(_, _, suite)| suite.tally()) {
            whole.is_called_bad |= own.is_called_bad;
            whole.has_restarted |= own.has_restarted;
            whole.repeats_first_test |= own.repeats_first_test;
            whole.first_failure = whole.first_failure.or(own.first_failure);
        }
        whole
    }
}

impl Suites {
    fn take_in(&mut self, framework: Framework, channel: Channel, event: Event) {
        let known = self.all.iter().position(|&(own, on, _)| (own, on) == (framework, channel));
        let mut index = known.unwrap_or_else(|| {
            self.all.push((framework, channel, Suite::default()));
            self.all.len() - 1
        });
        let was_certain = self.all[index].2.is_certain;
        self.all[index].2.take_in(&event);
        if self.all[index].2.is_certain && !was_certain {
            let behind_the_certain = self.all.iter().take_while(|(_, _, suite)| suite.is_certain).count().min(index);
            self.all[behind_the_certain..=index].rotate_right(1);
            index = behind_the_certain;
        }
        let suite = &self.all[index].2;
        let is_mark = matches!(&event, Event::Ended(case) if case.name.is_empty());
        if !suite.is_certain && self.linked != Some(framework) || is_mark && suite.has_ended() {
            return;
        }
        self.progress += 1;
        if !is_mark {
            self.last_words.clear();
        }
        let is_lead = self.all.iter().position(|(own, ..)| *own == framework) == Some(index);
        if let (Event::Ended(case), true) = (event, is_lead && !is_mark && !suite.has_restarted()) {
            self.cases.push(case);
        }
    }

    /// One for each framework that was seen.
    fn leading(&self) -> impl Iterator<Item = &(Framework, Channel, Suite)> {
        let has_certain = self.all.iter().any(|(_, _, suite)| suite.is_certain);
        self.all.iter().enumerate().filter_map(move |(index, entry @ (framework, _, suite))| {
            let is_first = !self.all[..index].iter().any(|(own, ..)| own == framework);
            (is_first && (suite.is_certain || !has_certain && self.linked == Some(*framework))).then_some(entry)
        })
    }

    fn prints_marks(&self) -> bool {
        match self.leading().next() {
            Some((Framework::CppUTest, _, suite)) => !suite.has_ended(),
            Some((Framework::Unity, _, suite)) => suite.has_begun && !suite.has_ended(),
            Some(_) => false,
            None => self.linked == Some(Framework::CppUTest),
        }
    }

    fn remember(&mut self, line: &str) {
        self.last_words.extend([line, "\n"]);
        let excess = self.last_words.len().saturating_sub(LAST_WORDS);
        self.last_words.drain(..self.last_words.ceil_char_boundary(excess));
    }
}
