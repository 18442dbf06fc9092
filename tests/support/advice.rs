//! Whether a result's `next_step` fits the call that got it. Every result of every test passes here.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use stlink_witness::internals::tools::{TOOLS, Tool};

static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\.(\s+|$)").unwrap());
/// An argument that is asked for as such, or with a value. "Give `save_to` another name" is a correction.
static ASKING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i:\b(?:give|add|pass|with))\s+(?:the program's |an? )?(`\w+`|\w+_\w+|\w+:)(?::? (true|false|\x22[^\x22]*\x22))?(?:[,;:]|$| or | and | for | to | if )").unwrap()
});
static CALLING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b[Cc]all (\w+)( with(?:out)?\b| again\b| on\b)?").unwrap());
static FIRST_CALL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^Call (\w+)(?: with (\w+): true)?(?:[.,:]| for | to )").unwrap());

fn tool(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().copied().find(|tool| tool.name == name)
}

fn takes(tool: &Tool, name: &str) -> bool {
    tool.params().iter().any(|param| param.name == name)
}

/// What is wrong with the advice, by its words alone.
pub fn misfit(called: &str, arguments: &Value, result: &Value) -> Option<String> {
    let (step, own) = (result["next_step"].as_str()?, tool(called)?);
    // A refusal of the arguments themselves has to speak of them.
    if matches!(result["error_kind"].as_str(), Some("invalid_argument" | "unknown_arguments"))
        && !step.contains("elf_path")
    {
        return None;
    }
    for sentence in SENTENCE_END.split(step) {
        if CALLING.captures_iter(sentence).any(|call| call[1] == *called && call.get(2).is_none()) {
            return Some(format!("it sends the caller back to {called}"));
        }
        for asked in ASKING.captures_iter(sentence) {
            let (name, before) = (asked[1].trim_matches(['`', ':']), &sentence[..asked.get(0)?.start()]);
            if !TOOLS.iter().any(|tool| takes(tool, name)) {
                continue;
            }
            let meant = before
                .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
                .take_while(|word| *word != "again")
                .find_map(tool)
                .unwrap_or(own);
            if !takes(meant, name) {
                return Some(format!("{} takes no `{name}`", meant.name));
            }
            let (given, value) = (&arguments[name], asked.get(2).map(|value| value.as_str()));
            let is_given = value.map_or(![json!(null), json!(false), json!("")].contains(given), |value| {
                value.parse().is_ok_and(|value: Value| value == *given)
            });
            if meant.name == called && is_given {
                return Some(format!("it asks for `{name}`, which was given"));
            }
        }
    }
    None
}

/// The call that the advice begins with, if it can be made as it stands.
pub fn first_call(arguments: &Value, result: &Value) -> Option<(&'static str, Value)> {
    let found = FIRST_CALL.captures(result["next_step"].as_str()?)?;
    let next = tool(&found[1])?;
    let mut given = json!({});
    for name in ["probe_serial", "elf_path", "image_path", "interface"].into_iter().filter(|name| takes(next, name)) {
        given[name] = arguments[name].clone();
    }
    found.get(2).into_iter().for_each(|flag| given[flag.as_str()] = true.into());
    next.params().iter().all(|param| !param.required || !given[param.name].is_null()).then_some((next.name, given))
}
