//! The variables that the linker kept, each by a name that a look-up takes.

use super::DebugInfo;
use super::lookup::unique_name;
use crate::base::Span;

pub struct Listed {
    pub name: String,
    pub span: Span,
    /// The file that was compiled and the one that declares it, as far as they are known.
    pub files: Vec<String>,
}

impl DebugInfo {
    /// `is_wanted` is given each name with its scopes. A label that takes no memory is no variable.
    pub fn listed(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Listed> {
        let mut listed = Vec::new();
        for last in self.symbols.names() {
            let wanted = self.symbols.named(last).iter().filter(|symbol| {
                let name: Vec<&str> = symbol.scopes.iter().map(String::as_str).chain([last]).collect();
                symbol.span.len > 0 && is_wanted(&name.join("::"))
            });
            let spans: Vec<Span> = wanted.map(|symbol| symbol.span).collect();
            if spans.is_empty() {
                continue;
            }
            let all = self.placed(last);
            for (which, found) in all.iter().enumerate().filter(|(_, found)| spans.contains(&found.span)) {
                listed.push(Listed {
                    name: unique_name(last, &all, which),
                    span: found.span,
                    files: found.files.clone(),
                });
            }
        }
        listed
    }
}
