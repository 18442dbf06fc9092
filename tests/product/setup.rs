//! `config`, `skill`, `guide`, `completions`, and what a release is made from.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::command_line::run;
use crate::prelude::*;

fn settings_shown(command: &mut Command) -> Value {
    serde_json::from_str(&printed(command.args(["config", "show", "--json"]))).unwrap()
}

#[test]
fn each_clients_entry_starts_a_server_with_the_settings_of_the_shell() {
    let home = TempDir::new().unwrap();
    let state = "it's \"odd\" \\ é";
    let clients = [
        ("claude-code", "mcpServers"),
        ("codex", "mcp_servers"),
        ("cursor", "mcpServers"),
        ("vscode", "servers"),
        ("gemini", "mcpServers"),
    ];
    for (client, key) in clients {
        let mut config = binary(home.path());
        config.env("STLINK_MCP_ALLOW", "erase_flash").env("STLINK_MCP_STATE_DIR", state).current_dir(home.path());
        let text = printed(config.env("CUBE_BUNDLE_PATH", "/bundles").args(["config", client]));
        let file: Value =
            if client == "codex" { toml::from_str(&text).unwrap() } else { serde_json::from_str(&text).unwrap() };
        let entry = file[key]["stlink"].clone().has("args", json!([])).has("/env/CUBE_BUNDLE_PATH", "/bundles");
        assert_eq!(entry["env"]["STLINK_MCP_STATE_DIR"], json!(home.path().canonicalize().unwrap().join(state)));

        let env = entry["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap()));
        let mut server = Command::new(entry["command"].as_str().unwrap());
        server.env_clear().env("HOME", home.path()).envs(env);
        assert!(Client::start(server).tools().iter().any(|tool| tool["name"] == "erase_flash"), "{client}");
    }
    assert!(printed(binary(home.path()).args(["config", "claude", "--simulate"])).contains("\"--simulate\""));
    let (code, _, stderr) = run(binary(home.path()).args(["config", "emacs"]));
    assert!(code == 2 && stderr.contains("claude-code"), "{stderr}");
}

#[test]
fn show_gives_every_documented_setting_with_its_source() {
    let home = TempDir::new().unwrap();
    let shown = settings_shown(binary(home.path()).env("STLINK_MCP_CONSOLE_BAUD", "9600"))
        .has("/STLINK_MCP_CONSOLE_BAUD/value", "9600")
        .has("/STLINK_MCP_CONSOLE_BAUD/source", "environment")
        .has("/STLINK_MCP_GDB_PORT/value", "61234")
        .has("/STLINK_MCP_GDB_PORT/source", "default");
    let rows = include_str!("../../docs/boards.md").lines().filter(|line| line.starts_with("| `STLINK_MCP_"));
    let mut documented: Vec<&str> = rows.filter_map(|row| row.split('`').nth(1)).collect();
    let mut names: Vec<&String> = shown.as_object().unwrap().keys().collect();
    documented.sort();
    names.sort();
    assert_eq!(names, documented);

    settings_shown(binary(home.path()).arg("--simulate")).has("/STLINK_MCP_CLT_ROOT/source", "--simulate");
    let (code, stdout, stderr) = run(binary(home.path()).env("STLINK_MCP_ROOT", "/").args(["config", "show"]));
    assert!(code == 0 && stdout.contains("(any file)") && stderr.contains("nearest is STLINK_MCP_ROOTS"), "{stderr}");

    let listing: Value = serde_json::from_str(include_str!("../../server.json")).unwrap();
    let listing =
        listing.has("version", env!("CARGO_PKG_VERSION")).has("/packages/0/version", env!("CARGO_PKG_VERSION"));
    for variable in listing["packages"][0]["environmentVariables"].as_array().unwrap() {
        assert!(documented.contains(&variable["name"].as_str().unwrap()), "{variable}");
    }
}

#[test]
fn the_board_file_states_nothing_until_its_lines_are_uncommented() {
    let home = TempDir::new().unwrap();
    let template = printed(binary(home.path()).args(["config", "boards"]));
    let path = home.path().join("boards.toml");
    for (text, ids, count) in [(template.clone(), json!([]), 0), (template.replace("\n# ", "\n"), json!(["0x419"]), 1)]
    {
        std::fs::write(&path, text).unwrap();
        let mut check = binary(home.path());
        check.env("STLINK_MCP_BOARDS", &path).env("STLINK_MCP_CLT_ROOT", home.path()).args(["--check", "--json"]);
        let report: Value = serde_json::from_str(&run(&mut check).1).unwrap();
        report
            .has("/board_file/device_ids", ids)
            .has("/board_file/read_effects", count)
            .has("/board_file/power_cycle", count);
    }
}

#[test]
fn the_skill_replaces_a_file_only_by_force_and_its_examples_are_real() {
    let home = TempDir::new().unwrap();
    let install =
        |more: &[&str]| run(binary(home.path()).current_dir(home.path()).args(["skill", "install"]).args(more));
    let path = home.path().join(".claude/skills/stlink-witness/SKILL.md");
    let preview = install(&["--dry-run"]).1;
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 0);
    assert_eq!((install(&[]).0, install(&[]).0), (0, 0));
    let skill = std::fs::read_to_string(&path).unwrap();
    assert!(skill.starts_with("---\nname: stlink-witness\n") && preview.ends_with(&skill));

    std::fs::write(&path, "mine").unwrap();
    assert_eq!((install(&[]).0, install(&["--force", "--dry-run"]).0), (2, 0));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "mine");
    assert_eq!((install(&["--force"]).0, install(&["--dir", "other"]).0), (0, 0));
    for path in [path, home.path().join("other/stlink-witness/SKILL.md")] {
        assert_eq!(std::fs::read_to_string(path).unwrap(), skill);
    }

    for example in skill.lines().filter_map(|line| line.strip_prefix("    stlink-witness call ")) {
        let words: Vec<&str> = example.split([' ', '=']).collect();
        let tool = stlink_witness::internals::tools::TOOLS.iter().find(|tool| tool.name == words[0]).unwrap();
        assert!(
            words[1..].iter().step_by(2).all(|key| tool.params().iter().any(|param| param.name == *key)),
            "{example}"
        );
    }
}

