//! One thing to read, as a caller names it.

use super::Inspector;
use crate::base::{ErrorKind, Failure, Span, check_unambiguous, parse_address, word_of};
use crate::program::variables::{Number, Scalar, Value, Variable};
use crate::session::Readable;
use crate::svd::{Field, Named, Register};

#[derive(Debug, Clone)]
pub enum Item {
    Variable(Variable),
    Word(u32),
    /// A register, or one field of it.
    Register(Register, Option<Field>),
}

impl Item {
    pub fn span(&self) -> Span {
        match self {
            Self::Variable(variable) => variable.span(),
            Self::Word(address) => Span::word(*address),
            Self::Register(register, _) => register.span(),
        }
    }

    /// Its own span, and those of the pointers that led to it.
    pub fn spans(&self) -> Vec<Span> {
        match self {
            Self::Variable(variable) => [&[variable.span()], variable.depends_on()].concat(),
            _ => vec![self.span()],
        }
    }

    /// Its least and greatest value, if it is a whole number.
    pub fn range(&self) -> Option<(Number, Number)> {
        let most = match self {
            Self::Variable(variable) => return variable.range(),
            Self::Register(_, Some(field)) => field.max(),
            _ => u32::MAX,
        };
        Some((Number::Natural(0), Number::Natural(most.into())))
    }

    /// `bytes` are those of [`Self::span`].
    pub fn decode(&self, bytes: &[u8]) -> Value {
        let word = word_of(bytes);
        match self {
            Self::Variable(variable) => variable.decode(bytes),
            // Shown in hex, as a pointer is.
            Self::Word(_) | Self::Register(_, None) => Value::Scalar(Scalar::Pointer(word)),
            Self::Register(_, Some(field)) => {
                let names = field.meanings.iter().map(|(value, meaning)| (meaning.clone(), *value));
                Value::Scalar(Scalar::word(field.decode(word).value, names))
            }
        }
    }
}

impl<T: Readable> Inspector<T> {
    /// A `0x` address, a variable's path, or else `PERIPHERAL.REGISTER[.FIELD]`.
    pub async fn item(&mut self, text: &str) -> Result<Item, Failure> {
        let text = text.trim();
        check_unambiguous(text)?;
        if text.to_ascii_lowercase().starts_with("0x") {
            return parse_address(text).filter(|address| address % 4 == 0).map(Item::Word).ok_or_else(|| {
                Failure::new(ErrorKind::InvalidArgument, format!("{text:.60} is not the address of a word"))
                    .next("Give a 32-bit multiple of 4, such as 0x20000000.")
            });
        }
        let no_variable = match self.variable(text).await {
            Ok(variable) => return Ok(Item::Variable(variable)),
            Err(failure) => failure,
        };
        let is_unknown = matches!(no_variable.kind, ErrorKind::UnknownSymbol | ErrorKind::Stripped);
        if self.program().is_some() && !is_unknown {
            return Err(no_variable);
        }
        match self.register(text).await.map(|found| found.named) {
            Ok(Named::Register(register)) => self.readable(register, None).await,
            Ok(Named::Field(register, field)) => self.readable(register, Some(field)).await,
            Ok(Named::Peripheral(_)) => {
                Err(Failure::new(ErrorKind::InvalidArgument, format!("{text} is a whole peripheral"))
                    .next(format!("Name one register, as {text}.REGISTER. read_memory lists them.")))
            }
            Err(no_register) if text.starts_with(char::is_uppercase) && text.contains(['.', '>']) => Err(no_register),
            Err(_) => Err(no_variable),
        }
    }

    /// Refuses what is write-only, or has an effect that the call has not accepted.
    pub async fn readable(&self, register: Register, field: Option<Field>) -> Result<Item, Failure> {
        if let Some(field) = field.as_ref().filter(|field| field.write_only) {
            let message = format!("{}.{} is write-only by its SVD file", register.name, field.name);
            return Err(Failure::new(ErrorKind::ReadRefused, message).next(format!("Read {} whole.", register.name)));
        }
        self.ask_registry(move |registry, consent| {
            registry.clear_register(&register, consent).map(|_| Item::Register(register, field))
        })
        .await
    }
}
