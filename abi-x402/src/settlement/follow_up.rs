//! Plain calls that follow payments, on the senders' own sequence numbers and off the payers' path.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use abi_core::{Account, B256, StoreError, async_trait, chain::Plan};
use tokio::sync::oneshot;

use super::desk::Desk;

const PAGE: usize = 4096;
/// Keeps each transaction small beside those of payments.
const PLANS_PER_TRANSACTION: usize = 16;
const IDLE_PAUSE: Duration = Duration::from_millis(500);
/// The payments of this long share their calls.
const GATHER: Duration = Duration::from_secs(2);
const ASK_AGAIN: Duration = Duration::from_millis(100);
/// For the planner, and for a lane.
const PATIENCE: Duration = Duration::from_secs(3);
const TERM: Duration = Duration::from_secs(10);

/// Says what to call after payments. See [`Settler::follow_up`](super::Settler::follow_up).
#[async_trait]
pub trait FollowUp: Send + Sync + 'static {
    /// The calls that are due now that these accounts have been paid, by `height` at the latest.
    /// `None` asks for the question to be put again later.
    ///
    /// A payment comes up when it settles and when it is final, and may again after a crash.
    async fn plans(
        &self,
        recipients: &BTreeSet<Account>,
        height: u64,
    ) -> Result<Option<Vec<Plan>>, StoreError>;
}

/// Calls for the next lane that has room. It says how many it has stored in a transaction.
pub(super) struct Errand {
    pub(super) plans: Vec<Plan>,
    pub(super) stored: oneshot::Sender<usize>,
}

impl Desk {
    pub(super) async fn follow_up(self: Arc<Self>, consumer: String, planner: impl FollowUp) {
        let holder = B256::new(rand::random());
        loop {
            let pause =
                self.follow_page(&consumer, holder, &planner).await.unwrap_or_else(|error| {
                    tracing::warn!(consumer, %error, "could not follow payments up");
                    GATHER
                });
            self.clock.sleep(pause).await;
        }
    }

    /// Returns how long to pause.
    async fn follow_page(
        &self,
        consumer: &str,
        holder: B256,
        planner: &impl FollowUp,
    ) -> Result<Duration, StoreError> {
        if !self.sends() {
            return Ok(IDLE_PAUSE);
        }
        let page = self.store.feed(consumer, PAGE).await?;
        let Some(&(position, _)) = page.last() else { return Ok(IDLE_PAUSE) };
        if let Some(leases) = self.store.leases()
            && leases.acquire(consumer, holder, TERM).await?.is_none()
        {
            return Ok(GATHER);
        }
        let (mut recipients, mut height) = (BTreeSet::new(), 0);
        for (_, paid) in page.iter().filter(|(_, it)| it.transfer.network == self.network) {
            if let Some(block) = paid.block {
                recipients.insert(paid.transfer.to);
                height = height.max(block.height);
            }
        }
        // The question stays the same while it waits, or new payments would keep it from an answer.
        let planning = async {
            loop {
                match planner.plans(&recipients, height).await.transpose() {
                    Some(plans) => return plans,
                    None => self.clock.sleep(ASK_AGAIN).await,
                }
            }
        };
        let Some(mut plans) = self.clock.timeout(PATIENCE, planning).await.transpose()? else {
            return Ok(GATHER);
        };
        while !plans.is_empty() {
            let (stored, count) = oneshot::channel();
            let next = plans.iter().take(PLANS_PER_TRANSACTION).cloned().collect();
            self.errands.lock().retain(|errand| !errand.stored.is_closed());
            self.errands.lock().push(Errand { plans: next, stored });
            self.wake_lanes.notify_waiters();
            let Some(Ok(count)) = self.clock.timeout(PATIENCE, count).await else {
                return Ok(GATHER);
            };
            plans.drain(..count);
        }
        self.store.acknowledge(consumer, position).await?;
        Ok(if page.len() == PAGE { Duration::ZERO } else { GATHER })
    }
}
