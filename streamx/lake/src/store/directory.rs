//! A lake in a folder. A hard link is its conditional write.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tempfile::NamedTempFile;

use super::{Listed, Store, StoreError, StoreResult};
use crate::layout;

pub struct DirectoryStore {
    root: String,
}

impl DirectoryStore {
    pub fn new(root: &Path) -> io::Result<Self> {
        let absolute = std::path::absolute(root)?;
        // One spelling per folder, before and after it exists: the consumer group is named after it.
        let existing = absolute.ancestors().find(|folder| folder.exists()).unwrap_or(&absolute);
        let mut root = existing.canonicalize()?;
        root.extend(absolute.components().skip(existing.components().count()));
        Ok(Self {
            root: root
                .into_os_string()
                .into_string()
                .map_err(|_| io::Error::other("the path is not UTF-8"))?,
        })
    }

    /// Runs `operation` off the async threads, with the root and the key's path.
    async fn run<T: Send + 'static>(
        &self,
        action: &'static str,
        key: &str,
        operation: impl FnOnce(&Path, &Path) -> io::Result<T> + Send + 'static,
    ) -> StoreResult<T> {
        let root = PathBuf::from(&self.root);
        let path = root.join(key);
        let result = tokio::task::spawn_blocking(move || operation(&root, &path)).await;
        let place = || format!("{}/{key}", self.root);
        result.unwrap_or_else(|e| Err(e.into())).map_err(|e| StoreError {
            action,
            place: place(),
            cause: e.to_string(),
        })
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A synced file among the staged ones, whose sweep clears it if this process dies.
fn temporary(root: &Path, destination: &Path, mut content: impl Read) -> io::Result<NamedTempFile> {
    let folder = root.join(layout::STAGED);
    fs::create_dir_all(&folder)?;
    fs::create_dir_all(destination.parent().unwrap_or(root))?;
    let mut file =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
    io::copy(&mut content, file.as_file_mut())?;
    file.as_file().sync_data()?;
    Ok(file)
}

/// Syncs every folder from `path` up to the root: whoever created one may have died before syncing it.
fn sync_folders(root: &Path, path: &Path) -> io::Result<()> {
    path.ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(root))
        .try_for_each(|f| File::open(f)?.sync_all())
}

/// Passes over the paths before `first`.
fn walk(root: &Path, folder: &Path, first: &Path, visit: &mut impl FnMut(Listed)) -> io::Result<()> {
    for entry in unless_missing(folder.read_dir())?.into_iter().flatten() {
        let path = entry?.path();
        if path < first {
            continue;
        }
        match unless_missing(path.metadata())? {
            Some(metadata) if metadata.is_dir() => walk(root, &path, first, visit)?,
            Some(metadata) => {
                let key = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned();
                visit(Listed { key, bytes: metadata.len(), modified: metadata.mtime() * 1000 });
            }
            None => {}
        }
    }
    Ok(())
}

#[async_trait]
impl Store for DirectoryStore {
    fn location(&self) -> &str {
        &self.root
    }

