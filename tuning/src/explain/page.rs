//! An explanation as HTML: two treemaps, and tables of the largest changes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};

use super::treemap::{self, Rectangle};
use super::{Explanation, NO_FILE, Row, Sizes, largest_changes};
use crate::figures::{percent, signed, with_commas};
use crate::html::{self, bar, card, css_class};

/// The most rows of a table.
const LISTED: usize = 25;
/// The shape of a map. The style sheet has the same ratio.
const MAP: Rectangle = Rectangle { x: 0.0, y: 0.0, width: 16.0, height: 9.0 };
/// What has less than one in so many of a map's bytes is too small to point at, and is joined with
/// its like. That also bounds the size of the page.
const SMALLEST_TILE: u64 = 1500;
const SMALLEST_FILE: u64 = 400;

/// A symbol, or several small ones.
struct Tile {
    name: String,
    sizes: Sizes,
    weight: u64,
    /// Its row in the table of symbols.
    row: Option<usize>,
}

impl Explanation {
    /// A whole page about two programs with these names.
    pub fn page(&self, old_name: &str, new_name: &str) -> String {
        let Sizes { old, new } = self.image;
        let bytes = format!("{} → {} bytes", with_commas(old), with_commas(new));
        let body = html! {
            p { "Against " (old_name) }
            .cards { (card("Image", percent(old, new), &bytes)) }
            (self.maps_and_tables())
        };
        html::page(new_name, body)
    }

    /// All of a page but its head.
    pub(crate) fn maps_and_tables(&self) -> Markup {
        html! { (self.maps(LISTED)) (self.tables()) }
    }

    /// Both treemaps, with a choice between them. The first `linked` tiles lead to the tables.
    pub(crate) fn maps(&self, linked: usize) -> Markup {
        let has_changed = self.symbols.iter().any(|row| row.sizes.growth() != 0);
        html! {
            h2 { "Where the bytes went" }
            p {
                "Each tile is a function or a variable, within its source file. "
                span.gain { "Green shrank" } ", and " span.loss { "orange grew" }
                ". Point at a tile for its figures."
            }
            .maps {
                input #by-change type="radio" name="map" checked[has_changed];
                label for="by-change" { "Area is the change" }
                input #by-size type="radio" name="map" checked[!has_changed];
                label for="by-size" { "Area is the new size" }
                .map.by-change { (self.map(|it| it.growth().unsigned_abs(), linked)) }
                .map.by-size { (self.map(|it| it.new, linked)) }
            }
        }
    }

    /// The largest changes of each list.
    fn tables(&self) -> Markup {
        html! {
            @for (title, rows) in self.lists() {
                @let (listed, rest) = largest_changes(rows, LISTED);
                @if let Some(first) = listed.first() {
                    h2 { (title) }
                    table {
                        tr { th {} th { "old" } th { "new" } th { "change" } th {} }
                        @for (index, Row { name, sizes, kind, decisions, .. }) in listed.iter().enumerate() {
                            @let share = sizes.growth().abs() as f64 / first.sizes.growth().abs() as f64;
                            tr id=[kind.map(|_| format!("symbol-{index}"))] { (cells(name, *sizes, share)) }
                            @for decision in decisions {
                                tr.decision { td colspan="5" { (decision.phrase()) } }
                            }
                        }
                        @if let Some((number, sizes)) = rest {
                            tr.quiet { (cells(&format!("{number} more"), sizes, 0.0)) }
                        }
                    }
                }
            }
        }
    }

    fn map(&self, weight: fn(Sizes) -> u64, linked: usize) -> Markup {
        let files = self.tiles_by_file(weight, linked);
        let sum = |tiles: &Vec<Tile>| tiles.iter().map(|tile| tile.weight).sum();
        let places = treemap::divide(MAP, &Vec::from_iter(files.iter().map(|it| sum(&it.1))));
        html! {
            @if files.is_empty() { p { "Nothing has changed its size." } }
            @for ((file, tiles), place) in files.iter().zip(places) {
                @let weights = Vec::from_iter(tiles.iter().map(|tile| tile.weight));
                .file style=(position(place, MAP)) {
                    @for (tile, own) in tiles.iter().zip(treemap::divide(place, &weights)) {
                        (tile.render(file, position(own, place)))
                    }
                    b { (file.rsplit('/').next().unwrap_or(file)) }
                }
            }
        }
    }

