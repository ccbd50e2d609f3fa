//! S3, Google Cloud Storage and Azure storage. An object goes by its whole URL, as a file does by its path.

mod address;
#[cfg(feature = "cloud")]
mod azure;
#[cfg(feature = "cloud")]
mod login;
mod upload;

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use address::Address;
use bytes::Bytes;
use futures_util::future::{Either, select};
use futures_util::{StreamExt, TryStreamExt};
use intact_core::{Cause, Error, Result};
use object_store::multipart::MultipartStore;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
pub(crate) use upload::{Upload, Uploaded};
use xxhash_rust::xxh3::xxh3_128;

use crate::Cancel;
use crate::files::{Stamp, changed};

/// In which a run that is stopped can still take its uploads back.
const LAST_CHANCE: Duration = Duration::from_secs(3);
const PARTS_AT_ONCE: usize = 3;
/// A smaller gap between two ranges costs less than a request.
const GAP_BYTES: u64 = 256 << 10;

trait Service: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Service for T {}

struct Login {
    service: Arc<dyn Service>,
    /// The same, but it soon gives up, so that a wrong address is soon told.
    impatient: Arc<dyn Service>,
    /// What tells buckets of one name apart.
    server: String,
    #[cfg(feature = "cloud")]
    azure: Option<azure::Account>,
}

#[derive(Clone)]
struct Object {
    bytes: u64,
    tag: Option<String>,
}

pub(crate) struct Bucket {
    address: Address,
    login: Login,
    runtime: Runtime,
    cancel: Cancel,
    /// The objects as they were last seen. Only that version of one is read.
    known: Mutex<BTreeMap<PathBuf, Object>>,
    uploading: Arc<Semaphore>,
}

