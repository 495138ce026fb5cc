//! The variables that configure the Hub's clients, read as its Python client reads them.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

const DEFAULT_TIMEOUT_SECONDS: u64 = 10;

/// The value of the first of these variables that is set and not empty.
fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}

fn is_true(names: &[&str]) -> bool {
    first_of(names)
        .is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase()))
}

/// The Hub's address, or that of a mirror.
pub fn endpoint() -> String {
    first_of(&["HF_ENDPOINT"]).unwrap_or("https://huggingface.co".into())
}

fn home() -> Option<PathBuf> {
    let user_cache = || {
        let chosen = first_of(&["XDG_CACHE_HOME"]).map(PathBuf::from);
        chosen.or_else(|| Some(env::home_dir()?.join(".cache")))
    };
    first_of(&["HF_HOME"]).map(PathBuf::from).or_else(|| Some(user_cache()?.join("huggingface")))
}

/// The folder that has a folder for each model.
pub fn cache() -> Result<PathBuf> {
    let chosen = first_of(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).map(PathBuf::from);
    chosen
        .or_else(|| Some(home()?.join("hub")))
        .context("set HOME or HF_HOME, to keep models there")
}

pub fn is_offline() -> bool {
    is_true(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
}

/// The user's token, from a variable or else from the file that `hf auth login` writes.
pub fn token() -> Option<String> {
    if is_true(&["HF_HUB_DISABLE_IMPLICIT_TOKEN"]) {
        return None;
    }
    let file =
        first_of(&["HF_TOKEN_PATH"]).map(PathBuf::from).or_else(|| Some(home()?.join("token")));
    let token = first_of(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"])
        .or_else(|| std::fs::read_to_string(file?).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// How long the Hub may take to describe a file.
pub fn metadata_timeout() -> Duration {
    timeout("HF_HUB_ETAG_TIMEOUT")
}

/// How long a download may stall.
pub fn download_timeout() -> Duration {
    timeout("HF_HUB_DOWNLOAD_TIMEOUT")
}

fn timeout(name: &str) -> Duration {
    let seconds = first_of(&[name]).and_then(|value| value.trim().parse().ok());
    Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS))
}
