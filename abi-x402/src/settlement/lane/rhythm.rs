//! When the next block can be expected, going by the receipts so far.

use std::time::Duration;

use abi_core::Timestamp;

#[derive(Default)]
pub(super) struct Rhythm {
    /// The newest block with a receipt, and when that was first seen.
    last: Option<(u64, Timestamp)>,
    block_time: Duration,
}

impl Rhythm {
    pub(super) fn saw(&mut self, height: u64, now: Timestamp) {
        match self.last {
            Some((last, _)) if height == last => return,
            Some((last, at)) if height > last => {
                self.block_time = now.since(at) / u32::try_from(height - last).unwrap_or(u32::MAX);
            }
            _ => {}
        }
        self.last = Some((height, now));
    }

    /// Early on purpose, since a full block shows later than an empty one.
    pub(super) fn is_block_due(&self, now: Timestamp) -> bool {
        self.last.is_none_or(|(_, at)| now.since(at) >= self.block_time * 2 / 3)
    }
}
