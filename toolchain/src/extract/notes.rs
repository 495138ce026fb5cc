//! Collects what the user is told once, however many commands it is true of.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::rejected;

#[derive(Default)]
pub(super) struct Notes {
    lines: Mutex<BTreeSet<String>>,
    dropped_flags: Mutex<BTreeSet<String>>,
}

impl Notes {
    pub fn add(&self, line: String) {
        self.lines.lock().unwrap().insert(line);
    }

    /// Notes that a module was extracted without these flags of its command.
    pub fn add_dropped(&self, flags: Vec<String>) {
        self.dropped_flags.lock().unwrap().extend(flags);
    }

    pub fn into_lines(self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.lines.into_inner().unwrap());
        let flags = self.dropped_flags.into_inner().unwrap().into_iter();
        let (serious, others): (Vec<_>, Vec<_>) =
            flags.partition(|it| rejected::may_change_abi(it));
        if !others.is_empty() {
            let flags = others.join(" ");
            lines.push(format!("note: dropped flags that clang cannot use here: {flags}"));
        }
        if !serious.is_empty() {
            lines.push(format!(
                "warning: dropped flags that clang cannot use here, and that may change the target or the ABI: {}",
                serious.join(" ")
            ));
        }
        lines
    }
}
