//! `demo`: four flash writes on a virtual board, through the same tools that an agent calls.

use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Map, Value};
use stlink_witness_sim::demo::{CRASH_HEX, GIVES_UP_HEX, HELLO_HEX, HELLO_V2_HEX};

use super::signals;
use super::simulation::Simulation;
use super::terminal::say;
use crate::base::settings::Settings;
use crate::session::Host;
use crate::tools::{self, Status, Toolbox};

struct Scene {
    title: &'static str,
    file: &'static str,
    image: &'static str,
    expect: &'static str,
    write_is_ignored: bool,
    /// The `error_kind` that is due, or none for `verified`.
    error_kind: Option<&'static str>,
}

const SCENES: [Scene; 4] = [
    Scene {
        title: "Flash a program and start it.",
        file: "hello.hex",
        image: HELLO_HEX,
        expect: "hello",
        write_is_ignored: false,
        error_kind: None,
    },
    Scene {
        title: "Flash version 2, on a board that ignores the write.",
        file: "hello_v2.hex",
        image: HELLO_V2_HEX,
        expect: "hello",
        write_is_ignored: true,
        error_kind: Some("verify_mismatch"),
    },
    Scene {
        title: "Flash a program that prints its banner and then crashes.",
        file: "crash.hex",
        image: CRASH_HEX,
        expect: "crash",
        write_is_ignored: false,
        error_kind: Some("fault"),
    },
    Scene {
        title: "Flash a program that prints its banner and then stops in Error_Handler.",
        file: "gives_up.hex",
        image: GIVES_UP_HEX,
        expect: "starting",
        write_is_ignored: false,
        error_kind: Some("dead_end"),
    },
];

/// Exits 1 unless every verdict is the true one.
pub async fn run() -> Result<ExitCode, String> {
    let simulation = Simulation::start()?;
    let settings = Settings::from_environment(&simulation.environment().into_iter().collect());
    let host = settings.and_then(|settings| Host::new(Settings { board_file: None, ..settings }));
    let toolbox = Toolbox::new(host.map_err(|failure| failure.message)?);
    signals::close_on_signal(toolbox.host());

    say("A virtual STM32F407, driven by flash_firmware as an agent would call it.");
    let mut all_true = true;
    for (number, scene) in (1..).zip(&SCENES) {
        say("");
        say(&format!("{number}. {}", scene.title));
        all_true &= play(scene, &simulation, &toolbox).await?;
    }
    toolbox.close().await;
    Ok(ExitCode::from(u8::from(!all_true)))
}

/// Whether the verdict is the one that is due.
async fn play(scene: &Scene, simulation: &Simulation, toolbox: &Toolbox) -> Result<bool, String> {
    let path = simulation.folder.path().join(scene.file);
    std::fs::write(&path, scene.image).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    for board in simulation.bench.boards() {
        let control = simulation.bench.control();
        control.set_quirk(&board.serial, "write-ignored", scene.write_is_ignored).map_err(|error| error.to_string())?;
    }
    let arguments =
        [("image_path", Value::from(path.to_string_lossy())), ("start", true.into()), ("expect", scene.expect.into())];
    let arguments: Map<String, Value> = arguments.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let outcome =
        toolbox.call(toolbox.find("flash_firmware")?, arguments, Arc::new(toolbox.new_call("the demo"))).await;

    let status = outcome.status();
    let result = outcome.into_json();
    let text = |field: &str| result[field].as_str();
    if let Some(claim) =
        text("programmer_output").and_then(|output| output.lines().find(|line| line.contains("complete")))
    {
        say(&format!("   ST's tool:  {}", claim.trim()));
    }
    if let Some(line) = text("console").and_then(|console| console.lines().next()) {
        say(&format!("   console:    {line}"));
    }
    for (index, part) in tools::reason(&result).split("; ").enumerate() {
        let label = if index == 0 { format!("{}:", status.name()) } else { String::new() };
        say(&format!("   {label:<11} {part}"));
    }
    Ok(status != Status::Unverified && text("error_kind") == scene.error_kind)
}
