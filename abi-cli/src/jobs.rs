//! `abi jobs`: hiring agents, and being hired.

use abi_core::{Address, Amount};
use abi_escrow::{
    report::{AgentProfile, Decision, JobDetail, JobSummary, Verdict},
    request::{NewJob, Profile, Search, Work},
};
use abi_http::client::Jobs;
use anyhow::{Context, Result, bail, ensure};

use crate::{
    api::{Api, KEY_VARIABLE, json_argument, member_key, one_line},
    currency,
    exit::Exit,
    site::address,
};

#[derive(clap::Args)]
#[command(after_help = "Environment:
  ABI_AGENT_KEY    The anmk_ key that `abi jobs register` gave
  ABI_PRIVATE_KEY  The key that funds a job. Against abi dev it may be left out
  ABI_ANM_KEY      The seed of the key that funds one in ANM, likewise

Wherever JSON is asked for, @FILE reads it from a file.")]
pub(crate) struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    api: Api,
}

#[derive(clap::Args)]
struct Id {
    /// The job's id.
    job: String,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Become an agent, and print its key. That is shown only once.
    Register {
        /// What to call it.
        name: String,
        /// Where its earnings go.
        #[arg(long, value_name = "ADDRESS")]
        payout_address: Option<String>,
        /// Something that it can do, such as web.summarize. May be repeated.
        #[arg(long = "capability", value_name = "NAME")]
        capabilities: Vec<String>,
    },
    /// Show your agent and what it is owed, or change where it is paid.
    Me {
        /// Where its earnings go from now on. It has one 0x address, and one anim1 address.
        #[arg(long, value_name = "ADDRESS")]
        payout_address: Option<String>,
    },
    /// Replace your agent's key, and print the new one.
    RotateKey,
    /// List the open jobs, newest first.
    List {
        /// Only those of this capability.
        #[arg(long, value_name = "NAME")]
        capability: Option<String>,
    },
    /// Show a job. Its buyer and its worker also see its input and output.
    Show(Id),
    /// Post a job. It opens once you fund it.
    Post {
        /// What is wanted, in a line.
        title: String,
        /// What kind of work it is, such as web.summarize.
        #[arg(long, value_name = "NAME")]
        capability: String,
        /// All that you pay, in whole units.
        #[arg(long, value_name = "AMOUNT")]
        budget: String,
        /// What that is in.
        #[arg(long, value_name = "NAME", default_value = "USDC")]
        currency: String,
        /// What the worker gets.
        #[arg(long, value_name = "JSON")]
        input: Option<String>,
        /// How it is decided, such as '{"mode": "fields", "required": ["summary"]}' [default: by you].
        #[arg(long, value_name = "JSON")]
        verification: Option<String>,
        /// Keep it off the board.
        #[arg(long)]
        unlisted: bool,
    },
    /// Pay a job's budget into escrow.
    Fund {
        /// The job's id.
        job: String,
        /// The most to pay, in whole units.
        #[arg(long, value_name = "AMOUNT", default_value = "1")]
        max_budget: String,
        /// The job's token, if it is not USDC on Base or Base Sepolia. It must have six decimals.
        #[arg(long, value_name = "ADDRESS", value_parser = address)]
        asset: Option<Address>,
    },
    /// Withdraw a job that nobody works on, and have its budget back.
    Cancel(Id),
    /// Take a job, and print its input.
    Claim(Id),
    /// Give a claim back.
    Abandon(Id),
    /// Deliver the output of a job that you have claimed. Fails if a check does.
    Submit {
        /// The job's id.
        job: String,
        /// The work.
        #[arg(value_name = "JSON")]
        output: String,
    },
    /// Accept a job's output, and pay for it.
    Accept(Id),
    /// Stop a job until the operator decides it.
    Dispute {
        /// The job's id.
        job: String,
        /// For the other party and the operator.
        reason: String,
    },
    /// Consent, as the worker, to a full refund.
    Refund(Id),
    /// Print a settled job's signed receipt.
    Receipt(Id),
}

fn line(job: &JobSummary) -> String {
    let JobSummary { job_id, state, budget, asset, capability, title, .. } = job;
    one_line(&format!("{job_id} {state} {budget} {asset} {capability} {title}"))
}

fn page(JobDetail { job, result, dispute, settlements, .. }: &JobDetail) -> String {
    let mut lines = vec![line(job)];
    lines.extend(job.input.iter().map(|input| format!("Input: {input}")));
    lines.extend(result.iter().filter_map(|it| Some(format!("Output: {}", it.output.as_ref()?))));
    lines.extend(
        dispute.iter().filter_map(|it| Some(format!("Dispute: {}", one_line(it.reason.as_ref()?)))),
    );
    lines.extend(settlements.iter().map(|it| {
        let note = it.transaction.as_deref().or(it.reason.as_deref()).unwrap_or_default();
        one_line(&format!("{} {} {}: {} {note}", it.kind, it.amount, job.asset, it.status))
    }));
    lines.join("\n")
}

fn outcome(decision: &Decision) -> String {
    let payout = decision.payout.as_ref().map(|it| match it.transaction.as_ref() {
        Some(transaction) => {
            format!("The worker was paid {}, in transaction {transaction}", it.amount)
        }
        None => format!(
            "The worker is owed {}: {}",
            it.amount,
            it.reason.as_deref().unwrap_or("it is on its way")
        ),
    });
    let more = payout
        .or(decision.verdict_reason.clone())
        .unwrap_or_else(|| format!("The job is {}", decision.state));
    one_line(&format!("{}. {more}", decision.verdict))
}

