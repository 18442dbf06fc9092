//! Arguments as models send them.

use crate::named::Named;
use crate::prelude::*;

#[test]
fn each_way_to_write_an_argument_gives_the_same_result() {
    let mut board = Named::f407();
    let elf = board.elf.clone();
    let range = json!({"address": "0x08000000", "length_bytes": 16});
    let sampling = json!({"what": ["g.level", "RCC.CR"], "elf_path": elf, "seconds": 0.05});
    let cases = [
        ("read_memory", &range, json!({"length_bytes": "16"}), "words"),
        ("read_memory", &range, json!({"length_bytes": "0x10", "address": 134217728.0}), "words"),
        ("read_memory", &range, json!({"length_bytes": 16.0, "address": " 134217728"}), "words"),
        (
            "read_memory",
            &range,
            json!({"symbol": "", "register": null, "dump_path": "", "svd": [], "interface": ""}),
            "words",
        ),
        ("read_memory", &range, json!({"read_effects_ok": "True", "interface": "SWD", "access_port": "0"}), "words"),
        ("read_memory", &json!({"register": "USART2.CR1"}), json!({"register": "USART2->CR1"}), "fields"),
        ("read_memory", &json!({"register": "USART2.CR1.TE"}), json!({"register": "usart2 -> cr1.te"}), "fields"),
        ("read_memory", &json!({"register": "SCB.CFSR"}), json!({"register": "CFSR"}), "address"),
        ("read_memory", &json!({"register": "SCB.VTOR"}), json!({"register": "SCB->VTOR"}), "value"),
        ("read_memory", &json!({"register": "SCB.CPUID.PARTNO"}), json!({"register": "cpuid.partno"}), "fields"),
        ("read_memory", &json!({"register": "USART2.CR1"}), json!({"register": "", "symbol": "USART2->CR1"}), "fields"),
        (
            "read_memory",
            &json!({"register": "SCB.CFSR"}),
            json!({"register": "", "symbol": "CFSR", "elf_path": elf}),
            "address",
        ),
        (
            "read_memory",
            &json!({"symbol": "g.level", "elf_path": elf}),
            json!({"elf_path": "", "image_path": elf}),
            "value",
        ),
        ("verify_firmware", &json!({"image_path": elf}), json!({"image_path": null, "elf_path": elf}), "runs"),
        ("sample_values", &sampling, json!({"what": "g.level, RCC.CR", "seconds": "0.05"}), "values"),
        (
            "sample_values",
            &sampling,
            json!({"what": "[\"g.level\", \"RCC.CR\"]", "seconds": "50ms", "live": 0}),
            "values",
        ),
        ("sample_values", &json!({"what": ["CFSR"], "seconds": 0.05}), json!({"what": "CFSR", "until": ""}), "values"),
    ];
    for (tool, clean, changes, field) in cases {
        let (due, mut sent) = (board.session.call(tool, clean.clone()).verified(), clean.clone());
        sent.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        assert!(!due[field].is_null(), "{due:#}");
        board.session.call(tool, sent).verified().has(field, due[field].clone());
    }
}

#[test]
fn what_is_ambiguous_is_refused_with_its_cause_and_costs_no_launch() {
    let mut board = Named::f407();
    let (elf, launches) = (board.elf.clone(), board.session.launches().len());
    let cases = [
        ("read_memory", json!({"address": "20008000"}), "0x20008000"),
        ("read_memory", json!({"address": 20008000}), "0x20008000"),
        ("read_memory", json!({"address": "8000000"}), "0x08000000"),
        ("read_memory", json!({"address": "E000ED28"}), "0xE000ED28"),
        ("flash_firmware", json!({"image_path": elf, "address": "08000000"}), "0x08000000"),
        ("sample_values", json!({"what": "2000_8000"}), "0x20008000"),
        ("disassemble", json!({"elf_path": elf, "location": "080001a4"}), "0x080001a4"),
        ("run_until", json!({"elf_path": elf, "location": "8000400"}), "0x08000400"),
        ("run_until", json!({"elf_path": elf, "watch": "20008000"}), "0x20008000"),
    ];
    for (tool, arguments, meant) in cases {
        board.session.call(tool, arguments).failed("invalid_argument").says("error", "no 0x").says("next_step", meant);
    }
    let both = json!({"image_path": elf, "elf_path": Firmware::new("hello").elf()});
    board.session.call("flash_firmware", both).failed("invalid_argument").says("error", "given twice");
    for length in [json!(1.5), json!("16 bytes"), json!(true), json!([4, 8])] {
        let arguments = json!({"address": "0x20000000", "length_bytes": length});
        board.session.call("read_memory", arguments).failed("invalid_argument").says("error", "whole number");
    }
    assert_eq!(board.session.launches().len(), launches);
}
