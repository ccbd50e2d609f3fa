//! A pipeline file as an Indexed Job, with a pod for each shard.

use std::collections::BTreeSet;
use std::path::Path;

use intact_core::{Error, Result, redact};
use serde_json::{Value, json};

use crate::{Pipeline, Shard};

const FOLDER: &str = "/etc/intact";
const TRIES: u32 = 6;
/// What a ConfigMap holds.
const MOST_BYTES: usize = 1_000_000;
/// A pod's host name is the Job's name and its index.
const LONGEST_NAME: usize = 59;

/// What Kubernetes needs to know beside the pipeline file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KubernetesJob {
    /// Of the Job, and of the ConfigMap that holds the file.
    pub name: String,
    /// A container image whose entry point is `intact`.
    pub image: String,
    /// How many pods share the work.
    pub shards: u32,
    /// The Secret that has a key for each `${NAME}` of the file.
    pub secret: Option<String>,
    /// Whether it verifies in place of copying.
    pub verifies: bool,
}

impl KubernetesJob {
    /// A Job that copies.
    pub fn new(name: &str, image: &str, shards: u32) -> Self {
        Self { name: name.to_owned(), image: image.to_owned(), shards, secret: None, verifies: false }
    }

    /// The Job and its ConfigMap, as `kubectl` takes them. No variable is read.
    ///
    /// # Errors
    /// If the file is no pipeline file, holds a password, or has variables without a [`secret`](Self::secret).
    pub fn manifest(&self, file: &Path) -> Result<Value> {
        let Self { name, image, shards, secret, verifies } = self;
        Shard::new(0, *shards)?;
        let is_plain = name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) && name.trim_matches('-') == name;
        if !is_plain || !(1..=LONGEST_NAME).contains(&name.len()) {
            return Err(Error::usage(format!("`{name}` cannot be a Job's name"))
                .with_help(format!("use up to {LONGEST_NAME} small letters and digits, with hyphens between them")));
        }
        let (text, variables) = read(file).map_err(|error| error.context(file.display()))?;
        if let Some(variable) = variables.first().filter(|_| secret.is_none()) {
            return Err(Error::usage(format!("{} reads the variable {variable}", file.display()))
                .with_help("name the Secret that has it with --secret"));
        }
        let from_secret = |key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
        let (verb, shard) = (if *verifies { "verify" } else { "copy" }, format!("$(JOB_COMPLETION_INDEX)/{shards}"));
        let pod = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "containers": [{
                "name": "intact",
                "image": image,
                "args": [verb, "--file", format!("{FOLDER}/intact.toml"), "--shard", shard],
                "env": Vec::from_iter(variables.iter().map(from_secret)),
                "volumeMounts": [{"name": "pipeline", "mountPath": FOLDER, "readOnly": true}],
            }],
            "volumes": [{"name": "pipeline", "configMap": {"name": name}}],
        });
        let job = json!({
            "completionMode": "Indexed",
            "completions": shards,
            "parallelism": shards,
            "backoffLimitPerIndex": TRIES,
            // Two pods of one shard would turn each other away.
            "podReplacementPolicy": "Failed",
            // Another try would end the same way.
            "podFailurePolicy": {"rules": [{"action": "FailIndex", "onExitCodes": {"operator": "In", "values": [2, 3, 4, 5]}}]},
            "template": {"spec": pod},
        });
        Ok(json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"intact.toml": text}},
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": job},
        ]}))
    }
}

/// The file without its comments, which may hold old passwords, and its variables.
fn read(file: &Path) -> Result<(String, BTreeSet<String>)> {
    const STAND_IN: &str = "***";
    let (text, mut variables) = (crate::file::read_text(file)?, BTreeSet::new());
    let pipeline = Pipeline::from_toml_with(&text, &mut |name| {
        variables.insert(name.to_owned());
        Ok(STAND_IN.to_owned())
    })?;
    if pipeline.targets.iter().map(|target| &target.url).chain([&pipeline.source]).any(|url| redact(url) != *url) {
        return Err(Error::usage("a URL in it has a password")
            .with_help("write ${NAME} in its place, and put that in a Secret"));
    }
    let text = text.parse::<toml::Table>().map_err(Error::usage)?.to_string();
    if text.len() > MOST_BYTES {
        return Err(Error::usage("it is larger than the 1 MB that a ConfigMap holds").with_help("split the pipeline"));
    }
    Ok((text, variables))
}
