//! `STLINK_MCP_RECORD`, and every recording in `tests/transcripts/`.

use std::path::{Path, PathBuf};

use stlink_witness::internals::base::{Mask, files, hex};
use stlink_witness::internals::clt::programmer::{Listing, Transcript};
use stlink_witness::internals::clt::recording::{Program, Recording, Source, understand};

use crate::prelude::*;

/// Holds the parsers to what they found when it was recorded, and to what the command line asked for.
fn replay(recording: &Recording) -> Result<(), String> {
    let require = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(problem.to_owned()) };
    require(recording.program == Program::Programmer, "only the programmer's transcripts can be replayed")?;
    let understood = understand(&recording.output);
    require(understood == recording.understood, &format!("it is now understood as {:#}", json!(understood)))?;

    let (run, words) = (Transcript::parse(&recording.output), recording.arguments.split(' ').collect::<Vec<_>>());
    if words.contains(&"-l") {
        return require(Listing::parse(&recording.output).is_some(), "it is not understood as a listing");
    }
    if !run.errors.is_empty() {
        return require(run.error_kind().is_some(), "no error line has a known cause");
    }
    let serial = words.iter().find_map(|word| word.strip_prefix("sn="));
    require(run.banner.device_id.is_some(), "there is neither a device ID nor an error")?;
    require(serial.is_none() || serial == run.banner.serial.as_deref(), "the banner's serial is not that of sn=")?;
    require(!words.contains(&"-coreReg") || run.registers.contains_key("PC"), "-coreReg gave no PC")?;
    let asked: Vec<String> = words.windows(3).filter(|three| three[0] == "-r32").map(|three| three.join(" ")).collect();
    let read: Vec<String> =
        run.reads.iter().map(|block| format!("-r32 {} {}", hex(block.address), 4 * block.words.len())).collect();
    // A chain can be cut short.
    require(asked.starts_with(&read) && asked.is_empty() == read.is_empty(), "the reads are not those asked for")
}

fn recordings(folder: &Path) -> Vec<(PathBuf, Recording)> {
    let read = |path: PathBuf| {
        let text = files::decode_text(&std::fs::read(&path).unwrap()).into_owned();
        let recording = toml::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        (path, recording)
    };
    files::entries(folder).into_iter().filter(|path| !path.ends_with("README.md")).map(read).collect()
}

#[test]
fn every_committed_transcript_is_understood() {
    about_st!();
    let committed = recordings(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/transcripts"));
    assert!(!committed.is_empty());
    for (path, recording) in committed {
        assert_eq!(replay(&recording), Ok(()), "{}", path.display());
        let is_named_bench = files::name_of(&path).starts_with("bench-");
        assert_eq!(is_named_bench, recording.source == Source::VirtualBench, "{}", path.display());
    }
}

#[test]
fn ordinary_calls_are_recorded_and_replay() {
    about_st!();
    let rig = Rig::start(&["f407"], &["windows-text"]);
    let folder = rig.dir().join("recorded");
    let mut session = Session::on(rig, &[("STLINK_MCP_RECORD", folder.to_str().unwrap())]);
    session.call("list_probes", json!({})).verified();
    session.call("flash_firmware", json!({"image_path": Firmware::new("hello").hex()})).verified();

    let recorded = recordings(&folder);
    assert_eq!(recorded.len(), session.launches().len());
    assert!(recorded.iter().any(|(_, recording)| recording.understood.contains_key("erased_sectors")));
    for (path, recording) in &recorded {
        assert_eq!(replay(recording), Ok(()), "{recording:#?}");
        assert!(!std::fs::read_to_string(path).unwrap().contains(session.rig.serial(0)));
    }

    // Wording that the parser does not know fails, whether it is recorded so or the parser changes.
    let known = &recorded[1].1;
    let output = known.output.replace("Reading 32-bit", "Fetching 32-bit");
    assert!(replay(&Recording::new(known.source, known.program, &known.arguments, &output)).is_err());
    assert!(replay(&Recording { output, ..known.clone() }).is_err());

    std::fs::remove_dir_all(&folder).unwrap();
    std::fs::write(&folder, "").unwrap();
    session.call("list_probes", json!({})).verified().says("record_note", "No transcript was saved");
}

#[test]
fn serials_and_home_folders_are_masked() {
    about_st!();
    let mut mask = Mask::default();
    for (text, masked) in [
        ("sn=0670ff3433554b3043165632 -r32 0xE000ED00", "sn=000000000000000000000001 -r32 0xE000ED00"),
        ("STLink_0670FF3433554B3043165632-if02", "STLink_000000000000000000000001-if02"),
        ("ST-LINK SN  : A1B2C3D4E5F6, a1b2c3d4e5f6", "ST-LINK SN  : 000000000002, 000000000002"),
        ("0x20000000 : 410FC241 12345678", "0x20000000 : 410FC241 12345678"),
        (r"/home/user/a /Users/user/b C:\Users\user\c", r"~/a ~/b ~\c"),
    ] {
        assert_eq!(mask.apply(text), masked);
    }
}
