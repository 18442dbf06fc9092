//! What a client sees of the server, apart from any board.

use std::sync::Arc;

use stlink_witness::internals::base::Interface;
use stlink_witness::internals::reports::{Described, Field, Sheet};
use stlink_witness::internals::session::{Host, Reach, Recovery, identify, restart};
use stlink_witness::internals::settings::Settings;
use stlink_witness::internals::tools::{Body, Effect, Tool, Toolbox};
use stlink_witness::internals::verify::Verdict;

use crate::prelude::*;

#[test]
fn every_tool_has_a_short_description_annotations_and_a_flat_schema() {
    let mut session = Session::on(
        Rig::start_with(&["f407"], &[], &["--power-meter"]),
        &[("STLINK_MCP_ALLOW", "erase_flash, power_cycle, write_memory,i2c_transfer")],
    );
    let tools = session.client.tools();
    let guide = session.client.greeting["instructions"].as_str().unwrap();
    assert_eq!(tools.len(), stlink_witness::internals::tools::TOOLS.len());
    // A tool for equipment is listed only for those who have it, and one for a bus only for those who allow it.
    let usual = tools.iter().filter(|tool| tool["name"] != "measure_power" && tool["name"] != "i2c_transfer");
    assert!(json!(Vec::from_iter(usual)).to_string().len() <= 24_000);
    for tool in &tools {
        assert!((20..400).contains(&tool["description"].as_str().unwrap().len()), "{tool}");
        let hint = |name: &str, default: bool| tool["annotations"][name].as_bool().unwrap_or(default);
        let effect =
            stlink_witness::internals::tools::TOOLS.iter().find(|known| tool["name"] == known.name).unwrap().effect;
        assert_eq!(
            (hint("readOnlyHint", false), hint("destructiveHint", true), hint("openWorldHint", true)),
            (effect == Effect::ReadOnly, effect == Effect::Destructive, false)
        );
        assert_eq!(tool["inputSchema"]["type"], "object");
        for (name, property) in tool["inputSchema"]["properties"].as_object().unwrap() {
            let is_told = property["description"].is_string() || guide.contains(&format!("`{name}`"));
            assert!(property["type"].is_string() && is_told, "{name}: {property}");
            let plain = ["type", "description", "enum", "minimum", "maximum", "items", "maxItems"];
            assert!(property.as_object().unwrap().keys().all(|key| plain.contains(&key.as_str())), "{property}");
        }
    }
    assert!((500..2000).contains(&guide.chars().count()));
    assert_eq!(session.client.greeting["serverInfo"]["name"], "stlink-mcp");
}

#[test]
fn a_wrong_argument_is_an_ordinary_failure_that_names_it() {
    let mut session = Session::start("f407", &[]);
    let result = session.call("run_firmware", json!({"elf": "/a.elf"})).failed("unknown_arguments");
    result.has("unknown_arguments", json!(["elf"])).says("next_step", "elf_path");
    session.call("list_probes", json!({"verbose": true})).failed("unknown_arguments");
    let mistakes = [
        ("run_firmware", json!({}), "elf_path"),
        ("run_firmware", json!({"elf_path": "relative.elf"}), "elf_path"),
        ("run_firmware", json!({"elf_path": "/a.elf", "keep_probe": "yes"}), "keep_probe"),
        ("capture_console", json!({"seconds": 0}), "seconds"),
        ("capture_console", json!({"seconds": 61}), "seconds"),
        ("capture_console", json!({"seconds": "five"}), "seconds"),
        ("capture_console", json!({"expect": ".*"}), "expect"),
        ("board_state", json!({"probe_serial": "0670FF34 mode=UR"}), "probe_serial"),
        ("board_state", json!({"interface": "spi"}), "interface"),
        ("board_state", json!({"access_port": 256}), "access_port"),
        ("read_memory", json!({"address": "08000000"}), "address"),
        ("read_memory", json!({"address": -4}), "address"),
        ("read_memory", json!({"address": 1u64 << 32}), "address"),
        ("read_memory", json!({"address": "0xFFFFFFFC", "length_bytes": 8}), "length_bytes"),
    ];
    for (tool, arguments, field) in mistakes {
        session.call(tool, arguments).failed("invalid_argument").says("error", &format!("`{field}`"));
    }
    assert_eq!(session.launches(), Vec::<String>::new());
    let reply = session.client.request("tools/call", json!({"name": "flash_firmwear"}));
    reply.has("/error/code", -32602).says("/error/message", "flash_firmware");
}

#[test]
fn each_call_logs_one_line_that_a_client_cannot_forge() {
    let mut session = Session::start("f407", &[]);
    session.call("list_probes", json!({}));
    session.client.call("board_state", json!({"interface": "x\nstlink-mcp: forged"}));
    let log = session.client.log();
    let lines: Vec<&str> = log.lines().collect();
    assert_eq!(lines[0], "stlink-mcp: [tests 1.0, connection 1, request 2] list_probes() -> verified");
    assert!(lines.len() == 2 && lines[1].ends_with("-> failed"), "{log}");
}

/// No tool of the binary panics or lies on request, so these two are given to its dispatcher directly.
#[test]
fn a_tool_that_panics_or_claims_success_by_itself_gets_an_honest_result() {
    struct Boast;
    impl Field for Boast {
        fn write(&self, _: &str, sheet: &mut Sheet) {
            for (field, value) in [("ok", json!(true)), ("status", json!("verified")), ("verified_by", json!("me"))] {
                sheet.put(field, value);
            }
        }

        fn describe(_: &str, _: &str) -> Vec<Described> {
            Vec::new()
        }
    }
    const PANICS: Tool = Tool {
        name: "panics",
        description: "",
        effect: Effect::ReadOnly,
        body: Body {
            params: Vec::new,
            fields: Vec::new,
            run: |session, _| {
                Box::pin(async move {
                    let reach = Reach { interface: Interface::Swd, access_port: None, recovery: Recovery::Reset };
                    let mut board = identify::connect(session.probe(None).await.unwrap(), reach).await.unwrap();
                    restart::run(&mut board, &[]).await.unwrap();
                    panic!("on purpose")
                })
            },
        },
    };
    const BOASTS: Tool = Tool {
        name: "boasts",
        body: Body {
            run: |_, _| Box::pin(async { (Ok(Verdict::unverified("nothing was checked", "")), Box::new(Boast) as _) }),
            ..PANICS.body
        },
        ..PANICS
    };
    let rig = Rig::start(&["f407"], &[]);
    let settings = Settings::from_environment(&rig.env().into_iter().collect()).unwrap();
    let toolbox =
        Toolbox::new(Host::new(Settings { board_file: None, ..settings }).unwrap()).with(&PANICS).with(&BOASTS);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let call = |name| {
        let call = Arc::new(toolbox.new_call("tests"));
        runtime.block_on(toolbox.call(toolbox.find(name).unwrap(), Default::default(), call)).into_json()
    };
    call("panics").failed("internal").says("error", "on purpose").has("target_was_reset", true);
    call("boasts").unverified("nothing").has("ok", false).has("verified_by", Value::Null);
    call("board_state").verified();
}
