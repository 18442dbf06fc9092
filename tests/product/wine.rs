//! The Windows build under Wine, with the stand-ins built for Windows too and the boards on Linux.
//! `scripts/test-windows` builds those and runs these tests, one at a time, as they share a drive C.

#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::prelude::*;
use crate::stopping::Board;

const PROGRAMMER: &str = "STM32_Programmer_CLI.exe";
const GDB_SERVER: &str = "ST-LINK_gdbserver.exe";
const CLT: &str = "STM32CubeCLT_1.22.0";
/// Under `C:\work`, which is the bench's folder. It has the user's files and our state.
const HOME: &str = "张 伟 的 项目";

/// What `scripts/test-windows` has made.
fn made(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("STLINK_MCP_TEST_WINDOWS").expect("run scripts/test-windows")).join(path)
}

fn link(target: impl AsRef<Path>, path: PathBuf) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let _ = std::fs::remove_file(&path);
    std::os::unix::fs::symlink(target, path).unwrap();
}

/// A bench whose tools are where ST's installers put them on Windows, and whose console is COM40.
fn installed(quirks: &[&str]) -> Rig {
    let rig = Rig::start_with(&["f407"], quirks, &["--engine", "st"]);
    let (dir, programs) = (rig.dir(), made("x86_64-pc-windows-gnu/debug"));
    let (clt, helper) = (dir.join("ST").join(CLT), programs.join("examples/windows_programs.exe"));
    for kept in ["stlink-witness-simulated", "STM32CubeProgrammer/Data_Base", "STMicroelectronics_CMSIS_SVD"] {
        link(rig.installed(kept), clt.join(kept));
    }
    link(&helper, clt.join("STM32CubeProgrammer/bin").join(PROGRAMMER));
    link(&helper, clt.join("STLink-gdb-server/bin").join(GDB_SERVER));
    link(&helper, clt.join("GNU-tools-for-STM32/bin/arm-none-eabi-gdb.exe"));
    if !quirks.contains(&"no-stlink-server") {
        link(&helper, dir.join("STMicroelectronics/stlink_server/stlinkserver.exe"));
    }
    link(&helper, dir.join("terminal.exe"));
    link(programs.join("stlink-witness.exe"), dir.join(HOME).join("stlink-witness.exe"));
    link(dir, made("wine/drive_c/work"));
    link(dir.join("bench.json"), made("wine/drive_c/bench.json"));
    link(dir.join("ST"), made("wine/drive_c/ST"));
    link(dir.join("STMicroelectronics"), made("wine/drive_c/Program Files (x86)/STMicroelectronics"));
    link(rig.console(0), made("wine/dosdevices/com40"));
    rig
}

fn in_home(name: &str) -> String {
    format!(r"C:\work\{HOME}\{name}")
}

/// Copies `file` to the user's folder, and returns its path on Windows.
fn users_copy(rig: &Rig, file: &Path, name: &str) -> String {
    rig.file(&format!("{HOME}/{name}"), std::fs::read(file).unwrap());
    in_home(name)
}

fn wine(rig: &Rig) -> Command {
    let mut command = Command::new("wine");
    command.env_clear().current_dir(made("wine/drive_c")).env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", rig.dir()).env("WINEPREFIX", made("wine")).env("WINEDEBUG", "-all").env("LANG", "C.UTF-8");
    command.envs(["STLINK_MCP_GDB_PORT", "STLINK_MCP_SERVER_PORT"].map(|name| (name, rig.setting(name))));
    command.env("STLINK_MCP_CONSOLE", format!("{}=COM40", rig.serial(0)));
    command.env("STLINK_MCP_STATE_DIR", in_home("state")).env("STLINK_MCP_RECORD", in_home("transcripts"));
    command.env("TEST_GDB_PORT", serve_gdb().to_string());
    command
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Runs a real GDB for each `arm-none-eabi-gdb.exe`, and kills it if that is killed.
fn serve_gdb() -> u16 {
    let (listener, port) = listener();
    let relay = |stream: TcpStream| {
        let (mut output, mut lines) = (stream.try_clone().unwrap(), BufReader::new(stream).lines());
        output.set_nodelay(true).unwrap();
        let Some(Ok(arguments)) = lines.next() else { return };
        let arguments: Vec<String> = serde_json::from_str(&arguments).unwrap();
        let start = |name| Command::new(name).args(&arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut gdb = start("gdb-multiarch").or_else(|_| start("arm-none-eabi-gdb")).unwrap();
        let (mut input, mut printed) = (gdb.stdin.take().unwrap(), gdb.stdout.take().unwrap());
        std::thread::spawn(move || std::io::copy(&mut printed, &mut output).and(output.shutdown(Shutdown::Both)));
        let _ = lines.try_for_each(|line| input.write_all(format!("{}\n", line?).as_bytes()));
        let _ = gdb.kill().and_then(|()| gdb.wait());
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(std::thread::spawn(move || relay(stream))))
    });
    port
}

