//! A good dialogue, for the tests of `verify` to spoil.

use super::{Ending, Exchange, Matches, Sealed};

impl Exchange {
    /// An echo, `reply` and a prompt.
    pub fn specimen(reply: &str) -> Self {
        Self {
            reply: reply.into(),
            prompt: Some("uart:~$".into()),
            before_echo: String::new(),
            raw: format!("command\r\n{reply}uart:~$ ").into(),
            echoed: true,
            matches: Matches::default(),
            only_echo: false,
            only_chatter: false,
            may_be_late: false,
            pages: 0,
            ending: Ending::Prompt,
            first: 0,
            next: 0,
            lost_bytes: 0,
            interruption: None,
            trouble: None,
            _sealed: Sealed,
        }
    }
}
