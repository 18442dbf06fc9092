//! Fields about a variable or a register.

use serde_json::{Map, Value, json};

use super::{Hex, report};
use crate::program::variables::Variable;
use crate::svd::{Field, Found, Register};

const DESCRIPTION_CHARS: usize = 200;

report! {
    pub struct VariableOrigin {
        /// The variable, as it was understood.
        symbol: Option<String>,
        /// Where the variable, register or word is.
        address: Option<Hex>,
        /// The variable's size.
        size_bytes: Option<u32>,
        /// Its type.
        r#type: Option<String>,
        /// The file and line that declare it.
        declared_in: Option<String>,
    }
}

impl VariableOrigin {
    pub fn of(variable: &Variable) -> Self {
        Self {
            symbol: Some(variable.path().to_owned()),
            address: Some(Hex(variable.span().start)),
            size_bytes: Some(variable.span().len),
            r#type: Some(variable.type_name().to_owned()),
            declared_in: variable.declared_in().map(Into::into),
        }
    }
}

report! {
    /// ST's files have mistakes, so the file is always named beside the address.
    pub struct RegisterOrigin {
        /// The register's full name.
        register: Option<String>,
        /// Where the variable, register or word is.
        address: Option<Hex>,
        /// The SVD files that agree on it.
        svd: String,
        /// How those files were chosen.
        svd_source: Option<&'static str>,
    }
}

impl RegisterOrigin {
    pub fn of(found: &Found, name: String, address: u32) -> Self {
        let (svd, svd_source) = (found.svd.join(", "), Some(found.svd_source.label()));
        Self { register: Some(name), address: Some(Hex(address)), svd, svd_source }
    }

    pub fn full_name(register: &Register, field: Option<&Field>) -> String {
        field.map_or_else(|| register.name.clone(), |field| format!("{}.{}", register.name, field.name))
    }
}

report! {
    pub struct RegisterValue {
        /// What the SVD file says of the register.
        description: String,
        /// The variable, decoded by its type, or the whole register in hex.
        value: Option<Hex>,
        /// The register's fields, by name.
        fields: Map<String, Value>,
        /// What the SVD file says their values mean.
        field_meanings: Map<String, Value>,
        /// Other registers at the same address.
        other_forms: Vec<String>,
    }
}

impl RegisterValue {
    /// With each field, or with `only` that one.
    pub fn of(register: &Register, only: Option<&Field>, value: u32) -> Self {
        let mut description: String = register.description.chars().take(DESCRIPTION_CHARS).collect();
        description.extend((description.len() < register.description.len()).then_some('…'));
        let fields = only.map_or_else(|| register.decode(value), |field| vec![field.decode(value)]);
        Self {
            description,
            value: Some(Hex(value)),
            fields: fields.iter().map(|field| (field.name.to_owned(), json!(field.value))).collect(),
            field_meanings: fields.iter().filter_map(|it| Some((it.name.to_owned(), it.meaning?.into()))).collect(),
            other_forms: register.alternates.clone(),
        }
    }
}
