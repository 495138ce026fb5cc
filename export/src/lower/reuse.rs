//! Lets a buffer take the scratch memory of others that are no longer needed.

use std::collections::BTreeMap;
use std::ops::Range;

use rlopt::format::{IN_FILE, Op, TensorRecord};

/// Moves the `buffers`, which are in rising order without gaps, and returns the memory's new size.
/// Those that hold inputs stay where they are, and no buffer of an output is used again.
pub(super) fn share_memory(
    buffers: &[Range<u32>],
    inputs: &[TensorRecord],
    outputs: &mut [TensorRecord],
    ops: &mut [Op],
) -> u32 {
    let owner = |address: u32| buffers.partition_point(|buffer| buffer.end <= address);
    // An argument that an operation does not use is zero, which is in an input.
    let addresses = |op: &Op| op.args.into_iter().chain([op.out]).filter(|it| it & IN_FILE == 0);
    let mut last_use = vec![0; buffers.len()];
    for (index, op) in ops.iter().enumerate() {
        addresses(op).for_each(|address| last_use[owner(address)] = index);
    }
    outputs.iter().for_each(|output| last_use[owner(output.offset)] = usize::MAX);

    // A kernel may read past an input, into the buffer that follows it.
    let fixed =
        inputs.iter().map(|input| owner(input.offset) + 2).max().unwrap_or(1).min(buffers.len());
    let mut starts: Vec<Option<u32>> = buffers.iter().map(|_| None).collect();
    (0..fixed).for_each(|buffer| starts[buffer] = Some(buffers[buffer].start));
    let mut free = FreeList { gaps: BTreeMap::new(), end: buffers[fixed - 1].end };
    for (index, op) in ops.iter().enumerate() {
        let mut used: Vec<usize> =
            addresses(op).map(owner).filter(|&buffer| buffer >= fixed).collect();
        used.sort_unstable();
        used.dedup();
        for &buffer in &used {
            starts[buffer].get_or_insert_with(|| free.take(buffers[buffer].len() as u32));
        }
        for buffer in used.into_iter().filter(|&buffer| last_use[buffer] == index) {
            free.give_back(starts[buffer].unwrap_or_default(), buffers[buffer].len() as u32);
        }
    }

    let in_ops = ops.iter_mut().flat_map(|op| op.args.iter_mut().chain([&mut op.out]));
    for address in in_ops.chain(outputs.iter_mut().map(|output| &mut output.offset)) {
        if *address & IN_FILE == 0 {
            let buffer = owner(*address);
            *address = *address - buffers[buffer].start + starts[buffer].unwrap_or_default();
        }
    }
    free.end
}

/// The most gaps that are tried for a buffer, which keeps the time linear.
const MAX_TRIED: usize = 64;

struct FreeList {
    /// The size of each gap, by its start. No two touch.
    gaps: BTreeMap<u32, u32>,
    end: u32,
}

impl FreeList {
    fn take(&mut self, size: u32) -> u32 {
        // A gap at the end grows as far as it must.
        let fits = |&(&start, &room): &(&u32, &u32)| room >= size || start + room == self.end;
        let (start, room) = self
            .gaps
            .iter()
            .take(MAX_TRIED)
            .find(fits)
            .map_or((self.end, 0), |(&start, &room)| (start, room));
        self.gaps.remove(&start);
        if room > size {
            self.gaps.insert(start + size, room - size);
        }
        self.end = self.end.max(start + size);
        start
    }

    fn give_back(&mut self, start: u32, size: u32) {
        let size = size + self.gaps.remove(&(start + size)).unwrap_or(0);
        match self.gaps.range_mut(..start).next_back() {
            Some((before, room)) if before + *room == start => *room += size,
            _ => drop(self.gaps.insert(start, size)),
        }
    }
}
