//! The service: it loads a job, lets the state machine decide, stores the result, and then acts.

mod agents;
mod funding;
mod market;
mod payouts;
mod posting;
mod setup;
mod teller;
mod till;
mod verifier;
mod working;

use std::sync::Arc;

use abi_core::{Timestamp, Transport};
use abi_x402::settlement::Settler;
pub use funding::Funding;
pub use setup::{Config, Setup};
pub use till::Till;
use tokio::sync::{Mutex, Notify, mpsc};

use crate::{
    Error, Office, Store,
    job::{Command, Errand, Job, JobId},
    office::{Step, named},
    receipt::ReceiptKey,
    store::Document,
};

/// The [kind](abi_x402::settlement::Purpose::kind) of every settlement into or out of the escrow.
pub const PURPOSE: &str = "escrow";
/// Callers who wait on different jobs seldom share one of this many bells.
const BELLS: usize = 4096;

/// Posts, funds, verifies and pays jobs. Clones are cheap.
///
/// Dropping the future of any method is safe: its workers finish whatever was stored.
#[derive(Clone)]
pub struct Escrow(Arc<Parts>);

struct Parts {
    office: Office,
    settler: Settler,
    tills: Vec<Till>,
    transport: Arc<dyn Transport>,
    receipt_key: ReceiptKey,
    config: Config,
    sends: mpsc::Sender<(Job, Errand)>,
    asks: mpsc::Sender<(Job, Errand)>,
    bells: Vec<Notify>,
    large_checks: Mutex<()>,
}

impl Escrow {
    /// What only the operator may do.
    pub fn office(&self) -> &Office {
        &self.0.office
    }

    fn store(&self) -> &dyn Store {
        &*self.0.office.store
    }

    fn now(&self) -> Timestamp {
        self.0.office.clock.now()
    }

    fn till(&self, currency: Option<&str>) -> Result<&Till, Error> {
        named(&self.0.tills, Till::currency, currency)
    }

    /// Rung after each write of this process to the job.
    fn bell(&self, job: JobId) -> &Notify {
        &self.0.bells[usize::from(u16::from_be_bytes([job.0[14], job.0[15]])) % BELLS]
    }

    async fn act(&self, job: Job, command: Command) -> Result<Job, Error> {
        self.act_with(job, command, &[]).await
    }

    async fn act_with(
        &self,
        job: Job,
        command: Command,
        documents: &[(Document, Option<String>)],
    ) -> Result<Job, Error> {
        let (version, step) =
            (job.version, Step { command: &command, documents, runs_errands: true });
        let (job, errands) = self.0.office.advance(job, step).await?;
        for errand in errands {
            let queue = if errand == Errand::Verify { &self.0.asks } else { &self.0.sends };
            // What finds no room falls due again.
            let _ = queue.try_send((job.clone(), errand));
        }
        if job.version != version {
            self.bell(job.id).notify_waiters();
        }
        Ok(job)
    }
}
