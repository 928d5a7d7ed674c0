//! `abi ops`: what only an operator may do. It works on the database, and a running server sends the money.

use std::sync::Arc;

use abi_catalog::{listing::ResourceId, reissue_refund, set_disabled};
use abi_core::{Account, Amount};
use abi_escrow::{
    Office,
    job::{Attention, Job, JobId, Resolution},
};
use abi_http::SystemClock;
use anyhow::{Context, Result, bail, ensure};

use crate::{
    api::{one_line, print_text},
    site::Books,
};

const LISTED: usize = 1000;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    books: Books,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the jobs that are disputed or stuck, oldest first.
    Jobs,
    /// Print a job as JSON, with its input, its output and its dispute.
    Show {
        /// The job's id.
        job: JobId,
    },
    /// Decide a dispute. It cannot be undone.
    Resolve {
        /// The job's id.
        job: JobId,
        #[command(subcommand)]
        decision: Decision,
    },
    /// Stop counting a job's stuck payouts against /jobs/health. They stay owed, and are still tried.
    Mute {
        /// The job's id.
        job: JobId,
    },
    /// Sign an expired ANM payout afresh. If a miner still includes the old one, its recipient is paid twice.
    Reissue {
        /// A job's id, an intent's id for the refund of its fee, or `fees` for withdrawals.
        what: String,
    },
    /// Take a listing out of the catalog, and keep its endpoint from being listed again.
    Disable {
        /// The resource's id.
        resource: ResourceId,
    },
    /// Put it back.
    Enable {
        /// The resource's id.
        resource: ResourceId,
    },
    /// Take earned fees out of the escrow.
    Withdraw {
        /// Where they go.
        #[arg(long, value_name = "ADDRESS", value_parser = Account::recipient)]
        to: Account,
        /// In whole units [default: all].
        #[arg(long)]
        amount: Option<String>,
        /// Which, if there are several.
        #[arg(long)]
        currency: Option<String>,
    },
}

#[derive(clap::Subcommand)]
enum Decision {
    /// Pay the worker, less the fee.
    Pay,
    /// Give the payer the whole budget back.
    Refund,
    /// Pay the worker a part, and give the payer the rest. No fee is taken.
    Split {
        /// The worker's part, in whole units.
        amount: String,
    },
}

fn line(job: &Job) -> String {
    let (terms, currency) = (&job.terms, &job.terms.currency);
    let (budget, title) = (currency.decimal(terms.budget), one_line(&terms.title));
    format!("{}  {}  {budget} {}  {title}", job.id, job.state(), currency.name)
}

pub(crate) async fn run(Options { command, books }: Options) -> Result<()> {
    let store = books.read()?.1.open_beside().await?;
    let office = Office::new(store.clone(), Arc::new(SystemClock));
    let is_disabling = matches!(command, Command::Disable { .. });
    print_text(&match command {
        Command::Disable { resource } | Command::Enable { resource } => {
            let listing = set_disabled(&*store, resource, is_disabling).await?;
            one_line(&format!("{resource} is {}: {}", listing.status(), listing.name))
        }
        Command::Jobs => {
            let (disputed, stuck) = (
                office.needing(Attention::Disputed, LISTED),
                office.needing(Attention::Stuck, LISTED),
            );
            let lines: Vec<_> =
                [disputed.await?, stuck.await?].iter().flatten().map(line).collect();
            if lines.is_empty() { "No job is disputed or stuck.".into() } else { lines.join("\n") }
        }
        Command::Show { job } => serde_json::to_string_pretty(&office.inspect(job).await?)?,
        Command::Resolve { job, decision } => {
            let decimals = office.job(job).await?.terms.currency.asset.decimals;
            let resolution = match decision {
                Decision::Pay => Resolution::Pay,
                Decision::Refund => Resolution::Refund,
                Decision::Split { amount } => Resolution::Split(
                    Amount::from_decimal(&amount, decimals).context("the worker's part")?,
                ),
            };
            line(&office.resolve(job, resolution).await?)
        }
        Command::Reissue { what } => {
            let reissued = match (what.parse(), what.parse()) {
                (Ok(job), _) => office.reissue(&*store, job).await?,
                (_, Ok(intent)) => reissue_refund(&*store, &*store, intent).await?.into(),
                _ if what.trim().eq_ignore_ascii_case("fees") => {
                    office.reissue_withdrawals(&*store).await?
                }
                _ => bail!("give a job's id, an intent's id, or `fees`"),
            };
            ensure!(
                reissued > 0,
                "it has no ANM payout whose expiry or revert is final; see abi ops jobs"
            );
            "The server signs it afresh within a minute. The earlier transaction stays watched."
                .into()
        }
        Command::Mute { job } => line(&office.mute(job).await?),
        Command::Withdraw { to, amount, currency } => {
            let currency = office.currency(currency.as_deref()).await?;
            let amount = amount
                .map(|it| Amount::from_decimal(&it, currency.asset.decimals))
                .transpose()
                .context("--amount")?;
            let amount = currency.decimal(office.withdraw(&currency, to, amount).await?.amount);
            format!(
                "Ordered {amount} {} to {to}. The server sends it within seconds.",
                currency.name
            )
        }
    })
}