/// A server in a console of its own. `c` on the stream presses Ctrl-C there, and `k` kills the server.
fn in_terminal(rig: Rig, mut wine: Command) -> (Session, TcpStream) {
    let (listener, port) = listener();
    wine.env("TEST_TERMINAL_PORT", port.to_string()).args([r"C:\work\terminal.exe", &in_home("stlink-witness.exe")]);
    (Session { client: Client::start(wine), rig }, listener.accept().unwrap().0)
}

fn start(quirks: &[&str]) -> (Session, TcpStream) {
    let rig = installed(quirks);
    let wine = wine(&rig);
    in_terminal(rig, wine)
}

/// The Linux process of a Windows program of this bench.
fn process(rig: &Rig, name: &str) -> Option<String> {
    let is_it = |folder: &PathBuf| {
        let text = |file| String::from_utf8_lossy(&std::fs::read(folder.join(file)).unwrap_or_default()).into_owned();
        text("cmdline").split('\0').next().unwrap().ends_with(name)
            && text("environ").contains(rig.dir().to_str().unwrap())
    };
    let found = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).find(is_it)?;
    Some(found.file_name()?.to_str()?.to_owned())
}

#[track_caller]
fn wait_for_end(rig: &Rig, name: &str) {
    assert!(eventually(|| process(rig, name).is_none().then_some(())).is_some(), "{name} lives on");
}

/// It prints these words only if it is left to end by itself.
fn gdb_server_said_goodbye(rig: &Rig) -> bool {
    let transcripts = std::fs::read_dir(rig.dir().join(HOME).join("transcripts")).unwrap();
    transcripts.flatten().any(|file| std::fs::read_to_string(file.path()).unwrap().contains("Shutting down..."))
}

/// A board that is held in `add`.
fn stopped(quirks: &[&str]) -> (Board, TcpStream) {
    let ((mut session, terminal), stops) = (start(quirks), Firmware::new("stops"));
    session.rig.preload(&std::fs::read(stops.bin()).unwrap());
    let path = users_copy(&session.rig, &stops.elf(), "停止.elf");
    session.call("run_until", json!({"elf_path": path, "location": "add", "seconds": 20})).verified();
    (Board { session, elf: stops.elf() }, terminal)
}

#[test]
#[ignore = "needs scripts/test-windows"]
fn st_s_tools_are_found_in_their_usual_places_and_on_path() {
    let rig = installed(&[]);
    let check = |wine: &mut Command| {
        let text = printed(wine.args([&in_home("stlink-witness.exe"), "--check", "--json"]));
        serde_json::from_str::<Value>(&text).unwrap().has("ok", true)
    };
    // With the state in its default folders.
    check(wine(&rig).env_remove("STLINK_MCP_STATE_DIR"))
        .has("/toolchain/root", format!(r"C:\ST\{CLT}"))
        .says("/toolchain/gdb_server", GDB_SERVER)
        .has("/toolchain/stlink_server", r"C:\Program Files (x86)\STMicroelectronics\stlink_server\stlinkserver.exe");

    std::fs::rename(rig.dir().join("ST").join(CLT), rig.dir().join(HOME).join("工 具")).unwrap();
    check(wine(&rig).env("WINEPATH", in_home(r"工 具\STM32CubeProgrammer\bin")))
        .has("/toolchain/root", in_home("工 具"))
        .says("/toolchain/gdb", "arm-none-eabi-gdb.exe");
}

#[test]
#[ignore = "needs scripts/test-windows"]
fn a_program_at_a_path_with_spaces_and_chinese_characters_is_flashed_started_heard_and_read() {
    let ((mut session, _terminal), hello) = (start(&[]), Firmware::new("hello"));
    session.call("list_probes", json!({})).verified().has("count", 1);
    let (path, factory) = (users_copy(&session.rig, &hello.elf(), "你好 世界.elf"), session.memory(FLASH, 1024));
    let result = session.start_program(path.as_ref(), false, json!({"expect": HELLO, "console_seconds": 20}));
    let result = result.verified().says("console", HELLO).says("backup", HOME);
    let image = std::fs::read(hello.bin()).unwrap();
    assert_eq!(session.memory(FLASH, image.len()), image);
    session.call("capture_console", json!({"expect": r"tick \d+", "seconds": 20})).verified();
    session.poke(0x2001_0000, &0x1234_5678_u32.to_le_bytes());
    session.call("read_memory", json!({"address": "0x20010000"})).verified().says("words", "0x12345678");
    session.call("core_registers", json!({"elf_path": path})).verified();
    session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
    assert_eq!(session.memory(FLASH, 1024), factory);
}

#[test]
#[ignore = "needs scripts/test-windows"]
fn a_console_takes_text_and_answers() {
    let (mut session, _terminal) = start(&[]);
    let path = users_copy(&session.rig, &Firmware::new("shell").elf(), "shell.elf");
    session.start_program(path.as_ref(), false, json!({"expect": "bench> ", "console_seconds": 20})).verified();
    session.call("send_console", json!({"text": "count", "pace_ms": 2, "prompt": "bench> ", "seconds": 20})).verified();
}

