//! The ways in which running to a stop silently goes wrong on real boards, under real GDB.

use crate::support::firmware::{Firmware, symbol};
use crate::support::rig::Rig;

const USART2_DR: u32 = 0x4000_4404;

fn under_gdb(commands: &[&str]) -> (Rig, String) {
    let rig = Rig::running("f407", Firmware::new("hello"));
    let text = rig.gdb(&rig.gdb_server("-d -g"), &Firmware::new("hello").elf(), commands);
    (rig, text)
}

/// Sets a watch `offset` bytes into a counter that changes ten times a second, and returns the stop reply.
fn watch_counter(offset: u32, length: u32, lines_waited: usize) -> (Rig, String) {
    let rig = Rig::running("f407", Firmware::new("hello"));
    let server = rig.gdb_server("-d -g");
    let mut remote = server.connect();
    let address = symbol(&Firmware::new("hello").elf(), "next_tick") + offset;
    assert_eq!(remote.ask(&format!("Z2,{address:x},{length:x}")), "OK");
    remote.send("c");
    if lines_waited > 0 {
        rig.wait_for_more_lines(lines_waited);
        remote.interrupt();
    }
    let reply = remote.reply().unwrap();
    (rig, reply)
}

#[test]
fn a_watch_that_fires_is_a_plain_trap_with_no_reason() {
    let (rig, reply) = watch_counter(0, 4, 0);
    assert_eq!(reply, "T05");
    assert_eq!(rig.events_named("watched_write")[0]["address"], symbol(&Firmware::new("hello").elf(), "next_tick"));
}

#[test]
fn a_misaligned_watch_is_accepted_and_never_fires() {
    let (rig, reply) = watch_counter(1, 2, 3);
    assert_eq!((&*reply, rig.events_named("watched_write").len()), ("S02", 0));
}

#[test]
fn a_wide_watch_is_accepted_and_only_the_log_says_that_it_covers_one_byte() {
    let (rig, _) = watch_counter(0, 36, 0);
    assert!(std::fs::read_to_string(rig.dir().join("server.log")).unwrap().contains("patching to 1-byte"));
}

#[test]
fn setting_a_watch_through_gdb_reads_the_address() {
    let (rig, _) = under_gdb(&[&format!("watch *(unsigned int *) {USART2_DR:#x}"), "delete", "detach"]);
    assert!(!rig.events_named("read_effect").is_empty());
}

#[test]
fn the_memory_map_calls_a_hole_ram_so_a_breakpoint_there_fails_only_at_the_resume() {
    let (_, text) = under_gdb(&["break *0x2F000000", "continue"]);
    assert!(text.contains("Breakpoint 1 at 0x2f000000"), "{text}");
    assert!(text.contains("Cannot insert breakpoint 1"), "{text}");
}

#[test]
fn the_stack_ends_in_a_false_frame() {
    let (_, text) = under_gdb(&[
        "set backtrace past-main on",
        "set backtrace past-entry on",
        "monitor reset",
        "flushregs",
        "backtrace",
    ]);
    assert!(text.contains("<signal handler called>") || text.contains("0xfffffff"), "{text}");
}
