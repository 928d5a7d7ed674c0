//! An agent's summary, and its earnings.

use std::sync::Arc;

use abi_core::{Amount, StoreError, U256};

use super::{
    Index,
    memo::Memo,
    profile::Profile,
    totals::{self, Mark},
    view::View,
};
use crate::{
    AgentId, DAY, Error, MONTH, WEEK,
    event::PRICE_SCALE,
    records::{NOW, series_of},
    report::{Addr, Agent, Earnings, Reliability, Storefront, out_of_100, percent},
};

/// Past prices in a spark line. They lie on a fixed grid, so that it changes only with a trade.
const SPARK_STEPS: u64 = 23;
const SPARK_STEP: u64 = WEEK / SPARK_STEPS;
/// Agents whose totals are read at once.
const BATCH: usize = 128;

/// By the agent's version and its reliability.
pub(super) type AgentMemo = Memo<AgentId, (u64, Reliability), Agent>;

impl Index {
    /// Every agent, by id.
    pub async fn agents(&self) -> Result<Vec<Arc<Agent>>, Error> {
        let view = self.view()?;
        Ok(self.summaries(&view, view.directory.agents.keys().copied().collect()).await?)
    }

    /// One agent.
    pub async fn agent(&self, agent: &str) -> Result<Arc<Agent>, Error> {
        let view = self.view()?;
        let id = view.directory.find(agent)?.id();
        self.summaries(&view, vec![id]).await?.pop().ok_or(Error::UnknownAgent)
    }

    /// What an agent sells, and where. It reads nothing from the store.
    pub fn storefront(&self, agent: &str) -> Result<Storefront, Error> {
        let profile = self.view()?.directory.find(agent)?.clone();
        Ok(Storefront {
            id: profile.id(),
            ticker: profile.ticker.clone(),
            treasury: Addr(profile.record.launch.treasury),
            endpoint: profile.metadata.endpoint.clone(),
            pricing: profile.pricing(),
        })
    }

    /// An agent's last `days` UTC days, today included, oldest first.
    pub async fn earnings(&self, agent: &str, days: u16) -> Result<Vec<Earnings>, Error> {
        let view = self.view()?;
        let series = series_of(view.directory.find(agent)?.id());
        let midnights = totals::midnights(view.now, days.into());
        let steps = totals::steps(self.store(), series, midnights.clone()).await?;
        let days = midnights.into_iter().zip(steps).map(|(t, day)| Earnings {
            t,
            calls: day.calls,
            usdg: day.revenue().into(),
            protocol_fee: day.protocol_fee.into(),
            buyback: day.set_aside.into(),
            operator: day.operator.into(),
            call_usdg: day.call_usdg.into(),
        });
        Ok(days.collect())
    }

    async fn summaries(
        &self,
        view: &View,
        ids: Vec<AgentId>,
    ) -> Result<Vec<Arc<Agent>>, StoreError> {
        let basis = |id| (id, (view.version_of(id), view.reliability(id, None)));
        let asked: Vec<_> = ids.into_iter().map(basis).collect();
        self.0.agents.get_each(&asked, view.now, |ids| self.summarize(view, ids)).await
    }

    async fn summarize(
        &self,
        view: &View,
        ids: Vec<AgentId>,
    ) -> Result<Vec<(Agent, u64)>, StoreError> {
        let step = view.now / SPARK_STEP;
        let spark = (0..SPARK_STEPS).rev().map(|back| step.saturating_sub(back) * SPARK_STEP);
        let times: Vec<_> =
            [view.edge(DAY), view.edge(MONTH)].into_iter().chain(spark).chain([NOW]).collect();
        let mut summaries = Vec::with_capacity(ids.len());
        for batch in ids.chunks(BATCH) {
            let wanted =
                batch.iter().flat_map(|id| times.iter().map(|time| (series_of(*id), *time)));
            let marks = totals::before_each(self.store(), wanted.collect()).await?;
            for (id, marks) in batch.iter().zip(marks.chunks(times.len())) {
                let (Some(profile), [day, month, spark @ ..]) = (view.directory.get(*id), marks)
                else {
                    continue;
                };
                let until = day.steady_until(DAY).min(month.steady_until(MONTH));
                summaries.push((
                    summary(view, profile, [day, month], spark),
                    until.min((step + 1) * SPARK_STEP),
                ));
            }
        }
        Ok(summaries)
    }
}

/// The last of `spark` is the present.
fn summary(view: &View, profile: &Profile, [day, month]: [&Mark; 2], spark: &[Mark]) -> Agent {
    let Profile { record, metadata, .. } = profile;
    let (launch, current) = (&record.launch, &spark[spark.len() - 1].totals);
    let (price, was) = (current.price, day.totals.price);
    let (day, month) = (current.since(&day.totals), current.since(&month.totals));
    Agent {
        id: launch.id,
        name: profile.name.clone(),
        ticker: profile.ticker.clone(),
        role: metadata.role.clone().unwrap_or_default(),
        description: metadata.description.clone().unwrap_or_default(),
        operator: Addr(launch.operator),
        token: Addr(launch.token),
        treasury: Addr(launch.treasury),
        pool: Addr(launch.pool),
        metadata_uri: record.metadata_uri.clone(),
        endpoint: metadata.endpoint.clone(),
        skills: metadata.skills.clone(),
        pricing: profile.pricing(),
        avatar: metadata.avatar.clone(),
        wallet: metadata.wallet.map(Addr),
        reliability: view.reliability(launch.id, None),
        buyback_bps: launch.buyback_bps,
        qualified: record.qualified,
        arena_id: launch.arena,
        last_score: record.last_score.map(out_of_100),
        price: price.into(),
        change_24h: percent(price.saturating_sub(was), was)
            - percent(was.saturating_sub(price), was),
        market_cap: Amount(price.0.saturating_mul(current.supply.0) / U256::from(PRICE_SCALE))
            .into(),
        spark: spark.iter().map(|mark| mark.totals.price.into()).collect(),
        volume_24h: day.volume.into(),
        trades_24h: day.trades,
        holders: current.holders,
        launched_at: record.launched_at,
        revenue_30d: month.revenue().into(),
        revenue_lifetime: current.revenue().into(),
        buybacks_30d: month.buybacks.into(),
        protocol_fees_30d: month.protocol_fee.into(),
        calls_24h: day.calls,
        calls_30d: month.calls,
        call_revenue_30d: month.call_usdg.into(),
    }
}
