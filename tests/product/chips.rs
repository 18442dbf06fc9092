//! What registers come to: clocks, pins, interrupts, and why a console is silent or garbled.

use std::path::Path;
use std::sync::Arc;

use stlink_witness::internals::base::Interface;
use stlink_witness::internals::chip::{clock_of, console_trouble};
use stlink_witness::internals::inspect::{Inspector, Naming, Program};
use stlink_witness::internals::session::{self, Host, Reach, Recovery, identify};
use stlink_witness::internals::settings::Settings;
use stlink_witness::internals::tools::Toolbox;

use crate::named::Named;
use crate::prelude::*;
use crate::support::cube::{self, Bug, Cube};

const NVIC_ISER: u32 = 0xE000_E100;
const TIM2: u32 = 0x4000_0000;

/// Has TIM2 raise its update interrupt, which nothing clears.
pub fn raise_tim2(rig: &Rig, model: &str) {
    let (clocks, irq) = match model {
        "g071" => (0x4002_103C, 15),
        "h743" => (0x5802_44E8, 28),
        _ => (0x4002_3840, 28),
    };
    rig.set_bits(clocks, 1);
    rig.poke(0xE000_E400 + irq, &[0xC0]);
    for (address, bits) in [(TIM2 + 0x0C, 1), (TIM2 + 0x14, 1), (NVIC_ISER, 1 << irq)] {
        rig.set_bits(address, bits);
    }
}

#[test]
fn a_read_says_that_the_clock_is_off_in_the_same_launch() {
    let mut board = Named::f407();
    let off = "The clock of TIM2 is off: RCC.APB1ENR.TIM2EN is 0.";
    let read = |board: &mut Named| board.register("TIM2").verified().has("clock_off", off).has("hint", Value::Null);
    assert_eq!(board.launches_of(read), if_st(1));
    board.register("TIM2.CR1.CEN").verified().has("clock_off", off);
    board.register("GPIOB").verified().says("clock_off", "GPIOBEN is 0").has("pins", Value::Null);
    board.session.rig.start_clock_of_tim2();
    board.register("TIM2").verified().has("clock_off", Value::Null).has("hint", Value::Null);
    // The file has no bit for this one.
    board.register("TIM4").verified().has("clock_off", Value::Null).says("hint", "clock");
}

#[test]
fn a_port_is_a_row_a_pin_and_rcc_gives_the_buses() {
    let mut board = Named::f407();
    for (offset, bits) in [(0x00, 1 << 10 | 3 << 14), (0x04, 1 << 5), (0x0C, 1 << 0), (0x14, 1 << 5)] {
        board.session.rig.set_bits(0x4002_0000 + offset, bits);
    }
    let port = board.register("GPIOA").verified().has("/pins/PA0", "input, pull-up, reads 1");
    let port = port.has("/pins/PA2", "AF7, reads 0").has("/pins/PA7", "analog");
    port.has("/pins/PA5", "output, open-drain, set to 1, reads 0").has("/registers/ODR", "0x00000020");
    board.register("RCC").verified().has("/clocks/PCLK1", "16 MHz").has("clocks_note", Value::Null);

    let fast = Firmware::new("irq_uart").define("DEBUG_IN_SLEEP", "1").elf();
    board.session.start_program(&fast, false, json!({"expect": "168 MHz"})).verified();
    let clocks = json!({"source": "the PLL on HSE", "SYSCLK": "21 x HSE", "HCLK": "21 x HSE",
        "PCLK1": "5.25 x HSE", "PCLK2": "10.5 x HSE"});
    board.register("RCC").verified().has("clocks", clocks).says("clocks_note", "crystal");
}

#[test]
fn the_nvic_names_its_interrupts_and_the_flag_that_raises_one() {
    let mut board = Named::f407();
    board.register("NVIC").verified().says("interrupts_note", "No interrupt").has("registers", Value::Null);
    raise_tim2(&board.session.rig, "f407");
    let nvic = eventually(|| Some(board.register("NVIC")).filter(|it| it.to_string().contains("active,"))).unwrap();
    let nvic = nvic.verified().says("/interrupts/TIM2 (IRQ 28)", "active, priority 12");
    nvic.has("interrupt_flags", json!(["TIM2.SR.UIF is set and TIM2.DIER.UIE enables it."]));

    // It stays pending behind the other, which has the same priority.
    board.session.poke(0xE000_E400 + 38, &[0xC0]);
    board.session.rig.set_bits(0x4000_440C, 1 << 7);
    board.session.rig.set_bits(NVIC_ISER + 4, 1 << 6);
    let nvic = board.call("read_memory", json!({"register": "NVIC", "read_effects_ok": true})).verified();
    let nvic = nvic.has("/interrupts/USART2 (IRQ 38)", "enabled, pending, priority 12");
    nvic.says("/interrupt_flags/1", "likely TXE (USART2.CR1.TXEIE is set)").has("read_effects", Value::Null);
}

/// Calls `console_trouble` as a tool would.
struct Doctor {
    toolbox: Toolbox,
    runtime: tokio::runtime::Runtime,
    rig: Rig,
    program: Option<Arc<Program>>,
}

