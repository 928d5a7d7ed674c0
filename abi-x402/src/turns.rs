//! Lets the requests that carry one proof go one at a time, in order of arrival.
//!
//! The store alone keeps a success from being handed out twice. Turns add that it goes to whoever
//! asked first, and not to a bystander who copied the payment from the mempool.

use std::{collections::HashMap, sync::Arc};

use abi_core::ProofId;
use parking_lot::Mutex;
use tokio::sync::{Mutex as Queue, OwnedMutexGuard};

#[derive(Debug, Default, Clone)]
pub(crate) struct Turns(Arc<Mutex<HashMap<ProofId, Line>>>);

#[derive(Debug, Default)]
struct Line {
    queue: Arc<Queue<()>>,
    length: usize,
}

/// A place in a line. Dropping it lets the next request go.
#[derive(Debug)]
pub(crate) struct Turn {
    turns: Turns,
    id: ProofId,
    front: Option<OwnedMutexGuard<()>>,
}

impl Turns {
    pub(crate) async fn take(&self, id: ProofId) -> Turn {
        let queue = {
            let mut lines = self.0.lock();
            let line = lines.entry(id).or_default();
            line.length += 1;
            line.queue.clone()
        };
        let mut turn = Turn { turns: self.clone(), id, front: None };
        turn.front = Some(queue.lock_owned().await);
        turn
    }

    pub(crate) fn is_taken(&self, id: ProofId) -> bool {
        self.0.lock().contains_key(&id)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut lines = self.turns.0.lock();
        if let Some(line) = lines.get_mut(&self.id) {
            line.length -= 1;
            if line.length == 0 {
                lines.remove(&self.id);
            }
        }
    }
}