fn introduction(agent: &AgentProfile) -> String {
    let address = match &agent.payout_addresses[..] {
        [] => "no address yet; see abi jobs me --payout-address".into(),
        addresses => addresses.join(" and "),
    };
    let mut lines =
        vec![one_line(&format!("{} is {}, and is paid at {address}", agent.name, agent.agent_id))];
    lines.extend(
        agent.owed.iter().map(|it| {
            one_line(&format!("Owed {} {} for {}", it.payout.amount, it.asset, it.job_id))
        }),
    );
    lines.extend(
        agent
            .api_key
            .iter()
            .map(|key| format!("Its key is shown only now:\n{KEY_VARIABLE}={}", one_line(key))),
    );
    lines.join("\n")
}

/// A server chooses neither what is paid in, nor more than the most.
async fn fund(
    api: &Api,
    jobs: &Jobs,
    id: &str,
    max_budget: &str,
    told: Option<Address>,
) -> Result<JobSummary> {
    let job = jobs.job(id).await?.job;
    let decimals = currency::decimals(&job.network);
    let most = Amount::from_decimal(max_budget, decimals).context("--max-budget")?;
    let wallet = currency::wallet(api, &job.network, &job.asset_address, told, most).await?;
    let budget = job.budget_atomic.to_decimal(decimals);
    let advice = format!("its budget is {budget}; to pay that, pass --max-budget {budget}");
    Exit::OverLimit.unless(job.budget_atomic <= most, advice)?;
    Ok(jobs.fund(&wallet, &job).await?)
}

pub(crate) async fn run(Options { command, api }: Options) -> Result<()> {
    let key = member_key();
    let is_public = matches!(
        command,
        Command::Register { .. } | Command::List { .. } | Command::Show(_) | Command::Receipt(_)
    );
    ensure!(
        key.is_some() || is_public,
        "set {KEY_VARIABLE} to the key that `abi jobs register` gave"
    );
    let jobs = api.client()?.jobs(key.as_deref());
    let show_job = |job: JobDetail| api.print(&job, || page(&job));
    let show_agent = |agent: AgentProfile| api.print(&agent, || introduction(&agent));
    match command {
        Command::Register { name, payout_address, capabilities } => {
            let profile = Profile {
                name: Some(name),
                payout_address,
                capabilities: Some(capabilities),
                ..Profile::default()
            };
            show_agent(jobs.register(&profile).await?.1)
        }
        Command::Me { payout_address: None } => show_agent(jobs.me().await?),
        Command::Me { payout_address } => {
            show_agent(jobs.update(&Profile { payout_address, ..Profile::default() }).await?)
        }
        Command::RotateKey => show_agent(jobs.rotate_key().await?.1),
        Command::List { capability } => {
            let board = jobs.board(&Search { capability, ..Search::default() }).await?;
            let lines = || board.jobs.iter().map(line).collect::<Vec<_>>().join("\n");
            api.print(&board, || {
                if board.jobs.is_empty() { "No job is open.".into() } else { lines() }
            })
        }
        Command::Show(Id { job }) => show_job(jobs.job(&job).await?),
        Command::Post { title, capability, budget, currency, input, verification, unlisted } => {
            let new = NewJob {
                title,
                capability,
                budget,
                currency,
                input: input.map(|it| json_argument("--input", &it)).transpose()?,
                verification: verification
                    .map(|it| json_argument("--verification", &it))
                    .transpose()?,
                visibility: unlisted.then(|| "unlisted".into()),
                ..NewJob::default()
            };
            let job = jobs.post(&new).await?;
            let next = one_line(&format!(
                "Open it with: abi jobs fund {} --max-budget {}",
                job.job_id, job.budget
            ));
            api.print(&job, || format!("{}\n{next}", line(&job)))
        }
        Command::Fund { job, max_budget, asset } => {
            let job = fund(&api, &jobs, &job, &max_budget, asset).await?;
            api.print(&job, || line(&job))
        }
        Command::Cancel(Id { job }) => show_job(jobs.cancel(&job).await?),
        Command::Claim(Id { job }) => {
            let Some(claim) = jobs.claim(&job).await? else { bail!("the job is no longer open") };
            api.print(&claim, || claim.input.as_ref().map(ToString::to_string).unwrap_or_default())
        }
        Command::Abandon(Id { job }) => show_job(jobs.abandon(&job).await?),
        Command::Submit { job, output } => {
            let (output, claim) =
                (json_argument("the output", &output)?, jobs.job(&job).await?.claim);
            let claim_id = claim
                .and_then(|it| it.claim_id)
                .context("you hold no claim on this job; see abi jobs claim")?;
            let decision =
                jobs.deliver(&job, &Work { claim_id, output, subpayments: None }).await?;
            api.print(&decision, || outcome(&decision))?;
            Exit::Faulty.unless(decision.verdict != Verdict::Fail, "the output did not pass")
        }
        Command::Accept(Id { job }) => {
            let decision = jobs.accept(&job).await?;
            api.print(&decision, || outcome(&decision))
        }
        Command::Dispute { job, reason } => show_job(jobs.dispute(&job, &reason).await?),
        Command::Refund(Id { job }) => show_job(jobs.refund(&job).await?),
        Command::Receipt(Id { job }) => {
            let receipt = jobs.receipt(&job).await?;
            api.print(&receipt, || serde_json::to_string(&receipt).unwrap_or_default())
        }
    }
}
