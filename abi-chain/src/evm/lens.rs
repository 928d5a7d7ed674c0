//! One `eth_call` of `contracts/Lens.sol`: what goes in, and what comes out.

use std::collections::HashMap;

use abi_core::chain::ChainError;
use abi_core::{Amount, Timestamp};
use alloy_primitives::{Address, Bytes, U256, hex};
use alloy_sol_types::{SolValue, sol};

use super::rpc::{CallRequest, Rpc};
use super::signature::Authorization;
use super::token::Token;

const CODE_HEX: &[u8] = include_bytes!("../../contracts/Lens.hex");
const CODE: [u8; CODE_HEX.len() / 2] = match hex::const_decode_to_array(CODE_HEX) {
    Ok(code) => code,
    Err(_) => panic!("Lens.hex is not hex"),
};

/// EIP-3860's limit on creation code, less the lens and the framing of its arguments. The output is
/// under half of the input, so it is within EIP-170's limit too.
const MAX_INPUT_BYTES: usize = 49_152 - CODE.len() - 512;

/// Under the 2^24 of EIP-7825, which some nodes apply to calls.
const MAX_GAS: u64 = 15_000_000;

/// The most that one transfer's reads add: its payer, its recipient, and its payer with its nonce.
const READS_BYTES: usize = 92;
const READS_GAS: u64 = 40_000;

/// What a rehearsal costs beside its calls.
const TRIAL_GAS: u64 = 100_000;

sol! {
    /// The calls of one payment. `Lens.sol` describes the fields.
    #[derive(Default)]
    struct Trial {
        address payer;
        uint64 gas_cap;
        address factory;
        bytes deployment;
        bytes transfer;
        bytes question;
    }
}

impl Trial {
    fn worst_gas(&self) -> u64 {
        let attempts = if self.question.is_empty() { 1 } else { 2 };
        TRIAL_GAS + attempts * self.gas_cap
    }
}

/// Accounts, each asked about once.
#[derive(Default)]
struct Accounts {
    packed: Vec<u8>,
    positions: HashMap<Address, usize>,
}

impl Accounts {
    fn position(&mut self, account: Address) -> usize {
        let next = self.positions.len();
        *self.positions.entry(account).or_insert_with(|| {
            self.packed.extend_from_slice(account.as_slice());
            next
        })
    }
}

/// The questions of one call, all about one token.
pub(super) struct Survey<'a> {
    pub(super) token: &'a Token,
    trials: Vec<Trial>,
    recipients: Accounts,
    payers: Accounts,
    authorizations: Vec<u8>,
    /// For each transfer, the positions of its payer and its recipient.
    parties: Vec<(usize, usize)>,
    bytes: usize,
    gas: u64,
}

impl<'a> Survey<'a> {
    pub(super) fn new(token: &'a Token) -> Self {
        Self {
            token,
            trials: Vec::new(),
            recipients: Accounts::default(),
            payers: Accounts::default(),
            authorizations: Vec::new(),
            parties: Vec::new(),
            bytes: 0,
            gas: 0,
        }
    }

    /// Whether one more transfer fits, with this rehearsal if it has one.
    pub(super) fn has_room(&self, trial: Option<&Trial>) -> bool {
        let (bytes, gas) = self.grown_by(trial);
        bytes <= MAX_INPUT_BYTES && gas <= MAX_GAS
    }

    fn grown_by(&self, trial: Option<&Trial>) -> (usize, u64) {
        let bytes = self.bytes + READS_BYTES + trial.map_or(0, Trial::abi_encoded_size);
        (bytes, self.gas + READS_GAS + trial.map_or(0, Trial::worst_gas))
    }

