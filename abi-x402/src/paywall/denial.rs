//! Every way in which a paywall answers without the goods.

use std::time::Duration;

use abi_core::{Refusal, StoreError};
use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER},
};
use serde_json::json;

use super::{Answer, Terms};
use crate::{
    Error, Unavailable,
    wire::{
        PAYMENT_REQUIRED, PAYMENT_RESPONSE, PENDING, SettleResponse, X_PAYMENT_RESPONSE,
        encode_header, to_json,
    },
};

/// Why a request does not get its answer. Only the first two invite a new payment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Denial {
    /// No payment came with the request.
    Unpaid,
    /// The payment was refused, and no work was done.
    Refused {
        /// The x402 reason.
        code: String,
        /// The same, in words.
        message: String,
    },
    /// A payment header cannot be read.
    Malformed(String),
    /// The payment or its identifier belongs to another request.
    OtherRequest,
    /// Another request is using the payment.
    InUse,
    /// The work took too long. It is charged for, with this receipt, only if it was paid for first.
    TimedOut(Option<Box<SettleResponse>>),
    /// Settling failed, so the answer is withheld.
    Declined(Box<SettleResponse>),
    /// The money may have moved. A retry finds out.
    Unknown(Box<SettleResponse>),
    /// It was paid for, and the answer was too large to keep, a stream, or never finished.
    NotKept(Box<SettleResponse>),
    /// Nothing could be decided.
    Unavailable(Unavailable),
}

impl Denial {
    /// The HTTP response that says so.
    pub fn answer(&self, terms: &Terms) -> Answer {
        const SOON: Duration = Duration::from_secs(1);
        match self {
            Self::Unpaid => {
                challenge(terms, "payment_required", "this resource needs an x402 payment")
            }
            Self::Refused { code, message } => challenge(terms, code, message),
            Self::Malformed(cause) => problem(StatusCode::BAD_REQUEST, "bad_request", cause),
            Self::OtherRequest => problem(
                StatusCode::CONFLICT,
                "payment_conflict",
                "this payment or payment-identifier was used for another request",
            ),
            Self::InUse => {
                let message = "another request is using this payment; do not pay again yet";
                retry_after(problem(StatusCode::CONFLICT, "payment_in_use", message), SOON)
            }
            Self::TimedOut(receipt) => {
                let answer =
                    problem(StatusCode::GATEWAY_TIMEOUT, "timeout", "the work took too long");
                receipt.iter().fold(answer, |answer, receipt| with_receipt(answer, receipt))
            }
            Self::Declined(receipt) => {
                let code = receipt.error_reason.as_deref().unwrap_or("settlement_failed");
                let message =
                    receipt.error_message.as_deref().unwrap_or("the payment did not settle");
                with_receipt(problem(StatusCode::PAYMENT_REQUIRED, code, message), receipt)
            }
            Self::Unknown(receipt) => {
                let message =
                    "the payment may have gone through; repeat this request with the same payment";
                let answer = problem(StatusCode::SERVICE_UNAVAILABLE, PENDING, message);
                retry_after(with_receipt(answer, receipt), SOON)
            }
            Self::NotKept(receipt) => {
                let message = "this payment went through, but its answer was too large to keep, a stream, or never finished";
                with_receipt(problem(StatusCode::GONE, "answer_not_kept", message), receipt)
            }
            Self::Unavailable(error) => error.into(),
        }
    }
}

impl From<&Unavailable> for Answer {
    fn from(error: &Unavailable) -> Self {
        let (status, code) = error.http_error();
        retry_after(problem(status, code, &error.public_message()), error.retry_after())
    }
}

/// The receipt under both versions' header names.
pub fn receipt_headers(receipt: &SettleResponse) -> HeaderMap {
    let value = encode_header(receipt);
    HeaderMap::from_iter([(PAYMENT_RESPONSE, value.clone()), (X_PAYMENT_RESPONSE, value)])
}

fn challenge(terms: &Terms, code: &str, message: &str) -> Answer {
    let mut answer =
        json_answer(StatusCode::PAYMENT_REQUIRED, to_json(&terms.challenge_v1(code, message)));
    answer.headers.insert(PAYMENT_REQUIRED, terms.challenge_v2(code));
    answer
}

pub(crate) fn problem(status: StatusCode, code: &str, message: &str) -> Answer {
    json_answer(status, json!({ "error": code, "message": message }).to_string())
}

pub(crate) fn json_answer(status: StatusCode, body: String) -> Answer {
    let headers = HeaderMap::from_iter([
        (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    Answer { status, headers, body: body.into() }
}

fn with_receipt(mut answer: Answer, receipt: &SettleResponse) -> Answer {
    answer.headers.extend(receipt_headers(receipt));
    answer
}

pub(crate) fn retry_after(mut answer: Answer, wait: Duration) -> Answer {
    answer.headers.insert(RETRY_AFTER, crate::wire::retry_after(wait));
    answer
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Self {
        Self::Refused { code: refusal.code().to_owned(), message: refusal.to_string() }
    }
}

impl From<Unavailable> for Denial {
    fn from(error: Unavailable) -> Self {
        Self::Unavailable(error)
    }
}

impl From<StoreError> for Denial {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.into())
    }
}

impl From<Error> for Denial {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal.into(),
            Error::Unavailable(error) => error.into(),
        }
    }
}
