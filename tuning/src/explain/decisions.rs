//! Reads who decided what about each function, from a compiler's remarks and from rlopt's records.

use std::collections::{BTreeMap, HashMap};
use std::io::BufRead;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_rollout::episode::column;
use rlopt_rollout::problem::Problem;
use rlopt_rollout::problem::inlining::Inlining;
use rlopt_support::{files, text};
use rlopt_toolchain::plugin::protocol::inlining::DEFAULT_FEATURE;
use rlopt_toolchain::symbol::{SymbolId, symbol_id};
use serde::Serialize;

use super::profile::plain_name;
use crate::figures::demangled;

const LLVM: &str = "LLVM's heuristic";
/// A record does not tell a policy's decision from a tuned one.
const RLOPT: &str = "rlopt";
/// The others that a remark may name.
const DECIDERS: [&str; 6] = [
    "rlopt's policy",
    "rlopt's tuning",
    "rlopt's guard",
    "rlopt's replay",
    "--always",
    "always_inline",
];

/// What was done to a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Action {
    TakesIn,
    IsInlinedInto,
    KeepsCallsOf,
    IsStillCalledBy,
    GetsSwitch,
}

impl Action {
    fn words(self) -> &'static str {
        match self {
            Self::TakesIn => "takes in",
            Self::IsInlinedInto => "is inlined into",
            Self::KeepsCallsOf => "keeps its calls of",
            Self::IsStillCalledBy => "is still called by",
            Self::GetsSwitch => "gets",
        }
    }
}

/// All decisions of one kind that one decider made about a function.
#[derive(Serialize)]
pub(crate) struct Decision {
    pub action: Action,
    pub by: &'static str,
    /// The other functions, or the switches.
    pub names: Vec<String>,
}

impl Decision {
    /// A phrase such as "takes in f, g and 2 more, by rlopt's policy".
    pub fn phrase(&self) -> String {
        const LISTED: usize = 4;
        let (listed, rest) = self.names.split_at(self.names.len().min(LISTED));
        let listed = Vec::from_iter(listed.iter().map(|name| crate::figures::one_line(name, 40)));
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        format!("{} {}{more}, by {}", self.action.words(), listed.join(", "), self.by)
    }
}

/// What the names of one [`Decision`] have in common. They are listed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    is_by_others: bool,
    action: Action,
    by: &'static str,
}

/// The decisions about each function, by its demangled name.
pub(super) struct Decisions {
    by_function: HashMap<String, BTreeMap<Group, Vec<String>>>,
    /// A record has only the ids of symbols. These are the symbols of both programs.
    symbols: HashMap<SymbolId, String>,
}

impl Decisions {
    pub fn new<'a>(symbols: impl Iterator<Item = &'a String>) -> Self {
        let symbols = symbols.map(|name| (symbol_id(name.as_bytes()), name.clone())).collect();
        Self { by_function: HashMap::new(), symbols }
    }

    /// Reads a file, or all optimization records and episodes under a folder. Returns the number
    /// of decisions.
    pub fn read(&mut self, path: &Path) -> Result<usize> {
        let mut count = 0;
        for file in files_under(path)? {
            count += match file.extension() {
                Some(ending) if ending == "episode" => self.read_record(&file)?,
                _ => self.read_remarks(&file)?,
            };
        }
        Ok(count)
    }

    /// The decisions about one function. Those of rlopt come first.
    pub fn about(&self, function: &str) -> Vec<Decision> {
        let mut decisions = Vec::new();
        for (&Group { action, by, .. }, names) in
            self.by_function.get(function).into_iter().flatten()
        {
            let mut names = names.clone();
            names.sort();
            names.dedup();
            decisions.push(Decision { action, by, names });
        }
        decisions
    }

    fn read_record(&mut self, file: &Path) -> Result<usize> {
        let episode = Inlining::DEFAULT.read_episode(file)?;
        let heuristic = column(&episode.features, DEFAULT_FEATURE)?;
        for (step, decision) in episode.decisions.iter().enumerate() {
            let is_inlined = decision.applied != 0.0;
            let by = if is_inlined == (episode.row(step)[heuristic] != 0.0) { LLVM } else { RLOPT };
            let names =
                [decision.function, decision.callee].map(|id| self.symbols.get(&id).cloned());
            if let [Some(caller), Some(callee)] = names {
                self.add_call(&caller, &callee, is_inlined, by);
            }
        }
        Ok(episode.decisions.len())
    }

    /// Takes both a compiler's messages and its optimization records. In those, each remark is a
    /// YAML document, and its message is the values of its `Args`.
    fn read_remarks(&mut self, file: &Path) -> Result<usize> {
        let bytes = files::read(file)?;
        let (mut count, mut message) = (0, String::new());
        for line in text::decode(&bytes[..]).split(b'\n') {
            let line = line.with_context(|| format!("cannot read {}", file.display()))?;
            for line in String::from_utf8_lossy(&line).split('\r') {
                if let Some((_, value)) =
                    line.strip_prefix("  - ").and_then(|it| it.split_once(':'))
                {
                    message += &unquoted(value.trim());
                } else if line == "..." {
                    count += usize::from(self.add_remark(&std::mem::take(&mut message)).is_some());
                } else if line.starts_with("--- ") {
                    message.clear();
                } else {
                    count += usize::from(self.add_remark(line).is_some());
                }
            }
        }
        Ok(count)
    }

    /// Returns nothing if the message is about something else.
    fn add_remark(&mut self, message: &str) -> Option<()> {
        let by = DECIDERS.into_iter().find(|name| message.contains(&format!(" by {name}")));
        let by = by.unwrap_or(LLVM);
        let around = |words: &str| {
            let (before, after) = message.split_once(words)?;
            Some((before.rsplit_once('\'')?.1, after))
        };
        if let Some((function, rest)) = around("' gets ") {
            self.add(function, Action::GetsSwitch, by, rest.split_once(" by ")?.0.into());
        } else if let Some((callee, rest)) = around("' inlined into '") {
            self.add_call(rest.split_once('\'')?.0, callee, true, by);
        } else {
            let (callee, rest) = around("' not inlined into '")?;
            self.add_call(rest.split_once('\'')?.0, callee, false, by);
        }
        Some(())
    }

    fn add_call(&mut self, caller: &str, callee: &str, is_inlined: bool, by: &'static str) {
        let [of_caller, of_callee] = match is_inlined {
            true => [Action::TakesIn, Action::IsInlinedInto],
            // LLVM keeps most calls, so that explains nothing.
            false if by == LLVM => return,
            false => [Action::KeepsCallsOf, Action::IsStillCalledBy],
        };
        self.add(caller, of_caller, by, demangled(plain_name(callee)));
        self.add(callee, of_callee, by, demangled(plain_name(caller)));
    }

    fn add(&mut self, function: &str, action: Action, by: &'static str, name: String) {
        let decisions = self.by_function.entry(demangled(plain_name(function))).or_default();
        let group = Group { is_by_others: !by.starts_with(RLOPT), action, by };
        decisions.entry(group).or_default().push(name);
    }
}

fn unquoted(scalar: &str) -> String {
    match scalar.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(inner) => inner.replace("''", "'"),
        None => scalar.trim_matches('"').into(),
    }
}

fn files_under(path: &Path) -> Result<Vec<PathBuf>> {
    ensure!(path.exists(), "there is no {}", path.display());
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy();
        let is_wanted =
            name.ends_with(".episode") || name.contains(".opt.") && name.ends_with(".yaml");
        found.extend((is_wanted && entry.file_type().is_file()).then(|| entry.path().into()));
    }
    Ok(found)
}
