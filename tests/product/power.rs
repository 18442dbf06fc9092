//! `measure_power`, and a meter as the switch for `power_cycle`.

use std::fs;

use stlink_witness_sim::Mishap;

use crate::prelude::*;

const METERS: [&str; 2] = ["lpm01a", "v3pwr"];
/// A rate for each stream format.
const FORMATS: [(u32, &str); 2] = [(1000, "ascii"), (100_000, "binary")];
const DBGMCU_CR: u32 = 0xE004_2004;

fn rig(meter: &str, quirks: &[&str]) -> Rig {
    Rig::start_with(&["f407"], quirks, &["--power-meter", meter])
}

fn metered(meter: &str, quirks: &[&str]) -> Session {
    Session::on(rig(meter, quirks), &[])
}

/// With `entry` under [[power_meter]] in the board file, and `allowed` as STLINK_MCP_ALLOW.
fn configured(rig: Rig, entry: &str, allowed: &str) -> Session {
    let file = rig.file("mine.toml", format!("[[power_meter]]\n{entry}\n"));
    Session::on(rig, &[("STLINK_MCP_BOARDS", file.to_str().unwrap()), ("STLINK_MCP_ALLOW", allowed)])
}

fn switchable(meter: &str, quirks: &[&str]) -> Session {
    configured(rig(meter, quirks), "max_volts = 3.3", "power_cycle")
}

fn port_of(rig: &Rig) -> String {
    rig.setting("STLINK_MCP_POWER_METER").split_once('=').unwrap().1.to_owned()
}

fn run_duty_cycle(session: &mut Session) {
    session.call("flash_firmware", json!({"image_path": Firmware::new("duty").elf()})).verified();
    session.rig.power_cycle();
}

#[track_caller]
fn measure(session: &mut Session, mut arguments: Value) -> Value {
    arguments.as_object_mut().unwrap().entry("seconds").or_insert(json!(0.1));
    session.call("measure_power", arguments)
}

/// What the meter was told about its voltage or its output.
fn supply_orders(session: &Session) -> Vec<String> {
    let commands = session.events("meter").into_iter().map(|event| event["command"].as_str().unwrap().to_owned());
    commands.filter(|it| (it.starts_with("volt ") || it.starts_with("pwr ")) && !it.ends_with("get")).collect()
}

#[track_caller]
fn assert_near(found: &Value, truth: f64, share: f64) {
    assert!((found.as_f64().unwrap() / truth - 1.0).abs() <= share, "{found} is not within {share} of {truth}");
}

#[test]
fn a_program_that_sleeps_nine_tenths_of_the_time_measures_within_2_percent_in_both_formats() {
    for meter in METERS {
        let mut session = metered(meter, &[]);
        run_duty_cycle(&mut session);
        for (rate, format) in FORMATS {
            let result = session.call("measure_power", json!({"rate_hz": (rate != 1000).then_some(rate)})).verified();
            let result = result.has("samples", rate).has("stream_format", format).has("volts", 3.3);
            let truth = session.events("measured").last().unwrap()["average_ua"].as_f64().unwrap();
            println!("{meter}, {format}: {} of a true {truth}", result["average_ua"]);
            assert_near(&result["average_ua"], truth, 0.02);
            assert_near(&result["energy_uj"], truth * 3.3, 0.02);
            assert_near(&result["min_ua"], 40.0, 0.03);
            assert_near(&result["max_ua"], 8000.0, 0.03);
            let [sleep, work] = &result["levels"].as_array().unwrap()[..] else { panic!("{result:#}") };
            assert_near(&sleep["ua"], 40.0, 0.01);
            assert_near(&sleep["share"], 0.9, 0.02);
            assert_near(&work["ua"], 8000.0, 0.01);
            assert_near(&work["charge_share"], 0.957, 0.02);
            result.says("meter", &meter.to_uppercase()).has("target_was_reset", false);
        }
        assert_eq!(supply_orders(&session), [""; 0]);
    }
}

