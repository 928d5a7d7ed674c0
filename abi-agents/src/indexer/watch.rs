//! Which contracts are followed, and what their logs mean.

use abi_core::{
    Address, Amount, B256, StoreError,
    logs::{Filter, Log, Place},
};
use alloy_primitives::map::{AddressMap, HashSet};
use alloy_sol_types::{SolEvent, sol};

use crate::{
    AgentId, Event, Setup,
    event::{Emitter, Launch},
    records::AGENTS,
    table::all,
};

/// Half of what geth allows in one filter.
const ADDRESSES_PER_FILTER: usize = 500;

sol! {
    event Transfer(address indexed from, address indexed to, uint256 value);
}

/// An event, and where it happened.
pub(super) struct Occurrence {
    pub(super) event: Event,
    pub(super) place: Place,
    pub(super) index: u64,
    /// Of the authorization that made a payment.
    pub(super) nonce: Option<B256>,
}

/// Puts a block's launches first, since an agent's contracts log before their launch does.
pub(super) fn sort(occurrences: &mut [Occurrence]) {
    occurrences.sort_by_cached_key(|it| {
        (it.place.height, !matches!(it.event, Event::Launched(_)), it.index)
    });
}

pub(super) struct Watch<'a> {
    setup: &'a Setup,
    pub(super) protocol: Filter,
    agents: HashSet<AgentId>,
    children: AddressMap<Child>,
}

/// A contract that a launch made.
struct Child {
    agent: AgentId,
    role: Role,
    /// What it logged or was sent in earlier blocks does not count, however wide a range was asked for.
    since: u64,
}

#[derive(Clone, Copy)]
enum Role {
    Token,
    Pool,
    Treasury { pool: Address },
}

impl<'a> Watch<'a> {
    pub(super) async fn load(setup: &'a Setup) -> Result<Self, StoreError> {
        let protocol = Filter { contracts: setup.decoder.contracts(), topics: Vec::new() };
        let mut watch =
            Self { setup, protocol, agents: HashSet::default(), children: AddressMap::default() };
        AGENTS.each(&*setup.store, all(), |_, agent| watch.follow(&agent.launch, 0)).await?;
        Ok(watch)
    }

    fn follow(&mut self, launch: &Launch, since: u64) {
        let Launch { id: agent, token, pool, treasury, .. } = *launch;
        if self.agents.insert(agent) {
            let roles =
                [(token, Role::Token), (pool, Role::Pool), (treasury, Role::Treasury { pool })];
            for (address, role) in roles.into_iter().filter(|(address, _)| !address.is_zero()) {
                self.children.entry(address).or_insert(Child { agent, role, since });
            }
        }
    }

    /// Between them, they match all that concerns the agents launched by `height`.
    pub(super) fn filters(&self, height: u64) -> Vec<Filter> {
        let (mut contracts, mut treasuries) = (Vec::new(), Vec::new());
        for (address, child) in self.children.iter().filter(|(_, child)| child.since <= height) {
            contracts.push(*address);
            treasuries
                .extend(matches!(child.role, Role::Treasury { .. }).then(|| address.into_word()));
        }
        let payments = treasuries.chunks(ADDRESSES_PER_FILTER).map(|recipients| Filter {
            contracts: vec![self.setup.deployment.usdg],
            topics: vec![vec![Transfer::SIGNATURE_HASH], Vec::new(), recipients.to_vec()],
        });
        let own = contracts.chunks(ADDRESSES_PER_FILTER);
        payments
            .chain(own.map(|it| Filter { contracts: it.to_vec(), topics: Vec::new() }))
            .collect()
    }

    /// Decodes the protocol's own logs, and follows the agents that they launch.
    pub(super) fn read_protocol(&mut self, logs: &[Log]) -> Vec<Occurrence> {
        let mut found = Vec::new();
        for log in logs.iter().filter(|log| self.protocol.contracts.contains(&log.contract)) {
            found.extend(located(log, self.setup.decoder.decode(Emitter::Protocol, log)));
        }
        sort(&mut found);
        for Occurrence { event, place, .. } in &found {
            if let Event::Launched(launch) = event {
                self.follow(launch, place.height);
            }
        }
        found
    }

    /// Decodes the logs of agents' contracts, and the payments to their treasuries.
    pub(super) fn read_agents(&self, logs: &[Log], found: &mut Vec<Occurrence>) {
        for log in logs {
            let decode = |emitter| located(log, self.setup.decoder.decode(emitter, log));
            match self.child(log.contract, log) {
                Some((agent, Role::Pool)) => found.extend(decode(Emitter::Pool(agent))),
                Some((agent, Role::Treasury { .. })) => {
                    found.extend(decode(Emitter::Treasury(agent)))
                }
                Some((agent, Role::Token)) => {
                    let moved = |(from, to, tokens)| Event::TokenMoved { agent, from, to, tokens };
                    found.extend(located(log, transfer(log).map(moved)));
                }
                None if log.contract == self.setup.deployment.usdg => {
                    found.extend(located(log, self.payment(log)));
                }
                None => {}
            }
        }
    }

    fn child(&self, address: Address, log: &Log) -> Option<(AgentId, Role)> {
        let child = self.children.get(&address).filter(|it| it.since <= log.place.height)?;
        Some((child.agent, child.role))
    }

    fn payment(&self, log: &Log) -> Option<Event> {
        let (payer, to, usdg) = transfer(log)?;
        let (agent, Role::Treasury { pool }) = self.child(to, log)? else { return None };
        (![Address::ZERO, to, pool].contains(&payer)).then_some(Event::Payment {
            agent,
            payer,
            usdg,
        })
    }
}

/// Anyone can log a transfer of nothing in anyone's name, so those are left out.
fn transfer(log: &Log) -> Option<(Address, Address, Amount)> {
    let Transfer { from, to, value } = Transfer::decode_log_data(&log.data).ok()?;
    (!value.is_zero()).then_some((from, to, Amount(value)))
}

fn located(log: &Log, events: impl IntoIterator<Item = Event>) -> impl Iterator<Item = Occurrence> {
    events.into_iter().map(|event| Occurrence {
        event,
        place: log.place,
        index: log.index,
        nonce: None,
    })
}
