//! Choosing the engine. This is the only file above the seam that names one.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::base::Failure;
use crate::base::settings::Settings;
use crate::clt::StTools;
use crate::engine::Driver;

/// `closing` is cancelled when the process is to end.
pub fn find(settings: &Settings, closing: CancellationToken) -> Result<Arc<dyn Driver>, Failure> {
    Ok(Arc::new(StTools::find(settings, closing)?))
}
