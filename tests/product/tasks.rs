//! `list_tasks` on the real FreeRTOS kernel, live and from a dump.

use std::path::{Path, PathBuf};

use stlink_witness_sim::Mishap;

use crate::dumps::Offline;
use crate::prelude::*;

const SOURCE: &str = include_str!("../../sim/firmware/programs/rtos.c");

fn build(port: &str, flags: &[&str]) -> PathBuf {
    flags.iter().copied().fold(Firmware::new("rtos").on_freertos(port), Firmware::flag).elf()
}

pub fn settled(elf: &Path) -> Session {
    let mut session = Session::start("f407", &[]);
    session.start_program(elf, false, json!({"expect": "tasks settled", "console_seconds": 20})).verified();
    session
}

fn place(function: &str, mark: &str) -> String {
    let line = SOURCE.lines().position(|line| line.contains(&format!("/* at: {mark} */"))).unwrap() + 1;
    format!("{function} (rtos.c:{line})")
}

pub fn task(result: &Value, name: &str) -> Value {
    let found = result["tasks"].as_array().unwrap().iter().find(|task| task["name"] == name);
    found.unwrap_or_else(|| panic!("no task {name}: {result:#}")).clone()
}

pub fn listed(result: &Value, list: &str, name: &str) -> Value {
    let is_named = |it: &&Value| it["object"].as_str().unwrap().starts_with(&format!("{name} (0x"));
    result[list].as_array().unwrap().iter().find(is_named).unwrap_or_else(|| panic!("no {name}: {result:#}")).clone()
}

fn check(result: &Value, inbox: &str, deep_free_bytes: &Value) {
    assert_eq!(result["tasks"].as_array().unwrap().len(), 11, "{result:#}");
    let blocked = |name: &str, kind: &str| task(result, name).has("state", "blocked").has("/waits_for/kind", kind);
    for (name, fork, holder) in [("plato", "right_fork", "kant"), ("kant", "left_fork", "plato")] {
        blocked(name, "mutex")
            .says("/waits_for/object", fork)
            .has("/waits_for/held_by", holder)
            .has("priority", 4)
            .has("in", "xQueueSemaphoreTake")
            .has("at", place("take_both", "second fork"))
            .has("called_from", json!([place(name, name)]));
    }
    task(result, "plato").has("base_priority", 2).says("/holds/0", "left_fork").has("/holds/1", Value::Null);
    let with = |list: &str, name: &str| listed(result, list, name);
    with("mutexes", "right_fork").has("held_by", "kant");
    with("queues", "outbox").has("items", "2 of 2");
    with("queues", inbox).has("items", "0 of 4");
    result.clone().has("/queues/2", Value::Null).has("/mutexes/2", Value::Null).has("core_note", Value::Null);
    assert!((1020..=1024).contains(&task(result, "deep")["stack_bytes"].as_u64().unwrap()), "{result:#}");
    blocked("reader", "item from queue").says("/waits_for/object", inbox).has("wakes_at_tick", Value::Null);
    let writer =
        blocked("writer", "room in queue").says("/waits_for/object", "outbox").has("/waits_for/items", "2 of 2");
    assert!(writer["wakes_at_tick"].as_u64() >= Some(1_000_000), "{writer:#}");
    blocked("porter", "semaphore").says("/waits_for/object", "doorbell");
    blocked("flagman", "event bits").says("/waits_for/object", "flags").has("/waits_for/bits", "0x6");
    blocked("notified", "notification");
    blocked("deep", "delay").has("least_free_stack_bytes", deep_free_bytes.clone());
    task(result, "parked").has("state", "suspended");
    task(result, "busy").has("state", "running").has("priority", 1);
    task(result, "IDLE").has("state", "ready").has("priority", 0);
    for name in ["reader", "writer", "porter", "flagman", "notified", "parked", "deep"] {
        task(result, name).has("at", place(name, name)).has("priority", 3).has("called_from", Value::Null);
    }
    result.clone().has("deadlocks", json!([["plato", "kant"]])).has("low_on_stack", json!(["deep"]));
}

/// Live, with no halt and few launches, and then from a dump.
fn check_both(session: &mut Session, elf: &Path, inbox: &str) -> Value {
    let free = session.call("read_memory", json!({"symbol": "deep_free_bytes", "elf_path": elf})).verified();
    let (launches, halts) = (session.launches().len(), session.events("halt").len());
    let live = session.call("list_tasks", json!({"elf_path": elf})).verified();
    check(&live, inbox, &free["value"]);
    assert_eq!((session.launches().len() - launches, session.events("halt").len()), (if_st(3), halts));

    live.clone().has("/heaps/0/free_bytes", session.word(symbol(elf, "xFreeBytesRemaining")));

    let dump = session.rig.dir().join("tasks.core");
    session.call("save_dump", json!({"dump_path": dump, "elf_path": elf})).verified();
    let saved = Offline::start().call("list_tasks", json!({"elf_path": elf, "dump_path": dump})).verified();
    check(&saved, inbox, &free["value"]);
    task(&saved, "busy").has("at", place("busy", "busy"));
    live
}

