//! What all HTML reports share. Each is one page, with no script and nothing to fetch.

use std::path::Path;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use rlopt_support::files;

/// Fails if there is a file at `path` that is not a report of this release or an earlier one.
pub fn ensure_replaceable(path: &Path) -> Result<()> {
    let is_page = |file: &[u8]| {
        let head = String::from_utf8_lossy(&file[..file.len().min(256)]);
        head.starts_with(DOCTYPE.0) && head.contains(r#"initial-scale=1"><title>rlopt: "#)
    };
    files::ensure_replaceable(path, is_page, "is not a report of rlopt")
}

/// A whole page.
pub(crate) fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "rlopt: " (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { h1 { (title) } (body) }
        }
    };
    page.into_string()
}

/// The class that colours a change.
pub(crate) fn css_class(change: f64) -> &'static str {
    if change > 0.0 { "loss" } else { "gain" }
}

/// A headline figure, for a `.cards` row.
pub(crate) fn card(title: &str, percent: f64, detail: &str) -> Markup {
    html! { div { (title) b class=(css_class(percent)) { (format!("{percent:+.2}%")) } small { (detail) } } }
}

/// A bar that fills a share of its cell.
pub(crate) fn bar(share: f64) -> Markup {
    html! { .bar style=(format!("width: {:.1}%", 100.0 * share)) {} }
}
