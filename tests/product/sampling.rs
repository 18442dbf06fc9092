//! Watching values while the program runs.

use std::path::PathBuf;

use crate::prelude::*;

/// A board that runs `gauges.c`.
pub struct Gauges {
    pub session: Session,
    pub elf: PathBuf,
}

impl Gauges {
    pub fn start() -> Gauges {
        Gauges::on("f407", &[])
    }

    pub fn on(model: &str, quirks: &[&str]) -> Gauges {
        let (mut session, elf) = (Session::start(model, quirks), Firmware::new("gauges").model(model).elf());
        session.start_program(&elf, false, json!({"expect": "gauges"})).verified();
        Gauges { session, elf }
    }

    #[track_caller]
    pub fn sample(&mut self, what: &[&str], more: Value) -> Value {
        let (halts, writes) = (self.session.events("halt").len(), self.session.events("write").len());
        let result = self.session.call("sample_values", self.arguments(what, 0.3, more));
        assert_eq!((self.session.events("halt").len(), self.session.events("write").len()), (halts, writes));
        result
    }

    /// Starts a long run, and returns once it has samples.
    pub fn begin(&mut self, what: &[&str], more: Value) -> u64 {
        let id = self.session.begin("sample_values", self.arguments(what, 30.0, more));
        self.wait_for_samples();
        id
    }

    fn wait_for_samples(&self) {
        // A pointer's first reading and the image's comparison come before them. OpenOCD's batches are only estimated.
        self.session.wait_for_batches(if engine() == "st" { 6 } else { 24 });
    }

    pub fn arguments(&self, what: &[&str], seconds: f64, more: Value) -> Value {
        let mut arguments = json!({"what": what, "elf_path": self.elf, "seconds": seconds});
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        arguments
    }

    pub fn address(&self, name: &str) -> u32 {
        symbol(&self.elf, name)
    }

    pub fn set(&self, name: &str, bytes: &[u8]) {
        self.session.poke(self.address(name), bytes);
    }

    fn point_at(&self, address: u32) {
        self.set("current", &address.to_le_bytes());
    }
}

const FAULT: u8 = 1;
pub const RESET: u8 = 2;
pub const LOCKUP: u8 = 3;

#[test]
fn each_sample_costs_one_launch_and_changing_values_come_first() {
    let mut board = Gauges::start();
    let (launches, word) = (board.session.launches().len(), format!("{:#x}", board.address("first")));
    let what = ["depth", "mode", "label", "position", "steps", &word, "USART2.CR1.TE", "current->id"];
    let result = board.sample(&what, json!({"until": "steps changes", "seconds": 30})).verified();
    let samples = result["samples"].as_u64().unwrap();
    // One more finds where `current` points, and two compare the image.
    assert_eq!(board.session.launches().len() - launches, if_st(samples as usize + 3));
    assert_eq!(result["values"].as_object().unwrap().values().next().unwrap()["changes"], 1, "{result:#}");
    assert!(result["values"]["steps"]["first"].as_u64() < result["until"]["value"].as_u64(), "{result:#}");
    let still = |value: Value| json!({"value": value, "changes": 0});
    result
        .has("/values/depth", still(json!(-5)))
        .has("/values/mode", still(json!("MODE_IDLE (0)")))
        .has("/values/label", still(json!("=1+1")))
        .has("/values/position.y", still(json!(0)))
        .has("/values/current->id", still(json!(11)))
        .has(&format!("/values/{word}"), still(json!("0x0000000B")))
        .has("/values/USART2.CR1.TE/value", 1)
        .has("/registers/USART2.CR1.TE/address", "0x4000440C")
        .has("/core/running", samples)
        .says("verified_by", "bytes of the image")
        .says("verified_by", "no reset seen");
}

#[test]
fn until_ends_the_run_when_it_holds_and_is_unverified_when_it_never_does() {
    let mut board = Gauges::start();
    let result = board.sample(&["steps"], json!({"until": "mode == MODE_RUN"})).unverified("held in none");
    assert!(result["seconds"].as_f64() >= Some(0.3) && result["interval_s"].as_f64() > Some(0.0), "{result:#}");
    result.has("until", json!({"condition": "mode == MODE_RUN", "held": false}));

    let id = board.begin(&["steps"], json!({"until": "mode == MODE_RUN"}));
    board.set("mode", &[3]);
    let result = board.session.client.finish(id).verified().has("/until/value", "MODE_RUN (3)");
    let held_at = result["until"]["held_at_s"].clone();
    result
        .has("/values/mode/first_change_s", held_at)
        .has("/values/mode/seen", json!(["MODE_IDLE (0)", "MODE_RUN (3)"]));
}