#[test]
fn every_wait_a_deadlock_and_a_nearly_full_stack_are_found() {
    let elf = build("ARM_CM4F", &["-O2"]);
    let mut session = settled(&elf);
    let live = check_both(&mut session, &elf, "mail");
    task(&live, "deep").has("stack_bytes", 1024 - 4);

    // Links that lead round in a circle, to nowhere, and to the UART's data register.
    let mut address_of = |symbol: &str| {
        let read = session.call("read_memory", json!({"symbol": symbol, "elf_path": elf})).verified();
        hex_number(&read["address"])
    };
    let link = address_of("xSuspendedTaskList.xListEnd.pxNext->pxNext");
    let first = address_of("*xSuspendedTaskList.xListEnd.pxNext");
    for wild in [first, 0x3000_0004, 0x4000_4404] {
        session.poke(link, &wild.to_le_bytes());
        let result = session.call("list_tasks", json!({"elf_path": elf})).unverified("is not whole");
        assert_eq!(result["tasks"].as_array().unwrap().len(), 11, "the walk from the other end finds the rest");
    }
    assert_eq!(session.events("read_effect"), [] as [Value; 0]);
    let dump = session.rig.dir().join("damaged.core");
    session.call("save_dump", json!({"dump_path": dump, "elf_path": elf})).verified();
    Offline::start().call("list_tasks", json!({"elf_path": elf, "dump_path": dump})).unverified("is not whole");
}

#[test]
fn another_port_and_configuration_are_read_as_well_and_old_lists_are_not_believed() {
    let elf = build("ARM_CM3", &["-O0", "-DLEAN", "-Wl,--defsym=stack_top=0x10010000"]);
    let mut session = settled(&elf);
    check_both(&mut session, &elf, "inbox");

    // The main stack is in another RAM, so with no ELF only PSP shows where the task's stack is.
    let dump = session.rig.dir().join("bare.core");
    let bare = session.call("save_dump", json!({"dump_path": dump})).verified();
    bare.has("/ram/0", "0x10000000-0x1000FFFF").says("/ram/1", "0x2000");

    let hello = Firmware::new("hello").elf();
    session.call("list_tasks", json!({"elf_path": hello})).failed("no_rtos");
    session.start_program(&hello, false, json!({"expect": HELLO})).verified();
    session.call("list_tasks", json!({"elf_path": elf})).unverified("not seen to hold").has("tasks", Value::Null);
}

#[test]
fn a_deadlock_in_a_heap_with_no_section_is_found_and_a_reset_in_mid_call_is_noticed() {
    let heap = ["-DconfigAPPLICATION_ALLOCATED_HEAP=1", "-DucHeap=pool", "-Wl,--defsym=pool=0x20010000"];
    let elf = build("ARM_CM3", &[&["-DLEAN", "-DONLY_DEADLOCK", "-Wno-unused-function"][..], &heap].concat());
    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_ALLOW", "write_memory")]);
    session.start_program(&elf, false, json!({"expect": "tasks settled", "console_seconds": 20})).verified();
    session.call("list_tasks", json!({"elf_path": elf})).verified().has("deadlocks", json!([["plato", "kant"]]));

    about_st!();
    // Each of these sees the ELF in use in its first launch, and does its work in later ones.
    let dump = session.rig.dir().join("late.core");
    for (tool, mut arguments) in [
        ("list_tasks", json!({})),
        ("core_registers", json!({})),
        ("save_dump", json!({"dump_path": dump})),
        ("write_memory", json!({"symbol": "xNextTaskUnblockTime", "value": 0})),
    ] {
        arguments["elf_path"] = json!(elf);
        reset_in_second_launch(&mut session, tool, &arguments).unverified("reset while it was being read");
    }
    let from_dump = json!({"symbol": "xTickCount", "elf_path": elf, "dump_path": dump});
    Offline::start().call("read_memory", from_dump).unverified("when the dump was saved, the target was reset");
}

/// The result of the first call whose reset comes that late.
fn reset_in_second_launch(session: &mut Session, tool: &str, arguments: &Value) -> Value {
    let attempt = |steps| {
        let earlier = session.rig.events().len();
        session.rig.control().set_trap(session.rig.serial(0), steps, Mishap::Reset).unwrap();
        let id = session.begin(tool, arguments.clone());
        let (result, events) = (session.client.finish(id), session.rig.events().split_off(earlier));
        let before_it = events.iter().take_while(|event| event["event"] != "mishap");
        (before_it.filter(|event| event["event"] == "launch").count() >= 2).then_some(result)
    };
    (20..200).step_by(4).find_map(attempt).unwrap()
}
