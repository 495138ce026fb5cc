//! Fetches a model from the Hugging Face Hub, into the cache that all of the Hub's clients share.

mod download;
mod environment;
mod http;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use download::Downloader;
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
    let folder = environment::cache()?.join(format!("models--{owner}--{model}"));
    let cached = gather("is not cached, and offline mode is on", |file| {
        Ok(download::cached_file(&folder, file))
    });
    let result = if cached.is_ok() || environment::is_offline() {
        cached
    } else {
        note(format!("Fetching {id} from the Hugging Face Hub."));
        let downloader = Downloader::new(&environment::endpoint(), folder, id.to_string())?;
        gather("is not there", |file| downloader.file(file).context(file.to_owned()))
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

/// Gets a model's files, and returns their folder. It asks only for those that are read, since a
/// repository often has its weights several times.
///
/// `get` gives a file's path, unless there is no such file. `absence` then completes the message.
fn gather(absence: &str, get: impl Fn(&str) -> Result<Option<PathBuf>>) -> Result<PathBuf> {
    let missing = |name: &str| format!("{name} {absence}");
    let config = get(config::FILE)?.with_context(|| missing(config::FILE))?;
    let folder = files::folder_of(&config);
    let has = |name: &str| {
        let Some(path) = get(name)? else { return Ok(false) };
        ensure!(files::folder_of(&path) == folder, "it has changed meanwhile; try again");
        Ok(true)
    };
    for name in tokenizer::FILES {
        has(name)?;
    }
    // A model without a usable tokenizer is refused before its weights are downloaded.
    tokenizer::Tokenizer::read(folder)?;
    for name in weights::FILES {
        if has(name)? {
            for shard in weights::shards(folder, name)?.iter().filter(|&shard| shard != name) {
                ensure!(has(shard)?, missing(shard));
            }
            return Ok(folder.to_owned());
        }
    }
    bail!("it has no weights for PyTorch: {}", missing(weights::FILES[0]))
}
