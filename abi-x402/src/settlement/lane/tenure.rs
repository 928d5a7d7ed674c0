//! Among replicas, a lane runs only on the one that holds its sender's lease.

use std::{pin::pin, sync::atomic::Ordering::Relaxed, time::Duration};

use abi_core::{B256, Lease, Leases};
use futures_util::future::select;

use super::{Lane, Window};

/// How long payments wait when a holder dies or freezes.
const TERM: Duration = Duration::from_secs(5);
const ASK_EVERY: Duration = Duration::from_secs(1);

impl Lane {
    pub(super) async fn run_when_leased(&self, leases: &dyn Leases) {
        let desk = &self.desk;
        let name = format!("relayer {} {}", desk.network, self.sender);
        let holder = B256::new(rand::random());
        loop {
            if self.is_fit()
                && let Ok(Some(lease)) = leases.acquire(&name, holder, TERM).await
            {
                tracing::info!(network = %desk.network, relayer = %self.sender, "took a relayer key");
                select(pin!(self.keep(leases, &lease, holder)), pin!(self.hold_office(&lease)))
                    .await;
                tracing::warn!(network = %desk.network, relayer = %self.sender, "lost a relayer key");
                if self.lease.lock().take().is_some() {
                    desk.running_lanes.fetch_sub(1, Relaxed);
                }
                self.edit_window(|window| *window = Window::default());
            }
            desk.clock.sleep(ASK_EVERY).await;
        }
    }

    /// A replica that has lost its node leaves the key to one that has not.
    fn is_fit(&self) -> bool {
        self.desk.market.lock().node_answers(self.desk.now())
    }

    /// Completes once the lease is lost or given up. While the store is down, nobody can write anyway.
    async fn keep(&self, leases: &dyn Leases, lease: &Lease, holder: B256) {
        loop {
            self.desk.clock.sleep(ASK_EVERY).await;
            let is_lost = |renewed: Option<Lease>| renewed.as_ref() != Some(lease);
            if !self.is_fit() || leases.acquire(&lease.name, holder, TERM).await.is_ok_and(is_lost)
            {
                return;
            }
        }
    }

    async fn hold_office(&self, lease: &Lease) {
        let desk = &self.desk;
        // The last holder has used sequence numbers and gas, and left blocks to watch.
        while desk.refresh_market().await.is_err() || desk.catch_up(true).await.is_err() {
            desk.clock.sleep(ASK_EVERY).await;
        }
        *self.lease.lock() = Some(lease.clone());
        desk.running_lanes.fetch_add(1, Relaxed);
        self.work().await;
    }
}
