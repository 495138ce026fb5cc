//! An explanation as text for a terminal.

use std::io::{self, Write};

use super::{Explanation, Kind, Sizes, largest_changes};
use crate::figures::one_line;

/// Longer names are cut. JSON has them whole.
const NAME_WIDTH: usize = 110;

impl Explanation {
    /// Prints the image, and up to `count` of the largest changes of each list.
    pub fn print(&self, count: usize, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{:>10} {:>10} {:>9}", "old", "new", "change")?;
        print_row(out, self.image, "image")?;
        for (title, rows) in self.lists() {
            let (listed, rest) = largest_changes(rows, count);
            if listed.is_empty() {
                continue;
            }
            writeln!(out, "\n{title}:")?;
            for row in listed {
                print_row(out, row.sizes, &row.name)?;
                for decision in &row.decisions {
                    writeln!(out, "{:45}{}", "", decision.phrase())?;
                }
            }
            if let Some((number, sizes)) = rest {
                print_row(out, sizes, &format!("[{number} more]"))?;
            }
        }
        let functions = || self.symbols.iter().filter(|row| row.kind == Some(Kind::Function));
        if functions().all(|row| row.sizes.old == 0) || functions().all(|row| row.sizes.new == 0) {
            writeln!(out, "\nA program has no symbols. Compare them before they are stripped.")?;
        } else if !self.has_sources() {
            writeln!(
                out,
                "\nBuild with -g to see each function's source file. The image stays the same."
            )?;
        }
        Ok(())
    }
}

fn print_row(out: &mut impl Write, sizes: Sizes, name: &str) -> io::Result<()> {
    let (Sizes { old, new }, name) = (sizes, one_line(name, NAME_WIDTH));
    writeln!(out, "{old:>10} {new:>10} {:>+9} {:>9}  {name}", sizes.growth(), sizes.relative())
}
