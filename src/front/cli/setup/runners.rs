//! `config` for build tools: what makes each of them run its tests through this very binary.

use serde_json::json;

use crate::front::cli::terminal;
use crate::ops::run::twister;

const PROGRAM: &str = env!("CARGO_PKG_NAME");

#[derive(Clone, Copy)]
pub enum BuildTool {
    Cargo,
    Ctest,
    Platformio,
}

pub fn entry(tool: BuildTool, program: &str, simulate: bool) -> String {
    let words: Vec<&str> = [program, "run"].into_iter().chain(simulate.then_some("--simulate")).collect();
    let (file, text) = match tool {
        BuildTool::Cargo => (
            ".cargo/config.toml",
            format!("[target.'cfg(all(target_arch = \"arm\", target_os = \"none\"))']\nrunner = {}\n", json!(words)),
        ),
        BuildTool::Ctest => {
            let quoted =
                |word: &&str| format!("\"{}\"", word.replace('\\', "/").replace('"', "\\\"").replace('$', "\\$"));
            let words = words.iter().map(quoted).collect::<Vec<_>>().join(" ");
            (
                "your toolchain file, or CMakeLists.txt before the first add_executable",
                format!("set(CMAKE_CROSSCOMPILING_EMULATOR {words})\n"),
            )
        }
        BuildTool::Platformio => {
            let lines: String = words.iter().map(|word| format!("    {word}\n")).collect();
            let text = format!(
                "; Run `pio test --without-uploading`: this command flashes the tests itself.\n\
                 test_testing_command =\n{lines}    ${{platformio.build_dir}}/${{this.__env__}}/firmware.elf\n"
            );
            ("the board's [env:...] section of platformio.ini", text)
        }
    };
    terminal::complain(&format!("add this to {file}"));
    text
}

/// `serials` are those of the probes that are attached.
pub fn hardware_map(program: &str, serials: Vec<String>) -> Result<String, String> {
    if serials.is_empty() {
        return Err("no probe is attached, and a hardware map needs its serial number".into());
    }
    // Twister splits its commands at spaces and commas, with no way to quote them.
    let program = if program.contains([' ', ',']) { PROGRAM } else { program };
    let boards: Vec<_> = serials.into_iter().map(|serial| (serial, "unknown".to_owned())).collect();
    terminal::complain("save this as map.yaml, and put Zephyr's name for each board in place of \"unknown\"");
    Ok(format!(
        "# west twister --device-testing --hardware-map map.yaml --flash-command={program},flash -T tests\n{}",
        twister::hardware_map(program, &boards)
    ))
}