#[test]
fn a_stream_with_a_flaw_or_no_load_is_not_verified() {
    for meter in METERS {
        let mut session = metered(meter, &[]);
        for (quirk, because) in [
            ("meter-overflow", "buffer overflow"),
            ("meter-drops-sample", "99 of 100"),
            ("meter-calibrates", "calibration"),
            ("meter-unpowered", "nothing shows that a board is on this supply"),
            ("meter-overloaded", "range ends"),
        ] {
            session.quirk(quirk, true);
            for (rate, seconds) in [(1000, 0.1), (10_000, 0.01)] {
                measure(&mut session, json!({"rate_hz": rate, "seconds": seconds})).unverified(because);
            }
            session.quirk(quirk, false);
        }
        measure(&mut session, json!({"rate_hz": 20})).verified().has("samples", 2);
    }
}

#[test]
fn a_device_with_no_name_or_a_refused_setting_is_never_started() {
    let mut session = metered("lpm01a", &["meter-nameless"]);
    measure(&mut session, json!({})).failed("no_meter").says("error", "did not name itself");
    session.quirk("meter-nameless", false);
    session.quirk("meter-refuses-rate", true);
    measure(&mut session, json!({})).failed("meter_refused").says("error", "freq 1k");
    measure(&mut session, json!({"rate_hz": 3000})).failed("invalid_argument").says("next_step", "2000 or 5000");
    measure(&mut session, json!({"rate_hz": 200_000})).failed("invalid_argument");
    measure(&mut session, json!({"rate_hz": 1})).failed("invalid_argument").says("next_step", "at least 1");
    measure(&mut session, json!({"save_to": "/tmp/current.txt"})).failed("invalid_argument");
    assert!(session.events("meter").iter().all(|event| event["command"] != "start"));
}

#[test]
fn a_cancelled_or_killed_measurement_does_not_spoil_the_next() {
    let mut session = metered("v3pwr", &[]);
    let long = json!({"seconds": 60, "rate_hz": 10_000});
    let starts = |rig: &Rig| rig.events_named("meter").iter().filter(|event| event["command"] == "start").count();
    let id = session.begin("measure_power", long.clone());
    eventually(|| (starts(&session.rig) == 1).then_some(())).unwrap();
    session.client.cancel(id);
    session.rig.wait_for_event(|event| event["event"] == "measured");
    measure(&mut session, json!({})).verified();

    let mut session = metered("lpm01a", &[]);
    let mut port = fs::File::options().write(true).open(port_of(&session.rig)).unwrap();
    std::io::Write::write_all(&mut port, b"htc\nformat bin_hexa\nfreq 10k\nacqtime 0\nstart\n").unwrap();
    eventually(|| (starts(&session.rig) == 1).then_some(())).unwrap();
    measure(&mut session, json!({})).verified().has("samples", 100);
}

#[test]
fn debug_bits_and_a_halt_are_told_of() {
    let mut session = metered("lpm01a", &[]);
    measure(&mut session, json!({})).verified().has("/debug/sleep_bits", "clear");
    let elf = Firmware::new("duty").elf();
    session.start_program(&elf, false, json!({"debug_in_sleep": true, "expect": "awake"})).verified();
    let result = measure(&mut session, json!({})).unverified("keep the chip's clocks on in sleep");
    assert_near(&result.has("/debug/sleep_bits", "set")["levels"][0]["ua"], 1200.0, 0.01);
    session.call("run_until", json!({"elf_path": elf, "location": "put_count"})).verified();
    measure(&mut session, json!({})).unverified("the core is halted");
    session.call("release_probe", json!({})).verified();
    assert_near(&measure(&mut session, json!({})).verified()["levels"][0]["ua"], 40.0, 0.01);
}

#[test]
fn bits_that_the_programmer_sets_as_it_connects_are_not_taken_for_the_program_s() {
    about_st!();
    let mut session = metered("lpm01a", &["low-power-debug"]);
    session.start_program(&Firmware::new("hello").elf(), false, json!({"expect": HELLO})).verified();
    measure(&mut session, json!({})).unverified("an earlier connection");
    session.call("release_probe", json!({})).verified();
    for _ in 0..2 {
        let result = measure(&mut session, json!({})).verified().says("/debug/note", "whenever it connects");
        result.has("/debug/sleep_bits", "unknown").has("target_changes", json!([]));
        assert_eq!(session.word(DBGMCU_CR), 0);
    }
}

