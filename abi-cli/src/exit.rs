//! What a command's exit code says.

use std::fmt::Display;

use abi_core::{StoreError, chain::ChainError};
use abi_http::client;
use abi_x402::Unavailable;

pub(crate) const HELP: &str = "Exit codes:
  0  Done
  1  Failed
  2  The command line is wrong
  3  It costs more than you allowed, and nothing was paid
  4  A payment may have gone through; look before you pay again
  5  A server, a node or the database did not answer; try again
  6  A check found a fault: doctor, audit, a receipt or a job's output";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Exit {
    Failed = 1,
    OverLimit = 3,
    Unresolved = 4,
    Unavailable = 5,
    Faulty = 6,
}

/// An error that names its own code.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Coded(Exit, String);

impl Exit {
    pub(crate) fn because(self, why: impl Display) -> anyhow::Error {
        Coded(self, why.to_string()).into()
    }

    pub(crate) fn unless(self, is_well: bool, why: impl Display) -> anyhow::Result<()> {
        if is_well { Ok(()) } else { Err(self.because(why)) }
    }

    pub(crate) fn of(error: &anyhow::Error) -> Self {
        use client::Error::{OverBudget, Refused, TooDear, Transport, Unresolved};
        let is_down =
            error.is::<Unavailable>() || error.is::<ChainError>() || error.is::<StoreError>();
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(Coded(exit, _)), _) => *exit,
            (_, Some(TooDear { .. } | OverBudget { .. })) => Self::OverLimit,
            (_, Some(Unresolved(_))) => Self::Unresolved,
            (_, Some(Transport(_))) => Self::Unavailable,
            (_, Some(Refused { status, .. })) if matches!(status.as_u16(), 429 | 503) => {
                Self::Unavailable
            }
            _ if is_down => Self::Unavailable,
            _ => Self::Failed,
        }
    }
}

/// What to do next, where the error itself cannot know.
pub(crate) fn advice(error: &anyhow::Error) -> Option<&'static str> {
    matches!(error.downcast_ref(), Some(client::Error::Transport(_)))
        .then_some("start `abi dev`, or name your server with --api-url or ABI_API_URL")
}
