//! A file's bytes, which an image and its debug information both keep. Copying a large ELF takes as long as indexing it.

use std::ops::Deref;
use std::sync::Arc;

#[derive(Debug, Clone, Default)]
pub struct SharedFile(Arc<Vec<u8>>);

impl From<Vec<u8>> for SharedFile {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Arc::new(bytes))
    }
}

impl Deref for SharedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

// SAFETY: nothing can change the vector, so its bytes stay in place for as long as any clone lives.
#[expect(unsafe_code, reason = "gimli has this for `Arc<[u8]>`, which a vector becomes only by a copy")]
unsafe impl gimli::StableDeref for SharedFile {}
// SAFETY: a clone has the same vector.
#[expect(unsafe_code, reason = "as above")]
unsafe impl gimli::CloneStableDeref for SharedFile {}
