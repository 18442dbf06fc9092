//! Reading a whole peripheral without touching what should be left alone.

use super::registry::{ClearedRead, Consent, Effect, Registry};
use crate::base::{Failure, Span};
use crate::svd::{Peripheral, Register};

/// Why a register is not part of a read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LeftOut {
    /// Its own effect, or that of a register in the same word.
    Effect(Effect),
    WriteOnly,
    /// The candidate files describe it differently.
    Disputed,
}

#[derive(Debug)]
pub struct PeripheralRead<'a> {
    /// As few as cover `registers` and no other word, as a read between registers can be a bus error.
    pub reads: Vec<ClearedRead>,
    pub registers: Vec<&'a Register>,
    pub left_out: Vec<(&'a str, LeftOut)>,
}

impl Registry<'_> {
    /// With consent, the registers with effects are read too, and `reads` carry those effects.
    pub fn plan<'p>(&self, peripheral: &'p Peripheral, consent: Consent) -> Result<PeripheralRead<'p>, Failure> {
        let (mut registers, mut left_out) = (Vec::new(), Vec::new());
        for register in &peripheral.registers {
            let effect = self.clear(register.span(), Consent::Given)?.effects().first().cloned();
            match effect.filter(|_| consent == Consent::Withheld) {
                _ if register.write_only => left_out.push((register.name.as_str(), LeftOut::WriteOnly)),
                Some(effect) => left_out.push((register.name.as_str(), LeftOut::Effect(effect))),
                None => registers.push(register),
            }
        }
        left_out.extend(peripheral.disputed.iter().map(|name| (name.as_str(), LeftOut::Disputed)));
        let spans = Span::merge(registers.iter().map(|register| register.span().aligned(4)), 0);
        Ok(PeripheralRead {
            reads: spans.into_iter().map(|span| self.clear(span, consent)).collect::<Result<_, _>>()?,
            registers,
            left_out,
        })
    }
}
