//! `intact kubernetes`.

use std::path::PathBuf;

use clap::Args;
use intact::Result;

use crate::args::DEFAULT_FILE;

#[derive(Args)]
pub struct Options {
    /// The pipeline file
    #[arg(long, short, value_name = "FILE", default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// How many pods share the work
    #[arg(long, value_name = "N")]
    shards: u32,
    /// A container image whose entry point is intact
    #[arg(long)]
    image: String,
    /// The Secret that has a key for each ${NAME} of the file
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// The name of the Job, and of the ConfigMap with the file
    #[arg(long, default_value = "intact")]
    name: String,
    /// Verify in place of copying
    #[arg(long)]
    verify: bool,
}

impl Options {
    pub fn manifest(&self) -> Result<serde_json::Value> {
        let mut job = intact::KubernetesJob::new(&self.name, &self.image, self.shards);
        (job.secret, job.verifies) = (self.secret.clone(), self.verify);
        job.manifest(&self.file)
    }
}
