//! Compares a policy with the heuristic of the user's own host.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use maud::html;
use rand::SeedableRng;
use rlopt_export::policy::NumberScale;
use rlopt_rollout::episode::Rollout;
use rlopt_rollout::host::{self, Host};
use rlopt_rollout::problem::{Advisor, Problem};
use rlopt_support::Random;
use rlopt_support::progress::Progress;
use rlopt_support::statistics::Interval;
use serde::Serialize;

use super::report::{LISTED, Pair, Skipped};
use super::{importance, page};
use crate::figures::{one_line, significant};
use crate::history::Iteration;
use crate::html::{self, bar, card, css_class};

/// A way to make one rollout of a module.
type Run<'a> = &'a (dyn Fn(usize, Advisor) -> Result<Rollout> + Sync);

#[derive(Serialize)]
struct ModuleCost {
    name: String,
    #[serde(flatten)]
    cost: Pair<f64>,
}

impl ModuleCost {
    fn change(&self) -> f64 {
        self.cost.policy - self.cost.baseline
    }
}

/// A host's costs without a policy and with it. Serialized, it is the JSON report.
#[derive(Serialize)]
pub struct HostReport {
    /// The sum over the modules.
    cost: Pair<f64>,
    beats_heuristic: bool,
    modules: Vec<ModuleCost>,
    skipped: Vec<Skipped>,
    /// The number of skipped modules that have failed only with the policy.
    #[serde(skip)]
    broken: usize,
}

impl HostReport {
    /// Runs the host on all of its modules, under its heuristic and under the model.
    pub fn measure(host: &Host, model: &Path) -> Result<Self> {
        let modules = Vec::from_iter(0..host.setup.modules.len());
        Self::measure_with(host, model, &modules, &|module, advisor| host.rollout(module, advisor))
    }

    /// The same on some modules. One that fails on either side is left out of both.
    pub fn measure_with(host: &Host, model: &Path, modules: &[usize], run: Run) -> Result<Self> {
        host.setup.check_model(model)?;
        let progress = Progress::new("Running", modules.len());
        let results = host.pool.map(modules, |&module| {
            let cost = |advisor| {
                host::with_retries(|| run(module, advisor)).map(|it| it.episode.reported_cost)
            };
            progress.step();
            let baseline = cost(Advisor::Heuristic)?;
            Ok(Pair { baseline, policy: cost(Advisor::Greedy(model)).context(WithPolicy)? })
        })?;

        let (mut cost, mut measured, mut skipped, mut broken) =
            (Pair::default(), Vec::new(), Vec::new(), 0);
        for (&module, result) in modules.iter().zip(results) {
            let name = host.setup.modules[module].name.clone();
            match result {
                Ok(own) => {
                    cost = Pair {
                        baseline: cost.baseline + own.baseline,
                        policy: cost.policy + own.policy,
                    };
                    measured.push(ModuleCost { name, cost: own });
                }
                Err(error) => {
                    progress.skip(&name, &error);
                    broken += usize::from(error.is::<WithPolicy>());
                    skipped.push(Skipped { name, error: format!("{error:#}") });
                }
            }
        }
        if let ([], [Skipped { name, error }, ..]) = (&measured[..], &skipped[..]) {
            bail!("the host fails on every module, such as {name}: {error}");
        }
        let change = Interval::of_mean(&Vec::from_iter(measured.iter().map(ModuleCost::change)));
        let worst_case = if host.setup.objective().is_noisy { change.high() } else { change.mean };
        let beats_heuristic = worst_case < 0.0 && broken == 0;
        Ok(Self { cost, beats_heuristic, modules: measured, skipped, broken })
    }

    /// The change in cost, and whether the policy beats the heuristic, in two lines.
    pub fn summary(&self) -> String {
        format!("cost {:+.2}%, {}\n{}", self.cost.percent(), self.totals(), self.verdict())
    }

    fn totals(&self) -> String {
        format!("from {} to {}", significant(self.cost.baseline), significant(self.cost.policy))
    }

