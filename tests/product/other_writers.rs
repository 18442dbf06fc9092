//! Someone else programs the board, at each step of a call of ours.

use stlink_witness_sim::Mishap;

use crate::habits::habit;
use crate::lost_looks::with_failing_reads;
use crate::mishaps::trap;
use crate::prelude::*;

/// Why starts were `unverified`, as another write moves through them: to the read-back, the reset and the first look.
fn doubts_about_another_write(mut session: Session, stride: usize) -> impl Iterator<Item = String> {
    let ours = Firmware::new("hello").define("PADDING_KB", "6");
    let our_bytes = std::fs::read(ours.bin()).unwrap();
    // The two differ only in the padding, far from both ends.
    let mut their_bytes = our_bytes.clone();
    their_bytes[our_bytes.len() - 1024] ^= 1;
    (10..200).step_by(stride).filter_map(move |steps| {
        trap(&session, steps, Mishap::Reflash { address: FLASH, bytes: their_bytes.clone() });
        let arguments =
            json!({"image_path": ours.elf(), "start": true, "expect": "tick", "probe_serial": session.rig.serial(0)});
        session.poke(FLASH, &our_bytes);
        let result = session.client.call("flash_firmware", arguments);
        let is_theirs = session.memory(FLASH, their_bytes.len()) == their_bytes;
        assert!(!is_theirs || result["status"] != "verified", "at step {steps}: {result:#}");
        result["unverified_because"].as_str().map(str::to_owned)
    })
}

#[test]
fn a_start_is_not_verified_if_flash_changed_after_the_read_back() {
    let mut doubts = doubts_about_another_write(Session::start("f407", &[]), 3);
    assert!(doubts.any(|doubt| doubt.contains("by the start it differed")));
    assert!(doubts.any(|doubt| doubt.contains("but not after the start")));
}

#[test]
fn a_start_is_not_verified_if_flash_may_have_changed_and_cannot_be_compared_again() {
    about_st!();
    let mut doubts = doubts_about_another_write(with_failing_reads("*HOTPLUG*' -u '*", "true"), 3);
    assert!(doubts.any(|doubt| doubt.contains("could not be compared again")));
}

#[test]
fn a_write_during_the_halt_of_a_start_is_noticed_although_the_programmer_drops_the_resume() {
    about_st!();
    let mut doubts = doubts_about_another_write(Session::start("f407", &["short-chains"]), 1);
    assert!(doubts.any(|doubt| doubt.contains("but not after the start")));
}

#[test]
fn a_start_is_judged_by_the_whole_program_and_not_by_its_settings() {
    about_st!();
    let mut session = Session::start("f407", &[]);
    let elf =
        session.file("settings.elf", std::fs::read(Firmware::new("hello").define("PADDING_KB", "5").elf()).unwrap());
    binutil("objcopy", &["--change-section-address", ".trailer=0x0800C000"], &elf);
    let started = session.start_program(&elf, false, json!({"expect": HELLO})).verified();
    let program_len = started["runs"][0]["bytes"].as_u64().unwrap() as u32;
    let restart = session.launches().into_iter().rfind(|launch| launch.contains("-coreReg")).unwrap();
    assert!(
        restart.contains(&format!("-u {FLASH:#010X} {program_len}")) && !restart.contains("0x0800C000"),
        "{restart}"
    );
}

#[test]
fn another_write_is_noticed_after_a_start_where_the_reset_bit_never_shows() {
    let doubts = doubts_about_another_write(Session::start("f407", &["reset-bit-consumed"]), 3);
    // The first of them fall into the reset's own launch, and end its halt.
    assert!(doubts.filter(|doubt| doubt.contains("but not after the start")).nth(3).is_some());
}

#[test]
fn a_block_that_needed_no_write_is_read_back_too() {
    let mut session = Session::start("f407", &[]);
    let (image, far) = (crate::neighbours::program(FLASH, 0x2_0400, 0), 0x2_0200);
    let arguments = json!({"image_path": session.file("image.bin", &image), "address": FLASH});
    let mut older = image.clone();
    older[0x200] ^= 1;
    let mut tried = 0;
    for steps in (0..).step_by(4) {
        session.poke(FLASH, &older);
        let earlier = session.rig.events().len();
        trap(&session, steps, Mishap::ReflashOneByte { address: FLASH + far, flipped: 4 });
        let result = session.client.call("flash_firmware", arguments.clone());
        let events = session.rig.events().split_off(earlier);
        let first = |kind: &str| events.iter().position(|event| event["event"] == kind);
        if first("mishap").is_none_or(|struck| first("erase").is_some_and(|erased| erased < struck)) {
            break;
        }
        let holds = session.memory(FLASH, image.len()) == image;
        assert!(holds || result["status"] != "verified", "at step {steps}: {result:#}");
        tried += 1;
    }
    assert!(tried > 2);
}

