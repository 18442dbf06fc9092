//! What OpenOCD answers, and what it logs as it opens a probe. Text that is not understood is never a value.

use crate::base::{Span, parse_address, pattern};
use crate::engine::Connection;

/// The results of a request's steps, as far as they succeeded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Answers {
    pub results: Vec<String>,
    /// What the first step without a result said.
    pub refusal: Option<String>,
}

impl Answers {
    pub fn parse(text: &str, steps: usize) -> Self {
        // A config file may have printed lines of its own before the first.
        let lines = text.lines().skip_while(|line| !line.starts_with("ok ") && !line.starts_with("failed "));
        let mut answers = Self::default();
        for line in lines.take(steps) {
            match line.strip_prefix("ok ") {
                Some(result) => answers.results.push(result.to_owned()),
                None => {
                    answers.refusal = Some(line.strip_prefix("failed ").unwrap_or(line).trim().to_owned());
                    return answers;
                }
            }
        }
        answers.refusal = (answers.results.len() < steps).then(|| "its answer was cut short".to_owned());
        answers
    }

    /// The result of the step at `index`, if it is one number.
    pub fn number(&self, index: usize) -> Option<u32> {
        parse_address(self.results.get(index)?)
    }
}

/// The bytes of a read of `span`, if `result` has exactly its words.
pub fn bytes_of(result: &str, span: Span) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(result.len().min(span.len as usize));
    for word in result.split_ascii_whitespace() {
        let digits = word.strip_prefix("0x").filter(|digits| !digits.starts_with('+'))?;
        bytes.extend(u32::from_str_radix(digits, 16).ok()?.to_le_bytes());
    }
    (bytes.len() == span.len as usize).then_some(bytes)
}

/// A sector as one of OpenOCD's flash drivers has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sector {
    pub bank: u32,
    pub bank_base: u32,
    /// Within its bank.
    pub number: u32,
    pub span: Span,
}

/// From `flash info`, in order. A driver that has one bank describes it again when asked for a second.
pub fn sectors(info: &str) -> Vec<Sector> {
    let entries = pattern!(r"#(\d+) : \w+ at (0x[0-9a-f]+),|# *(\d+): (0x[0-9a-f]+) \((0x[0-9a-f]+) ");
    let (mut bank, mut sectors) = (None, Vec::<Sector>::new());
    for entry in entries.captures_iter(info) {
        let number = |group| parse_address(entry.get(group)?.as_str());
        if entry.get(1).is_some() {
            bank = number(1).zip(number(2));
            continue;
        }
        let sector = || {
            let (bank, bank_base) = bank?;
            let (start, len) = (bank_base.checked_add(number(4)?)?, number(5).filter(|&len| len > 0)?);
            start.checked_add(len)?;
            Some(Sector { bank, bank_base, number: number(3)?, span: Span::new(start, len) })
        };
        let follows = |next: &Sector| sectors.last().is_none_or(|last| last.span.last() < next.span.start);
        sectors.extend(sector().filter(follows));
    }
    sectors
}

/// Its name and version, which open its log.
pub(super) fn version_in(log: &str) -> Option<&str> {
    Some(pattern!(r"Open On-Chip Debugger \S{1,60}").find(log)?.as_str())
}

/// What the probe said of itself and of the target's supply.
pub fn probe_in(log: &str) -> Connection {
    let firmware =
        pattern!(r"(?m)^Info : (?:STLINK (V\d\w+)|(J-Link [^\r\n]*?) compiled|CMSIS-DAP: FW Version = (\S+))");
    let voltage = pattern!(r"(?m)^Info : (?:Target voltage: |VTarget = )(\d{1,3}\.\d+)");
    Connection {
        probe_firmware: firmware
            .captures(log)
            .and_then(|found| Some(found.iter().skip(1).flatten().next()?.as_str().into())),
        voltage: voltage
            .captures(log)
            .and_then(|found| found[1].parse().ok())
            .map(|volts: f64| (volts * 100.0).round() / 100.0),
        ..Connection::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_lacks_a_line_or_a_word_is_no_result() {
        let answers = Answers::parse("hello from a config file\nok 0x1 0x2\n", 2);
        assert_eq!((answers.results.len(), answers.refusal.is_some()), (1, true));
        assert_eq!(bytes_of(&answers.results[0], Span::new(0, 8)), Some(vec![1, 0, 0, 0, 2, 0, 0, 0]));
        assert_eq!(bytes_of(&answers.results[0], Span::new(0, 12)), None);
        assert_eq!(bytes_of("0x1 Error", Span::new(0, 8)), None);
        assert_eq!(bytes_of("0x+1", Span::word(0)), None);
        assert_eq!(Answers::parse("ok \nfailed -4\n", 3).refusal.as_deref(), Some("-4"));
    }

    #[test]
    fn a_bank_that_is_described_twice_counts_once() {
        let bank = |number| {
            format!(
                "#{number} : stm32f1x at 0x08000000, size 0x00000800, buswidth 0, chipwidth 0 \
                 \t#  0: 0x00000000 (0x400 1kB) \t#  1: 0x00000400 (0x400 1kB) "
            )
        };
        let found = sectors(&(bank(3) + &bank(4)));
        let expected = [(3, 0, Span::new(0x0800_0000, 0x400)), (3, 1, Span::new(0x0800_0400, 0x400))];
        assert_eq!(found.iter().map(|it| (it.bank, it.number, it.span)).collect::<Vec<_>>(), expected);
    }
}