    async fn get(&self, key: &str) -> StoreResult<Option<Bytes>> {
        self.run("read", key, |_, path| unless_missing(fs::read(path).map(Bytes::from))).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> StoreResult<Option<Bytes>> {
        let read = move |path: &Path| {
            let (mut file, length) = (File::open(path)?, range.end - range.start);
            let mut bytes = Vec::with_capacity(length as usize);
            file.seek(SeekFrom::Start(range.start))?;
            file.take(length).read_to_end(&mut bytes).map(|_| bytes.into())
        };
        self.run("read", key, move |_, path| unless_missing(read(path))).await
    }

    async fn put(&self, key: &str, bytes: Bytes) -> StoreResult<()> {
        self.run("write", key, move |root, path| {
            temporary(root, path, &bytes[..])?.persist(path)?;
            sync_folders(root, path)
        })
        .await
    }

    async fn put_file(
        &self,
        new_key: &(dyn Fn() -> String + Sync),
        file: Arc<File>,
        _length: u64,
    ) -> StoreResult<String> {
        let key = new_key();
        let copy = move |root: &Path, path: &Path| {
            (&*file).rewind()?;
            temporary(root, path, &*file)?.persist(path)?;
            sync_folders(root, path)
        };
        self.run("write", &key, copy).await.map(|()| key)
    }

    async fn create(&self, key: &str, bytes: Bytes) -> StoreResult<bool> {
        self.run("write", key, move |root, path| {
            match fs::hard_link(temporary(root, path, &bytes[..])?, path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
                linked => linked.and_then(|()| sync_folders(root, path)).map(|()| true),
            }
        })
        .await
    }

    async fn copy(&self, from: &str, to: &str) -> StoreResult<bool> {
        let from = from.to_owned();
        self.run("copy to", to, move |root, path| {
            let from = root.join(from);
            // A delete may take the empty folder away before the link is in it.
            while from.try_exists()? {
                unless_missing(fs::create_dir_all(path.parent().unwrap_or(root)))?;
                match fs::hard_link(&from, path) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                    _ => return unless_missing(sync_folders(root, path)).map(|_| true),
                }
            }
            Ok(false)
        })
        .await
    }

    async fn rename(&self, from: &str, to: &str) -> StoreResult<bool> {
        let from = from.to_owned();
        self.run("publish", to, move |root, path| {
            let from = root.join(from);
            if from.try_exists()? {
                fs::create_dir_all(path.parent().unwrap_or(root))?;
                fs::rename(&from, path)
                    .or_else(|error| if from.try_exists()? { Err(error) } else { Ok(()) })?;
            }
            if path.try_exists()? { sync_folders(root, path).map(|()| true) } else { Ok(false) }
        })
        .await
    }

    async fn delete(&self, key: &str) -> StoreResult<()> {
        let in_table = !key.starts_with(layout::OWN);
        self.run("delete", key, move |root, path| {
            unless_missing(fs::remove_file(path))?;
            // A bucket has no empty folders, and engines take one for a partition.
            let mut folders = path.ancestors().skip(1);
            let kept = folders.find(|folder| !in_table || *folder == root || fs::remove_dir(folder).is_err());
            unless_missing(File::open(kept.unwrap_or(root)).and_then(|folder| folder.sync_all())).map(drop)
        })
        .await
    }

    async fn list(&self, prefix: &str) -> StoreResult<Vec<Listed>> {
        self.list_from(prefix, "").await
    }

    async fn list_each(&self, prefix: &str, visit: &mut (dyn FnMut(Listed) + Send)) -> StoreResult<()> {
        const KEYS_AHEAD: usize = 1024;
        let (sender, mut found) = tokio::sync::mpsc::channel(KEYS_AHEAD);
        let walking = self.run("list", prefix, move |root, folder| {
            walk(root, folder, root, &mut |object| {
                // Nobody listens once the caller has given up.
                let _ = sender.blocking_send(object);
            })
        });
        let visiting = async {
            while let Some(object) = found.recv().await {
                visit(object);
            }
        };
        tokio::join!(walking, visiting).0
    }

    async fn list_from(&self, prefix: &str, first: &str) -> StoreResult<Vec<Listed>> {
        let first = first.to_owned();
        self.run("list", prefix, move |root, folder| {
            let mut found = Vec::new();
            walk(root, folder, &root.join(first), &mut |object| found.push(object)).map(|()| found)
        })
        .await
    }

    async fn sync(&self, prefix: &str) -> StoreResult<()> {
        self.run("sync", prefix, |_, folder| match File::open(folder)?.sync_all() {
            // A reader may have the lake on a file system that cannot be written, and so has nothing to sync.
            Err(error) if matches!(error.kind(), ErrorKind::ReadOnlyFilesystem | ErrorKind::InvalidInput) => {
                Ok(())
            }
            other => other,
        })
        .await
    }
}
