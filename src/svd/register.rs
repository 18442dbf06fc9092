//! Registers as callers see them, and the decoding of their values.

use serde::{Deserialize, Serialize};

use crate::base::Span;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peripheral {
    pub name: String,
    pub base: u32,
    /// In order of address.
    pub registers: Vec<Register>,
    /// Registers that the candidate files describe differently.
    pub disputed: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Register {
    /// `PERIPHERAL.REGISTER`, without a prefix that only repeats the peripheral.
    pub name: String,
    pub address: u32,
    /// From 1 to 4.
    pub bytes: u8,
    pub description: String,
    pub write_only: bool,
    /// From the lowest bit up. Each has at least one bit, and lies inside the register.
    pub fields: Vec<Field>,
    /// Other forms of this register, whose fields apply in other modes.
    pub alternates: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub offset: u8,
    pub width: u8,
    pub write_only: bool,
    pub meanings: Vec<(u32, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FieldValue<'a> {
    pub name: &'a str,
    pub value: u32,
    pub meaning: Option<&'a str>,
}

impl Register {
    pub fn span(&self) -> Span {
        Span::new(self.address, self.bytes.into())
    }

    /// Its value, out of the aligned words that were read. `None` if one of them is missing.
    pub fn value_from(&self, word_at: impl Fn(u32) -> Option<u32>) -> Option<u32> {
        (0..u32::from(self.bytes)).rev().try_fold(0, |value: u32, byte| {
            let address = self.address.checked_add(byte)?;
            Some(value << 8 | word_at(address & !3)? >> (address % 4 * 8) & 0xFF)
        })
    }

    /// The fields of `value`, without those that cannot be read.
    pub fn decode(&self, value: u32) -> Vec<FieldValue<'_>> {
        self.fields.iter().filter(|field| !field.write_only).map(|field| field.decode(value)).collect()
    }
}

impl Field {
    /// The largest value that it holds.
    pub fn max(&self) -> u32 {
        1u32.checked_shl(self.width.into()).map_or(u32::MAX, |limit| limit - 1)
    }

    pub fn decode(&self, register_value: u32) -> FieldValue<'_> {
        let value = register_value.unbounded_shr(self.offset.into()) & self.max();
        let meaning = self.meanings.iter().find(|(known, _)| *known == value).map(|(_, text)| text.as_str());
        FieldValue { name: &self.name, value, meaning }
    }

    /// `register_value` with this field set to `value`. `None` if that does not fit.
    pub fn insert(&self, register_value: u32, value: u32) -> Option<u32> {
        let placed = |bits: u32| bits.unbounded_shl(self.offset.into());
        (value <= self.max()).then(|| register_value & !placed(self.max()) | placed(value))
    }
}
