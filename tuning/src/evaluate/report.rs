//! The result of an evaluation. Its fields are the keys of `evaluate --json`.

use std::io::{self, Write};

use rlopt_rollout::episode::FunctionScore;
use rlopt_rollout::objective::COST_OF_A_CALL;
use rlopt_toolchain::command_line::Lto;
use rlopt_toolchain::corpus::Corpus;
use rlopt_toolchain::link::Link;
use serde::Serialize;

use crate::explain::Explanation;
use crate::figures::{demangled, percent};
use crate::module_key::Fit;

/// How many of the best and of the worst modules or functions the text lists.
pub(super) const LISTED: usize = 5;

/// A figure without the policy, and with it.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Pair<T> {
    pub baseline: T,
    pub policy: T,
}

impl Pair<u64> {
    pub fn growth(&self) -> i64 {
        self.policy as i64 - self.baseline as i64
    }

    pub fn percent(&self) -> f64 {
        percent(self.baseline, self.policy)
    }
}

impl Pair<f64> {
    pub fn percent(&self) -> f64 {
        100.0 * (self.policy - self.baseline) / self.baseline.abs().max(1e-9)
    }
}

/// The sizes of a module or a function.
#[derive(Serialize)]
pub(super) struct Item {
    pub name: String,
    #[serde(flatten)]
    pub sizes: Pair<u64>,
    /// If there is a pack, whether the module replayed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuned: Option<bool>,
    /// If the objective scores functions, the sum of the module's scores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<Pair<f64>>,
}

/// Up to `count` of the items that shrank most, and as many of the rest that grew most.
pub(super) fn best_and_worst(items: &[Item], count: usize) -> [Vec<&Item>; 2] {
    let mut sorted: Vec<&Item> = items.iter().collect();
    sorted.sort_by_key(|item| item.sizes.growth());
    let shrunk = sorted.partition_point(|item| item.sizes.growth() < 0);
    let (best, rest) = sorted.split_at(shrunk.min(count));
    [best.to_vec(), rest.iter().rev().take(count).copied().collect()]
}

/// Which link was measured.
#[derive(Serialize)]
pub(crate) struct LinkKind {
    /// Whether it is the assumed link, and not the build's own.
    pub assumed: bool,
    pub mode: &'static str,
    /// Both, in words.
    #[serde(skip)]
    pub description: String,
}

impl LinkKind {
    pub fn new(link: &Link, corpus: &Corpus) -> Self {
        let mode = match link.lto(corpus) {
            None => "separate",
            Some(Lto::Thin) => "thin",
            Some(Lto::Full) => "full",
        };
        Self { assumed: link.is_assumed(), mode, description: link.describe(corpus) }
    }
}

/// A module that failed to compile on either side.
#[derive(Serialize)]
pub(super) struct Skipped {
    pub name: String,
    pub error: String,
}

/// How many modules a pack had as they are now, and how many it lacked.
#[derive(Serialize)]
pub(super) struct PackUse {
    pub replayed: usize,
    pub fallback: usize,
    #[serde(flatten)]
    pub fit: Fit,
}

/// The scores of all functions, for an objective that has them.
#[derive(Serialize)]
pub(super) struct Scores {
    #[serde(skip)]
    pub name: &'static str,
    /// The sum over all functions, which the deepest loops dominate.
    #[serde(flatten)]
    pub total: Pair<f64>,
    /// The number of functions that have a score on both sides.
    pub functions: usize,
    /// The number of those whose score has changed.
    pub changed: usize,
    /// The geometric mean of their ratios.
    pub geometric_mean: f64,
}

impl Scores {
    /// `modules` has each module's scores. Both sides have the same functions in the same order.
    pub fn new(
        name: &'static str,
        modules: &[Pair<Vec<FunctionScore>>],
        value: fn(&FunctionScore) -> f64,
    ) -> Self {
        let mut total = Pair::default();
        let mut log_ratios = Vec::new();
        for Pair { baseline, policy } in modules {
            total.baseline += baseline.iter().map(value).sum::<f64>();
            total.policy += policy.iter().map(value).sum::<f64>();
            let pairs = policy.iter().zip(baseline);
            log_ratios.extend(pairs.map(|(new, old)| (value(new) / value(old)).ln()));
        }
        log_ratios.retain(|ratio| ratio.is_finite());
        Self {
            name,
            total,
            functions: log_ratios.len(),
            changed: log_ratios.iter().filter(|&&ratio| ratio != 0.0).count(),
            geometric_mean: (log_ratios.iter().sum::<f64>() / log_ratios.len().max(1) as f64).exp(),
        }
    }

