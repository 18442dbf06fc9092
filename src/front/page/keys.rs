//! Who may use the page. A link has a code, which is exchanged once for a key. Both end with the daemon.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::front::daemon::secret;

pub const CODE_LIFE: Duration = Duration::from_secs(600);
/// Of each kind. The oldest goes first.
const KEPT: usize = 64;

/// Comparing digests takes a time that says nothing of the secret.
type Hashed = [u8; 32];

#[derive(Default)]
pub struct Keys {
    /// Each with its end.
    codes: VecDeque<(Hashed, Instant)>,
    keys: VecDeque<Hashed>,
}

impl Keys {
    pub fn new_code(&mut self) -> io::Result<String> {
        let code = secret()?;
        self.codes.push_front((hashed(&code), Instant::now() + CODE_LIFE));
        self.codes.truncate(KEPT);
        Ok(code)
    }

    /// Uses the code up.
    pub fn enter(&mut self, code: &str) -> Option<String> {
        let at = self.codes.iter().position(|&(known, end)| known == hashed(code) && Instant::now() < end)?;
        self.codes.remove(at);
        let key = secret().ok()?;
        self.keys.push_front(hashed(&key));
        self.keys.truncate(KEPT);
        Some(key)
    }

    pub fn admits(&self, key: &str) -> bool {
        self.keys.contains(&hashed(key))
    }
}

fn hashed(secret: &str) -> Hashed {
    Sha256::digest(secret).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_no_key_and_is_no_use_once_its_time_is_up() {
        let mut keys = Keys::default();
        let (fresh, stale) = (keys.new_code().unwrap(), keys.new_code().unwrap());
        keys.codes[0].1 = Instant::now();
        assert!(keys.enter(&stale).is_none() && !keys.admits(&fresh));
        let key = keys.enter(&fresh).unwrap();
        assert!(keys.admits(&key) && keys.enter(&key).is_none());
    }
}
