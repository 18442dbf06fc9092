use crate::prelude::*;
use crate::support::cube::{Bug, Cube, Program};

#[test]
fn survey() {
    let only = std::env::var("ONLY").unwrap_or_default();
    let mut all = Vec::new();
    use Bug::*;
    for p in [
        Program::Blinky,
        Program::EmptyLoop,
        Program::UartPoll,
        Program::Sleeper,
        Program::Freertos,
        Program::Threadx,
        Program::Full,
    ] {
        all.push((format!("{p:?}"), Cube::new(p).unwrap()));
    }
    all.push(("UartBanner".into(), Cube::new(Program::UartPoll).unwrap().banner()));
    all.push(("Tim6".into(), Cube::new(Program::Blinky).unwrap().tim6_timebase()));
    for b in [
        ErrorHandler,
        PllOff,
        AssertFailed,
        ConfigAssert,
        MallocFailed,
        StackOverflow,
        Assert,
        Abort,
        Exit3,
        Exit0,
        PollsFlag,
        WaitsForI2c,
        PrimaskLeftSet,
        NoVtor,
        NoUartHandler,
        NoSystickHandler,
        UartClockOff,
    ] {
        all.push((format!("{b:?}"), Cube::with_bug(b).unwrap().banner()));
    }
    for (name, cube) in all.into_iter().filter(|(n, _)| only.is_empty() || only.split(',').any(|o| o == n)) {
        for (level, hex) in [("-O0", false), ("-Os", false), ("-Os", true)] {
            let cube = cube.clone().level(level);
            let mut s = Session::start("f407", &[]);
            if name == "NoVtor" {
                s.call("flash_firmware", json!({"image_path": Cube::new(Program::Loader).unwrap().level(level).elf()}));
            }
            let r = s.start_program(&if hex { cube.hex() } else { cube.elf() }, false, json!({"console_seconds": 0.4}));
            let why = stlink_witness::tools::reason(&r).replace("/work/main/sim/firmware/cube/Core/Src/", "");
            println!(
                "{name} {level} {} L{} halt={} {} {}: {}",
                if hex { "hex" } else { "elf" },
                s.launches().len(),
                r["halt_note"].is_string(),
                r["status"],
                r["error_kind"],
                why.split_once("equal; ").map_or(&*why, |x| x.1)
            );
        }
    }
}
#[test]
fn dump_elfs() {
    for l in LEVELS {
        for (n, c) in [
            ("blinky", Cube::new(Program::Blinky)),
            ("poll", Cube::with_bug(Bug::PollsFlag)),
            ("uart", Cube::new(Program::UartPoll)),
            ("rtos", Cube::new(Program::Freertos)),
            ("tx", Cube::new(Program::Threadx)),
        ] {
            std::fs::copy(c.unwrap().level(l).elf(), format!("/tmp/w/{n}{l}.elf")).unwrap();
        }
    }
}
