//! The report as an HTML page.

use maud::{Markup, html};

use super::report::{Item, Pair, Report, Skipped, best_and_worst};
use crate::figures::{demangled, signed, with_commas};
use crate::history::{Iteration, TRAINING_METRIC};
use crate::html::{self, bar, card, css_class};

/// The most rows of one kind in a table.
pub(super) const LISTED: usize = 12;

pub(super) struct Page<'a> {
    pub corpus: &'a str,
    pub model: &'a str,
    pub compiler: &'a str,
    pub report: &'a Report,
    /// Each feature's importance, the largest first.
    pub features: &'a [(String, f64)],
    /// Empty without a run.
    pub history: &'a [Iteration],
}

impl Page<'_> {
    pub fn render(&self) -> String {
        let Report { linked, objects, modules, skipped, compile_seconds: time, functions, .. } =
            self.report;
        let bytes = |sizes: &Pair<u64>| {
            format!("{} → {} bytes", with_commas(sizes.baseline), with_commas(sizes.policy))
        };
        let Report { link, optimizes_in_link, .. } = self.report;
        let timed = if *optimizes_in_link { "with the link, and without" } else { "without" };
        let body = html! {
            p { (self.model) " against the heuristic of clang " (self.compiler) ", on " (modules.len()) " modules" }
            p { "The linked size is the image of " (link.description) "." }
            .cards {
                @for score in self.report.scores() {
                    (card(&capitalized(score.name), score.total.percent(), &format!("{} of {} functions changed", score.changed, score.functions)))
                }
                (card("Linked size", linked.percent(), &bytes(linked)))
                @if !optimizes_in_link {
                    (card("Sum of objects", objects.percent(), &bytes(objects)))
                }
                (card("Compile time", time.percent(), &format!("{:.1} → {:.1} s of CPU, {timed} the front end", time.baseline, time.policy)))
            }
            @if !optimizes_in_link {
                h2 { "Modules" }
                p { "Bytes of object. Each counts its own copy of every inline function." }
                (winners_and_losers(modules, str::to_owned))
            }
            (self.report.explanation.maps(0))
            h2 { "Functions" }
            p { "Bytes of code in the linked program. A function grows by those that vanish into it." }
            (winners_and_losers(functions, demangled))
            (closing_sections(self.features, self.history, skipped))
        };
        html::page(self.corpus, body)
    }
}

/// The features that mattered, the learning curves and the modules that failed.
pub(super) fn closing_sections(
    shares: &[(String, f64)],
    history: &[Iteration],
    skipped: &[Skipped],
) -> Markup {
    html! {
        h2 { "Features that mattered" }
        p { "The share of decisions that change when a feature's values are shuffled." }
        (features(shares))
        @if !history.is_empty() {
            h2 { "Learning" }
            p { "Estimated cost against the heuristic, by iteration: " span.accent { "validation" } ", and training with exploration in grey." }
            (curves(history))
        }
        @if !skipped.is_empty() {
            h2 { "Left out on both sides" }
            ul { @for module in skipped { li { (module.name) ": " (module.error) } } }
        }
    }
}

/// The row above `listed` of `all` items that won, or that lost.
pub(super) fn table_header(title: &str, listed: usize, all: usize) -> Markup {
    html! { tr { th { (title) " (" (listed) " of " (all) ")" } th { "heuristic" } th { "policy" } th { "change" } th {} } }
}

/// A table of the items that shrank most and grew most. `name` makes a name readable.
fn winners_and_losers(all: &[Item], name: fn(&str) -> String) -> Markup {
    let [best, mut worst] = best_and_worst(all, LISTED);
    worst.retain(|item| item.sizes.growth() > 0);
    let largest =
        best.iter().chain(&worst).map(|item| item.sizes.growth().abs()).max().unwrap_or(1) as f64;
    let count = |sign| all.iter().filter(|item| item.sizes.growth().signum() == sign).count();
    html! {
        table {
            @for (title, sign, items) in [("Won", -1, best), ("Lost", 1, worst)] {
                (table_header(title, items.len(), count(sign)))
                @for Item { name: symbol, sizes, .. } in items {
                    @let (name, growth) = (name(symbol), sizes.growth());
                    tr {
                        td title=(name) { (name) }
                        td { (with_commas(sizes.baseline)) }
                        td { (with_commas(sizes.policy)) }
                        td class=(css_class(growth as f64)) { (signed(growth)) }
                        td class=(css_class(growth as f64)) { (bar(growth.abs() as f64 / largest)) }
                    }
                }
            }
        }
    }
}

fn features(shares: &[(String, f64)]) -> Markup {
    let largest = shares.first().map_or(1.0, |first| first.1.max(1e-9));
    html! {
        table.features {
            @for (name, share) in shares.iter().take(LISTED) {
                tr { td { (name) } td { (format!("{:.1}%", 100.0 * share)) } td.accent { (bar(share / largest)) } }
            }
        }
    }
}

/// The cost in training and in validation, by iteration, as an SVG chart.
fn curves(history: &[Iteration]) -> Markup {
    let series = |value: fn(&Iteration) -> Option<f64>| -> Vec<(usize, f64)> {
        history
            .iter()
            .enumerate()
            .filter_map(|(index, step)| Some((index, 100.0 * value(step)?)))
            .collect()
    };
    let all = [
        ("quiet", series(|step| step.metrics.get(TRAINING_METRIC).copied())),
        ("accent", series(|step| step.validation)),
    ];
    let values = || all.iter().flat_map(|(_, points)| points).map(|point| point.1);
    let (low, high) = (values().fold(-1.0, f64::min).floor(), values().fold(0.0, f64::max).ceil());
    let last = (history.len() - 1).max(1);
    let x = |iteration: usize| 60.0 + 820.0 * iteration as f64 / last as f64;
    let y = |percent: f64| 10.0 + 240.0 * (high - percent) / (high - low);
    html! {
        svg viewBox="0 0 900 280" role="img" aria-label="Learning curves" {
            @for percent in (low as i64..=high as i64).rev().step_by(((high - low) / 6.0).ceil() as usize) {
                line x1="60" x2="880" y1=(y(percent as f64)) y2=(y(percent as f64)) {}
                text x="52" y=(y(percent as f64) + 4.0) text-anchor="end" { (percent) "%" }
            }
            @for iteration in (0..=last).step_by(last.div_ceil(8)) {
                text x=(x(iteration)) y="272" text-anchor="middle" { (iteration) }
            }
            @for (css_class, points) in &all {
                polyline class=(css_class) points=(points.iter().map(|point| format!("{:.1},{:.1} ", x(point.0), y(point.1))).collect::<String>()) {}
            }
        }
    }
}

fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
