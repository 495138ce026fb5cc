//! Tells where the bytes went between two programs: by section, by source file and by symbol.

mod decisions;
mod page;
mod profile;
mod sources;
mod text;
mod treemap;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use decisions::{Decision, Decisions};
use profile::Piece;
pub(crate) use profile::plain_name;
pub use profile::{Kind, Profile};
use rlopt_toolchain::plugin::protocol::functions::OUTLINED_PREFIX;
use serde::Serialize;

use crate::figures::{self, demangled};

/// The file of the bytes whose source is not known.
const NO_FILE: &str = "[no source file]";
/// Outlined functions are numbered anew in each link, so they are counted as one.
const OUTLINED: &str = "[outlined code]";

/// A size in both programs.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Sizes {
    pub old: u64,
    pub new: u64,
}

impl Sizes {
    pub fn growth(self) -> i64 {
        self.new as i64 - self.old as i64
    }

    /// The growth in percent, or a word if only one program has these bytes.
    pub fn relative(self) -> String {
        match self {
            Self { old: 0, new: 1.. } => "new".into(),
            Self { old: 1.., new: 0 } => "gone".into(),
            Self { old, new } => format!("{:+.2}%", figures::percent(old, new)),
        }
    }

    fn add(&mut self, is_new: bool, bytes: u64) {
        *(if is_new { &mut self.new } else { &mut self.old }) += bytes;
    }
}

/// A section, a source file or a symbol.
#[derive(Serialize)]
pub(crate) struct Row {
    pub name: String,
    #[serde(flatten)]
    pub sizes: Sizes,
    /// The rest is only for symbols.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<Decision>,
}

/// The difference between two programs. Serialized, it is the JSON report. Each list adds up to the
/// image, and starts with the largest change.
#[derive(Serialize)]
pub struct Explanation {
    pub(crate) image: Sizes,
    pub(crate) sections: Vec<Row>,
    pub(crate) files: Vec<Row>,
    pub(crate) symbols: Vec<Row>,
    /// The symbols of both programs as the linker has them, to read records by.
    #[serde(skip)]
    mangled: Vec<String>,
}

impl Explanation {
    /// Compares two programs.
    pub fn new(old: &Profile, new: &Profile) -> Self {
        let pieces = [(false, old), (true, new)].into_iter().flat_map(|(is_new, profile)| {
            profile.pieces.iter().map(move |piece| (is_new, piece, name_of(piece)))
        });
        let pieces = Vec::from_iter(pieces);
        let files = files_of(&pieces);

        let mut image = Sizes::default();
        let [mut sections, mut by_file] = [(); 2].map(|()| BTreeMap::<&str, Sizes>::new());
        let mut symbols = BTreeMap::<_, Sizes>::new();
        for ((is_new, piece, name), file) in pieces.iter().zip(&files) {
            image.add(*is_new, piece.bytes);
            sections.entry(&piece.section).or_default().add(*is_new, piece.bytes);
            by_file
                .entry(file.as_deref().unwrap_or(NO_FILE))
                .or_default()
                .add(*is_new, piece.bytes);
            symbols.entry((name, file, piece.kind)).or_default().add(*is_new, piece.bytes);
        }
        let row = |(name, sizes): (&str, Sizes)| Row {
            name: name.into(),
            sizes,
            kind: None,
            file: None,
            decisions: Vec::new(),
        };
        let symbols = symbols.into_iter().map(|((name, file, kind), sizes)| Row {
            kind: Some(kind),
            file: file.clone(),
            ..row((name, sizes))
        });
        Self {
            image,
            sections: largest_change_first(sections.into_iter().map(row)),
            files: largest_change_first(by_file.into_iter().map(row)),
            symbols: largest_change_first(symbols),
            mangled: pieces.iter().flat_map(|(_, piece, _)| piece.symbols.clone()).collect(),
        }
    }