    /// Adds a transfer, and returns the position of its rehearsal.
    pub(super) fn add(&mut self, of: Authorization<'_>, trial: Option<Trial>) -> Option<usize> {
        (self.bytes, self.gas) = self.grown_by(trial.as_ref());
        self.parties.push((self.payers.position(of.payer), self.recipients.position(of.recipient)));
        self.authorizations.extend_from_slice(of.payer.as_slice());
        self.authorizations.extend_from_slice(of.transfer.nonce.as_slice());
        self.trials.push(trial?);
        Some(self.trials.len() - 1)
    }

    pub(super) async fn run(&self, rpc: &Rpc) -> Result<Sight, ChainError> {
        let arguments = (
            self.token.address,
            self.token.pausable,
            self.token.frozen_getter.unwrap_or_default(),
            self.trials.as_slice(),
            &self.recipients.packed,
            &self.payers.packed,
            &self.authorizations,
        );
        let data = [&CODE[..], &arguments.abi_encode_params()].concat().into();
        let output: Bytes =
            rpc.call("eth_call", (CallRequest { to: None, data }, "latest")).await?;
        self.read(Reader(&output)).ok_or_else(|| {
            ChainError::Node("eth_call with no `to` did not return the code's output".into())
        })
    }

    fn read(&self, mut output: Reader<'_>) -> Option<Sight> {
        let height = u64::from_be_bytes(output.take()?);
        let time = Timestamp::from_seconds(u64::from_be_bytes(output.take()?));
        let reports = output.list(self.trials.len(), Reader::report)?;
        let paused = output.flag()?;
        let recipients = output.list(self.recipients.positions.len(), Reader::flag)?;
        let payers = output.list(self.payers.positions.len(), |output| {
            Some((output.flag()?, output.flag()?, output.amount()?))
        })?;
        let states = self.parties.iter().map(|&(payer, recipient)| {
            let (has_code, payer_frozen, balance) = payers[payer];
            let (recipient_frozen, spent) = (recipients[recipient], output.flag()?);
            Some(State { time, spent, paused, has_code, payer_frozen, recipient_frozen, balance })
        });
        let states = states.collect::<Option<_>>()?;
        output.0.is_empty().then_some(Sight { height, states, reports })
    }
}

/// What the lens saw in one block.
pub(super) struct Sight {
    pub(super) height: u64,
    /// One for each transfer, in the order in which they were added.
    pub(super) states: Vec<State>,
    /// One for each rehearsal, likewise.
    pub(super) reports: Vec<Report>,
}

/// What one transfer depends on.
pub(super) struct State {
    pub(super) time: Timestamp,
    pub(super) spent: bool,
    pub(super) paused: bool,
    pub(super) has_code: bool,
    pub(super) payer_frozen: bool,
    pub(super) recipient_frozen: bool,
    pub(super) balance: Amount,
}

/// How a rehearsal went.
pub(super) struct Report {
    pub(super) outcome: Outcome,
    pub(super) gas: u64,
    pub(super) balance_after: Amount,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    /// The payer is not of the kind that the trial was made for.
    Skipped,
    /// The token did not revert, which alone does not mean that money moved.
    Returned,
    Failed,
    /// The transfer failed, though the wallet approves the signature.
    Vouched,
    /// No wallet approves the signature.
    Disowned,
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*taken)
    }

    fn flag(&mut self) -> Option<bool> {
        self.take().map(|[byte]| byte != 0)
    }

    fn amount(&mut self) -> Option<Amount> {
        self.take::<32>().map(|word| Amount(U256::from_be_bytes(word)))
    }

    fn report(&mut self) -> Option<Report> {
        use Outcome::{Disowned, Failed, Returned, Skipped, Vouched};
        let [outcome] = self.take()?;
        let outcome = *[Skipped, Returned, Failed, Vouched, Disowned].get(usize::from(outcome))?;
        let gas = u32::from_be_bytes(self.take()?).into();
        Some(Report { outcome, gas, balance_after: self.amount()? })
    }

    fn list<T>(&mut self, count: usize, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..count).map(|_| item(self)).collect()
    }
}
