//! The result of a trial, as text, JSON and HTML.

use std::io::{self, Write};

use maud::html;
use serde::Serialize;

use super::lines::Recipe;
use super::project::BuildSystem;
use super::unused::{self, Advice};
use crate::evaluate::LinkKind;
use crate::explain::Explanation;
use crate::figures::{percent, with_commas};
use crate::html::{self, card, css_class};

const UNUSED_HEADING: &str =
    "The build leaves these unused. Each is measured without rlopt, on top of the gains above it";

/// The sizes of the program's image.
#[derive(Serialize)]
pub(super) struct Images {
    pub baseline: u64,
    pub policy: u64,
    pub tuned: u64,
}

/// The program that lies in the build.
#[derive(Serialize)]
pub(super) struct Built {
    pub image: u64,
    /// The build's compiler, if that is not the clang that was measured.
    pub compiler: Option<String>,
}

/// What a trial has found. Serialized, it is the JSON report.
#[derive(Serialize)]
pub struct Report {
    pub(super) image: Images,
    pub(super) built: Option<Built>,
    pub(super) helps: bool,
    /// Why no policy can run in this build, if so.
    pub(super) obstacle: Option<String>,
    pub(super) target: String,
    pub(super) build_system: BuildSystem,
    pub(super) level: String,
    pub(super) link: LinkKind,
    pub(super) pack: Option<String>,
    #[serde(flatten)]
    pub(super) recipe: Recipe,
    #[serde(flatten)]
    pub(super) advice: Advice,
    /// The version that compiled it, unless rustc did.
    pub(super) clang: Option<String>,
    /// From the program without rlopt to the smallest with it.
    #[serde(skip)]
    pub(super) explanation: Explanation,
}

/// A line of a table: an image, its change against another, and what it is.
struct Row {
    image: u64,
    change: Option<f64>,
    title: String,
}

impl Report {
    /// Prints the table, the lines for the build, and what the build leaves unused.
    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}\n", self.subject())?;
        print_rows(out, &self.rows())?;
        writeln!(out, "\n{}", self.verdict())?;
        if self.helps {
            writeln!(out)?;
        }
        for line in &self.recipe.lines {
            writeln!(out, "    {line}")?;
        }
        if !self.advice.unused.is_empty() {
            writeln!(out, "\n{UNUSED_HEADING}:\n")?;
            print_rows(out, &self.unused_rows())?;
        }
        Ok(())
    }

    /// The same as a page, which also shows where the bytes went.
    pub fn page(&self) -> String {
        let Images { baseline, policy, tuned } = self.image;
        let card = |title, size| {
            let bytes = format!("{} → {} bytes", with_commas(baseline), with_commas(size));
            card(title, percent(baseline, size), &bytes)
        };
        let body = html! {
            p { (self.subject()) }
            .cards { (card("Shipped policies", policy)) (card("Tuned", tuned)) }
            h2 { "What to do" }
            p { (self.verdict()) }
            @if self.helps { pre { (self.recipe.lines.join("\n")) } }
            @if !self.advice.unused.is_empty() {
                p { (UNUSED_HEADING) "." }
                table.unused {
                    @for Row { image, change, title } in self.unused_rows() {
                        @let change = change.unwrap_or_default();
                        tr {
                            td { (title) }
                            td { (with_commas(image)) }
                            td class=(css_class(change)) { (format!("{change:+.2}%")) }
                        }
                    }
                }
            }
            (self.explanation.maps_and_tables())
        };
        html::page(&self.target, body)
    }

    fn subject(&self) -> String {
        let compiler = self.clang.as_ref().map_or("rustc".into(), |it| format!("clang {it}"));
        format!("The image of {}, by {compiler} at {}:", self.link.description, self.level)
    }

    fn rows(&self) -> Vec<Row> {
        let Images { baseline, policy, tuned } = self.image;
        let row = |image, title| Row { image, change: Some(percent(baseline, image)), title };
        let mut rows = vec![Row { image: baseline, change: None, title: "without rlopt".into() }];
        match &self.built {
            Some(Built { image, compiler: Some(compiler) }) => {
                rows.push(row(*image, format!("as the build has it now, by {compiler}")));
            }
            Some(Built { image, .. }) if *image != baseline => {
                rows.push(row(*image, "as the build has it now".into()));
            }
            _ => {}
        }
        rows.push(row(policy, "with the shipped policies".into()));
        rows.extend(self.pack.as_ref().map(|pack| row(tuned, format!("tuned, with {pack}"))));
        rows
    }

    fn unused_rows(&self) -> Vec<Row> {
        let (mut rows, mut best) = (Vec::new(), self.image.baseline);
        for it in &self.advice.unused {
            let how = if it.gain > 0 { &it.how } else { "it gains nothing here" };
            let title = format!("{}: {how}", unused::title(it.name));
            rows.push(Row { image: it.image, change: Some(percent(best, it.image)), title });
            best = best.min(it.image);
        }
        if let Some(image) = self.advice.policy_with_unused {
            let title = "and then the shipped policies; run the trial again to tune that".into();
            rows.push(Row { image, change: Some(percent(best, image)), title });
        }
        rows
    }

    fn verdict(&self) -> String {
        let other_compiler = self.built.as_ref().and_then(|it| it.compiler.as_ref());
        let instruction = &self.recipe.instruction;
        match (&self.obstacle, other_compiler) {
            (Some(obstacle), _) => format!("rlopt does not help this build: {obstacle}."),
            (_, Some(other)) if self.helps => {
                format!("These sizes need this clang in the place of {other}. {instruction}:")
            }
            (_, Some(other)) => {
                format!("rlopt does not help this build: the program is no larger from {other}.")
            }
            _ if self.helps => format!("{instruction}:"),
            _ => "rlopt does not help this build: the program is no smaller with it.".into(),
        }
    }
}

fn print_rows(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    for Row { image, change, title } in rows {
        let change = change.map_or(String::new(), |percent| format!("{percent:+.2}%"));
        writeln!(out, "{image:>10} {change:>9}  {title}")?;
    }
    Ok(())
}