#[test]
fn a_path_follows_its_pointer_from_sample_to_sample() {
    let mut board = Gauges::start();
    board.point_at(0);
    board.sample(&["current->id"], json!({})).unverified("`current` is a null pointer");

    let id = board.begin(&["current->id"], json!({"until": "current->id == 22"}));
    board.point_at(board.address("first"));
    board.wait_for_samples();
    board.point_at(board.address("second"));
    let result = board.session.client.finish(id).verified().has("/values/current->id/first", Value::Null);
    let result = result.has("/values/current->id/seen", json!([11, 22])).has("/values/current->id/changes", 2);
    // A burst of samples follows the pointer only once.
    about_st!();
    result.has("/values/current->id/missed", 2);
}

#[test]
fn a_register_with_a_read_effect_needs_consent_however_it_is_reached() {
    let mut board = Gauges::start();
    for (what, until) in [("USART2.DR", None), ("0x40004404", None), ("steps", Some("USART2.DR changes"))] {
        board.sample(&[what], json!({"until": until})).failed("read_refused").says("error", "USART2.DR");
    }
    let id = board.begin(&["current->id"], json!({}));
    board.point_at(0x4000_4404);
    board.session.client.finish(id).failed("read_refused").has("/values/current->id/value", 11);
    assert!(board.session.events("read_effect").is_empty());

    let result = board.sample(&["USART2.DR"], json!({"read_effects_ok": true, "elf_path": null})).verified();
    result.has("/read_effects/0/register", "USART2.DR").has("samples", board.session.events("read_effect").len());
}

#[test]
fn a_reset_ends_the_run_and_no_sample_is_from_after_it() {
    for (model, quirks) in [("f407", &[][..]), ("f407", &["reset-bit-consumed"]), ("g071", &[])] {
        let mut board = Gauges::on(model, quirks);
        board.set("depth", &7i32.to_le_bytes());
        let id = board.begin(&["depth"], json!({}));
        board.set("order", &[RESET]);
        let result = board.session.client.finish(id).unverified("was reset").has("/interrupted/by", "reset");
        result.has("/values/depth", json!({"value": 7, "changes": 0}));
    }
}

#[test]
fn a_ram_image_is_sampled_only_while_it_is_the_one_in_use() {
    let (mut session, elf) = (Session::start("f407", &["reset-bit-consumed"]), Firmware::new("gauges").ram().elf());
    session.start_program(&elf, true, json!({"expect": "gauges"})).verified();
    let mut board = Gauges { session, elf };
    board.sample(&["depth"], json!({})).verified();
    let id = board.begin(&["depth"], json!({}));
    board.session.rig.press_reset();
    board.session.client.finish(id).has("status", "unverified").has("/values/depth/value", -5);
    board.sample(&["depth"], json!({})).has("status", "unverified").has("values", Value::Null);
}

#[test]
fn a_crash_ends_the_run_and_one_from_before_it_is_only_noted() {
    for (order, kind, words) in [(FAULT, "fault", "HardFault"), (LOCKUP, "lockup", "locked up")] {
        let mut board = Gauges::start();
        let id = board.begin(&["depth"], json!({}));
        board.set("order", &[order]);
        let result = board.session.client.finish(id).unverified(words).has("/interrupted/by", kind);
        let result = result.has("/values/depth/value", -5);
        // A lockup can come between a sample's fault registers and its last reading of the core.
        if kind == "fault" || !result["fault"].is_null() {
            result.says("/fault/bits", "UNDEFINSTR");
        }
        board.sample(&["steps"], json!({})).verified().says("core_note", words).has("/values/steps/changes", 0);
    }
}

#[test]
fn a_lost_target_or_a_hung_tool_keeps_the_samples_so_far() {
    let mut board = Gauges::start();
    let table = board.session.rig.dir().join("lost.csv");
    let id = board.begin(&["depth"], json!({"save_to": table}));
    board.session.rig.set_powered(false);
    let result = board.session.client.finish(id).unverified("ended early").has("/values/depth/value", -5);
    result.has("samples", std::fs::read_to_string(table).unwrap().lines().count() - 1);

    let session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_TOOL_TIMEOUT", "2")]);
    let mut board = Gauges { session, ..board };
    let id = board.begin(&["0x08000000"], json!({}));
    board.session.quirk("hang", true);
    let result = board.session.client.finish(id).unverified("no answer").has("/interrupted/by", "timeout");
    result.has("/values/0x08000000/value", "0x20020000");
}