    /// What the allocator adds, in all the runs that a profile has counted, or else in one run.
    pub fn of_allocator(modules: &[Pair<Vec<FunctionScore>>]) -> Self {
        let cost = |it: &FunctionScore| it.calls.unwrap_or(1) as f64 * (it.cost + COST_OF_A_CALL);
        Self::new("allocator's cost", modules, cost)
    }
}

/// A program built without a policy and with it. Serialized, it is the JSON report.
#[derive(Serialize)]
pub struct Report {
    /// The size of the program's image.
    pub(super) linked: Pair<u64>,
    pub(super) link: LinkKind,
    pub(super) objects: Pair<u64>,
    pub(super) modules: Vec<Item>,
    pub(super) skipped: Vec<Skipped>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tuned: Option<PackUse>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) score: Option<Scores>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) allocator_cost: Option<Scores>,
    /// The CPU time from bitcode to machine code, which under LTO includes the link.
    pub(super) compile_seconds: Pair<f64>,
    /// The functions of the linked programs.
    #[serde(skip)]
    pub(super) functions: Vec<Item>,
    #[serde(skip)]
    pub(super) explanation: Explanation,
    /// The corpus's optimization level.
    #[serde(skip)]
    pub(super) level: String,
    /// Whether the linker made the machine code. The objects' sizes then say little of the program.
    #[serde(skip)]
    pub(super) optimizes_in_link: bool,
}

impl Report {
    pub(super) fn scores(&self) -> impl Iterator<Item = &Scores> {
        self.allocator_cost.iter().chain(&self.score)
    }

    /// Prints the totals, and the best and worst modules. Under LTO, functions take their place.
    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{:>10} {:>10} {:>9}", self.level, "policy", "change")?;
        for Scores { name, total, functions, changed, geometric_mean } in self.scores() {
            let (Pair { baseline, policy }, percent) = (total, total.percent());
            writeln!(out, "{baseline:>10.4e} {policy:>10.4e} {percent:>+8.2}%  {name}")?;
            writeln!(
                out,
                "{:>30.2}%  its geometric mean over {functions} functions, of which {changed} changed",
                100.0 * (geometric_mean - 1.0)
            )?;
        }
        print_row(out, self.linked, "linked")?;
        if !self.optimizes_in_link {
            print_row(out, self.objects, &format!("sum of {} objects", self.modules.len()))?;
        }
        writeln!(out, "\nThe linked size is the image of {}.", self.link.description)?;

        if let Some(PackUse { replayed, fallback, fit }) = &self.tuned {
            writeln!(
                out,
                "\n{replayed} modules replay the pack, and {fallback} have changed or are not in it.\n{fit}."
            )?;
            for module in self.modules.iter().filter(|it| it.tuned == Some(false)).take(LISTED) {
                print_row(out, module.sizes, &module.name)?;
            }
        }
        if self.optimizes_in_link {
            print_best_and_worst(out, &self.functions, "functions, by bytes of code", demangled)?;
        } else {
            print_best_and_worst(out, &self.modules, "modules, by bytes of object", str::to_owned)?;
        }
        if !self.skipped.is_empty() {
            let count = self.skipped.len();
            writeln!(out, "\n{count} modules failed to compile, and are left out on both sides.")?;
        }
        Ok(())
    }
}

/// `name` makes an item's name readable.
fn print_best_and_worst(
    out: &mut impl Write,
    items: &[Item],
    title: &str,
    name: fn(&str) -> String,
) -> io::Result<()> {
    let [best, worst] = best_and_worst(items, LISTED);
    for (rank, items) in [("Best", best), ("Worst", worst)] {
        if !items.is_empty() {
            writeln!(out, "\n{rank} {title}:")?;
        }
        for item in items {
            print_row(out, item.sizes, &name(&item.name))?;
        }
    }
    Ok(())
}

fn print_row(out: &mut impl Write, sizes: Pair<u64>, name: &str) -> io::Result<()> {
    let Pair { baseline, policy } = sizes;
    if baseline == 0 && policy > 0 {
        return writeln!(out, "{baseline:>10} {policy:>10} {:>9}  {name}", "new");
    }
    writeln!(out, "{baseline:>10} {policy:>10} {:>+8.2}%  {name}", sizes.percent())
}
