//! A worker's files, by hash. Past a limit of bytes, the least recently used are removed.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::{Context, Result, ensure};

use super::wire::{self, Hash};

/// Where a task wants a file, and how it learns that the file is there.
type Waiter = (PathBuf, Sender<Result<(), String>>);

pub struct Cache {
    folder: PathBuf,
    /// The bytes that still fit. It is negative while the cache is over its limit.
    free_bytes: i64,
    /// Each file's last use and size.
    files: HashMap<Hash, (u64, i64)>,
    by_use: BTreeMap<u64, Hash>,
    clock: u64,
    waiters_by_file: HashMap<Hash, Vec<Waiter>>,
}

impl Cache {
    pub fn new(folder: PathBuf, limit: i64) -> Self {
        let (files, by_use, waiters_by_file) = Default::default();
        Self { folder, free_bytes: limit, files, by_use, clock: 0, waiters_by_file }
    }

    /// Makes `place` a hard link to a file, now or when the file comes. The link stays valid if the
    /// cache removes the file. Returns a channel that tells when the link is there, and whether the
    /// caller is the first to miss the file and so must ask for it.
    pub fn link(&mut self, hash: &Hash, place: PathBuf) -> (Receiver<Result<(), String>>, bool) {
        let (sender, receiver) = channel();
        let Some(&(_, size)) = self.files.get(hash) else {
            let waiters = self.waiters_by_file.entry(hash.clone()).or_default();
            waiters.push((place, sender));
            return (receiver, waiters.len() == 1);
        };
        self.touch(hash, size);
        self.hand_over(hash, (place, sender));
        (receiver, false)
    }

    /// Takes a file that was asked for. Without data, those who wait for it fail.
    pub fn store(&mut self, hash: &Hash, data: Option<&[u8]>) {
        let Some(waiters) = self.waiters_by_file.remove(hash) else { return };
        match self.write(hash, data) {
            Ok(()) => waiters.into_iter().for_each(|waiter| self.hand_over(hash, waiter)),
            Err(error) => {
                waiters.iter().for_each(|waiter| drop(waiter.1.send(Err(format!("{error:#}")))))
            }
        }
        while self.free_bytes < 0
            && let Some((_, oldest)) = self.by_use.pop_first()
        {
            self.free_bytes += self.files.remove(&oldest).map_or(0, |file| file.1);
            let _ = fs::remove_file(self.folder.join(oldest));
        }
    }

    fn write(&mut self, hash: &Hash, data: Option<&[u8]>) -> Result<()> {
        let bytes = wire::decompress(data.context("the trainer did not send a file")?)?;
        ensure!(wire::hash(&bytes) == *hash, "a file has changed during the run");
        let path = self.folder.join(hash);
        if let Err(error) = fs::write(&path, &bytes) {
            let _ = fs::remove_file(&path);
            return Err(error).with_context(|| format!("cannot write {}", path.display()));
        }
        self.free_bytes -= bytes.len() as i64;
        self.touch(hash, bytes.len() as i64);
        Ok(())
    }

    fn touch(&mut self, hash: &Hash, size: i64) {
        self.clock += 1;
        if let Some((used, _)) = self.files.insert(hash.clone(), (self.clock, size)) {
            self.by_use.remove(&used);
        }
        self.by_use.insert(self.clock, hash.clone());
    }

    fn hand_over(&self, hash: &Hash, (place, sender): Waiter) {
        let linked = fs::hard_link(self.folder.join(hash), &place);
        let _ = sender.send(linked.map_err(|error| format!("{}: {error}", place.display())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_asked_for_once_until_newer_ones_displace_it() {
        let (folder, task) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (mut cache, mut places) = (Cache::new(folder.path().into(), 25), 0..);
        let mut asks = |bytes: &[u8]| {
            let hash = wire::hash(bytes);
            let both = [0; 2].map(|_| task.path().join(places.next().unwrap().to_string()));
            let [(first, asks), (second, again)] = both.clone().map(|it| cache.link(&hash, it));
            cache.store(&hash, Some(&wire::compress(bytes)));
            assert!(!again && first.recv().unwrap().is_ok() && second.recv().unwrap().is_ok());
            assert!(both.iter().all(|place| fs::read(place).unwrap() == bytes));
            asks
        };
        let asked = [1, 2, 1, 3, 1, 2].map(|byte| asks(&[byte; 10]));
        assert_eq!(asked, [true, true, false, true, false, true]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
        assert!(asks(&[4; 30]));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn other_bytes_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (mut cache, hash) = (Cache::new(folder.path().into(), 25), wire::hash(b"a"));
        let (arrival, _) = cache.link(&hash, folder.path().join("place"));
        cache.store(&hash, Some(&wire::compress(b"b")));
        assert_eq!(arrival.recv().unwrap().unwrap_err(), "a file has changed during the run");
    }
}
