//! `read_memory` by register, and the read-effect registry in front of every read.

use crate::named::{Named, address_in, build};
use crate::prelude::*;

const USART2_SR: u32 = 0x4000_4400;

fn register(session: &mut Session, name: &str) -> Value {
    session.call("read_memory", json!({"register": name}))
}

#[test]
fn a_register_comes_with_its_fields_and_costs_one_launch() {
    let mut board = Named::f407();
    let result = board.register("usart2.cr1").verified().has("register", "USART2.CR1").has("value", "0x0000200C");
    result
        .has("fields", json!({"RE": 1, "TE": 1, "RXNEIE": 0, "TXEIE": 0, "UE": 1}))
        .says("read_effects_note", "does not prove");
    board.session.rig.start_clock_of_tim2();
    board.session.poke(0x4000_0000, &[0x11]);
    let field = |board: &mut Named| board.register("TIM2.CR1.DIR").verified().has("fields", json!({"DIR": 1}));
    assert_eq!(board.launches_of(|board| field(board).has("/field_meanings/DIR", "Down")), if_st(1));
    board.register("USART2_CR1").verified().has("register", "USART2.CR1");
    board.register("USART2.CR9").failed("unknown_register").says("next_step", "CR1");
    board.register("IWDG.KR").failed("read_refused").says("error", "write-only");
    board.call("read_memory", json!({"register": "GPIOA.ODR", "svd": "../x"})).failed("no_svd");
}

#[test]
fn core_registers_need_no_file_even_those_that_a_look_reads() {
    let mut board = Named::f407();
    std::fs::remove_dir_all(board.session.rig.installed("STMicroelectronics_CMSIS_SVD")).unwrap();
    board.register("SCB.VTOR").verified().has("value", "0x08000000").has("svd_source", "built-in table");
    board.register("SysTick.LOAD").verified().has("value", "0x00003E7F");
    for name in ["SCB.CPUID", "SCB.ICSR", "SCB.CCR", "SCB", "NVIC.ISER0"] {
        board.register(name).verified();
    }
    board.register("SysTick").verified().says("/left_out/CTRL", "COUNTFLAG");

    let mut arguments = json!({"address": "0x40020000", "length_bytes": 4});
    board.call("read_memory", arguments.clone()).failed("read_refused").says("error", "no SVD file");
    arguments["read_effects_ok"] = true.into();
    board.call("read_memory", arguments).verified().has("/read_effects/0/effect", "unknown");
}

#[test]
fn every_way_to_the_uarts_data_is_refused_and_the_firmware_gets_its_character() {
    let mut board = Named::f407();
    board.type_character(b'A', USART2_SR);
    let bit_band = 0x4200_0000 + 0x4404 * 32;
    for arguments in [
        json!({"register": "USART2.DR"}),
        json!({"address": "0x40004404", "length_bytes": 4}),
        json!({"address": "0x40004407", "length_bytes": 1}),
        json!({"address": "0x40004000", "length_bytes": 2048}),
        json!({"address": bit_band, "length_bytes": 4}),
        json!({"symbol": "*receiver"}),
    ] {
        let result = board.call("read_memory", arguments).failed("read_refused").says("read_effects", "USART2.DR");
        result.says("next_step", "read_effects_ok").has("target_changes", json!([]));
    }
    board.call("write_memory", json!({"register": "USART2.DR", "value": 66})).failed("read_refused");
    board.write("*receiver", 66).failed("read_refused").says("error", "nothing was written");
    let whole = board.register("USART2").verified().says("/left_out/DR", "takes the received character");
    whole.has("registers", json!({"BRR": "0x0000008B", "CR1": "0x0000200C RE=1 TE=1 UE=1"}));

    board.write("listening", 1).verified();
    board.session.rig.wait_for_event(|event| event["text"].to_string().contains("got 65"));
    assert_eq!(board.session.events("read_effect"), [] as [Value; 0]);
}

#[test]
fn with_consent_the_character_is_taken_once_and_the_result_says_so() {
    let mut board = Named::f407();
    let ways = [
        (json!({"register": "USART2.DR"}), "value", json!("0x00000041")),
        (json!({"register": "USART2"}), "/registers/DR", json!("0x00000041")),
        (json!({"address": "0x40004404", "length_bytes": 4}), "/words/0x40004404", json!("0x00000041")),
        (json!({"symbol": "*receiver"}), "value", json!(65)),
    ];
    for (earlier, (mut arguments, field, value)) in ways.into_iter().enumerate() {
        board.type_character(b'A', USART2_SR);
        arguments["read_effects_ok"] = true.into();
        let result = board.call("read_memory", arguments).verified().has(field, value);
        let result = result.says("read_effects", "measured").says("target_changes", "USART2.DR: was read");
        result.has("read_effects_note", Value::Null);
        assert_eq!(board.session.events("read_effect").len(), earlier + 1);
        assert_eq!(board.word(USART2_SR) & 1 << 5, 0);
    }
}

