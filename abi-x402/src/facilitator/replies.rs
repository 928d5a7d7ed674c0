//! Puts verdicts into the protocol's words.

use abi_core::{Account, Amount, B256, Refusal};

use crate::{
    Unavailable,
    wire::{FacilitatorRequest, Object, PENDING, SettleResponse, VerifyResponse},
};

/// What a reply repeats of its request: the network, and the payer and amount if they can be read.
#[derive(Debug, Clone)]
pub struct Echo {
    network: String,
    payer: Option<Account>,
    amount: Option<Amount>,
}

fn object(key: &str, value: impl Into<serde_json::Value>) -> Object {
    Object::from_iter([(key.to_owned(), value.into())])
}

impl Echo {
    /// The echo of this request.
    pub fn of(request: &FacilitatorRequest) -> Self {
        let asked = &request.payment_requirements;
        Self { network: asked.network.clone(), payer: request.payer(), amount: asked.amount().ok() }
    }

    /// What to tell a stock client beside an HTTP error, so that it keeps the cause.
    pub fn unverified(self, error: &Unavailable) -> VerifyResponse {
        self.invalid("unexpected_verify_error", error.public_message())
    }

    /// The same for settle.
    pub fn unsettled(self, error: &Unavailable) -> SettleResponse {
        self.failure(None, "unexpected_settle_error", error.public_message())
    }

    pub(crate) fn valid(self, available: Option<Amount>) -> VerifyResponse {
        let extra = available.map(|available| object("available", available.to_string()));
        VerifyResponse {
            is_valid: true,
            payer: self.payer.map(String::from),
            extra,
            ..Default::default()
        }
    }

    pub(crate) fn invalid(self, code: &str, message: String) -> VerifyResponse {
        VerifyResponse {
            invalid_reason: Some(code.to_owned()),
            invalid_message: Some(message),
            payer: self.payer.map(String::from),
            ..Default::default()
        }
    }

    pub(crate) fn paid(self, hash: Option<impl ToString>) -> SettleResponse {
        SettleResponse { success: true, amount: self.amount.map(String::from), ..self.about(hash) }
    }

    pub(crate) fn pending(self, hash: Option<B256>) -> SettleResponse {
        let message = "the outcome is not known yet; repeat this request, and do not pay again";
        self.failure(hash, PENDING, message.to_owned())
    }

    pub(crate) fn refused(self, refusal: Refusal, hash: Option<B256>) -> SettleResponse {
        let extra = Some(object("conclusive", true));
        SettleResponse { extra, ..self.failure(hash, refusal.code(), refusal.to_string()) }
    }

    /// A refusal that says nothing of earlier calls, since the books were not read.
    pub(crate) fn unread(self, refusal: Refusal) -> SettleResponse {
        self.failure(None, refusal.code(), refusal.to_string())
    }

    fn failure(self, hash: Option<B256>, code: &str, message: String) -> SettleResponse {
        let (error_reason, error_message) = (Some(code.to_owned()), Some(message));
        SettleResponse { error_reason, error_message, ..self.about(hash) }
    }

    fn about(self, hash: Option<impl ToString>) -> SettleResponse {
        SettleResponse {
            transaction: hash.map(|hash| hash.to_string()).unwrap_or_default(),
            network: self.network,
            payer: self.payer.map(String::from),
            ..Default::default()
        }
    }
}
