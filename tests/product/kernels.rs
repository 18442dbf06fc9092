//! `list_tasks` on the real ThreadX, and on structures that are constructed after Zephyr's.

use crate::dumps::Offline;
use crate::prelude::*;
use crate::tasks::{listed, settled, task};

const THREADX: &str = include_str!("../../sim/firmware/programs/threadx.c");

fn place(function: &str, mark: &str) -> String {
    let line = THREADX.lines().position(|line| line.contains(&format!("/* at: {mark} */"))).unwrap() + 1;
    format!("{function} (threadx.c:{line})")
}

#[test]
fn threadx_has_its_waits_and_objects_listed_and_each_stall_named() {
    let Some(firmware) = Firmware::new("threadx").on_threadx() else { return };
    let elf = firmware.flag("-O0").elf();
    let mut session = settled(&elf);
    let dump = session.rig.dir().join("threadx.core");
    session.call("save_dump", json!({"dump_path": dump, "elf_path": elf})).verified();
    let saved = Offline::start().call("list_tasks", json!({"elf_path": elf, "dump_path": dump})).verified();
    let (pool, due) = (symbol(&elf, "pool"), session.word(symbol(&elf, "due")));
    let list = |session: &mut Session| session.call("list_tasks", json!({"elf_path": elf}));
    for result in [list(&mut session).verified(), saved] {
        for (name, kind, object) in [
            ("reader", "item from queue", "inbox"),
            ("writer", "room in queue", "outbox"),
            ("porter", "semaphore", "doorbell"),
            ("flagman", "event bits", "flags"),
            ("glutton", "memory", "pool"),
        ] {
            let found = task(&result, name).has("/waits_for/kind", kind).says("/waits_for/object", object);
            found.has("at", place(name, name)).has("called_from", Value::Null).has("wakes_at_tick", Value::Null);
        }
        let plato = task(&result, "plato").has("priority", 4).has("base_priority", 6).says("holds", "left fork");
        plato.has("at", place("take_both", "second fork")).has("in", "_tx_mutex_get").has("stack_bytes", 640);
        let wakes = task(&result, "sleeper")["wakes_at_tick"].as_u64().unwrap();
        assert!(wakes.abs_diff(due.into()) <= 2, "due at {due}: {result:#}");
        listed(&result, "queues", "outbox").has("items", "2 of 2");
        listed(&result, "mutexes", "right fork").has("held_by", "kant");
        listed(&result, "mutexes", "spare").has("held_by", Value::Null);
        listed(&result, "heaps", "pool").has("free_bytes", session.word(pool + 8)).has("bytes", 1024);
        // It idles in PendSV, which is no stall.
        let result = result.has("kernel", "ThreadX").has("core_note", Value::Null).says("/tasks/0/name", "Timer");
        result.says("/deadlocks/0", "plato").says("/deadlocks/0", "kant");
    }

    let order = symbol(&elf, "order");
    for (given, note, state) in [
        (1, "interrupts are likely masked", "running"),
        (3, "stuck in an interrupt", "interrupted"),
        (2, "timer may be off", "blocked"),
    ] {
        session.poke(order, &[given]);
        let is_stalled = |result: &Value| result["core_note"].as_str().is_some_and(|said| said.contains(note));
        let result = eventually(|| Some(list(&mut session)).filter(is_stalled)).expect(note).verified();
        task(&result, "obeyer").has("state", state);
    }

    session.poke(symbol(&elf, "inbox"), &[0; 4]);
    list(&mut session).unverified("the queue list");
}

#[test]
fn zephyr_is_read_with_and_without_its_list_of_threads() {
    for has_monitor in [false, true] {
        let elf = Firmware::new("zephyr_like").flag(if has_monitor { "-DMONITOR" } else { "-Og" }).elf();
        let mut session = settled(&elf);
        // Its tick stands still, as a tickless kernel's may.
        let result = session.call("list_tasks", json!({"elf_path": elf})).verified().has("core_note", Value::Null);
        assert_eq!(result["tasks"].as_array().unwrap().len(), 6 + usize::from(has_monitor), "{result:#}");
        assert_eq!(result["tasks_note"].is_null(), has_monitor);
        if has_monitor {
            task(&result, "driver").has("/waits_for/kind", "unknown").has("/waits_for/inside", "driver");
        }
        task(&result, "idle").has("state", "running");
        task(&result, "main").has("/waits_for/kind", "delay").has("wakes_at_tick", 1050).says("at", "waits (zephyr");
        let plato = task(&result, "plato").has("priority", -2).has("base_priority", 3).says("holds", "left_fork");
        plato.has("/waits_for/held_by", "kant").has("least_free_stack_bytes", 224).has("stack_bytes", 256);
        task(&result, "workers[0]").has("/waits_for/kind", "room in queue");
        task(&result, "workers[1]").says("/waits_for/object", "doorbell");
        listed(&result, "queues", "outbox").has("items", "2 of 2");
        listed(&result, "heaps", "_system_heap").has("free_bytes", 700);
        result.has("kernel", "Zephyr").has("/tasks/0/name", "kant").says("/deadlocks/0", "plato");

        // A link that leads to the UART's data register.
        session.poke(symbol(&elf, "kant"), &0x4000_4404_u32.to_le_bytes());
        session.call("list_tasks", json!({"elf_path": elf})).unverified("is not whole");
        assert_eq!(session.events("read_effect"), [] as [Value; 0]);
    }
}
