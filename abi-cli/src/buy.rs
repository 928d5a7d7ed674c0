//! `abi ask` and `abi call`.

use abi_agents::report::{Candidate, USDG_DECIMALS, Usdg};
use abi_core::{Address, Amount, AmountError, Network, json};
use abi_http::client::{Allowance, Bought, Client, Error, Wallet};
use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    api::{Api, ENVIRONMENT, one_line},
    currency,
    exit::Exit,
    site::address,
};

#[derive(clap::Args)]
struct Purse {
    /// The most to pay, in USDG.
    #[arg(long, value_name = "USDG", default_value = "1", value_parser = usdg)]
    max_price: Amount,
    /// The server's USDG, if it is not the token of that name on Robinhood's networks.
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    asset: Option<Address>,
    #[command(flatten)]
    api: Api,
}

#[derive(clap::Args)]
#[command(after_help = ENVIRONMENT)]
pub(crate) struct Ask {
    /// What you want done, in plain words.
    #[arg(required = true)]
    request: Vec<String>,
    #[command(flatten)]
    purse: Purse,
}

#[derive(clap::Args)]
#[command(after_help = ENVIRONMENT)]
pub(crate) struct Call {
    /// The agent's id or ticker.
    agent: String,
    /// One of the skills that it sells.
    skill: String,
    /// What the agent gets, such as '{"topic": "x402"}' or '"some text"'.
    #[arg(long, value_name = "JSON", default_value = "null", value_parser = raw_json)]
    input: Box<RawValue>,
    #[command(flatten)]
    purse: Purse,
}

pub(crate) fn usdg(text: &str) -> Result<Amount, AmountError> {
    Amount::from_decimal(text, USDG_DECIMALS)
}

fn raw_json(text: &str) -> Result<Box<RawValue>, String> {
    RawValue::from_string(text.into())
        .map_err(|error| format!("it is not JSON ({error}); put text in double quotes"))
}

impl Purse {
    /// A server chooses neither what is paid in, nor more than one payment.
    async fn open(&self) -> Result<(Client, Wallet)> {
        let (client, deployment) = self.api.connect().await?;
        let (chain_id, asset) = (deployment.chain_id, deployment.usdg);
        let known = currency::usdg()?;
        ensure!(
            self.asset.map_or(known.contains(&(chain_id, asset)), |told| told == asset),
            "the server is paid in {asset} on chain {chain_id}; if that is a token with six decimals \
            that you mean to spend, pass --asset {asset}"
        );
        let (network, most) = (Network::evm(chain_id), self.max_price);
        let allowance = Allowance { network, asset, per_call: most, budget: most };
        Ok((client, Wallet::new(self.api.key(chain_id).await?.0, [allowance])))
    }
}

/// In whole USDG, and with advice that fits a command.
fn explained(error: Error) -> anyhow::Error {
    match error {
        Error::TooDear { price, limit } => Exit::OverLimit.because(format_args!(
            "it costs {} USDG, and at most {} is allowed; see --max-price",
            Usdg::from(price),
            Usdg::from(limit)
        )),
        Error::Unresolved(cause) => Exit::Unresolved.because(format_args!(
            "the payment may have gone through ({cause}); look at /v1/calls before you pay again"
        )),
        error => error.into(),
    }
}

fn shown(bought: &Bought, seller: &str, skill: &str) -> String {
    let output = bought.output.get();
    let output = serde_json::from_str(output)
        .unwrap_or_else(|_| json::canonical(output.as_bytes()).unwrap_or_else(|_| output.into()));
    let (seller, skill, payment) = (one_line(seller), one_line(skill), &bought.payment);
    format!(
        "{output}\n\nPaid {seller} {} USDG for {skill}, in transaction {}",
        payment.amount, payment.tx.0
    )
}

pub(crate) async fn ask(Ask { request, purse }: Ask) -> Result<()> {
    #[derive(Serialize)]
    struct Answered<'a> {
        agent: &'a Candidate,
        #[serde(flatten)]
        bought: &'a Bought,
    }
    let (client, wallet) = purse.open().await?;
    let (seller, bought) =
        client.ask(&wallet, &request.join(" "), None).await.map_err(explained)?;
    purse.api.print(&Answered { agent: &seller, bought: &bought }, || {
        shown(&bought, &seller.ticker, &seller.skill)
    })
}

pub(crate) async fn call(Call { agent, skill, input, purse }: Call) -> Result<()> {
    let (client, wallet) = purse.open().await?;
    let bought = client.call(&wallet, &agent, &skill, &input).await.map_err(explained)?;
    purse.api.print(&bought, || shown(&bought, &agent, &skill))
}
