//! Fetches a model from the Hugging Face Hub, into the cache that all of the Hub's clients share.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel};
use rlopt_support::files;
use rlopt_support::progress::note;

use super::{config, tokenizer, weights};

/// Returns the folder that holds the model of this name, such as `Salesforce/codet5-small`.
pub fn fetch(name: &Path) -> Result<PathBuf> {
    let id = name.display();
    let (owner, model) = split_name(name).with_context(|| {
        format!("{id} is neither a folder nor a name such as Salesforce/codet5-small")
    })?;
    // Release 0.1 kept its downloads in rlopt's own cache folder.
    let downloaded = files::cache_folder().map(|cache| cache.join("models").join(name));
    if let Some(folder) = downloaded.filter(|folder| folder.exists()) {
        return Ok(folder);
    }
    // A model that is whole in the cache needs no network.
    let client = HFClientSync::new()?.model(owner, model);
    let cached = Repository { client: &client, is_offline: true }.download();
    let result = if cached.is_ok() || is_offline() {
        cached
    } else {
        note(format!("Fetching {id} from the Hugging Face Hub."));
        Repository { client: &client, is_offline: false }.download()
    };
    result.with_context(|| format!("there is no folder {id}, and that model cannot be fetched"))
}

fn split_name(name: &Path) -> Option<(&str, &str)> {
    let is_valid = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let (owner, model) = name.to_str()?.split_once('/')?;
    (is_valid(owner) && is_valid(model)).then_some((owner, model))
}

/// Reads `HF_HUB_OFFLINE` as the Hub's Python client does. The Rust client leaves that to its caller.
fn is_offline() -> bool {
    let value = env::var("HF_HUB_OFFLINE").unwrap_or_default().to_uppercase();
    ["1", "ON", "YES", "TRUE"].contains(&value.as_str())
}

struct Repository<'a> {
    client: &'a HFRepositorySync<RepoTypeModel>,
    /// Whether only the cache is looked at.
    is_offline: bool,
}

impl Repository<'_> {
    /// Downloads only the files that are read, since a repository often has its weights several times.
    fn download(&self) -> Result<PathBuf> {
        let config = self.required(config::FILE)?;
        let folder = files::folder_of(&config);
        for name in tokenizer::FILES {
            self.optional(name)?;
        }
        // A model without a usable tokenizer is refused before its weights are downloaded.
        tokenizer::Tokenizer::read(folder)?;
        for name in weights::FILES {
            if self.optional(name)?.is_some() {
                for shard in weights::shards(folder, name)?.iter().filter(|&shard| shard != name) {
                    self.required(shard)?;
                }
                return Ok(folder.to_owned());
            }
        }
        bail!("it has no weights for PyTorch")
    }

    /// Returns a file's path in the cache, unless the model has no such file.
    fn optional(&self, name: &str) -> Result<Option<PathBuf>> {
        match self.client.download_file().filename(name).local_files_only(self.is_offline).send() {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn required(&self, name: &str) -> Result<PathBuf> {
        match self.optional(name)? {
            Some(path) => Ok(path),
            None if self.is_offline => bail!("{name} is not cached, and HF_HUB_OFFLINE is set"),
            None => bail!("{name} is not there"),
        }
    }
}