#[test]
fn it_is_listed_only_with_a_meter_and_needs_no_probe() {
    let is_listed = |session: &mut Session| session.client.tools().iter().any(|tool| tool["name"] == "measure_power");
    let mut session = Session::start("f407", &[]);
    assert!(!is_listed(&mut session));
    measure(&mut session, json!({})).failed("no_meter").says("next_step", "STLINK_MCP_POWER_METER");

    let rig = rig("lpm01a", &[]);
    let file = rig.file("mine.toml", format!("[[power_meter]]\nport = \"{}\"\n", port_of(&rig)));
    let mut session =
        Session::on(rig, &[("STLINK_MCP_POWER_METER", ""), ("STLINK_MCP_BOARDS", file.to_str().unwrap())]);
    assert!(is_listed(&mut session));
    measure(&mut session, json!({})).verified().has("/debug/sleep_bits", "clear");
    session.rig.control().strike(session.rig.serial(0), Mishap::Unplug).unwrap();
    let settings = [("STLINK_MCP_POWER_METER", &*port_of(&session.rig))];
    let mut session = Session::on(session.rig, &settings);
    measure(&mut session, json!({"probe_serial": null})).verified().says("/debug/note", "no probe");
    let settings = [("STLINK_MCP_POWER_METER", &*format!("{}={}", session.rig.serial(0), settings[0].1))];
    measure(&mut Session::on(session.rig, &settings), json!({})).verified().has("/debug/sleep_bits", "unknown");
}

#[test]
fn each_board_has_its_own_meter() {
    let rig = Rig::start_with(&["f407", "g071"], &[], &["--power-meter"]);
    let (second, setting) = (rig.serial(1).to_owned(), rig.setting("STLINK_MCP_POWER_METER").to_owned());
    let mut session = Session::on(rig, &[]);
    measure(&mut session, json!({"probe_serial": null})).failed("several_probes");
    measure(&mut session, json!({"probe_serial": second})).verified();
    assert!(session.events("meter").iter().all(|event| event["serial"] == second));

    // Nothing says which of the two a bare port supplies.
    let mut session = Session::on(session.rig, &[("STLINK_MCP_POWER_METER", setting.rsplit('=').next().unwrap())]);
    measure(&mut session, json!({})).failed("no_meter").says("next_step", "probe_serial");
}

#[test]
fn a_meter_s_port_and_a_console_are_never_taken_for_each_other() {
    let mut session = metered("v3pwr", &[]);
    session.start_program(&Firmware::new("shell").elf(), false, json!({"expect": "\\S"})).verified();
    let printed = session.events("console").len();
    let port = measure(&mut session, json!({})).verified()["meter_port"].clone();
    session
        .call("send_console", json!({"port": port, "text": "volt 3600m", "probe_serial": null}))
        .failed("not_allowed");
    assert_eq!(supply_orders(&session), [""; 0]);

    let uart = session.rig.console(0).to_str().unwrap().to_owned();
    drop(session.client);
    let mut session = Session::on(session.rig, &[("STLINK_MCP_POWER_METER", &uart), ("STLINK_MCP_CONSOLE", "")]);
    measure(&mut session, json!({})).failed("bad_setting").says("error", "console");
    let echoed = session.events("console").split_off(printed);
    assert!(!json!(echoed).to_string().contains("stop"), "{echoed:?}");

    let rig = rig("lpm01a", &[]);
    let serial = rig.serial(0).to_owned();
    measure(&mut Session::on(rig, &[("STLINK_MCP_POWER_METER", &serial)]), json!({})).failed("no_meter");
}

