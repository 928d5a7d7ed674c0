//! Everything that can happen to a job.

use abi_core::{Amount, B256, ProofId, members::MemberId};

use super::{ClaimId, ResultId, Sighting, Trouble};

/// One input of the state machine. `by` is who asks.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants' fields explain themselves")]
pub enum Command {
    /// The buyer's payment is about to be sent, and no other may be.
    Fund { by: MemberId, proof: ProofId },
    /// That payment was not sent after all.
    FundingRefused(ProofId),
    /// The buyer withdraws a job that nobody works on.
    Cancel { by: MemberId },
    /// An agent takes the job.
    Claim { by: MemberId, claim: ClaimId },
    /// Its worker gives it back, having submitted nothing.
    Abandon { by: MemberId },
    /// Its worker delivers an output, which has passed the job's checks or not.
    Submit { by: MemberId, claim: ClaimId, result: ResultId, sha256: B256, passed: bool },
    /// The buyer accepts the output.
    Accept { by: MemberId },
    /// Either party calls for the operator.
    Dispute { by: MemberId, reason: String },
    /// The worker consents to a refund.
    Concede { by: MemberId },
    /// The external verifier has answered.
    Verdict { passed: bool, reason: String },
    /// The external verifier gave no verdict, for this cause.
    NoVerdict(String),
    /// The operator decides.
    Resolve(Resolution),
    /// The operator knows of the payouts that are stuck.
    Mute,
    /// The operator wants them tried again now.
    Retry,
    /// The settler tells of a transfer into or out of the job.
    Saw(Sighting),
    /// A payout could not be sent.
    Hindered(ProofId, Trouble),
    /// The job is due, or its worker has given a payout address.
    Tick,
}

/// The operator's decision.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resolution {
    /// Pay the worker, less the fee.
    Pay,
    /// Give the whole budget back.
    Refund,
    /// Pay the worker this much, and give the rest back. No fee is taken.
    Split(Amount),
}
