//! Several boards on one server, and several servers on one board.

use crate::prelude::*;

fn is_write(event: &Value) -> bool {
    event["event"] == "erase"
}

#[test]
fn with_several_probes_one_has_to_be_named() {
    let mut session = Session::on(Rig::start(&["f407", "h743"], &[]), &[]);
    let (first, second) = (session.rig.serial(0).to_owned(), session.rig.serial(1).to_owned());
    session
        .call("reset_target", json!({"probe_serial": null}))
        .failed("several_probes")
        .says("error", &first)
        .says("error", &second);
    let listed = session.call("list_probes", json!({})).verified().has("count", 2);
    for probe in listed["probes"].as_array().unwrap() {
        let board = usize::from(probe["serial"] == second);
        assert_eq!(probe["console_port"], json!(session.rig.console(board)));
    }
    session
        .call("board_state", json!({"probe_serial": format!(" {} ", second.to_lowercase())}))
        .verified()
        .has("/device/id", "0x450");
}

#[test]
fn one_bare_console_path_is_not_used_with_several_probes() {
    let rig = Rig::start(&["h743", "h743"], &[]);
    let [own, other] = [0, 1].map(|board| rig.console(board).to_str().unwrap().to_owned());
    let result = Session::on(rig, &[("STLINK_MCP_CONSOLE", &other)]).call("capture_console", json!({"expect": "tick"}));
    result.verified().has("console_port", own).has("console_port_source", "probe list");
}

#[test]
fn eight_boards_driven_at_once_each_get_their_own_image_and_text() {
    let models = ["f407", "h743", "g071", "f407", "h743", "g071", "f407", "f407"];
    let mut session = Session::on(Rig::start(&models, &[]), &[]);
    let program = |board: usize, place: &str| {
        Firmware::new("hello").model(models[board]).banner(&format!("board {board} from {place}"))
    };
    let images: Vec<_> = (0..8).map(|board| (program(board, "flash"), program(board, "RAM").ram().elf())).collect();

    for place in ["flash", "RAM"] {
        let mut begin = |board: usize| {
            let mut arguments =
                json!({"probe_serial": session.rig.serial(board), "expect": "tick 1", "console_seconds": 30});
            if place == "RAM" {
                arguments["elf_path"] = json!(images[board].1);
                return session.begin("run_firmware", arguments);
            }
            (arguments["image_path"], arguments["start"]) = (json!(images[board].0.elf()), json!(true));
            session.begin("flash_firmware", arguments)
        };
        let calls: Vec<u64> = (0..8).map(&mut begin).collect();
        for (board, id) in calls.into_iter().enumerate() {
            let result = session.client.finish(id).verified().says("console", &format!("board {board} from {place}"));
            assert_eq!(result["console"].as_str().unwrap().matches("board").count(), 1);
        }
    }
    for (board, (in_flash, _)) in images.iter().enumerate() {
        let image = std::fs::read(in_flash.bin()).unwrap();
        assert_eq!(session.rig.control().read_memory(session.rig.serial(board), FLASH, image.len()).unwrap(), image);
    }
}

#[test]
fn a_call_overlaps_one_on_another_probe_and_queues_behind_one_on_its_own() {
    let mut session = Session::on(Rig::start(&["f407", "f407"], &[]), &[]);
    session.quirk("write-waits", true);
    let write = session.begin("flash_firmware", json!({"image_path": Firmware::new("hello").elf()}));
    session.rig.wait_for_event(is_write);
    let queued = session.begin("read_memory", json!({"address": "0x08000000", "length_bytes": 4}));
    let other = json!({"probe_serial": session.rig.serial(1)});
    session.client.call("board_state", other).verified();
    let listing = session.begin("list_probes", json!({}));

    session.quirk("write-waits", false);
    session.client.finish(write).verified();
    session.client.finish(queued).verified().has("/words/0x08000000", "0x20020000");
    session.client.finish(listing).verified().has("count", 2);
}

#[test]
fn a_second_server_is_told_who_holds_the_probe() {
    let mut session = Session::start("f407", &[]);
    let (mut other, probe) = (Client::start(binary_on(&session.rig)), json!({"probe_serial": session.rig.serial(0)}));
    session.start_program(&Firmware::new("hello").ram().elf(), true, json!({"keep_probe": true})).verified();
    let launches = session.launches().len();
    let holder = format!("process {} for tests 1.0", session.client.pid());
    other
        .call("reset_target", probe.clone())
        .failed("probe_busy")
        .says("held_by", &holder)
        .has("target_was_reset", false);
    assert_eq!(session.launches().len(), launches);
    session.call("release_probe", json!({})).verified();
    other.call("reset_target", probe).verified();
}

#[test]
fn two_servers_take_turns_at_one_probe() {
    let mut session = Session::start("f407", &[]);
    let mut other = Client::start(binary_on(&session.rig));
    let write = |banner| json!({"probe_serial": session.rig.serial(0), "image_path": Firmware::new("hello").banner(banner).elf()});
    let (ours, theirs) = (write("the first server"), write("the second server"));
    let calls: Vec<_> = (0..3)
        .map(|_| (session.client.begin("flash_firmware", ours.clone()), other.begin("flash_firmware", theirs.clone())))
        .collect();
    for (ours, theirs) in calls {
        session.client.finish(ours).verified();
        other.finish(theirs).verified();
    }
}