fn absent<T>(found: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match found {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

impl Bucket {
    #[cfg(feature = "cloud")]
    pub fn connect(address: Address, cancel: &Cancel) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(PARTS_AT_ONCE).enable_all().build();
        Ok(Self {
            login: login::sign_in(&address)?,
            address,
            runtime: runtime.map_err(Error::failed)?,
            cancel: cancel.clone(),
            known: Mutex::default(),
            uploading: Arc::new(Semaphore::new(PARTS_AT_ONCE)),
        })
    }

    #[cfg(not(feature = "cloud"))]
    pub fn connect(_address: Address, _cancel: &Cancel) -> Result<Self> {
        Err(Error::usage("this build cannot reach cloud storage").with_help("build it with the feature `cloud`"))
    }

    pub fn server(&self) -> &str {
        &self.login.server
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.address.root)
    }

    fn key(&self, path: &Path) -> Result<object_store::path::Path> {
        let parts = path.strip_prefix(&self.address.root).map_err(crate::files::at(path))?.iter();
        let key = Vec::from_iter(parts.map(|part| part.to_string_lossy())).join("/");
        object_store::path::Path::parse(key).map_err(crate::files::at(path))
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let stopped = async {
            while !self.cancel.is_cancelled() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            tokio::time::sleep(LAST_CHANCE).await;
        };
        match self.runtime.block_on(select(Box::pin(work), Box::pin(stopped))) {
            Either::Left((done, _)) => Ok(done),
            Either::Right(_) => Err(Error::interrupted()),
        }
    }

    fn ask<T>(&self, path: &Path, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.wait(request)?.map_err(|error| self.failure(path, &crate::with_causes(&error)))
    }

    /// Of a service's answer only the code is shown, since the rest may quote the request's token.
    fn failure(&self, path: &Path, text: &str) -> Error {
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default();
        let request = text.split('<').next().unwrap_or_default().trim_end_matches(|c: char| !c.is_alphanumeric());
        let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
        let (cause, help) = if says(&["NoSuchBucket", "ContainerNotFound", "FilesystemNotFound", "WorkspaceNotFound"]) {
            ("its bucket or container is not there".to_owned(), "check the name, or create it")
        } else if says(&["401 Unauthorized", "403 Forbidden"]) {
            (format!("access is denied {code}"), self.address.cloud.credentials())
        } else {
            (format!("{request} {code}"), self.address.cloud.credentials())
        };
        Error::failed(format!("{}: {}", path.display(), cause.trim_end())).with_help(help).because(Cause::Surroundings)
    }

    /// Takes what was found in place of what is `stale`.
    fn note(&self, stale: &[PathBuf], found: impl IntoIterator<Item = ObjectMeta>) {
        let entry = |meta: ObjectMeta| {
            (self.address.root.join(meta.location.as_ref()), Object { bytes: meta.size, tag: meta.e_tag })
        };
        let mut known = self.known.lock();
        stale.iter().for_each(|path| _ = known.remove(path));
        known.extend(found.into_iter().map(entry));
    }

    /// The first request: learns of the file at `path`, or else that the bucket is there and can be listed.
    pub fn greet(&self, path: &Path) -> Result<()> {
        let (key, service) = (self.key(path)?, &self.login.impatient);
        // Whoever may read just one file may not list.
        let file = if key.as_ref().is_empty() { None } else { self.wait(service.head(&key))?.ok() };
        if file.is_none() {
            self.ask(path, service.list(Some(&key)).try_next())?;
        }
        self.note(&[], file);
        Ok(())
    }

    /// Learns anew of all within a folder, or unless `is_deep` of its own files.
    pub fn list(&self, folder: &Path, is_deep: bool) -> Result<()> {
        let (key, service) = (self.key(folder)?, &self.login.service);
        let found = match is_deep {
            true => self.ask(folder, service.list(Some(&key)).try_collect())?,
            false => self.ask(folder, service.list_with_delimiter(Some(&key)))?.objects,
        };
        self.note(&self.within(folder, usize::MAX), found);
        Ok(())
    }

    /// Learns of a folder's first objects, if this user may.
    #[cfg(feature = "parquet")]
    pub fn peek(&self, folder: &Path) -> Result<()> {
        let key = self.key(folder)?;
        let found = self.wait(self.login.service.list(Some(&key)).take(1000).try_collect::<Vec<_>>())?;
        self.note(&[], found.unwrap_or_default());
        Ok(())
    }

    /// Learns anew of one file.
    pub fn look(&self, file: &Path) -> Result<()> {
        let key = self.key(file)?;
        let found = self.ask(file, async { absent(self.login.service.head(&key).await) })?;
        self.note(&[file.to_owned()], found);
        Ok(())
    }

    /// The first files that are known to be anywhere within a folder.
    pub fn within(&self, folder: &Path, most: usize) -> Vec<PathBuf> {
        let known = self.known.lock();
        let after = known.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded)).map(|(path, _)| path);
        after.take_while(|path| path.starts_with(folder)).take(most).cloned().collect()
    }

    pub fn stamp(&self, file: &Path) -> Option<Stamp> {
        let version = |tag: &str| xxh3_128(tag.trim_matches('"').as_bytes());
        self.known.lock().get(file).map(|object| (object.bytes, object.tag.as_deref().map_or(0, version)))
    }

    /// The ranges are fetched side by side.
    pub fn read(&self, file: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (key, tag) = (self.key(file)?, self.known.lock().get(file).and_then(|object| object.tag.clone()));
        let fetch = |range| {
            let (key, options) = (&key, GetOptions::new().with_range(Some(range)).with_if_match(tag.clone()));
            async move { self.login.service.get_opts(key, options).await?.bytes().await }
        };
        let found = self.ask(file, async {
            match object_store::coalesce_ranges(ranges, fetch, GAP_BYTES).await {
                Err(object_store::Error::Precondition { .. }) => Ok(None),
                other => absent(other),
            }
        })?;
        let is_whole =
            |all: &Vec<Bytes>| all.iter().map(|bytes| bytes.len() as u64).eq(ranges.iter().map(|it| it.end - it.start));
        found.filter(is_whole).ok_or_else(|| changed(file))
    }

    /// A small file as it is now.
    pub fn fetch(&self, file: &Path) -> Result<Option<Bytes>> {
        let key = self.key(file)?;
        self.ask(file, async { absent(async { self.login.service.get(&key).await?.bytes().await }.await) })
    }

    pub fn put(&self, file: &Path, text: &str) -> Result<()> {
        let put = self.ask(file, self.login.service.put(&self.key(file)?, text.to_owned().into()))?;
        self.known.lock().insert(file.to_owned(), Object { bytes: text.len() as u64, tag: put.e_tag });
        Ok(())
    }

    pub fn delete(&self, file: &Path) -> Result<()> {
        let key = self.key(file)?;
        #[cfg(feature = "cloud")]
        if let Some(account) = &self.login.azure {
            return account.delete(self, file).map(|()| self.note(&[file.to_owned()], None));
        }
        self.ask(file, async { absent(self.login.service.delete(&key).await) })?;
        self.note(&[file.to_owned()], None);
        Ok(())
    }
}
