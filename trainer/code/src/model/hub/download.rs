//! Downloads a model's files into the cache that all of the Hub's clients share.
//!
//! A model's folder there has each file's bytes in `blobs/ETAG`, a link to them in
//! `snapshots/COMMIT/NAME`, and the latest commit in `refs/main`.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::{Response, StatusCode, Url};
use rlopt_support::files;
use rlopt_support::interrupt::Temporary;

use super::http::{self, COMMIT, Client, LINKED_ETAG, Transient, header};

/// A file of the latest commit that a model's folder in the cache has, if it has that file.
pub fn cached_file(folder: &Path, name: &str) -> Option<PathBuf> {
    let commit = fs::read_to_string(folder.join("refs/main")).ok()?;
    Some(folder.join("snapshots").join(commit.trim()).join(name)).filter(|file| file.exists())
}

pub struct Downloader {
    client: Client,
    /// The model's name, as `owner/name`.
    model: String,
    /// Its folder in the cache.
    folder: PathBuf,
}

/// What the Hub says about a file.
struct Metadata {
    commit: String,
    etag: String,
    size: Option<u64>,
}

impl Metadata {
    fn of(response: &Response) -> Result<Self> {
        let etag = header(response, LINKED_ETAG).or(header(response, "etag"));
        let etag =
            etag.context("the server sent no ETag")?.trim_start_matches("W/").trim_matches('"');
        let commit = header(response, COMMIT).context("the server sent no X-Repo-Commit")?;
        for name in [etag, commit] {
            let is_file_name = Path::new(name).file_name().is_some_and(|last| last == name);
            ensure!(is_file_name, "the server sent {name:?}, which cannot name a file");
        }
        let length = header(response, "content-length").filter(|_| response.status().is_success());
        let size = header(response, "x-linked-size").or(length).and_then(|size| size.parse().ok());
        Ok(Self { commit: commit.into(), etag: etag.into(), size })
    }
}

impl Downloader {
    pub fn new(endpoint: &str, folder: PathBuf, model: String) -> Result<Self> {
        Ok(Self { client: Client::new(endpoint)?, model, folder })
    }

    /// Returns a file's path in the cache, unless the model has no such file.
    pub fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        let url = self.client.url(&self.model, name)?;
        let Some(response) = http::retry(|| self.client.head(&url))? else { return Ok(None) };
        let Metadata { commit, etag, size } = Metadata::of(&response)?;
        let path = self.folder.join("snapshots").join(&commit).join(name);
        if !path.exists() {
            let blob = Path::new("blobs").join(etag);
            self.download(&url, size, &self.folder.join(&blob))?;
            let is_linked = files::ensure_symlink(&path, &Path::new("../..").join(blob));
            ensure!(is_linked, "cannot create the link {}", path.display());
        }
        files::write(&self.folder.join("refs/main"), commit.as_bytes())?;
        Ok(Some(path))
    }

    /// The blob appears only once it is whole.
    fn download(&self, url: &Url, size: Option<u64>, blob: &Path) -> Result<()> {
        if blob.exists() {
            return Ok(());
        }
        let blobs = files::folder_of(blob);
        let cannot_write = || format!("cannot write in {}", blobs.display());
        fs::create_dir_all(blobs).with_context(cannot_write)?;
        let partial = tempfile::Builder::new()
            .suffix(".incomplete")
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(blobs);
        let (mut file, partial) = partial.with_context(cannot_write)?.keep()?;
        let partial = Temporary::new(partial);

        // A download that gets further with each attempt is not given up.
        let mut is_complete = false;
        let mut furthest = 0;
        while !is_complete {
            is_complete = http::retry(|| match self.append_rest(url, size, &mut file) {
                Err(error) if error.is::<Transient>() && file.stream_position()? > furthest => {
                    furthest = file.stream_position()?;
                    Ok(false)
                }
                result => result.map(|()| true),
            })?;
        }
        file.sync_all().and_then(|()| fs::rename(partial.path(), blob)).with_context(cannot_write)
    }

    /// Asks for the bytes that `file` lacks.
    fn append_rest(&self, url: &Url, size: Option<u64>, file: &mut File) -> Result<()> {
        let mut response = self.client.get(url, file.stream_position()?)?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            file.set_len(0)?;
            file.rewind()?;
        }
        while let Some(bytes) = self.client.read(&mut response)? {
            file.write_all(bytes.as_ref())
                .with_context(|| format!("cannot write in {}", self.folder.display()))?;
        }
        let received = file.stream_position()?;
        match size {
            Some(size) if received < size => {
                Err(Transient::error(format!("only {received} of {size} bytes came")))
            }
            _ => Ok(()),
        }
    }
}
