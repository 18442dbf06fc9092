use serde_json::json;
use stlink_witness::internals::clt::programmer::SwvLog;

use crate::captures;

#[test]
fn each_swo_log_gives_its_payload() {
    let Some(mut logs) = captures("measured", "capture") else { return };
    logs.retain(|(entry, _)| entry["kind"] == "swo_log");
    assert!(logs.len() >= 2);
    for (entry, text) in logs {
        let mut log = SwvLog::default();
        let most = log.feed(text.as_bytes());
        let started = log.has_started();
        let (rest, ended) = log.finish();
        let payload = String::from_utf8([most, rest].concat()).unwrap();
        let facts = json!({
            "started": started, "ended": ended, "payload": payload, "payload_chars": payload.chars().count(),
            "replacement_chars": payload.matches(char::REPLACEMENT_CHARACTER).count(),
        });
        assert_eq!(facts, entry["expect"], "{}", entry["file"]);
    }
}
