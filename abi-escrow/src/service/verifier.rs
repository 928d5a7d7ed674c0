//! Asks a buyer's own verifier.

use std::time::Duration;

use abi_core::{
    json,
    transport::{Exchange, TransportError},
};
use http::{Request, header::CONTENT_TYPE};
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::Escrow;
use crate::{
    Error,
    job::{Command, Job, JobId, ResultId},
    report::Viewer,
    store::Document,
    verification::clipped,
};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 64 * 1024;

#[derive(Serialize)]
struct Question {
    job_id: JobId,
    result_id: ResultId,
    output_sha256: String,
    output: Option<Box<RawValue>>,
}

impl Escrow {
    pub(super) async fn ask_verifier(&self, job: Job) -> Result<(), Error> {
        let (Some(url), Some(work)) = (job.verifier(), &job.progress.submission) else {
            return Ok(());
        };
        let question = Question {
            job_id: job.id,
            result_id: work.id,
            output_sha256: format!("{:x}", work.sha256),
            output: Viewer::Member(job.terms.buyer)
                .fetch(self.store(), &job, Document::Output)
                .await?,
        };
        let command = self.ask(url, &question).await.unwrap_or_else(Command::NoVerdict);
        match self.act(job, command).await {
            // A party was quicker.
            Ok(_) | Err(Error::InvalidState(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The worker is shown the error, so that says nothing of the URL.
    async fn ask(&self, url: &str, question: &Question) -> Result<Command, String> {
        let body = serde_json::to_vec(question).map_err(|error| error.to_string())?;
        let request = Request::post(url).header(CONTENT_TYPE, "application/json").body(body.into());
        let exchange =
            Exchange::new(request.map_err(|_| "its URL is unusable")?, TIMEOUT, MAX_ANSWER_BYTES);
        let response = self.0.transport.send(exchange).await.map_err(|error| match error {
            TransportError::Connect(_) | TransportError::Broken(_) => {
                "it could not be reached".to_owned()
            }
            other => other.to_string(),
        })?;
        let (status, answer) =
            (response.status(), json::parse::<Value>(response.body()).unwrap_or_default());
        let reason = clipped(answer["reason"].as_str().unwrap_or("the verifier rejected it"));
        match answer["pass"].as_bool() {
            Some(passed) if status.is_success() || !passed => {
                Ok(Command::Verdict { passed, reason })
            }
            // Or a worker could be paid for an output that the verifier will not even read.
            _ if matches!(status.as_u16(), 400 | 413 | 422) => {
                Ok(Command::Verdict { passed: false, reason })
            }
            _ if status.is_success() => Err("its answer has no boolean `pass`".into()),
            _ => Err(format!("it answered {status}")),
        }
    }
}