#[test]
fn the_guide_is_the_servers_and_bash_completes_commands_and_tools() {
    let home = TempDir::new().unwrap();
    let greeting = Client::start(binary(home.path())).greeting.clone();
    assert!(printed(binary(home.path()).arg("guide")).ends_with(greeting["instructions"].as_str().unwrap()));

    let script = printed(binary(home.path()).args(["completions", "bash"]));
    std::fs::write(home.path().join("script"), script).unwrap();
    let complete = r#". ./script; read -ra spec < <(complete -p stlink-witness | sed 's/.*-F //')
        COMP_WORDS=(stlink-witness "$@") COMP_CWORD=$#; "${spec[0]}" stlink-witness "${!#}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in
        [(&["gui"][..], "guide\n"), (&["call", "flash_f"], "flash_firmware\n"), (&["config", "cu"], "cursor\n")]
    {
        assert_eq!(
            printed(Command::new("bash").current_dir(home.path()).args(["-c", complete, "bash"]).args(typed)),
            offered
        );
    }
    for shell in ["zsh", "fish", "powershell"] {
        assert!(printed(binary(home.path()).args(["completions", shell])).contains("guide"), "{shell}");
    }
}

#[test]
fn only_a_release_build_counts_the_commits_since_the_tag() {
    let folder = TempDir::new().unwrap();
    let script = folder.path().join("build");
    printed(Command::new("rustc").args(["--edition=2024", "build.rs", "-o"]).arg(&script));
    let isolated = |program: &Path| {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(folder.path());
        command
    };
    let git = |line: &str| {
        printed(isolated("git".as_ref()).args(["-c", "user.name=test", "-c", "user.email=test"]).args(line.split(' ')))
    };
    let build = |profile| printed(isolated(&script).env("PROFILE", profile).env("CARGO_PKG_VERSION", "1.2.3"));
    for step in ["init", "commit --allow-empty -m first", "tag v1.2.3", "commit --allow-empty -m second"] {
        assert!(build("release").ends_with("=1.2.3\n"), "before {step}");
        git(step);
    }
    let (release, debug) = (build("release"), build("debug"));
    assert!(release.ends_with(&format!("=1.2.3+1.g{}", git("rev-parse --short HEAD"))), "{release}");
    assert!(release.contains("rerun-if-changed=.git/refs/heads"), "{release}");
    assert!(debug.ends_with("=1.2.3\n") && !debug.contains(".git"), "{debug}");
}