    /// The tiles of each source file. The largest of both come first.
    fn tiles_by_file(&self, weight: fn(Sizes) -> u64, linked: usize) -> Vec<(&str, Vec<Tile>)> {
        let file_of = |row: &'_ Row| row.file.clone().unwrap_or(NO_FILE.into());
        let mut file_weights = BTreeMap::<String, u64>::new();
        for row in &self.symbols {
            *file_weights.entry(file_of(row)).or_default() += weight(row.sizes);
        }
        let total: u64 = file_weights.values().sum();

        let mut files = BTreeMap::<&str, Vec<Tile>>::new();
        // The small symbols of each file, by the sign of their growth, so that none cancel out.
        let mut small = BTreeMap::<(&str, i64), Vec<Sizes>>::new();
        for (index, row) in self.symbols.iter().enumerate().filter(|it| weight(it.1.sizes) > 0) {
            let is_small_file = file_weights[&file_of(row)] * SMALLEST_FILE < total;
            let file = if is_small_file {
                "[other files]"
            } else {
                row.file.as_deref().unwrap_or(NO_FILE)
            };
            let (name, sizes) = (row.name.clone(), row.sizes);
            if weight(sizes) * SMALLEST_TILE < total {
                small.entry((file, sizes.growth().signum())).or_default().push(sizes);
            } else {
                let row = (index < linked && sizes.growth() != 0).then_some(index);
                files.entry(file).or_default().push(Tile {
                    name,
                    sizes,
                    weight: weight(sizes),
                    row,
                });
            }
        }
        for ((file, _), all) in small {
            let (old, new) = (all.iter().map(|it| it.old).sum(), all.iter().map(|it| it.new).sum());
            let (name, sizes) = (format!("{} small", all.len()), Sizes { old, new });
            files.entry(file).or_default().push(Tile {
                name,
                sizes,
                weight: weight(sizes),
                row: None,
            });
        }
        let mut files = Vec::from_iter(files);
        for (_, tiles) in &mut files {
            tiles.sort_by_key(|tile| Reverse(tile.weight));
        }
        files.sort_by_key(|(_, tiles)| Reverse(tiles.iter().map(|tile| tile.weight).sum::<u64>()));
        files
    }
}

impl Tile {
    /// The more of its bytes have changed, the stronger is its colour.
    fn render(&self, file: &str, position: String) -> Markup {
        let Self { name, sizes, weight, row } = self;
        let (Sizes { old, new }, growth) = (*sizes, sizes.growth());
        let strength = 18.0 + 37.0 * (growth.abs() as f64 / old.max(new) as f64).sqrt();
        let class = if growth == 0 { "same" } else { css_class(growth as f64) };
        let (old, new, growth) = (with_commas(old), with_commas(new), signed(growth));
        html! {
            a class={ "tile " (class) } href=[row.map(|row| format!("#symbol-{row}"))] data-bytes=(weight)
                style={ (position) (format!(";--strength:{strength:.0}%")) }
                title={ (name) "\n" (file) "\n" (old) " → " (new) " bytes (" (growth) ")" } {
                span { (name) br; (growth) }
            }
        }
    }
}

/// The style that puts a box at `inner`, if its parent is at `outer`.
fn position(inner: Rectangle, outer: Rectangle) -> String {
    let (across, down) = (100.0 / outer.width, 100.0 / outer.height);
    let (left, top) = ((inner.x - outer.x) * across, (inner.y - outer.y) * down);
    let (width, height) = (inner.width * across, inner.height * down);
    format!("left:{left:.3}%;top:{top:.3}%;width:{width:.3}%;height:{height:.3}%")
}

fn cells(name: &str, sizes: Sizes, share: f64) -> Markup {
    let class = css_class(sizes.growth() as f64);
    html! {
        td title=(name) { (name) }
        td { (with_commas(sizes.old)) }
        td { (with_commas(sizes.new)) }
        td class=(class) { (signed(sizes.growth())) }
        td class=(class) { (bar(share)) }
    }
}
