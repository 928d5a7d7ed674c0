//! Groups queries into as few lens calls as will hold them, and asks again where one look is not enough.

use std::collections::HashMap;

use abi_core::Amount;
use abi_core::chain::{ChainError, Finding, Query};
use alloy_primitives::Address;
use futures_util::future::join_all;

use super::EvmChain;
use super::lens::{Sight, Survey, Trial};
use super::token::Token;
use super::verdict::{Case, Rehearsed, Ruling, Scrutiny};

pub(super) async fn inspect(
    chain: &EvmChain,
    queries: &[Query],
) -> Vec<Result<Finding, ChainError>> {
    let mut findings = Vec::with_capacity(queries.len());
    let mut cases = Vec::with_capacity(queries.len());
    for (index, query) in queries.iter().enumerate() {
        match Case::new(chain, index, query) {
            Some(case) => cases.push(case),
            None => findings.push((index, Err(not_served(query)))),
        }
    }

    // A case comes back only under closer scrutiny, so there are at most three passes.
    while !cases.is_empty() {
        let chunks = into_chunks(cases.drain(..));
        let sights = join_all(chunks.iter().map(|chunk| chunk.survey.run(&chain.rpc))).await;
        for (chunk, sight) in chunks.iter().zip(sights) {
            for (position, &(case, _)) in chunk.cases.iter().enumerate() {
                let finding = match &sight {
                    Err(error) => Err(error.clone()),
                    Ok(sight) => match chunk.rule(position, sight) {
                        Ruling::Again(scrutiny) => {
                            cases.push(Case { scrutiny, ..case });
                            continue;
                        }
                        Ruling::Unknown(error) => Err(error),
                        Ruling::Verdict(verdict) => {
                            let state = &sight.states[position];
                            let (time, spent, balance) = (state.time, state.spent, state.balance);
                            let (height, fee) = (sight.height, Amount::ZERO);
                            Ok(Finding {
                                height,
                                time,
                                spent,
                                balance,
                                fee,
                                verdict,
                                is_tentative: false,
                            })
                        }
                    },
                };
                findings.push((case.index, finding));
            }
        }
    }
    findings.sort_unstable_by_key(|&(index, _)| index);
    findings.into_iter().map(|(_, finding)| finding).collect()
}

fn not_served(query: &Query) -> ChainError {
    let transfer = &query.transfer;
    ChainError::Node(format!("{} on {} is not configured here", transfer.asset, transfer.network))
}

fn into_chunks<'a>(cases: impl Iterator<Item = Case<'a>>) -> Vec<Chunk<'a>> {
    let mut chunks: Vec<Chunk<'a>> = Vec::new();
    for case in cases {
        // Wallets run strangers' code, so they never share a call with plain keys.
        let of_wallets = case.scrutiny == Scrutiny::Wallet;
        let open = chunks.iter_mut().rfind(|chunk| {
            chunk.of_wallets == of_wallets && chunk.survey.token.address == case.token.address
        });
        if let Some(chunk) = open {
            let trial = chunk.trial_for(&case);
            if chunk.survey.has_room(trial.as_ref()) {
                chunk.add(case, trial);
                continue;
            }
        }
        let mut chunk = Chunk::new(case.token, of_wallets);
        chunk.add(case, case.trial());
        chunks.push(chunk);
    }
    chunks
}

/// The cases of one lens call.
struct Chunk<'a> {
    of_wallets: bool,
    survey: Survey<'a>,
    /// Each case, with the position of its own rehearsal.
    cases: Vec<(Case<'a>, Option<usize>)>,
    /// For each recipient, the position of the case whose rehearsal stands for the rest.
    samples: HashMap<Address, usize>,
}

impl<'a> Chunk<'a> {
    fn new(token: &'a Token, of_wallets: bool) -> Self {
        Self { of_wallets, survey: Survey::new(token), cases: Vec::new(), samples: HashMap::new() }
    }

    fn sample_for(&self, case: &Case<'_>) -> Option<usize> {
        let shares = case.scrutiny == Scrutiny::Sample;
        self.samples.get(&case.authorization.recipient).copied().filter(|_| shares)
    }

    fn trial_for(&self, case: &Case<'_>) -> Option<Trial> {
        if self.sample_for(case).is_some() { None } else { case.trial() }
    }

    fn add(&mut self, case: Case<'a>, trial: Option<Trial>) {
        let rehearsal = self.survey.add(case.authorization, trial);
        if rehearsal.is_some() {
            self.samples.entry(case.authorization.recipient).or_insert(self.cases.len());
        }
        self.cases.push((case, rehearsal));
    }

    fn rule(&self, position: usize, sight: &Sight) -> Ruling {
        let (case, _) = &self.cases[position];
        let rehearsed = |position: usize| {
            let (case, rehearsal) = &self.cases[position];
            let report = &sight.reports[(*rehearsal)?];
            Some(Rehearsed { case, state: &sight.states[position], report })
        };
        let rehearsed = rehearsed(position).or_else(|| rehearsed(self.sample_for(case)?));
        case.rule(&sight.states[position], rehearsed)
    }
}
