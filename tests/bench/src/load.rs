//! Closed-loop load: each client sends its next payment when the last one is answered.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    task::JoinSet,
    time::{Instant, timeout_at},
};

use crate::client::Client;

/// How long a server has for the requests in flight when the time is up.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Hands out each payment once in a server's life.
pub(crate) struct Supply {
    payments: Rc<[String]>,
    used: Cell<usize>,
}

impl Supply {
    pub(crate) fn new(payments: Rc<[String]>) -> Self {
        Self { payments, used: Cell::new(0) }
    }

    pub(crate) fn next(&self) -> Result<&str> {
        let index = self.used.replace(self.used.get() + 1);
        Ok(self.payments.get(index).context("the signed payments ran out")?)
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) sent: u64,
    pub(crate) successes: u64,
    /// From the first request to the last success.
    pub(crate) elapsed: Duration,
    pub(crate) first_error: Option<String>,
    /// The run was cut short for want of payments. Its rate still holds.
    pub(crate) ran_out: bool,
}

impl Tally {
    /// Refusals, broken connections and requests never answered.
    pub(crate) fn errors(&self) -> u64 {
        self.sent - self.successes
    }

    pub(crate) fn rate(&self) -> f64 {
        if self.successes == 0 { 0.0 } else { self.successes as f64 / self.elapsed.as_secs_f64() }
    }
}

/// Starts from idle and waits for the last reply. Counting replies in a fixed window instead would
/// credit work done before it, and swing by a whole block's worth of payments.
pub(crate) async fn run(clients: Vec<Client>, supply: &Rc<Supply>, duration: Duration) -> Tally {
    let tally = Rc::new(RefCell::new(Tally::default()));
    let start = Instant::now();
    let mut tasks = JoinSet::new();
    for client in clients {
        tasks.spawn_local(keep_busy(client, Rc::clone(supply), Rc::clone(&tally), start, duration));
    }
    if timeout_at(start + duration + PATIENCE, tasks.join_all()).await.is_err() {
        tally.borrow_mut().first_error.get_or_insert_with(|| "no reply in time".to_owned());
    }
    tally.take()
}

async fn keep_busy(
    mut client: Client,
    supply: Rc<Supply>,
    tally: Rc<RefCell<Tally>>,
    start: Instant,
    duration: Duration,
) {
    while start.elapsed() < duration {
        let Ok(payment) = supply.next() else {
            tally.borrow_mut().ran_out = true;
            return;
        };
        tally.borrow_mut().sent += 1;
        let outcome = client.send(payment).await;
        let mut tally = tally.borrow_mut();
        match outcome {
            Ok(()) => {
                tally.successes += 1;
                tally.elapsed = start.elapsed();
            }
            Err(error) => {
                tally.first_error.get_or_insert_with(|| error.to_string());
            }
        }
    }
}
