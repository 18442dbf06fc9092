//! The output of `-ob displ`.

use super::{hex_number, plain_text};
use crate::base::pattern;
use crate::engine::OptionField;

#[derive(Debug, Clone, Default)]
pub struct OptionBytes {
    pub banks: usize,
    pub fields: Vec<OptionField>,
}

impl OptionBytes {
    pub fn parse(output: &str) -> Self {
        let mut found = Self::default();
        let mut group = "";
        let text = plain_text(output);
        for line in text.lines().map(str::trim) {
            if line.starts_with("OPTION BYTES BANK") {
                found.banks += 1;
            } else if found.banks == 0 {
                // The upload heading has lines that look like fields.
            } else if let Some(field) = pattern!(r"^(\w+) *: (0x[0-9A-Fa-f]+) *(?:\((.*)\))?").captures(line) {
                found.fields.extend(hex_number(&field[2]).map(|value| OptionField {
                    group: group.to_owned(),
                    name: field[1].to_owned(),
                    value,
                    meaning:
                        field.get(3).map_or("", |text| text.as_str()).split_whitespace().collect::<Vec<_>>().join(" "),
                }));
            } else if let Some(heading) = line.strip_suffix(':') {
                group = heading.trim();
            }
        }
        found
    }
}