    /// Adds the decisions that these files and folders have about each function that has changed.
    /// Returns the paths that have no decisions at all.
    pub fn add_decisions<'a>(&mut self, paths: &'a [PathBuf]) -> Result<Vec<&'a PathBuf>> {
        let (mut decisions, mut empty) = (Decisions::new(self.mangled.iter()), Vec::new());
        for path in paths {
            if decisions.read(path)? == 0 {
                empty.push(path);
            }
        }
        for row in self.symbols.iter_mut().filter(|row| row.sizes.growth() != 0) {
            row.decisions = decisions.about(&row.name);
        }
        Ok(empty)
    }

    /// Its three lists, each with a title.
    pub(crate) fn lists(&self) -> [(&'static str, &[Row]); 3] {
        [
            ("Sections", &self.sections),
            ("Source files", &self.files),
            ("Functions and variables", &self.symbols),
        ]
    }

    /// Whether the source file of most of the new program's code is known.
    fn has_sources(&self) -> bool {
        let functions = self.symbols.iter().filter(|row| row.kind == Some(Kind::Function));
        let vote = |row: &Row| if row.file.is_some() { 1 } else { -1 } * row.sizes.new as i64;
        functions.map(vote).sum::<i64>() > 0
    }
}

/// The first `count` rows that have changed, and the number and the sum of the others that have.
pub(crate) fn largest_changes(rows: &[Row], count: usize) -> (&[Row], Option<(usize, Sizes)>) {
    let changed = &rows[..rows.partition_point(|row| row.sizes.growth() != 0)];
    let (listed, rest) = changed.split_at(changed.len().min(count));
    let sum = |side: fn(Sizes) -> u64| rest.iter().map(|row| side(row.sizes)).sum();
    let sizes = Sizes { old: sum(|it| it.old), new: sum(|it| it.new) };
    (listed, (!rest.is_empty()).then_some((rest.len(), sizes)))
}

fn largest_change_first(rows: impl Iterator<Item = Row>) -> Vec<Row> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| Reverse((row.sizes.growth().abs(), row.sizes.new)));
    rows
}

/// Both programs must pick the same of a function's aliases, so that is the least.
fn name_of(piece: &Piece) -> String {
    match piece.symbols.first() {
        None => format!("[{}: no symbol]", piece.section),
        Some(symbol) if symbol.starts_with(OUTLINED_PREFIX) => OUTLINED.into(),
        Some(symbol) => demangled(plain_name(symbol)),
    }
}

/// The source file of each piece, named alike for both programs. They may have been built in
/// different folders, and one may have less debug information than the other.
fn files_of(pieces: &[(bool, &Piece, String)]) -> Vec<Option<String>> {
    let last_part = |file: &'_ str| file.rsplit('/').next().map(str::to_owned);
    // The files that have each symbol, in the old program and in the new one.
    let mut by_name = HashMap::<&str, [Vec<&str>; 2]>::new();
    for (is_new, piece, name) in pieces {
        by_name.entry(name).or_default()[usize::from(*is_new)].extend(piece.file.as_deref());
    }
    let mut renamed = BTreeMap::new();
    for (_, piece, name) in pieces.iter().filter(|(is_new, ..)| !is_new) {
        if let (Some(old), [new]) = (&piece.file, &by_name[&**name][1][..])
            && last_part(old) == last_part(new)
        {
            renamed.entry(&**old).or_insert(*new);
        }
    }

    let file_of = |(is_new, piece, name): &(bool, &Piece, String)| {
        let file = match &by_name[&**name] {
            _ if name == OUTLINED => return None,
            // A name that is unique stands for the same thing in both.
            [old, new] if old.len() <= 1 && new.len() == 1 => return Some(new[0].to_owned()),
            [old, new] if old.len() == 1 && new.is_empty() => old[0],
            _ if *is_new => return piece.file.clone(),
            _ => piece.file.as_deref()?,
        };
        Some(renamed.get(file).copied().unwrap_or(file).to_owned())
    };
    let mut files = Vec::from_iter(pieces.iter().map(file_of));

    // A symbol table has only the last part of a path. It stands for the one file that ends so.
    let mut paths = HashMap::<_, HashSet<String>>::new();
    for file in files.iter().flatten().filter(|file| file.contains('/')) {
        paths.entry(last_part(file)).or_default().insert(file.clone());
    }
    for file in &mut files {
        if let Some(only) = paths.get(file).filter(|paths| paths.len() == 1) {
            *file = only.iter().next().cloned();
        }
    }
    files
}