#[test]
fn the_supply_is_changed_only_with_consent_and_within_max_volts() {
    for (entry, allowed, step) in [("max_volts = 3.3", "", "STLINK_MCP_ALLOW"), ("", "power_cycle", "max_volts")] {
        let mut session = configured(rig("lpm01a", &[]), entry, allowed);
        for order in [json!({"millivolts": 1800}), json!({"supply": "off"}), json!({"supply": "cycle"})] {
            measure(&mut session, order).failed("not_allowed").says("next_step", step);
        }
        session.call("power_cycle", json!({})).failed("not_allowed").says("next_step", step);
        assert_eq!(session.events("meter"), [""; 0]);
    }

    // The meter is found at 3.3 V.
    let mut session = configured(rig("v3pwr", &[]), "max_volts = 2.5", "power_cycle");
    for order in [json!({"millivolts": 2600}), json!({"supply": "cycle"})] {
        measure(&mut session, order).failed("not_allowed").says("error", "2500 mV");
    }
    session.call("power_cycle", json!({})).failed("not_allowed").says("error", "2500 mV");
    measure(&mut session, json!({"millivolts": 1850})).failed("invalid_argument").says("next_step", "steps of 100");
    assert_eq!(supply_orders(&session), [""; 0]);
    let result = measure(&mut session, json!({"millivolts": 1800, "supply": "off"})).verified().has("volts", 1.8);
    assert_near(&result["energy_uj"], result["average_ua"].as_f64().unwrap() * 0.18, 0.001);
    result.says("target_changes", "1800 mV").says("target_changes", "switch off");

    // A meter's `start` would switch it on.
    measure(&mut session, json!({})).failed("supply_off");
    assert_eq!(session.core().state, "off");
    measure(&mut session, json!({"supply": "on"})).verified();
    assert_eq!(supply_orders(&session), ["volt 1800m", "pwr off", "pwr on"]);
}

#[test]
fn a_meter_that_hides_or_ignores_its_supply_is_not_trusted() {
    let mut session = switchable("v3pwr", &["meter-no-get"]);
    measure(&mut session, json!({})).failed("supply_off").says("error", "does not say");
    measure(&mut session, json!({"supply": "on"})).failed("not_allowed").says("next_step", "millivolts");
    measure(&mut session, json!({"supply": "on", "millivolts": 3000})).verified().has("volts", 3.0);

    let mut session = switchable("lpm01a", &["meter-supply-stuck"]);
    measure(&mut session, json!({"millivolts": 1800})).failed("meter_refused").says("error", "3300 mV");
    session.call("power_cycle", json!({})).failed("meter_refused");
}

#[test]
fn a_meter_is_the_switch_for_a_power_cycle() {
    let mut session = switchable("v3pwr", &[]);
    session.rig.set_bits(DBGMCU_CR, 1);
    session.call("power_cycle", json!({})).verified().has("target_was_reset", true).says("meter", "V3PWR");
    assert_eq!(session.word(DBGMCU_CR), 0);
    session.rig.set_bits(DBGMCU_CR, 1);
    measure(&mut session, json!({"supply": "cycle"})).verified();

    let id = session.begin("power_cycle", json!({}));
    eventually(|| (supply_orders(&session).len() >= 5).then_some(())).unwrap();
    session.client.cancel(id);
    eventually(|| (supply_orders(&session).len() == 6).then_some(())).expect("the board was left off");

    switchable("lpm01a", &["meter-unpowered"]).call("power_cycle", json!({})).unverified("never seen without power");
}

#[test]
fn the_table_and_the_plot_have_the_console_s_lines() {
    let mut session = metered("lpm01a", &[]);
    run_duty_cycle(&mut session);
    let (table, plot) = (session.rig.dir().join("current.csv"), session.rig.dir().join("current.png"));
    let result = measure(&mut session, json!({"seconds": 0.5, "save_to": table})).verified();
    let text = fs::read_to_string(&table).unwrap();
    assert!(text.starts_with("time_s,average_ua,min_ua,max_ua,console"), "{text}");
    let rows: Vec<Vec<&str>> = text.lines().skip(1).map(|row| row.split(',').collect()).collect();
    assert_eq!((rows.len(), rows[499][0]), (500, "0.49900"));
    assert_near(
        &result["average_ua"],
        rows.iter().map(|row| row[1].parse::<f64>().unwrap()).sum::<f64>() / 500.0,
        1e-3,
    );
    // The firmware's lines begin with `=`, which a spreadsheet would run.
    let marked: Vec<&str> = rows.iter().map(|row| row[4]).filter(|cell| cell.contains("awake")).collect();
    assert!(!marked.is_empty() && marked.iter().all(|cell| !cell.starts_with('=')), "{marked:?}");

    let fast = measure(&mut session, json!({"seconds": 1.5, "rate_hz": 100_000, "save_to": table})).verified();
    assert!(fast.has("samples_per_row", 2)["older_file_kept_as"].is_string());
    assert_eq!(fs::read_to_string(&table).unwrap().lines().count(), 75_001);

    assert!(measure(&mut session, json!({"seconds": 0.5, "save_to": plot})).verified()["console_lines"].is_number());
    let mut reader = png::Decoder::new(std::io::Cursor::new(fs::read(&plot).unwrap())).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    reader.next_frame(&mut pixels).unwrap();
    let (trace, marks) = ([0, 90, 180], [200, 50, 0]);
    assert!([trace, marks].iter().all(|colour| pixels.chunks(3).any(|pixel| pixel == colour)));

    let notes = session.file("notes.csv", "mine\n");
    measure(&mut session, json!({"save_to": notes})).failed("file_unusable");
}

