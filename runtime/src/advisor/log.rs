//! Writes decisions as JSON lines, without allocating. `docs/hosts.md` has the format.

use core::fmt::{self, Write};

/// Whole lines are written once the buffer is half full. So a line of up to half this size goes out
/// in one write, and several processes can append to one file.
const BUFFER_BYTES: usize = 8 << 10;

/// Where a log goes.
pub trait Sink {
    /// Writes all of the bytes, and returns whether it could.
    fn write(&mut self, bytes: &[u8]) -> bool;
}

/// The file that [`Advisor::open`](super::Advisor::open) appends to.
#[non_exhaustive]
pub struct LogFile(#[cfg(feature = "std")] pub(super) std::fs::File);

impl Sink for LogFile {
    fn write(&mut self, _bytes: &[u8]) -> bool {
        core::cfg_select! {
            feature = "std" => std::io::Write::write_all(&mut self.0, _bytes).is_ok(),
            _ => false,
        }
    }
}

/// How far the current line has come.
#[derive(Clone, Copy)]
enum Line {
    Unstarted,
    /// Features are being added. The line begins here in the buffer, unless its start is written.
    Features {
        start: Option<usize>,
    },
    /// It has its action, and stays open in case the host learns the cost.
    Decided {
        cost: Option<f64>,
    },
}

pub(super) struct Log<S: Sink> {
    sink: S,
    buffer: [u8; BUFFER_BYTES],
    used: usize,
    line: Line,
    /// Whether the open JSON object has a key already.
    needs_comma: bool,
    is_complete: bool,
}

impl<S: Sink> Log<S> {
    pub fn new(sink: S) -> Self {
        let (buffer, line) = ([0; BUFFER_BYTES], Line::Unstarted);
        Self { sink, buffer, used: 0, line, needs_comma: false, is_complete: true }
    }

    pub fn feature(&mut self, name: &[u8], value: f64) {
        self.begin_row();
        self.entry(name, value);
    }

    pub fn candidate(&mut self, index: usize) {
        self.begin_row();
        if index == 0 {
            self.key(b"candidates");
        }
        self.push(if index == 0 { b"[{" } else { b"},{" });
        self.needs_comma = false;
    }

    pub fn action(&mut self, action: f64, probability: f32, has_candidates: bool) {
        self.begin_row();
        if has_candidates {
            self.push(b"}]");
            self.needs_comma = true;
        }
        self.entry(b"action", action);
        self.entry(b"probability", probability.into());
        self.line = Line::Decided { cost: None };
    }

    pub fn cost(&mut self, more: f64) {
        if let Line::Decided { cost } = &mut self.line {
            *cost = Some(cost.unwrap_or(0.0) + more);
        }
    }

    pub fn total(&mut self, cost: f64) {
        self.drop_row();
        self.begin_row();
        self.line = Line::Decided { cost: Some(cost) };
        self.end_row();
        self.flush();
    }

    /// Ends the latest decision's line, and takes back the features of one that was never made.
    pub fn drop_row(&mut self) {
        self.end_row();
        let Line::Features { start } = self.line else { return };
        self.used = start.unwrap_or(0);
        if start.is_none() {
            self.push(b"\n");
            self.is_complete = false;
        }
        self.line = Line::Unstarted;
    }

    /// Writes what is left, and returns whether the whole log is as it should be.
    pub fn finish(&mut self) -> bool {
        self.drop_row();
        self.flush();
        self.is_complete
    }

    fn begin_row(&mut self) {
        self.end_row();
        if let Line::Unstarted = self.line {
            (self.line, self.needs_comma) = (Line::Features { start: Some(self.used) }, false);
            self.push(b"{");
        }
    }

    fn end_row(&mut self) {
        let Line::Decided { cost } = self.line else { return };
        if let Some(cost) = cost {
            self.entry(b"cost", cost);
        }
        self.push(b"}\n");
        self.line = Line::Unstarted;
        if self.used > BUFFER_BYTES / 2 {
            self.flush();
        }
    }

    fn entry(&mut self, name: &[u8], value: f64) {
        self.key(name);
        let _ = match value.abs() {
            0.0 | 1e-5..1e16 => write!(self, "{value}"),
            ..f64::INFINITY => write!(self, "{value:e}"),
            // JSON has no such numbers, and the trainer names them better as strings.
            _ => write!(self, "\"{value}\""),
        };
    }

    fn key(&mut self, name: &[u8]) {
        let needs_comma = core::mem::replace(&mut self.needs_comma, true);
        self.push(if needs_comma { b",\"" } else { b"\"" });
        for &byte in name {
            match byte {
                ..b' ' | b'"' | b'\\' => write!(self, "\\u{byte:04x}").unwrap_or_default(),
                _ => self.push(&[byte]),
            }
        }
        self.push(b"\":");
    }

    fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.used == BUFFER_BYTES {
                self.flush();
            }
            self.buffer[self.used] = byte;
            self.used += 1;
        }
    }

    fn flush(&mut self) {
        let bytes = &self.buffer[..core::mem::take(&mut self.used)];
        self.is_complete &= bytes.is_empty() || self.sink.write(bytes);
        if let Line::Features { start } = &mut self.line {
            *start = None;
        }
    }
}

impl<S: Sink> Write for Log<S> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

impl<S: Sink> Drop for Log<S> {
    fn drop(&mut self) {
        self.finish();
    }
}
