//! Keeps who holds each agent's token.

use abi_core::{Address, Amount, StoreError};
use alloy_primitives::map::{HashMap, HashSet};

use super::draft::{Draft, add};
use crate::{
    AgentId,
    records::{BALANCES, HOLDERS, series_of},
};

pub(super) struct Move {
    pub(super) agent: AgentId,
    pub(super) from: Address,
    pub(super) to: Address,
    pub(super) tokens: Amount,
}

impl Draft<'_> {
    pub(super) async fn move_tokens(&mut self) -> Result<(), StoreError> {
        let moves = std::mem::take(&mut self.moves);
        let parties = moves.iter().flat_map(|it| [(it.agent, it.from), (it.agent, it.to)]);
        let parties: HashSet<_> = parties.filter(|(_, holder)| !holder.is_zero()).collect();
        let parties: Vec<_> = parties.into_iter().collect();
        let stored = BALANCES.get_each(self.store, parties.clone()).await?;
        let before: Vec<_> =
            parties.into_iter().zip(stored.into_iter().map(Option::unwrap_or_default)).collect();

        let mut balances: HashMap<_, _> = before.iter().copied().collect();
        for Move { agent, from, to, tokens } in moves {
            let supply = &mut self.current(series_of(agent)).supply;
            match balances.get_mut(&(agent, from)) {
                Some(balance) => *balance = balance.saturating_sub(tokens),
                None => add(supply, tokens),
            }
            match balances.get_mut(&(agent, to)) {
                Some(balance) => add(balance, tokens),
                None => *supply = supply.saturating_sub(tokens),
            }
        }

        for ((agent, holder), old) in before {
            let new = balances[&(agent, holder)];
            if old > Amount::ZERO {
                self.edits.remove(&BALANCES, (agent, holder));
                self.edits.remove(&HOLDERS, (agent, (old, holder)));
                self.current(series_of(agent)).holders -= 1;
            }
            if new > Amount::ZERO {
                self.edits.put(&BALANCES, (agent, holder), &new);
                self.edits.put(&HOLDERS, (agent, (new, holder)), &());
                self.current(series_of(agent)).holders += 1;
            }
        }
        Ok(())
    }
}