    fn verdict(&self) -> String {
        let (better, worse) = (self.ranked(-1.0).len(), self.ranked(1.0).len());
        let counts = format!("better on {better} modules, and worse on {worse}");
        if self.beats_heuristic {
            format!("This policy beats the heuristic: it is {counts}.")
        } else if self.broken > 0 {
            format!(
                "This policy does not beat the heuristic: it makes the host fail on {} modules.",
                self.broken
            )
        } else if self.cost.policy < self.cost.baseline {
            format!(
                "This policy does not beat the heuristic by more than the noise: it is {counts}."
            )
        } else {
            format!("This policy does not beat the heuristic: it is {counts}.")
        }
    }

    /// The modules whose change has this sign, the largest first.
    fn ranked(&self, sign: f64) -> Vec<&ModuleCost> {
        let mut modules = Vec::from_iter(self.modules.iter().filter(|it| it.change() * sign > 0.0));
        modules.sort_by(|a, b| b.change().abs().total_cmp(&a.change().abs()));
        modules
    }

    /// Prints the totals, the best and worst modules, and the verdict.
    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let row = |cost: Pair<f64>, name: &str| {
            let [baseline, policy] = [cost.baseline, cost.policy].map(significant);
            format!(
                "{baseline:>12} {policy:>12} {:>+8.2}%  {}",
                cost.percent(),
                one_line(name, 200)
            )
        };
        writeln!(out, "{:>12} {:>12} {:>9}", "heuristic", "policy", "change")?;
        writeln!(out, "{}", row(self.cost, &format!("cost of {} modules", self.modules.len())))?;
        for (rank, modules) in [("Best", self.ranked(-1.0)), ("Worst", self.ranked(1.0))] {
            if !modules.is_empty() {
                writeln!(out, "\n{rank} modules:")?;
            }
            for module in modules.into_iter().take(LISTED) {
                writeln!(out, "{}", row(module.cost, &module.name))?;
            }
        }
        if !self.skipped.is_empty() {
            writeln!(
                out,
                "\n{} modules failed, and are left out on both sides.",
                self.skipped.len()
            )?;
        }
        writeln!(out, "\n{}", self.verdict())
    }

    /// The report as an HTML page, which also tells which features mattered. It has learning curves
    /// unless `history` is empty.
    pub fn page(&self, host: &Host, model: &Path, history: &[Iteration]) -> Result<String> {
        let problem = &host.setup.problem;
        let largest = self.modules.iter().map(|it| it.change().abs()).fold(0.0, f64::max);
        let body = html! {
            p { (model.display()) " against the heuristic of " (problem.path.display()) ", on " (self.modules.len()) " modules" }
            p { (self.verdict()) }
            .cards { (card("Cost", self.cost.percent(), &self.totals())) }
            h2 { "Modules" }
            p { "The cost that the host reports for each." }
            table {
                @for (title, modules) in [("Won", self.ranked(-1.0)), ("Lost", self.ranked(1.0))] {
                    (page::table_header(title, modules.len().min(page::LISTED), modules.len()))
                    @for module @ ModuleCost { name, cost } in modules.iter().take(page::LISTED) {
                        tr {
                            td title=(name) { (name) }
                            td { (significant(cost.baseline)) }
                            td { (significant(cost.policy)) }
                            td class=(css_class(module.change())) { (format!("{:+.2}%", cost.percent())) }
                            td class=(css_class(module.change())) { (bar(module.change().abs() / largest)) }
                        }
                    }
                }
            }
            (page::closing_sections(&feature_importance(host, model)?, history, &self.skipped))
        };
        Ok(html::page(problem.name(), body))
    }
}

fn feature_importance(host: &Host, model: &Path) -> Result<Vec<(String, f64)>> {
    let (problem, random) = (&host.setup.problem, &mut Random::seed_from_u64(0));
    let modules = Vec::from_iter(0..host.setup.modules.len());
    let run = |&module: &usize| host.rollout(module, Advisor::Greedy(model));
    let (rows, actions) = importance::sample_decisions(&modules, &host.pool, &run, random)?;
    let unit =
        if actions.is_empty() { 1.0 } else { NumberScale::around(&actions, problem.spread).spread };
    importance::of_decisions(problem, model, &problem.features, &rows, unit, random)
}

/// The context of a failure that came with the policy.
#[derive(Debug)]
struct WithPolicy;

impl std::fmt::Display for WithPolicy {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("with the policy")
    }
}