#[test]
fn an_effect_is_reported_when_the_call_then_fails() {
    about_st!();
    let mut board = Named::f407();
    board.type_character(b'B', USART2_SR);
    board.session.quirk("short-chains", true);
    let result = board.call("read_memory", json!({"register": "USART2.DR", "read_effects_ok": true}));
    let result = result.has("status", "failed").says("target_changes", "USART2.DR: was read");
    result.says("read_effects", "USART2.DR").has("/unconfirmed_words/0x40004404", "0x00000042");
    assert_eq!(board.session.events("read_effect").len(), 1, "a read with an effect is never repeated");

    board.type_character(b'C', USART2_SR);
    let result = board.call("read_memory", json!({"register": "USART2.DR", "read_effects_ok": true}));
    result.verified().says("value", "43");
}

#[test]
fn both_security_views_of_a_register_are_refused() {
    let mut board = Named::started(Rig::start(&["n657"], &[]), &build().model("n657"), true);
    for address in ["0x42001024", "0x52001024"] {
        board.call("read_memory", json!({"address": address, "length_bytes": 4})).failed("read_refused");
    }
    board.read("*receiver").failed("read_refused").says("error", "USART1.RDR");
    board.register("USART1.ISR").verified().has("/fields/TXE", 1);
    assert_eq!(board.session.events("read_effect"), [] as [Value; 0]);
}

#[test]
fn the_board_file_adds_to_the_registry() {
    let rig = Rig::start(&["f407"], &[]);
    let path = rig.dir().join("boards.toml");
    std::fs::write(&path, "[[read_effects]]\nblock = \"GPIO\"\nregisters = [\"odr\"]\neffect = \"rings a bell\"\n")
        .unwrap();
    let mut session = Session::on(rig, &[("STLINK_MCP_BOARDS", path.to_str().unwrap())]);
    register(&mut session, "GPIOA.ODR").failed("read_refused").has("/read_effects/0/provenance", "user-stated");
}

#[test]
fn the_index_is_made_on_demand_and_rebuilt_when_it_is_damaged_or_stale() {
    let mut session = Session::start("f407", &[]);
    let cache = session.rig.dir().join("state/cache");
    let in_new_process = |rig: &Rig| {
        let output = binary_on(rig).args(["call", "read_memory", "register=GPIOA.ODR"]).output().unwrap();
        address_in(&serde_json::from_slice::<Value>(&output.stdout).unwrap().verified())
    };
    session.call("read_memory", json!({"address": "0x20000000"})).verified();
    assert!(!cache.exists());
    register(&mut session, "GPIOA.ODR").verified();
    let index = std::fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path();
    let whole = std::fs::read(&index).unwrap();
    std::fs::write(&index, &whole[..whole.len() / 2]).unwrap();
    assert_eq!(in_new_process(&session.rig), 0x4002_0014);
    assert_eq!(std::fs::read(&index).unwrap(), whole);

    session.rig.edit_installed(F407_SVD, ">0x14<", ">0x018<");
    assert_eq!(in_new_process(&session.rig), 0x4002_0018);
    register(&mut session, "GPIOA.ODR").verified().has("address", "0x40020018");
}

#[test]
fn sts_own_files_name_and_guard_each_model() {
    let Some(corpus) = crate::support::corpus() else { return };
    let folder = tempfile::tempdir().unwrap();
    for name in ["STM32F405", "STM32F407", "STM32G071", "STM32H743", "STM32N657"] {
        crate::support::unpack_svd(&corpus, name, folder.path());
    }
    for (model, uart, data, other) in [
        ("f407", "USART2", "DR", "SPI2.DR"),
        ("g071", "USART2", "RDR", "I2C2.RXDR"),
        ("h743", "USART3", "RDR", "ADC3.DR"),
        ("n657", "USART1", "RDR", "SPI2.RXDR"),
    ] {
        let rig = Rig::start_with(&[model], &[], &["--svd", folder.path().to_str().unwrap()]);
        let mut board = Named::started(rig, &build().model(model), model == "n657");
        board.register(&format!("{uart}.CR1")).verified().has("/fields/TE", 1).says("svd", &model.to_uppercase());
        board.register(uart).verified().says("left_out", "takes the received character");
        assert!(board.register("RCC").verified().to_string().len() < 8000);
        board.register(&format!("{uart}.{data}")).failed("read_refused");
        board.register(other).failed("read_refused");
        board.read("*receiver").failed("read_refused");
        // Only the console's port has its clock.
        let port = match model {
            "h743" => "GPIOD",
            "n657" => "GPIOE",
            _ => "GPIOA",
        };
        board.call("write_memory", json!({"register": format!("{port}.ODR"), "value": 32})).verified();
        if model != "n657" {
            board.register("RCC").has("/clocks/HCLK", if model == "h743" { "64 MHz" } else { "16 MHz" });
            board.register(port).says("pins", if model == "g071" { "AF1," } else { "AF7," });
            board.register("TIM2").says("clock_off", "TIM2EN is 0");
            board.register("GPIOB").says("clock_off", "BEN is 0");
            crate::chips::raise_tim2(&board.session.rig, model);
            board
                .register("NVIC")
                .verified()
                .says("interrupts", "TIM2 (IRQ")
                .says("interrupt_flags", "TIM2.SR.UIF is set");
        }
        assert_eq!(board.session.events("read_effect"), [] as [Value; 0]);
    }
}
