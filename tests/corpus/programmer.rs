use serde_json::{Map, Value, json};
use stlink_witness::internals::base::{ErrorKind, Interface};
use stlink_witness::internals::clt::programmer::{Banner, Listing, OptionBytes, Transcript, classify, explain};
use stlink_witness::internals::cortexm::{CPUID, Cpu, DHCSR, Dhcsr};
use stlink_witness::internals::engine::ListedPort;
use stlink_witness::internals::engine::stlink_server::listening_ports;

use crate::{captures, present};

/// Facts about commands that the product never sends, or claims that it has no use for.
const UNUSED_FACTS: [&str; 15] = [
    "address",
    "attempts",
    "core_state",
    "execution_mode",
    "exited",
    "external",
    "mismatch",
    "reported_fault_address",
    "reset_performed",
    "size_bytes",
    "start_claimed",
    "started",
    "verified",
    "write_complete",
    "outcome",
];

fn programmer_captures() -> Option<Vec<(Value, String)>> {
    let mut all = [captures("programmer", "capture")?, captures("measured", "capture")?].concat();
    all.retain(|(entry, _)| entry.get("tool").is_none_or(|tool| tool == "programmer"));
    all.retain(|(entry, _)| !["help", "version", "swo_log"].contains(&entry["kind"].as_str().unwrap()));
    Some(all)
}

fn banner_facts(banner: &Banner) -> Value {
    present(json!({
        "serial": banner.serial, "firmware": banner.firmware, "board": banner.board, "voltage": banner.voltage,
        "swd_khz": banner.swd_khz, "jtag_khz": banner.jtag_khz, "connect_mode": banner.connect_mode,
        "device_id": banner.device_id.map(|id| id.0), "revision": banner.revision, "device_name": banner.device_name,
        "cpu": banner.cpu, "flash_size_kib": banner.flash_size.map(|size| size.kib),
    }))
}

fn run_facts(text: &str) -> Value {
    let (run, options) = (Transcript::parse(text), OptionBytes::parse(text));
    let (whole, failed): (Vec<_>, Vec<_>) =
        run.reads.iter().partition(|block| block.words.len() as u32 * 4 == block.size);
    let mut groups: Vec<&str> = options.fields.iter().map(|field| field.group.as_str()).collect();
    groups.dedup();
    json!({
        "errors": run.errors, "error_kind": run.error_kind(), "shared": run.shared,
        "flash_size_default": run.banner.flash_size.is_some_and(|size| size.is_default),
        "reads": whole.iter().map(|block| json!({"address": block.address, "words": block.words})).collect::<Value>(),
        "failed_read": failed.first().map(|block| json!({"address": block.address, "size_bytes": block.size})),
        "cpuid_plausible": run.word_at(CPUID).map(|word| Cpu::from_cpuid(word).is_some()),
        "dhcsr_state": run.word_at(DHCSR).map(|word| Dhcsr(word).state().name()),
        "registers": run.registers, "erased_sectors": run.erases, "halt_claimed": run.halt_claimed,
        "download_complete": run.download_claimed, "upload_complete": run.upload_claimed,
        "bank_count": options.banks, "field_count": options.fields.len(), "groups": groups,
        "fields": options.fields.iter().map(|field| (field.name.clone(), field.value.into())).collect::<Map<_, _>>(),
    })
}

fn listing_facts(text: &str) -> Value {
    let listing = Listing::parse(text).expect("a listing");
    let port = |port: &ListedPort| {
        present(
            json!({"port": port.name, "location": port.location, "serial": port.serial.as_ref().map(|serial| serial.as_str())}),
        )
    };
    let probes = listing.probes.iter().map(|probe| {
        present(json!({
            "serial": probe.serial.as_str(), "readable": probe.is_readable(), "firmware": probe.firmware,
            "access_ports": probe.access_ports, "board": probe.board,
        }))
    });
    json!({
        "errors": listing.errors, "error_kind": classify(&listing.errors).map(|(kind, _)| kind),
        "probes": probes.collect::<Value>(), "ports": listing.ports.iter().map(port).collect::<Value>(),
        "probe_ports": listing.ports.iter().filter(|port| port.serial.is_some()).map(port).collect::<Value>(),
    })
}

#[test]
fn every_capture_gives_its_expected_facts() {
    let Some(all) = programmer_captures() else { return };
    assert!(all.len() >= 80, "{}", all.len());
    let mut wrong = Vec::new();
    for (entry, text) in all {
        let (file, expected) = (&entry["file"], entry["expect"].as_object().unwrap());
        let mut found = if entry["kind"] == "list" { listing_facts(&text) } else { run_facts(&text) };
        if entry["kind"] != "list" {
            for (name, value) in banner_facts(&Transcript::parse(&text).banner).as_object().unwrap() {
                wrong.extend(
                    (!expected.contains_key(name)).then(|| format!("{file}: {name} is {value}, and should be absent")),
                );
                found[name] = value.clone();
            }
        }
        if !expected.contains_key("error_kind") && !found["error_kind"].is_null() {
            wrong.push(format!("{file}: a good run was classed {}", found["error_kind"]));
        }
        let reads_bytes = |name: &str, value: &Value| name == "reads" && value[0].get("bytes").is_some();
        for (name, value) in
            expected.iter().filter(|(name, value)| !UNUSED_FACTS.contains(&name.as_str()) && !reads_bytes(name, value))
        {
            wrong.extend((found[name] != *value).then(|| format!("{file}: {name} is {}, not {value}", found[name])));
        }
        // A listing with an unreadable entry is still a listing.
        if entry["kind"] != "list" && (expected["outcome"] == "failed") == found["error_kind"].is_null() {
            wrong.push(format!("{file}: the outcome is {}", expected["outcome"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_captured_failure_has_a_next_step_and_none_blames_a_powered_target() {
    let Some(all) = programmer_captures() else { return };
    for (entry, text) in all.iter().filter(|(entry, _)| entry["expect"]["outcome"] == "failed") {
        let failure = explain(&Transcript::parse(text), "work", Interface::Swd);
        assert_ne!(failure.kind, ErrorKind::ToolFailed, "{}", entry["file"]);
        assert!(!failure.next_step.unwrap().to_string().contains("Power the board"), "{}", entry["file"]);
    }
}

#[test]
fn a_capture_cut_anywhere_never_gains_a_word() {
    let Some(all) = programmer_captures() else { return };
    for (_, text) in all.iter().filter(|(entry, _)| entry["kind"] == "read") {
        let whole = Transcript::parse(text).reads;
        for (cut, _) in text.char_indices().step_by(3) {
            for (block, whole) in Transcript::parse(&text[..cut]).reads.iter().zip(&whole) {
                assert!(whole.words.starts_with(&block.words), "{}", &text[..cut]);
            }
        }
    }
}

#[test]
fn stlink_server_is_found_in_the_socket_table() {
    let Some(all) = captures("measured", "capture") else { return };
    let (entry, text) = all.iter().find(|(entry, _)| entry["kind"] == "socket_table").unwrap();
    assert_eq!(json!(listening_ports(text)), json!([entry["expect"]["listening"][0]["port"]]));
}
