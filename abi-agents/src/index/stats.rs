//! The indexer's health, and the protocol's totals.

use std::time::Duration;

use abi_core::Amount;

use super::{Index, memo::Memo, totals};
use crate::{
    DAY, Error, MONTH,
    event::ABI_POOL,
    records::{NOW, WHOLE, series_of},
    report::{Day, Health, Stats},
};

/// Three missed heartbeats.
const SILENCE_SECONDS: u64 = 35;
/// Ten seconds of the quickest chains.
const LIVE_LAG: u64 = 100;
const ROUTE_INTERVAL: Duration = Duration::from_secs(30);
/// After this long with no reading, the price is unknown.
const ROUTE_LIFETIME: Duration = Duration::from_mins(5);

/// By the index's version.
pub(super) type StatsMemo = Memo<(), u64, Stats>;

impl Index {
    /// How the indexer is doing, on whichever replica it runs. It knows of no relayer.
    pub fn health(&self) -> Health {
        let view = self.latest();
        let (progress, cursor) = (&view.head.progress, view.head.protocol.cursor);
        let silence = self.0.parts.clock.now().seconds().saturating_sub(progress.written_at);
        let is_silent = progress.written_at > 0 && silence > SILENCE_SECONDS;
        let error = match &view.failure {
            Some(Error::Store(_)) => Some("the database failed".to_owned()),
            Some(other) => Some(other.to_string()),
            None if is_silent => Some(format!("the indexer has been silent for {silence} s")),
            None => progress.error.clone(),
        };
        let indexed_block = cursor.map(|cursor| cursor.height);
        let first = self.setup().deployment.start_block;
        let lag = progress
            .chain_height
            .map(|head| (head + 1).saturating_sub(indexed_block.map_or(first, |it| it + 1)));
        Health {
            ok: progress.has_caught_up && error.is_none(),
            chain_id: Some(self.setup().deployment.chain_id),
            indexed_block,
            head_block: progress.chain_height,
            live: progress.has_caught_up
                && lag <= Some(LIVE_LAG)
                && !is_silent
                && view.failure.is_none(),
            lag,
            deployed: true,
            error,
            relayer: None,
        }
    }

    /// The protocol's totals.
    pub async fn stats(&self) -> Result<Stats, Error> {
        let view = self.view()?;
        let read = async {
            let times = [NOW, view.edge(DAY), view.edge(MONTH)];
            let [current, day, month] = totals::before(self.store(), WHOLE, times).await?;
            let [pool] = totals::before(self.store(), series_of(ABI_POOL), [NOW]).await?;
            let [day, month] = [day, month].map(|mark| current.totals.since(&mark.totals));
            let active = view.directory.arenas.values().filter(|arena| arena.active);
            let stats = Stats {
                agent_revenue_30d: month.revenue().into(),
                agent_buybacks_30d: month.buybacks.into(),
                protocol_fees_30d: month.protocol_fee.into(),
                protocol_fee_bps: view.head.protocol.fee_bps,
                abi_staked: view.head.protocol.staked.into(),
                abi_bought_back_30d: month.abi_bought.into(),
                pons_fees_to_protocol_30d: month.pons_fees.into(),
                abi_emitted_per_day: active.map(|it| it.emissions_per_day).sum::<Amount>().into(),
                abi_price: pool.totals.price.into(),
                grants_30d: month.grants.into(),
                calls_24h: day.calls,
                call_volume_24h: day.call_usdg.into(),
                payers_24h: view.day.of(None, None).payers,
                updated_at: view.updated_at(),
            };
            Ok((stats, view.now + 1))
        };
        let mut stats =
            Stats::clone(&*self.0.stats.get(((), view.head.stamp.version), view.now, read).await?);
        if self.setup().deployment.abi_route.is_some() {
            let (reading, now) = (*self.0.routed_price.lock(), self.0.parts.clock.now());
            let reading = reading.filter(|(_, read_at)| now.since(*read_at) < ROUTE_LIFETIME);
            stats.abi_price = reading.unwrap_or_default().0.into();
        }
        Ok(stats)
    }

    /// The last `days` UTC days, today included, oldest first.
    pub async fn history(&self, days: u16) -> Result<Vec<Day>, Error> {
        let midnights = totals::midnights(self.view()?.now, days.into());
        let steps = totals::steps(self.store(), WHOLE, midnights.clone()).await?;
        let days = midnights.into_iter().zip(steps).map(|(t, day)| Day {
            t,
            revenue: day.revenue().into(),
            buybacks: day.buybacks.into(),
            volume: day.volume.into(),
            calls: day.calls,
        });
        Ok(days.collect())
    }

    pub(super) async fn poll_route(self) {
        let (setup, clock) = (self.setup(), &self.0.parts.clock);
        let Some(route) = &setup.deployment.abi_route else { return std::future::pending().await };
        loop {
            match route.price(setup.deployment.usdg, &*setup.logs).await {
                Ok(price) => *self.0.routed_price.lock() = Some((price, clock.now())),
                Err(error) => tracing::warn!(%error, "could not read the price of ABI"),
            }
            clock.sleep(ROUTE_INTERVAL).await;
        }
    }
}
