//! Where a client's calls run.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::probe::Errand;
use crate::tools::{Outcome, Tool, Toolbox};

#[derive(Clone)]
pub struct Backend {
    toolbox: Toolbox,
}

impl Backend {
    pub fn new(toolbox: Toolbox) -> Self {
        Self { toolbox }
    }

    /// For finding tools and making errands.
    pub fn toolbox(&self) -> &Toolbox {
        &self.toolbox
    }

    pub async fn call(&self, tool: &'static Tool, arguments: Map<String, Value>, errand: Arc<Errand>) -> Outcome {
        self.toolbox.call(tool, arguments, errand).await
    }

    /// Cancels this process's calls and lets go of the probes that it has itself.
    pub async fn close(&self) {
        self.toolbox.close().await;
    }
}
