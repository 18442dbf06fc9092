//! Real OpenOCD as a second witness: on the same board, it must see what our tools report.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command, Stdio};

use crate::prelude::*;
use crate::stopping::Board;

/// The bench's stlink-server, on the bench's own port. Our tools use it too while it listens.
struct Witness {
    daemon: Child,
    port: u16,
    access_port: u8,
}

impl Witness {
    fn of(rig: &Rig, model: &str) -> Witness {
        let port = rig.setting("STLINK_MCP_SERVER_PORT");
        let mut command = Command::new(rig.dir().join("bin/stlink-server"));
        let daemon = command.args(["-p", port]).stdin(Stdio::null()).spawn().unwrap();
        let witness = Witness { daemon, port: port.parse().unwrap(), access_port: u8::from(model == "n657") };
        eventually(|| TcpStream::connect((Ipv4Addr::LOCALHOST, witness.port)).ok()).unwrap();
        witness
    }

    /// What OpenOCD prints for `commands`. It is told of no chip, so it has no loader and no RAM to work in.
    fn run(&self, commands: &[&str]) -> String {
        let Witness { port, access_port, .. } = self;
        let setup = format!(
            "gdb_port disabled; tcl_port disabled; telnet_port disabled
             adapter driver st-link; st-link vid_pid 0x0483 0x3748; st-link backend tcp {port}
             transport select dapdirect_swd; adapter speed 4000
             swd newdap chip cpu -enable; dap create chip.dap -chain-position chip.cpu
             target create chip.cpu cortex_m -dap chip.dap -ap-num {access_port}
             init"
        );
        let script = [setup.as_str()].into_iter().chain(commands.iter().copied()).chain(["shutdown"]);
        let output = Command::new("openocd").args(script.flat_map(|command| ["-c", command])).output();
        let output = output.expect("OpenOCD is needed; scripts/prepare installs it");
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.daemon.kill();
        let _ = self.daemon.wait();
    }
}

/// The registers of `reg` and the words of `mdw`, named and written as our results have them.
fn values(output: &str) -> BTreeMap<String, String> {
    let line = regex::Regex::new(r"(?m)^(?:\(\d+\) (\w+) \(/\d+\)|0x(\w{8})): (?:0x)?(\w{2,8})\b").unwrap();
    let entry = |found: regex::Captures<'_>| {
        let name = found.get(1).or(found.get(2)).unwrap().as_str().to_uppercase();
        (name, format!("0x{:0>8}", found[3].to_uppercase()))
    };
    line.captures_iter(output).map(entry).collect()
}

#[track_caller]
fn assert_same_registers(ours: &Value, output: &str) {
    let (ours, theirs) = (ours["registers"].as_object().unwrap(), values(output));
    let core =
        (0..13).map(|number| format!("R{number}")).chain(["SP", "LR", "PC", "XPSR", "MSP", "PSP"].map(Into::into));
    for name in core {
        assert_eq!(ours[&name].as_str(), theirs.get(&name).map(String::as_str), "{name}: {output}");
    }
}

#[test]
fn openocd_finds_in_flash_what_we_verified_and_the_byte_that_we_found_wrong() {
    about_st!();
    let difference = regex::Regex::new(r"diff \d+ address (0x\w+)").unwrap();
    for model in ["f407", "h743", "g071"] {
        let mut session = Session::start(model, &[]);
        let (witness, elf) = (Witness::of(&session.rig, model), Firmware::new("hello").model(model).elf());
        // It parses the ELF itself, so this also checks where we took each byte to belong.
        let compare = format!("echo [verify_image {{{}}}]", elf.display());
        let result = session.call("flash_firmware", json!({"image_path": elf})).verified();
        let output = witness.run(&[&compare]);
        assert!(output.contains(&format!("verified {} bytes", result["image_size_bytes"])), "{output}");

        session.poke(FLASH + 0x201, &[!session.memory(FLASH + 0x201, 1)[0]]);
        let result = session.call("verify_firmware", json!({"image_path": elf})).failed("verify_mismatch");
        let output = witness.run(&[&compare]);
        let differences: Vec<String> = difference.captures_iter(&output).map(|found| found[1].to_owned()).collect();
        assert_eq!(differences, [result["first_difference"].as_str().unwrap()], "{output}");
        result.has("differing_bytes", 1);
    }
}

#[test]
fn openocd_reads_the_registers_that_we_report_at_a_stop() {
    about_st!();
    for (model, core) in [("f407", "M4"), ("h743", "M7"), ("g071", "M0+"), ("n657", "M55")] {
        let mut board = Board::running(model, Firmware::new("stops"), model == "n657", &[]);
        let witness = Witness::of(&board.session.rig, model);
        let stop = board.until(json!({"location": "twice"})).verified();
        // It reads no register of a core that it finds halted, until asked to.
        let output =
            witness.run(&["for {set number 0} {$number < 19} {incr number} {reg $number force}", "echo [reg]"]);
        assert!(output.contains(&format!("Cortex-{core} r")) && !output.contains("Error"), "{output}");
        assert_same_registers(&stop, &output);
        assert_same_registers(&board.session.call("core_registers", json!({})).verified(), &output);
    }
}

#[test]
fn openocd_sees_the_fault_and_the_lockup_that_we_report() {
    about_st!();
    const STATUS: [(&str, &str); 3] = [("CFSR", "E000ED28"), ("HFSR", "E000ED2C"), ("BFAR", "E000ED38")];
    const FRAME: [&str; 8] = ["R0", "R1", "R2", "R3", "R12", "LR", "PC", "XPSR"];
    for (program, kind, words) in [("crash", "fault", "Handler HardFault"), ("lockup", "lockup", "clearing lockup")] {
        let (mut session, elf) = (Session::start("f407", &[]), Firmware::new(program).elf());
        session.start_program(&elf, false, json!({})).failed(kind);
        let status = session.call("read_fault_status", json!({})).verified().has("any_fault_active", true);
        let located = (kind == "fault").then(|| session.call("locate_fault", json!({"elf_path": elf})).verified());

        let mut commands = vec!["halt".to_owned(), "echo [reg]".to_owned()];
        commands.extend(STATUS.map(|(_, address)| format!("echo [mdw 0x{address}]")));
        let stacked = |index| format!("echo [mdw [expr {{[dict get [get_reg msp] msp] + 4 * {index}}}]]");
        commands.extend(located.iter().flat_map(|_| (0..FRAME.len()).map(stacked)));
        let output = Witness::of(&session.rig, "f407").run(&commands.iter().map(String::as_str).collect::<Vec<_>>());
        let seen = values(&output);
        assert!(output.contains(words), "{output}");
        // BFAR is reported only while it is valid.
        for (name, address) in &STATUS[..if located.is_some() { 3 } else { 2 }] {
            assert_eq!(status["raw_registers"][name], seen[*address], "{name}: {output}");
        }
        let Some(located) = located else { continue };
        assert_same_registers(&located, &output);
        let stack = u32::from_str_radix(&seen["MSP"][2..], 16).unwrap();
        for (name, address) in FRAME.into_iter().zip((stack..).step_by(4)) {
            assert_eq!(located["frame"][name], seen[&format!("{address:08X}")], "{name}: {output}");
        }
    }
}
