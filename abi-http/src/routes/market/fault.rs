//! The marketplace's shape of an error.

use std::time::Duration;

use abi_escrow::Error;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::problem::Problem;

/// A [`Problem`] whose words are under `detail`.
pub(in crate::routes) struct Fault(pub(in crate::routes) Box<Problem>);

impl Fault {
    pub(super) fn beside(self, more: serde_json::Value) -> Self {
        self.0.beside(more).into()
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self(problem.into())
    }
}

impl From<abi_x402::Unavailable> for Fault {
    fn from(cause: abi_x402::Unavailable) -> Self {
        Problem::from(cause).into()
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let problem = Problem::new(error.status(), error.code(), &error);
        Self::from(match error {
            Error::BadRequest(invalid) => Problem::bad_request(invalid.field, invalid.cause),
            Error::Unavailable(cause) => cause.into(),
            Error::BudgetUneconomic { least, decimal } => problem
                .beside(json!({ "min_viable_budget": decimal, "min_viable_budget_atomic": least })),
            Error::ClaimTaken(state) | Error::InvalidState(state) | Error::NotSettled(state) => {
                problem.beside(json!({ "state": state }))
            }
            _ => problem,
        })
    }
}

impl From<abi_catalog::Error> for Fault {
    fn from(error: abi_catalog::Error) -> Self {
        use abi_catalog::Error;
        let problem = Problem::new(error.status(), error.code(), &error);
        Self::from(match error {
            Error::BadRequest(invalid) => Problem::bad_request(invalid.field, invalid.cause),
            Error::Unavailable(cause) => cause.into(),
            Error::DuplicateResource(id) => problem.beside(json!({ "resource_id": id })),
            Error::SettlementFailed(reason) => problem.beside(json!({ "reason": reason.code() })),
            Error::SettlementPending | Error::ExecutionInProgress => {
                problem.retry_after(Duration::from_secs(1))
            }
            _ => problem,
        })
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        self.0.respond("detail")
    }
}