#[test]
#[ignore = "needs scripts/test-windows"]
fn a_held_core_is_read_with_stlink_server_and_without() {
    for quirks in [&[][..], &["no-stlink-server"]] {
        let (mut board, _terminal) = stopped(quirks);
        let (rounds, launches) = (board.word(board.address("rounds")), board.session.launches().len());
        let read = json!({"symbol": "rounds", "elf_path": in_home("停止.elf")});
        board.session.call("read_memory", read).verified().has("value", rounds);
        let shared = board.session.launches()[launches..].iter().filter(|launch| launch.contains(" shared")).count();
        assert_eq!(shared > 0, quirks.is_empty());
        board.session.call("release_probe", json!({})).verified();
        assert_eq!(board.session.core().state, "running");
    }
}

#[test]
#[ignore = "needs scripts/test-windows"]
fn a_flash_write_outlives_ctrl_c_and_a_killed_server_and_keeps_the_probe_until_it_is_done() {
    for key in [b"c", b"k"] {
        let ((mut session, mut terminal), hello) = (start(&["write-waits"]), Firmware::new("hello"));
        let path = users_copy(&session.rig, &hello.elf(), "hello.elf");
        session.begin("flash_firmware", json!({"image_path": path}));
        session.rig.wait_for_event(|event| event["event"] == "erase");
        terminal.write_all(key).unwrap();
        assert_eq!(session.client.wait().success(), key == b"c");

        let wine = wine(&session.rig);
        let (mut session, _terminal) = in_terminal(session.rig, wine);
        let launches = session.launches().len();
        session.call("reset_target", json!({})).failed("probe_busy");
        assert_eq!(session.launches().len(), launches);
        assert!(process(&session.rig, PROGRAMMER).is_some());

        session.quirk("write-waits", false);
        wait_for_end(&session.rig, PROGRAMMER);
        let image = std::fs::read(hello.bin()).unwrap();
        assert_eq!(session.memory(FLASH, image.len()), image);
        session.call("verify_firmware", json!({"image_path": path})).verified();
    }
}

#[test]
#[ignore = "needs scripts/test-windows"]
fn a_killed_server_takes_its_hung_children_along() {
    for (tool, program) in [("board_state", PROGRAMMER), ("run_firmware", GDB_SERVER)] {
        let (mut session, mut terminal) = start(&[]);
        let path = users_copy(&session.rig, &Firmware::new("hello").ram().elf(), "ram.elf");
        session.call("board_state", json!({})).verified();
        session.quirk("hang", true);
        let launches = session.launches().len();
        session.begin(tool, json!({"elf_path": path}));
        let has_begun =
            || session.launches()[launches..].iter().any(|it| it.starts_with(program.trim_end_matches(".exe")));
        eventually(|| has_begun().then_some(())).unwrap();
        assert!(process(&session.rig, program).is_some());
        terminal.write_all(b"k").unwrap();
        assert!(!session.client.wait().success());
        [program, "gdb.exe"].into_iter().for_each(|name| wait_for_end(&session.rig, name));
    }
}

/// A GDB server that is ended by force leaves the core halted.
#[test]
#[ignore = "needs scripts/test-windows"]
fn after_ctrl_c_or_a_kill_a_gdb_server_that_holds_a_core_ends_by_itself() {
    for (key, quirks) in [(b"c", &[][..]), (b"k", &[]), (b"k", &["no-stlink-server"])] {
        let (Board { mut session, .. }, mut terminal) = stopped(quirks);
        assert!(process(&session.rig, GDB_SERVER).is_some() && session.core().state == "halted");
        terminal.write_all(key).unwrap();
        assert_eq!(session.client.wait().success(), key == b"c");
        [GDB_SERVER, "gdb.exe"].into_iter().for_each(|name| wait_for_end(&session.rig, name));
        assert_eq!(session.core().state, "running");
    }
}

#[test]
#[ignore = "needs scripts/test-windows"]
fn a_gdb_server_that_is_slow_to_end_is_waited_for() {
    let (Board { mut session, .. }, _terminal) = stopped(&["no-stlink-server"]);
    let server = process(&session.rig, GDB_SERVER).unwrap();
    assert!(signal("STOP", &server));
    let release = session.begin("release_probe", json!({}));
    let has_given_up = session.client.replies_within(release, Duration::from_secs(7));
    assert!(signal("CONT", &server) && !has_given_up);
    session.client.finish(release).verified();
    assert!(gdb_server_said_goodbye(&session.rig));
}

#[test]
#[ignore = "needs scripts/test-windows"]
fn a_gdb_server_that_no_gdb_has_reached_is_not_ended_by_force() {
    let rig = installed(&[]);
    let mut wine = wine(&rig);
    wine.env_remove("TEST_GDB_PORT");
    let (mut session, _terminal) = in_terminal(rig, wine);
    let path = users_copy(&session.rig, &Firmware::new("hello").ram().elf(), "ram.elf");
    session.start_program(path.as_ref(), true, json!({})).failed("tool_failed").says("error", "GDB ended");
    assert!(gdb_server_said_goodbye(&session.rig));
}
