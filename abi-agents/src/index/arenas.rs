//! Arenas, their leaders, and grants.

use std::{cmp::Reverse, collections::HashMap};

use abi_core::{Amount, StoreError, U256};

use super::{Index, directory::Directory, view::View};
use crate::{
    DAY, Error, event,
    records::{self, ANY_AGENT, EPOCHS, GRANTS, REASONS, document_id},
    report::{Arena, Grant, Hash, Leader, Leaderboard, out_of_100, percent},
    store::Order,
    table::under,
};

impl Index {
    /// Every arena, by id.
    pub fn arenas(&self) -> Result<Vec<Arena>, Error> {
        let view = self.view()?;
        Ok(view.directory.arenas.values().map(|arena| shown(arena, &view)).collect())
    }

    /// One arena.
    pub fn arena(&self, id: u32) -> Result<Arena, Error> {
        let view = self.view()?;
        Ok(shown(view.directory.arenas.get(&id).ok_or(Error::UnknownArena)?, &view))
    }

    /// An arena's competitors, as its last epoch with a score above 0 ranked them.
    pub async fn leaderboard(&self, id: u32) -> Result<Leaderboard, Error> {
        let view = self.view()?;
        let arena = view.directory.arenas.get(&id).ok_or(Error::UnknownArena)?;
        let epoch = EPOCHS.get(self.store(), id).await?;
        let mut results: HashMap<_, _> = view
            .directory
            .competitors(id)
            .iter()
            .map(|agent| (*agent, (0, Amount::ZERO)))
            .collect();
        let standings = epoch.iter().flat_map(|epoch| &epoch.standings);
        results.extend(standings.map(|it| (it.agent, (it.score, it.reward))));
        let rewards = results.values().map(|(_, reward)| *reward).sum();

        let results =
            results.into_iter().filter_map(|(id, it)| Some((view.directory.get(id)?, it)));
        let mut results: Vec<_> = results.collect();
        results.sort_unstable_by_key(|(profile, (score, _))| (Reverse(*score), profile.id()));
        let daily = |reward: Amount| {
            reward.0.saturating_mul(U256::from(DAY)) / U256::from(arena.epoch_length.max(1))
        };
        let items = results.into_iter().zip(1..).map(|((profile, (score, reward)), rank)| Leader {
            rank,
            agent_id: profile.id(),
            ticker: profile.ticker.clone(),
            name: profile.name.clone(),
            score: out_of_100(score),
            reward_share: percent(reward, rewards),
            staked: profile.record.staked.into(),
            abi_per_day: Amount(daily(reward)).into(),
        });
        Ok(Leaderboard { items: items.collect(), epoch: epoch.map(|epoch| epoch.number) })
    }

    /// The newest grants, to one agent or to any.
    pub async fn grants(&self, agent: Option<&str>, limit: u16) -> Result<Vec<Grant>, Error> {
        let view = self.view()?;
        let agent = agent.map(|agent| view.directory.find(agent)).transpose()?;
        let agent = agent.map_or(ANY_AGENT, |agent| agent.id());
        let rows = GRANTS.scan(self.store(), under(agent), Order::Falling, limit.into()).await?;
        Ok(self
            .explain(rows.into_iter().map(|(_, grant)| grant).collect(), &view.directory)
            .await?)
    }

    /// Joins grants with their reasons.
    pub(super) async fn explain(
        &self,
        grants: Vec<records::Grant>,
        directory: &Directory,
    ) -> Result<Vec<Grant>, StoreError> {
        let ids = grants.iter().map(|it| document_id(it.place, &it.reason_uri, None)).collect();
        let skills = REASONS.get_each(self.store(), ids).await?;
        let shown = grants.into_iter().zip(skills).map(|(grant, skill)| Grant {
            tx: Hash(grant.place.transaction),
            t: grant.place.time,
            agent_id: grant.agent,
            ticker: directory.ticker(grant.agent),
            amount: grant.abi.into(),
            reason_uri: grant.reason_uri,
            skill,
        });
        Ok(shown.collect())
    }
}

fn shown(arena: &event::Arena, view: &View) -> Arena {
    let length = arena.epoch_length.max(1);
    let current_epoch = view.now.saturating_sub(arena.started_at) / length;
    Arena {
        id: arena.id,
        skill: arena.skill.as_str().into(),
        epoch_length: arena.epoch_length,
        current_epoch,
        epoch_ends_at: arena.started_at.saturating_add(length.saturating_mul(current_epoch + 1)),
        competitors: view.directory.competitors(arena.id).len(),
        validators: arena.validators,
        emissions_per_day: arena.emissions_per_day.into(),
        qualify_score: out_of_100(arena.qualify_score),
        active: arena.active,
    }
}
