//! The part of docs/tools.md that is made from the schemas.

use std::fmt::Write;

use tempfile::TempDir;

use crate::prelude::*;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tools.md");
const BEGIN: &str = "<!-- Made from the schemas by scripts/update-docs. -->\n";
const END: &str = "<!-- The end of what is made from the schemas. -->\n";
/// Nearly every tool has these, so the page describes them once.
const COMMON: [&str; 3] = ["probe_serial", "interface", "access_port"];

fn prose(text: &Value) -> String {
    text.as_str().unwrap_or_default().replace('<', "&lt;").replace('|', "\\|")
}

fn kind(schema: &Value) -> String {
    if let Some(words) = schema["enum"].as_array() {
        return words.iter().map(|word| format!("`{}`", prose(word))).collect::<Vec<_>>().join(", ");
    }
    let limits = [("minimum", " from"), ("maximum", " up to"), ("maxItems", " of up to")];
    let limit = |(key, words): (&str, &str)| schema.get(key).map(|limit| format!("{words} {limit}"));
    prose(&schema["type"]) + &limits.into_iter().filter_map(limit).collect::<String>()
}

fn section(tool: &Value) -> String {
    let mut text = format!("\n### {}\n\n{}\n", prose(&tool["name"]), prose(&tool["description"]));
    let schema = &tool["inputSchema"];
    let (common, own): (Vec<_>, Vec<_>) =
        schema["properties"].as_object().unwrap().iter().partition(|(name, _)| COMMON.contains(&name.as_str()));
    if !own.is_empty() {
        text += "\n| Argument | Type | Meaning |\n|---|---|---|\n";
    }
    for (name, property) in own {
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let mark = if is_required { " (required)" } else { "" };
        writeln!(text, "| `{name}`{mark} | {} | {} |", kind(property), prose(&property["description"])).unwrap();
    }
    if !common.is_empty() {
        let names: Vec<String> = common.iter().map(|(name, _)| format!("`{name}`")).collect();
        writeln!(text, "\n[Common arguments](#arguments): {}.", names.join(", ")).unwrap();
    }
    text
}

#[test]
fn the_tools_page_is_current() {
    let home = TempDir::new().unwrap();
    let mut server = binary(home.path());
    server.env("STLINK_MCP_ALLOW", "erase_flash,power_cycle,write_memory");
    let tools = Client::start(server).tools();
    assert_eq!(tools.len(), stlink_witness::tools::TOOLS.len());

    let page = std::fs::read_to_string(PAGE).unwrap();
    let (before, after) = (page.split_once(BEGIN).unwrap().0, page.split_once(END).unwrap().1);
    let current = format!("{before}{BEGIN}{}\n{END}{after}", tools.iter().map(section).collect::<String>());
    if std::env::var_os("STLINK_MCP_TEST_UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, current).unwrap();
    } else {
        assert!(page == current, "docs/tools.md is behind the schemas: run scripts/update-docs");
    }
    for tool in &tools {
        assert!(
            before.contains(&format!("\n| `{}` |", prose(&tool["name"]))),
            "the first table lacks {}",
            tool["name"]
        );
    }
}