impl Doctor {
    fn new(model: &str) -> Self {
        let rig = Rig::start(&[model], &[]);
        let settings = Settings::from_environment(&rig.env().into_iter().collect()).unwrap();
        let toolbox = Toolbox::new(Host::new(Settings { board_file: None, ..settings }).unwrap());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { toolbox, runtime, rig, program: None }
    }

    /// Returns once the word at `address` has `bits`, which shows that the program has set its console up.
    fn start(&mut self, elf: &Path, (address, bits): (u32, u32)) {
        for (tool, arguments) in [("flash_firmware", json!({"image_path": elf})), ("reset_target", json!({}))] {
            let (call, arguments) = (Arc::new(self.toolbox.new_call("tests")), arguments.as_object().unwrap().clone());
            self.runtime
                .block_on(self.toolbox.call(self.toolbox.find(tool).unwrap(), arguments, call))
                .into_json()
                .verified();
        }
        eventually(|| (self.rig.true_word(address) & bits == bits).then_some(())).unwrap();
        self.program = Some(self.runtime.block_on(Program::load(elf.into())).unwrap());
    }

    fn ask<A>(&self, question: impl AsyncFnOnce(&mut Inspector) -> A) -> A {
        self.runtime.block_on(async {
            let session = session::Session::new(self.toolbox.host().clone(), Arc::new(self.toolbox.new_call("tests")));
            let reach = Reach { interface: Interface::Swd, access_port: None, recovery: Recovery::None };
            let board = identify::connect(session.probe(None).await.unwrap(), reach).await.unwrap();
            let answer = question(&mut Inspector::new(board, self.program.clone(), Naming::USUAL).unwrap()).await;
            assert_eq!(session.end().await.read_effects, []);
            answer
        })
    }

    fn finding(&self, our_baud: u32, is_garbled: bool) -> String {
        self.ask(async |inspector| console_trouble(inspector, our_baud, is_garbled).await.unwrap()).unwrap_or_default()
    }
}

impl Drop for Doctor {
    fn drop(&mut self) {
        self.runtime.block_on(self.toolbox.close());
    }
}

#[test]
fn each_broken_console_on_the_hal_has_its_sentence() {
    let Some(healthy) = Cube::new(cube::Program::Blinky) else { return };
    // The timer is set up after the console.
    let (mut doctor, tim3_clock) = (Doctor::new("f407"), (0x4002_3840, 1 << 1));
    doctor.start(&healthy.elf(), tim3_clock);
    assert_eq!([doctor.finding(115_200, false), doctor.finding(115_200, true)], ["", ""]);
    assert!(doctor.finding(9600, true).contains("and at 115385 baud with 8 MHz"));
    for (bug, is_garbled, parts) in [
        (Bug::UartClockOff, false, ["USART2 cannot send", "RCC.APB1ENR.USART2EN is 0"]),
        (Bug::GpioClockOff, false, ["USART2 is enabled, but none of its TX pins", "RCC.AHB1ENR.GPIOAEN is 0"]),
        (Bug::WrongAlternate, false, ["USART2 is enabled, but none of its TX pins", "PA2 is AF8, not AF7"]),
        (Bug::WrongCrystal, true, ["only if the crystal has 25 MHz", "at 36874 baud with 8 MHz"]),
    ] {
        doctor.start(&healthy.clone().bug(bug).elf(), tim3_clock);
        let finding = doctor.finding(115_200, is_garbled);
        assert!(parts.iter().all(|part| finding.contains(part)), "{bug:?}: {finding}");
    }
}

#[test]
fn a_speed_is_blamed_only_for_garbled_text_and_an_unused_uart_for_nothing() {
    for (model, uart, control, clock, rate) in [
        (
            "f407",
            "USART2",
            0x4000_440C,
            (0x4002_3840, 17),
            "115108 baud, not our 9600 (BRR is 139 on a clock of 16 MHz)",
        ),
        (
            "g071",
            "USART2",
            0x4000_4400,
            (0x4002_103C, 17),
            "115108 baud, not our 9600 (BRR is 139 on a clock of 16 MHz)",
        ),
        (
            "h743",
            "USART3",
            0x4000_4800,
            (0x5802_44E8, 18),
            "115108 baud, not our 9600 (BRR is 556 on a clock of 64 MHz)",
        ),
    ] {
        let mut doctor = Doctor::new(model);
        doctor.start(&Firmware::new("silent").model(model).elf(), (control, 1 << 3));
        assert_eq!([doctor.finding(9600, false), doctor.finding(115_200, true)], ["", ""]);
        assert_eq!(doctor.finding(9600, true), format!("{uart} sends at {rate}."));

        doctor.rig.poke(clock.0, &(doctor.rig.true_word(clock.0) & !(1 << clock.1)).to_le_bytes());
        assert!(!doctor.ask(async |inspector| clock_of(inspector, uart).await.unwrap().unwrap().is_on));
        assert!(doctor.finding(115_200, false).contains("seems to have its address"), "{model}");
        // Pins alone do not show that a program means to use their UART.
        doctor.program = None;
        assert_eq!(doctor.finding(115_200, false), "");
    }
}