#[test]
fn a_lockup_that_was_read_is_not_forgotten_when_a_sleeping_program_takes_over() {
    about_st!();
    let reflash = |name| Mishap::Reflash {
        address: FLASH,
        bytes: std::fs::read(Firmware::new(name).model("h743").bin()).unwrap(),
    };
    let mut session = Session::start("h743", &[]);
    let is_told = (12..60).step_by(3).any(|steps| {
        session.rig.control().strike(session.rig.serial(0), reflash("lockup")).unwrap();
        trap(&session, steps, reflash("sleepy_silent"));
        let result = session.client.call("reset_target", json!({"console_seconds": 0.1}));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
        result["unverified_because"].to_string().contains("before that, the core was in a fault handler or locked up")
    });
    assert!(is_told);
}

/// Makes the call with ever later reflashes to `theirs`, until one comes after its end.
fn while_reflashed(
    session: &mut Session,
    [ours, theirs]: [&Firmware; 2],
    (tool, arguments): (&str, Value),
    stride: usize,
    check: impl Fn(u32, Value),
) {
    let reflash =
        |firmware: &Firmware| Mishap::Reflash { address: FLASH, bytes: std::fs::read(firmware.bin()).unwrap() };
    for steps in (0..).step_by(stride) {
        let banners =
            || session.events("console").iter().filter(|event| event["text"].to_string().contains(HELLO)).count();
        let before = banners();
        session.rig.control().strike(session.rig.serial(0), reflash(ours)).unwrap();
        eventually(|| (banners() > before).then_some(())).unwrap();
        let struck = session.events("mishap").len();
        trap(session, steps, reflash(theirs));
        let result = session.client.call(tool, arguments.clone());
        if session.events("mishap").len() == struck {
            return session.rig.control().mend(session.rig.serial(0)).unwrap();
        }
        check(steps, result);
    }
}

#[test]
fn a_value_of_the_old_program_is_not_given_the_name_of_the_new() {
    let (old, new) =
        (Firmware::new("hello").define("PERIOD_MS", "70"), Firmware::new("hello").define("LAST_BYTE", "1"));
    let mut session = Session::start("f407", &[]);
    let arguments = json!({"symbol": "period_ms", "elf_path": new.elf(), "probe_serial": session.rig.serial(0)});
    while_reflashed(&mut session, [&old, &new], ("read_memory", arguments), 1, |steps, result| {
        // Before the first read of DHCSR, the variable is the new program's, if not yet initialised.
        assert!(steps < 5 || result["status"] != "verified" || result["value"] != 70, "at step {steps}: {result:#}");
    });
}

#[test]
fn a_variable_of_the_old_program_is_not_said_to_be_written_in_the_new() {
    about_st!();
    let (old, new) = (Firmware::new("hello"), Firmware::new("hello").define("LAST_BYTE", "1"));
    let rig = Rig::start(&["f407"], &["reset-bit-consumed"]);
    let mut session = Session::on(rig, &[("STLINK_MCP_ALLOW", "write_memory")]);
    let arguments =
        json!({"symbol": "period_ms", "value": 60, "elf_path": old.elf(), "probe_serial": session.rig.serial(0)});
    let is_noticed_afterwards = std::cell::Cell::new(false);
    while_reflashed(&mut session, [&old, &new], ("write_memory", arguments), 3, |_, result| {
        let is_written = result["after"] == 60 && result["unverified_because"].to_string().contains("hold this ELF");
        is_noticed_afterwards.set(is_noticed_afterwards.get() || is_written);
    });
    assert!(is_noticed_afterwards.get());
}

#[test]
fn a_write_by_name_is_not_verified_if_the_second_comparison_breaks_off() {
    about_st!();
    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_ALLOW", "write_memory")]);
    let elf = Firmware::new("hello").elf();
    session.start_program(&elf, false, json!({"expect": HELLO})).verified();
    let arguments = json!({"symbol": "period_ms", "value": 60, "elf_path": elf});
    let before = session.steps();
    session.call("write_memory", arguments.clone()).verified();
    trap(&session, (session.steps() - before) as u32 - 10, Mishap::Unplug);
    session.client.call("write_memory", arguments).unverified("compared again").has("after", 60);
}

