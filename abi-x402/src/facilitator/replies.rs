//! Puts verdicts into the protocol's words. Each names the network, and the payer if it can be read.

use abi_core::{Amount, B256, Refusal};

use crate::{
    Unavailable,
    wire::{FacilitatorRequest, Object, PENDING, SettleResponse, VerifyResponse},
};

fn payer(request: &FacilitatorRequest) -> Option<String> {
    request.payer().map(String::from)
}

fn object(key: &str, value: impl Into<serde_json::Value>) -> Object {
    Object::from_iter([(key.to_owned(), value.into())])
}

impl VerifyResponse {
    pub(crate) fn valid(request: &FacilitatorRequest, available: Option<Amount>) -> Self {
        let extra = available.map(|available| object("available", available.to_string()));
        Self { is_valid: true, payer: payer(request), extra, ..Self::default() }
    }

    pub(crate) fn refused(request: &FacilitatorRequest, refusal: Refusal) -> Self {
        Self::invalid(request, refusal.code(), refusal.to_string())
    }

    /// What to tell a stock client beside an HTTP error, so that it keeps the cause.
    pub fn unavailable(request: &FacilitatorRequest, error: &Unavailable) -> Self {
        Self::invalid(request, "unexpected_verify_error", error.public_message())
    }

    fn invalid(request: &FacilitatorRequest, code: &str, message: String) -> Self {
        Self {
            invalid_reason: Some(code.to_owned()),
            invalid_message: Some(message),
            payer: payer(request),
            ..Self::default()
        }
    }
}

impl SettleResponse {
    pub(crate) fn paid(request: &FacilitatorRequest, hash: Option<impl ToString>) -> Self {
        let amount = request.payment_requirements.amount().ok().map(String::from);
        Self { success: true, amount, ..Self::about(request, hash) }
    }

    pub(crate) fn pending(request: &FacilitatorRequest, hash: Option<B256>) -> Self {
        let message = "the outcome is not known yet; repeat this request, and do not pay again";
        Self::about(request, hash).because(PENDING, message.to_owned())
    }

    pub(crate) fn refused(
        request: &FacilitatorRequest,
        refusal: Refusal,
        hash: Option<B256>,
    ) -> Self {
        let response =
            Self { extra: Some(object("conclusive", true)), ..Self::about(request, hash) };
        response.because(refusal.code(), refusal.to_string())
    }

    /// What to tell a stock client beside an HTTP error, so that it keeps the cause.
    pub fn unavailable(request: &FacilitatorRequest, error: &Unavailable) -> Self {
        Self::about(request, None::<B256>)
            .because("unexpected_settle_error", error.public_message())
    }

    fn about(request: &FacilitatorRequest, hash: Option<impl ToString>) -> Self {
        Self {
            transaction: hash.map(|hash| hash.to_string()).unwrap_or_default(),
            network: request.payment_requirements.network.clone(),
            payer: payer(request),
            ..Self::default()
        }
    }

    fn because(self, code: &str, message: String) -> Self {
        Self { error_reason: Some(code.to_owned()), error_message: Some(message), ..self }
    }
}
