//! Variables for which the caller has no name, only a kind.

use super::path::Name;
use super::{DebugInfo, Resolution, Variable};

impl DebugInfo {
    /// The typed variables whose size `fits`, by address. The size spares a look at the types of all the others.
    pub fn variables_sized(&self, fits: impl Fn(u32) -> bool) -> Vec<(String, Variable)> {
        let symbols = self.symbols.names().flat_map(|name| self.symbols.named(name).iter().map(move |it| (name, it)));
        let mut found: Vec<(String, Variable)> = symbols
            .filter(|(_, symbol)| symbol.span.len > 0 && fits(symbol.span.len))
            .filter_map(|(last, symbol)| {
                let name = Name { last: last.to_owned(), address: Some(symbol.span.start), ..Name::default() };
                let Ok(Resolution::Located(variable)) = self.resolve(&name.to_string()) else { return None };
                Some((name.last, variable))
            })
            .collect();
        found.sort_by_key(|(name, variable)| (variable.span().start, name.clone()));
        found
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.symbols.is_function(name)
    }
}