#[test]
fn registers_of_the_new_program_are_not_given_the_names_of_the_old() {
    about_st!();
    let (old, new) = (Firmware::new("hello"), Firmware::new("hello").define("LAST_BYTE", "1"));
    let mut session = Session::start("f407", &["reset-bit-consumed"]);
    let arguments = json!({"elf_path": old.elf(), "probe_serial": session.rig.serial(0)});
    let verdicts = std::cell::RefCell::new(Vec::new());
    while_reflashed(&mut session, [&old, &new], ("core_registers", arguments), 7, |_, result| {
        verdicts.borrow_mut().push(result["status"] == "verified");
    });
    // Only a write after the last comparison can pass.
    let verdicts = verdicts.into_inner();
    assert!(verdicts.len() > 6 && verdicts.iter().rev().skip(2).all(|is_verified| !is_verified), "{verdicts:?}");
}

#[test]
fn pc_samples_of_the_new_program_do_not_show_the_old_in_use() {
    about_st!();
    let (old, new) = (Firmware::new("hello"), Firmware::new("hello").define("LAST_BYTE", "1"));
    let mut session = Session::start("f407", &[]);
    let arguments = json!({"elf_path": old.elf(), "probe_serial": session.rig.serial(0)});
    session.call("board_state", json!({})).verified();
    let verdicts = std::cell::RefCell::new(Vec::new());
    while_reflashed(&mut session, [&old, &new], ("board_state", arguments), 4, |_, result| {
        verdicts.borrow_mut().push(result["status"] == "verified");
    });
    // Only a write after the samples can pass.
    let verdicts = verdicts.into_inner();
    assert!(verdicts.len() > 10 && !verdicts[..10].contains(&true), "{verdicts:?}");
}

#[test]
fn a_program_is_not_called_healthy_if_it_was_replaced_while_its_console_was_examined() {
    let mut session = Session::start("f407", &["reset-bit-consumed"]);
    let (ours, crashing) = (Firmware::new("hello").elf(), std::fs::read(Firmware::new("crash").bin()).unwrap());
    session.start_program(&ours, false, json!({"expect": HELLO})).verified();
    // The number of its steps depends a little on the host, so the trap may not be reached.
    let struck = (0..10).find_map(|_| {
        let before = session.steps();
        session.call("diagnose", json!({"elf_path": ours})).verified().has("condition", "healthy");
        let reflash = Mishap::Reflash { address: FLASH, bytes: crashing.clone() };
        trap(&session, (session.steps() - before) as u32 - 40, reflash);
        let result = session.client.call("diagnose", json!({"elf_path": ours}));
        session.rig.control().mend(session.rig.serial(0)).unwrap();
        (!session.events("mishap").is_empty()).then_some(result)
    });
    assert_ne!(struck.unwrap()["condition"], "healthy");
}

#[test]
fn the_health_of_the_new_program_is_not_put_down_to_the_old() {
    let (old, new) = (Firmware::new("hello"), Firmware::new("hello").define("LAST_BYTE", "1"));
    let mut session = Session::start("f407", &["reset-bit-consumed"]);
    session.poke(FLASH, &std::fs::read(old.bin()).unwrap());
    session.rig.control().strike(session.rig.serial(0), Mishap::Reset).unwrap();
    // It falls into the watch for resets, which takes most of the call's steps.
    trap(&session, 120, Mishap::Reflash { address: FLASH, bytes: std::fs::read(new.bin()).unwrap() });
    session
        .client
        .call("diagnose", json!({"elf_path": old.elf()}))
        .unverified("hold this ELF")
        .has("condition", "unknown");
}

#[test]
fn a_dead_end_of_the_new_program_is_not_given_the_names_of_the_old() {
    about_st!();
    let old = habit("gives_up", "-O1");
    let reflash = Mishap::Reflash { address: FLASH, bytes: std::fs::read(old.bin()).unwrap() };
    // With a seed, time passes at each step, so the program is back in its dead end by the look after the reflash.
    let mut session = Session::on(Rig::start_with(&["f407"], &["reset-bit-consumed"], &["--seed", "1"]), &[]);
    session.rig.control().strike(session.rig.serial(0), reflash).unwrap();
    session.rig.control().let_pass(session.rig.serial(0), 200).unwrap();
    let arguments = json!({"elf_path": old.elf()});
    session.call("locate_fault", arguments.clone()).verified().has("trouble_kind", "dead_end");
    // Just after the first comparison.
    trap(&session, 30, Mishap::ReflashOneByte { address: FLASH + 4 * 40, flipped: 4 });
    session.client.call("locate_fault", arguments).unverified("hold this ELF");
}

