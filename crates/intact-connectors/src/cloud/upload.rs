//! A file that goes up in parts as it is written. Nobody sees it until it is completed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use intact_core::{Error, Result};
use object_store::multipart::PartId;
use tokio::task::{JoinError, JoinSet};

use super::{Bucket, Object};
use crate::files::at;

const FIRST_PART_BYTES: usize = 8 << 20;
/// S3 and Google take no more.
const MAX_PARTS: usize = 10_000;
const PARTS_OF_A_SIZE: usize = 2_000;

type Answer = object_store::Result<(usize, PartId)>;

pub(crate) struct Upload {
    bucket: Arc<Bucket>,
    path: PathBuf,
    pub id: String,
    filling: Vec<u8>,
    bytes: u64,
    sending: JoinSet<Answer>,
    sent: Vec<(usize, PartId)>,
}

/// An upload that has all its parts.
pub(crate) struct Uploaded {
    bucket: Arc<Bucket>,
    path: PathBuf,
    id: String,
    bytes: u64,
    parts: Vec<PartId>,
}

impl Bucket {
    pub fn upload(self: &Arc<Self>, path: &Path) -> Result<Upload> {
        Ok(Upload {
            id: self.ask(path, self.login.service.create_multipart(&self.key(path)?))?,
            bucket: self.clone(),
            path: path.to_owned(),
            filling: Vec::new(),
            bytes: 0,
            sending: JoinSet::new(),
            sent: Vec::new(),
        })
    }

    pub fn abort(&self, path: &Path, id: &str) -> Result<()> {
        self.ask(path, self.login.impatient.abort_multipart(&self.key(path)?, &id.to_owned()))
    }
}

impl Upload {
    fn count(&self) -> usize {
        self.sent.len() + self.sending.len()
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let size = FIRST_PART_BYTES << (self.count() / PARTS_OF_A_SIZE);
            let (now, later) = bytes.split_at(bytes.len().min(size - self.filling.len()));
            self.filling.reserve_exact(size - self.filling.len());
            self.filling.extend_from_slice(now);
            bytes = later;
            if self.filling.len() == size {
                self.send()?;
            }
        }
        Ok(())
    }

    fn take(&mut self, answer: Result<Answer, JoinError>) -> Result<()> {
        let answer = answer.map_err(at(&self.path))?;
        self.bucket.ask(&self.path, async { answer }).map(|part| self.sent.push(part))
    }

    fn send(&mut self) -> Result<()> {
        let index = self.count();
        if index == MAX_PARTS {
            return Err(at(&self.path)("it is larger than one upload can be").with_help("split it with --file-size"));
        }
        let turn = self.bucket.wait(self.bucket.uploading.clone().acquire_owned())?.map_err(Error::failed)?;
        while let Some(answer) = self.sending.try_join_next() {
            self.take(answer)?;
        }
        let (service, key, id) = (self.bucket.login.service.clone(), self.bucket.key(&self.path)?, self.id.clone());
        let part = std::mem::take(&mut self.filling);
        self.bytes += part.len() as u64;
        let put = async move {
            let _turn = turn;
            service.put_part(&key, &id, index, part.into()).await.map(|part| (index, part))
        };
        self.sending.spawn_on(put, self.bucket.runtime.handle());
        Ok(())
    }

    pub fn finish(&mut self) -> Result<Uploaded> {
        if !self.filling.is_empty() {
            self.send()?;
        }
        while let Some(answer) = self.bucket.wait(self.sending.join_next())? {
            self.take(answer)?;
        }
        self.sent.sort_by_key(|(index, _)| *index);
        let parts = self.sent.drain(..).map(|(_, part)| part).collect();
        Ok(Uploaded {
            bucket: self.bucket.clone(),
            path: self.path.clone(),
            id: self.id.clone(),
            bytes: self.bytes,
            parts,
        })
    }
}

impl Uploaded {
    /// Makes it appear, all at once.
    pub fn complete(&self) -> Result<()> {
        let Self { bucket, path, id, bytes, parts } = self;
        let put = bucket.ask(path, bucket.login.service.complete_multipart(&bucket.key(path)?, id, parts.clone()))?;
        bucket.known.lock().insert(path.clone(), Object { bytes: *bytes, tag: put.e_tag });
        Ok(())
    }
}
