//! Progress on standard error: a bar in a terminal, plain lines in a log.

use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// How often a log gets a line.
const LOG_INTERVAL: Duration = Duration::from_secs(20);

/// A progress bar, which disappears when it is dropped.
pub struct Progress {
    bar: ProgressBar,
    last_logged: Mutex<Instant>,
}

impl Progress {
    /// Starts a bar for `length` steps.
    pub fn new(title: &'static str, length: usize) -> Self {
        let style = ProgressStyle::with_template("{prefix} [{bar:20}] {percent:>3}% {wide_msg}");
        let bar = ProgressBar::new(length as u64)
            .with_style(style.expect("the template is valid").progress_chars("=> "))
            .with_prefix(title)
            .with_finish(ProgressFinish::AndClear);
        bar.tick();
        Self { bar, last_logged: Mutex::new(Instant::now()) }
    }

    /// Starts a bar that is moved by [`Self::set_share`].
    pub fn by_share(title: &'static str) -> Self {
        Self::new(title, 1000)
    }

    /// Counts one more step as done.
    pub fn step(&self) {
        self.bar.inc(1);
        self.log();
    }

    /// Sets the number of steps that are done, and the text beside the bar.
    pub fn set(&self, position: usize, message: String) {
        self.bar.set_position(position as u64);
        self.bar.set_message(message);
        self.log();
    }

    /// Sets the share of the work that is done, from 0 to 1, and the text beside the bar.
    pub fn set_share(&self, share: f64, message: String) {
        self.set((share * self.bar.length().unwrap_or(0) as f64) as usize, message);
    }

    /// Prints the warning of [`note_skipped`] above the bar.
    pub fn skip(&self, module: &str, error: &anyhow::Error) {
        self.bar.suspend(|| note_skipped(module, error));
    }

    /// Prints a line above the bar.
    pub fn note(&self, line: impl std::fmt::Display) {
        self.bar.suspend(|| note(line));
    }

    fn log(&self) {
        if self.bar.is_hidden()
            && let Ok(mut last) = self.last_logged.lock()
            && last.elapsed() >= LOG_INTERVAL
        {
            *last = Instant::now();
            let percent =
                (100 * self.bar.position() / self.bar.length().unwrap_or(1).max(1)).min(100);
            note(format!("{} {percent}% {}", self.bar.prefix(), self.bar.message()).trim_end());
        }
    }
}

/// Warns that a module is left out, and says why.
pub fn note_skipped(module: &str, error: &anyhow::Error) {
    note(format!("warning: skipped {module}: {error:#}"));
}

/// Prints a line to standard error. A closed stream is no reason to stop training.
pub fn note(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
