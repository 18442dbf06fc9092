//! Checking what a caller gave against a tool's parameters.

use std::path::Path;

use serde_json::{Map, Value};

use super::kind::text_of;
use super::{Kind, Param};
use crate::base::settings::Settings;
use crate::base::{Detail, ErrorKind, Failure, check_unambiguous, nearest};
use crate::tools::Tool;

/// A tool that takes one of these takes it by the other name too.
const FIRMWARE_FILE: [&str; 2] = ["image_path", "elf_path"];

impl Tool {
    pub fn param(&self, name: &str) -> Option<Param> {
        let params = self.params();
        let is_synonym = |param: &&Param| FIRMWARE_FILE.contains(&name) && FIRMWARE_FILE.contains(&param.name);
        params.iter().find(|param| param.name == name).or_else(|| params.iter().find(is_synonym)).copied()
    }

    /// The arguments by their own names, each in its one form, and without those that stand for "not given".
    pub fn check_arguments(&self, given: &Map<String, Value>) -> Result<Map<String, Value>, Failure> {
        let unknown: Vec<String> =
            given.keys().filter(|key| self.param(key).is_none()).take(8).map(|key| brief(key)).collect();
        if !unknown.is_empty() {
            return Err(self.unknown(unknown));
        }
        let mut checked = Map::new();
        for (param, value) in given.iter().filter_map(|(key, value)| Some((self.param(key)?, value))) {
            if param.kind.is_absent(value) {
                continue;
            }
            if let Some(text) = text_of(value).filter(|_| param.kind == Kind::Address) {
                check_unambiguous(&text)
                    .map_err(|it| Failure { message: format!("`{}` {}", param.name, it.message), ..it })?;
            }
            let wrong = |wanted| invalid(param.name, format!("must be {wanted}, not {}", brief(&value.to_string())));
            let value = param.kind.canonical(value).map_err(wrong)?;
            if checked.insert(param.name.into(), value.clone()).is_some_and(|other| other != value) {
                return Err(invalid(param.name, format!("is given twice, as `{}`", FIRMWARE_FILE.join("` and `")))
                    .next("Leave one out."));
            }
        }
        match self.params().into_iter().find(|param| param.required && !checked.contains_key(param.name)) {
            Some(param) => Err(invalid(param.name, "is required").next(format!("Give it: {}", param.about))),
            None => Ok(checked),
        }
    }

    /// Whether `given` has a value for the argument `name`. A flag counts only if it is set.
    pub fn is_given(&self, name: &str, given: &Map<String, Value>) -> bool {
        let has_value =
            |param: Param, value| !param.kind.is_absent(value) && param.kind.canonical(value) != Ok(false.into());
        given
            .iter()
            .any(|(key, value)| self.param(key).is_some_and(|param| param.name == name && has_value(param, value)))
    }

    fn unknown(&self, unknown: Vec<String>) -> Failure {
        let names: Vec<&str> = self.params().iter().map(|param| param.name).collect();
        let step = match unknown.first().and_then(|first| nearest(first, names.iter().copied())) {
            Some(meant) => format!("Did you mean `{meant}`?"),
            None if names.is_empty() => "This tool takes no arguments.".into(),
            None => format!("This tool takes {}.", names.join(", ")),
        };
        let message = format!("unknown argument `{}`. {step}", unknown.join("`, `"));
        Failure::new(ErrorKind::UnknownArguments, message).next(step).with(Detail::UnknownArguments(unknown))
    }

    /// Flat, with no references, unions or formats: some client rejects each of those. Every agent pays for
    /// each byte, so what no caller would try, such as a negative count, is left to the checks.
    pub fn input_schema(&self) -> Map<String, Value> {
        let params = self.params();
        let properties: Map<String, Value> =
            params.iter().map(|param| (param.name.to_owned(), param.schema())).collect();
        let required: Vec<&str> = params.iter().filter(|param| param.required).map(|param| param.name).collect();
        let mut schema = Map::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
        schema
    }
}

/// Every file that a caller names passes here. Under roots, the tool gets the path that was judged, with no links.
pub fn confine(tool: &Tool, checked: &mut Map<String, Value>, settings: &Settings) -> Result<(), Failure> {
    let Some(roots) = &settings.roots else { return Ok(()) };
    for Param { name, .. } in tool.params().into_iter().filter(|param| param.kind == Kind::Path) {
        let Some(Value::String(path)) = checked.get_mut(name) else { continue };
        // So a backup can be restored and a run's dump be read. Neither name can overwrite a file of ours.
        let own = match name {
            "image_path" => Some(settings.backup_folder()),
            "dump_path" => Some(settings.results_folder()),
            _ => None,
        };
        let admitted =
            roots.admit(Path::new(path), own.as_deref()).and_then(|it| it.into_os_string().into_string().ok());
        *path = admitted.ok_or_else(|| {
            let step =
                format!("Use a file under {roots}. Only the person who configures this server can add a folder.");
            Failure::new(
                ErrorKind::NotAllowed,
                format!("`{name}` does not lead into a folder of STLINK_MCP_ROOTS: {path}"),
            )
            .next(step)
        })?;
    }
    Ok(())
}

/// A refusal that names the argument.
pub fn invalid(name: &str, problem: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorKind::InvalidArgument, format!("`{name}` {problem}"))
        .next(format!("Correct `{name}` and call again."))
}

/// The refusal for a call that gave none of `names`, or several.
pub fn one_of(names: &[&str]) -> Failure {
    Failure::new(ErrorKind::InvalidArgument, format!("exactly one of `{}` is needed", names.join("`, `")))
        .next("Give one of them, and leave out the others.")
}

fn brief(text: &str) -> String {
    let mut brief: String = text.chars().take(80).collect();
    brief.extend((brief.len() < text.len()).then_some('…'));
    brief
}