#[test]
fn the_page_gets_a_bounded_chart_and_its_pause_holds_with_the_probe_unplugged() {
    let mut session = metered("lpm01a", &[]);
    assert!(measure(&mut session, json!({"rate_hz": 100_000})).verified()["charts"].is_null());
    let record = fs::read_to_string(session.rig.dir().join("state/run/activity/0.jsonl")).unwrap();
    let call: Value = serde_json::from_str(record.lines().last().unwrap()).unwrap();
    let chart = call["result"]["charts"][0].clone().says("note", "mA on average").has("seconds", 0.1);
    assert!((400..=1600).contains(&chart["lines"][0].as_array().unwrap().len()), "{chart}");

    session.file(&format!("state/run/paused/{}", session.rig.serial(0)), "");
    session.rig.control().strike(session.rig.serial(0), Mishap::Unplug).unwrap();
    measure(&mut Session::on(session.rig, &[]), json!({"probe_serial": null})).failed("paused");
}

#[test]
fn a_meter_that_goes_away_leaves_the_figures_unverified() {
    let mut session = metered("lpm01a", &[]);
    let id = session.begin("measure_power", json!({"seconds": 60}));
    session.rig.wait_for_event(|event| event["command"] == "start");
    let ticks = session.events("console").len() + 3;
    eventually(|| (session.events("console").len() >= ticks).then_some(())).unwrap();
    drop(session.rig);
    assert!(session.client.finish(id).unverified("stopped working")["average_ua"].is_number());
}

#[test]
fn a_plan_bounds_the_figures() {
    let rig = Rig::start(&["f407"], &[]);
    let case = |name: &str, bounds: &str| {
        let call = "[[case.call]]\ntool = \"measure_power\"\narguments = { seconds = 0.1 }";
        format!("[[case]]\nname = \"{name}\"\n{call}\n{bounds}\n")
    };
    let cases = [
        case("fits", "at_most.average_ua = 9000\nat_least.levels.0.share = 0.5"),
        case("over", "at_most.max_ua = 99.5"),
    ];
    let plan = rig.file("plan.toml", format!("version = 1\n{}", cases.concat()));
    let run = |options: &[&str]| {
        binary_on(&rig).current_dir(rig.dir()).arg("test").arg(&plan).args(options).output().unwrap()
    };
    let refused = run(&[]);
    assert!(refused.status.code() == Some(2) && String::from_utf8_lossy(&refused.stderr).contains("no power meter"));
    assert_eq!(run(&["--simulate"]).status.code(), Some(1));
    let report = fs::read_to_string(rig.dir().join("test-results/junit.xml")).unwrap();
    assert!(report.matches("<failure").count() == 1 && report.contains("99.5"), "{report}");
}

#[test]
fn a_mistake_in_the_settings_is_named() {
    let home = tempfile::TempDir::new().unwrap();
    let file = home.path().join("boards.toml");
    for (entry, setting, problem) in [
        ("max_volts = 3300", "", "line 2, `max_volts`"),
        ("max_volts = \"3.3\"", "", "no quotes"),
        ("port = \"COM3\"\n[[power_meter]]\nport = \"COM4\"", "", "each needs its probe's serial"),
        ("", "board=COM3", "STLINK_MCP_POWER_METER"),
    ] {
        fs::write(&file, format!("[[power_meter]]\n{entry}\n")).unwrap();
        let mut call = binary(home.path());
        call.env("STLINK_MCP_BOARDS", &file).env("STLINK_MCP_POWER_METER", setting).args(["call", "measure_power"]);
        let output = call.output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!output.status.success() && said.contains(problem), "{said}");
    }
}