#[test]
fn a_diagnosis_does_not_forget_what_its_first_looks_saw() {
    about_st!();
    let reflash = |name| Mishap::Reflash { address: FLASH, bytes: std::fs::read(Firmware::new(name).bin()).unwrap() };
    // The reset is seen in one case, and only the fault before it in the other.
    for (quirks, first, sign) in
        [(&[][..], "silent", "reset bit"), (&["reset-bit-consumed"], "crash_silent", "a crash")]
    {
        let mut session = Session::start("f407", quirks);
        session.start_program(&Firmware::new("hello").define("LAST_BYTE", "1").elf(), false, json!({})).verified();
        session.rig.control().strike(session.rig.serial(0), reflash(first)).unwrap();
        session.rig.control().let_pass(session.rig.serial(0), 200).unwrap();
        let before = session.steps();
        session.call("read_fault_status", json!({}));
        trap(&session, (session.steps() - before) as u32, reflash("hello"));
        let result = session.client.call("diagnose", json!({}));
        result.unverified("signs of a reset").says("unverified_because", sign).has("condition", "unknown");
    }
}

#[test]
fn samples_of_the_new_program_are_not_given_the_name_of_the_old() {
    let (old, new) =
        (Firmware::new("hello"), Firmware::new("hello").define("PERIOD_MS", "70").define("LAST_BYTE", "1"));
    let mut session = Session::start("f407", &["reset-bit-consumed"]);
    let serial = session.rig.serial(0).to_owned();
    let arguments = json!({"what": ["period_ms"], "until": "period_ms == 70", "seconds": 0.2, "interval_ms": 100,
                           "elf_path": old.elf(), "probe_serial": serial});
    while_reflashed(&mut session, [&old, &new], ("sample_values", arguments), 9, |steps, result| {
        assert!(result["status"] != "verified", "at step {steps}: {result:#}");
    });
}

#[test]
fn a_reset_that_only_a_lost_look_showed_still_counts() {
    about_st!();
    // Only a look reads DWT_PCSR.
    let mut session = with_failing_reads("*0xE000101C*", "! mkdir first-look 2>/dev/null");
    let (ours, theirs) = (Firmware::new("hello").elf(), Firmware::new("hello").banner("another program").bin());
    let id = session.begin(
        "flash_firmware",
        json!({"image_path": ours, "start": true, "expect": "another", "console_seconds": 30}),
    );
    session.rig.wait_for_event(|event| event["event"] == "write" && event["memory"] == "registers");
    let lines = session.events("console").len();
    eventually(|| (session.events("console").len() > lines + 3).then_some(())).unwrap();
    let reflash = Mishap::Reflash { address: FLASH, bytes: std::fs::read(theirs).unwrap() };
    session.rig.control().strike(session.rig.serial(0), reflash).unwrap();
    session.client.finish(id).failed("reset_loop").has("/core/state", "not read");
}

#[test]
fn a_stop_in_another_program_is_not_verified_where_our_own_reset_hid_the_write() {
    let (ours, theirs) = (Firmware::new("hello"), Firmware::new("hello").define("LAST_BYTE", "1"));
    let mut session = Session::start("f407", &[]);
    let arguments =
        json!({"location": "main", "from_reset": true, "elf_path": ours.elf(), "probe_serial": session.rig.serial(0)});
    let bytes = [&ours, &theirs].map(|firmware| std::fs::read(firmware.bin()).unwrap());
    let was_noticed_afterwards = (10..400).step_by(4).any(|steps| {
        session.poke(FLASH, &bytes[0]);
        trap(&session, steps, Mishap::Reflash { address: FLASH, bytes: bytes[1].clone() });
        let result = session.client.call("run_until", arguments.clone());
        assert_ne!(result["status"], "verified", "at step {steps}: {result:#}");
        result["unverified_because"].to_string().contains("but not after it")
    });
    assert!(was_noticed_afterwards);
}