#[test]
fn a_cancelled_run_frees_the_probe_and_writes_no_file() {
    let mut board = Gauges::start();
    let table = board.session.rig.dir().join("cancelled.csv");
    let id = board.begin(&["steps"], json!({"save_to": table, "seconds": 60}));
    board.session.client.cut_short(id);
    board.sample(&["steps"], json!({})).verified();
    assert!(!table.exists());
}

#[test]
fn another_build_leaves_variables_unverified_and_words_verified() {
    let mut board = Gauges::start();
    let other = json!({"elf_path": Firmware::new("gauges").flag("-O2").elf()});
    let result = board.sample(&["depth"], other.clone()).unverified("not seen to hold this ELF");
    result.has("values", Value::Null).says("/decoded_with_this_elf/depth", "value").says("first_difference", "0x0800");
    board.point_at(0x0900_0000);
    let retouched = json!({"elf_path": Firmware::new("gauges").define("DEPTH", "-6").elf()});
    board.sample(&["current->id"], retouched).failed("read_failed").says("error", "not seen to hold this ELF");
    board.sample(&["0x08000000"], other).verified().has("/values/0x08000000/value", "0x20020000");
}

#[test]
fn the_data_cache_and_sleep_leave_values_unverified() {
    let mut board = Gauges::on("h743", &["stale-dcache"]);
    let cached = board.sample(&["steps"], json!({})).unverified("data cache");
    assert_eq!(cached["values"]["steps"]["changes"] == 0, engine() == "st");

    let mut session = Session::start("f407", &[]);
    let sleeper = Firmware::new("sleepy_silent").define("DEBUG_IN_SLEEP", "1").elf();
    session.call("flash_firmware", json!({"image_path": sleeper})).verified();
    session.poke(0x2001_0000, &[0; 4]);
    let result = session.call("sample_values", json!({"what": ["0x20010000"], "seconds": 1}));
    result.unverified("sleeping core").says("core", "sleeping");
}

#[test]
fn what_cannot_be_sampled_is_refused_with_the_reason() {
    let mut board = Gauges::start();
    let mistakes = [
        (json!({"what": []}), "invalid_argument", "is required"),
        (json!({"what": vec!["steps"; 9]}), "invalid_argument", "1 to 8 strings"),
        (json!({"what": "steps,"}), "invalid_argument", "a list"),
        (json!({"what": ["steps", {}]}), "invalid_argument", "strings"),
        (json!({"what": ["buffer"]}), "invalid_argument", "2052 bytes"),
        (json!({"what": ["0x20000000"], "until": "0x20000000 < 0"}), "invalid_argument", "can never hold"),
        (json!({"what": ["0x20000000"], "until": "USART2.CR1.UE == 2"}), "invalid_argument", "can never hold"),
        (json!({"what": ["0x20000002"]}), "invalid_argument", "address of a word"),
        (json!({"what": ["stesp"]}), "unknown_symbol", "stesp"),
        (json!({"what": ["0x08100000"]}), "read_failed", "0x08100000"),
        (json!({"elf_path": null}), "invalid_argument", "`elf_path`"),
        (json!({"until": "steps = 4"}), "invalid_argument", "steps = 4"),
        (json!({"until": "mode == MODE_WALK"}), "invalid_argument", "MODE_WALK"),
        (json!({"until": "position > 4"}), "invalid_argument", "not a single number"),
    ];
    for (arguments, kind, words) in mistakes {
        board.session.rig.forget_elf();
        board.sample(&["steps"], arguments).failed(kind).says("error", words);
    }
}

#[test]
fn the_command_line_takes_a_list_with_commas_or_as_json() {
    let rig = Rig::start(&["f407"], &[]);
    for what in ["what=0x08000000, SCB.CPUID", r#"what=["0x08000000","SCB.CPUID"]"#] {
        let output = binary_on(&rig).args(["call", "sample_values", what, "seconds=0.01"]).output().unwrap();
        let result: Value = serde_json::from_slice(&output.stdout).unwrap();
        result.verified().has("/values/0x08000000/value", "0x20020000").has("/values/SCB.CPUID/changes", 0);
    }
}
