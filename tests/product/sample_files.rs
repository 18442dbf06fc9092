//! The table or plot that `save_to` asks for.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::prelude::*;
use crate::sampling::Gauges;

#[test]
fn a_table_has_every_sample_and_no_formula_and_replaces_only_its_own_kind() {
    let mut board = Gauges::start();
    let path = board.session.rig.dir().join("run.CSV");
    board.sample(&["steps"], json!({"save_to": path})).verified();
    let result = board.sample(&["depth", "label", "steps"], json!({"save_to": path})).verified();

    let table = fs::read_to_string(&path).unwrap();
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(rows[0][..4], ["time_s", "depth", "label", "steps"]);
    assert_eq!(rows[1][..3], ["0.000", "-5", "'=1+1"]);
    let last = rows.last().unwrap();
    result
        .has("saved_to", json!(path))
        .has("samples", rows.len() - 1)
        .has("seconds", last[0].parse::<f64>().unwrap())
        .has("/values/steps/last", last[3].parse::<u64>().unwrap());
}

#[test]
fn a_plot_is_in_its_file_and_in_the_reply() {
    let mut board = Gauges::start();
    let path = board.session.rig.dir().join("run.png");
    board.sample(&["depth"], json!({"save_to": path, "seconds": 0.001})).verified();
    let small = fs::read(&path).unwrap();

    let what = ["steps", "wave", "ratio", "blink", "mode", "odometer", "position", "label"];
    let arguments = json!({"what": what, "elf_path": board.elf, "seconds": 0.3, "save_to": path});
    let id = board.session.begin("sample_values", arguments);
    let reply = board.session.client.reply(id)["result"].take();
    let file = fs::read(&path).unwrap();
    let height = |png: &[u8]| png::Decoder::new(std::io::Cursor::new(png)).read_info().unwrap().info().height;
    assert!(height(&file) > 2 * height(&small));
    reply
        .has("/structuredContent/status", "verified")
        .has("/structuredContent/saved_to", json!(path))
        .has("/structuredContent/values_not_plotted", 1)
        .has("/content/1/mimeType", "image/png")
        .has("/content/1/data", BASE64_STANDARD.encode(&file));

    // As an editor would save it: one pixel changed, and the text kept.
    let mut reader = png::Decoder::new(std::io::Cursor::new(&small)).read_info().unwrap();
    let (mut pixels, mut edited) = (vec![0; reader.output_buffer_size().unwrap()], Vec::new());
    reader.next_frame(&mut pixels).unwrap();
    pixels[0] ^= 1;
    let encoder = png::Encoder::with_info(&mut edited, reader.info().clone()).unwrap();
    encoder.write_header().unwrap().write_image_data(&pixels).unwrap();
    fs::write(&path, &edited).unwrap();
    board.sample(&["depth"], json!({"save_to": path})).failed("file_unusable");
    assert_eq!(fs::read(&path).unwrap(), edited);
}

#[test]
fn a_file_that_is_not_ours_is_refused_before_any_sample() {
    let mut session = Session::start("f407", &[]);
    let folder = session.rig.dir().to_owned();
    let mut photo = Vec::new();
    png::Encoder::new(&mut photo, 1, 1).write_header().unwrap().write_image_data(&[0]).unwrap();
    let files = [("notes.csv", b"time_s,steps\n0.000,1\n".to_vec()), ("photo.png", photo), ("empty.csv", Vec::new())];
    let mut refused = |name: &str, kind: &str| {
        session.call("sample_values", json!({"what": ["0x20000000"], "save_to": folder.join(name)})).failed(kind);
    };
    for (name, contents) in files {
        fs::write(folder.join(name), &contents).unwrap();
        refused(name, "file_unusable");
        assert_eq!(fs::read(folder.join(name)).unwrap(), contents);
    }
    fs::create_dir(folder.join("folder.csv")).unwrap();
    std::os::unix::fs::symlink("nowhere.csv", folder.join("link.csv")).unwrap();
    for name in ["folder.csv", "link.csv", "missing/run.csv"] {
        refused(name, "file_unusable");
    }
    refused("run.txt", "invalid_argument");
    assert_eq!(session.launches(), Vec::<String>::new());
}

#[test]
fn a_file_that_appears_during_the_run_is_left_and_the_samples_go_elsewhere() {
    let mut board = Gauges::start();
    let path = board.session.rig.dir().join("run.csv");
    let id = board.begin(&["depth"], json!({"save_to": path, "until": "mode changes"}));
    fs::write(&path, "mine").unwrap();
    board.set("mode", &[3]);
    let result = board.session.client.finish(id).failed("file_unusable");
    assert_eq!(fs::read_to_string(path).unwrap(), "mine");
    assert!(fs::read_to_string(result["saved_to"].as_str().unwrap()).unwrap().contains("-5,MODE_RUN (3)"));
}
