//! The parts of the manual that are made from the tools' arguments and reports, and from the table of families.

use std::fmt::Write;

use stlink_witness::internals::base::DeviceId;
use stlink_witness::internals::devicedb::families::FAMILIES;
use stlink_witness::internals::devicedb::family::{Family, Known, OpenOcdBuild, Source, value};
use stlink_witness::internals::devicedb::{BoardFile, Devices};
use stlink_witness::internals::reports::{Common, Described, Field};
use stlink_witness::internals::tools::TOOLS;
use tempfile::TempDir;

use crate::prelude::*;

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
    text + &format!("\n[Its result](results.md#{}).\n", prose(&tool["name"]))
}

fn once_each(fields: Vec<Described>) -> Vec<Described> {
    let mut seen = std::collections::BTreeSet::new();
    fields.into_iter().filter(|field| seen.insert(field.name.clone())).collect()
}

fn field_table(heading: &str, fields: Vec<Described>) -> String {
    let row = |field: &Described| {
        assert!(!field.about.is_empty(), "{} of {heading} has no doc comment", field.name);
        let when = if field.is_in_verified { "" } else { " A verified result leaves it out." };
        format!("| `{}` | {}{when} |\n", field.name, prose(&json!(field.about)))
    };
    format!(
        "\n## {heading}\n\n| Field | Meaning |\n|---|---|\n{}",
        once_each(fields).iter().map(row).collect::<String>()
    )
}

/// Returns the part of the page that is written by hand, ahead of `made`.
fn keep_current(name: &str, made: &str) -> String {
    let path = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&path).unwrap();
    let (before, after) = (page.split_once(BEGIN).unwrap().0, page.split_once(END).unwrap().1);
    let current = format!("{before}{BEGIN}{made}\n{END}{after}");
    if std::env::var_os("STLINK_MCP_TEST_UPDATE_DOCS").is_some() {
        std::fs::write(path, current).unwrap();
    } else {
        assert!(page == current, "docs/{name} is behind the source: run scripts/update-docs");
    }
    before.to_owned()
}

#[test]
fn the_results_page_is_current() {
    let each: String = TOOLS.iter().map(|tool| field_table(tool.name, tool.fields())).collect();
    keep_current("results.md", &(field_table("Any tool", Common::describe("", "")) + &each));
}

#[test]
fn the_tools_page_is_current() {
    let home = TempDir::new().unwrap();
    let mut server = binary(home.path());
    server
        .env("STLINK_MCP_ALLOW", "erase_flash,power_cycle,write_memory,i2c_transfer")
        .env("STLINK_MCP_POWER_METER", "COM1");
    let tools = Client::start(server).tools();
    assert_eq!(tools.len(), TOOLS.len());

    let before = keep_current("tools.md", &tools.iter().map(section).collect::<String>());
    for tool in &tools {
        assert!(
            before.contains(&format!("\n| `{}` |", prose(&tool["name"]))),
            "the first table lacks {}",
            tool["name"]
        );
    }
}

fn authority<T>(known: Known<T>, otherwise: &'static str) -> &'static str {
    known.map_or(otherwise, |fact| match fact.source {
        Source::Header => "header",
        Source::OpenOcd => "OpenOCD",
        Source::Assumed => "assumed",
    })
}

fn family_row(family: &Family) -> String {
    let devices = Devices::new(BoardFile::default(), None);
    let parts: Vec<_> = family.devices.iter().map(|&(id, _)| devices.part(DeviceId(id), None)).collect();
    let ids: Vec<String> = (parts.iter())
        .map(|part| if part.geometry.is_measured { format!("**{}**", part.id) } else { part.id.to_string() })
        .collect();
    let from_database = match () {
        () if family.is_mpu => "no",
        () if parts.iter().all(|part| part.geometry.is_measured) => "measured",
        () => "database",
    };
    let by_openocd = match value(family.openocd).map(|driver| driver.needs) {
        Some(OpenOcdBuild::Release) => "0.12",
        Some(OpenOcdBuild::Master) => "master",
        Some(OpenOcdBuild::StsFork) => "ST's fork, assumed",
        // Each part that OpenOCD can name has DBGMCU.
        None if family.watchdog_freezes.is_some() => "no flash",
        None => "no",
    };
    let cells = [
        if family.parts.is_empty() { &family.series["STM32".len()..] } else { family.parts },
        &ids.join(", "),
        from_database,
        by_openocd,
        authority(family.ram, from_database),
        authority(family.reset_flags, "no"),
        authority(family.watchdog_freezes, "no"),
        family.header.unwrap_or("none"),
    ];
    format!("| {} |\n", cells.join(" | "))
}

#[test]
fn the_table_of_families_is_current() {
    let head = "\n| Family | Device IDs | Flash with ST's tools | With OpenOCD | RAM start | Reset cause | Watchdog freeze | \
                Header |\n|---|---|---|---|---|---|---|---|\n";
    keep_current("boards.md", &(head.to_owned() + &FAMILIES.iter().map(family_row).collect::<String>()));
    let ids: Vec<u16> = FAMILIES.iter().flat_map(|family| family.devices).map(|&(id, _)| id).collect();
    assert_eq!(ids.iter().collect::<std::collections::BTreeSet<_>>().len(), ids.len(), "an ID is listed twice");
}
