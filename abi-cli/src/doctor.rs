//! `abi doctor`: starts as `abi serve` would, but on books of its own, and sends nothing.

use std::{fmt::Display, sync::Arc, time::Duration};

use abi_chain::evm::EvmChain;
use abi_core::{Chain, Clock};
use abi_escrow::{job::Currency, report::Holdings};
use abi_http::{App, SystemClock};
use abi_x402::settlement::Health;
use anyhow::Result;

use crate::{
    api::{one_line, print_text},
    database::Stores,
    exit::Exit,
    serve::Options,
};

/// The settler allows this much between a block's time and its own clock.
const MAX_SKEW: Duration = Duration::from_secs(15);
const OLD_HEAD: Duration = Duration::from_secs(60);
const ETHER_DECIMALS: u8 = 18;

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Ok,
    Warn,
    Fail,
}

#[derive(Default)]
struct Report {
    failures: usize,
}

pub(crate) async fn run(options: Options) -> Result<()> {
    let mut report = Report::default();
    if let Err(error) = report.examine(options).await {
        report.say(Mark::Fail, "start-up", format_args!("{error:#}"));
    }
    let why = format!("{} of the checks failed; mend that before it takes money", report.failures);
    Exit::Faulty.unless(report.failures == 0, why)
}

impl Report {
    fn say(&mut self, mark: Mark, subject: impl Display, finding: impl Display) {
        self.failures += usize::from(mark == Mark::Fail);
        let mark = ["ok  ", "warn", "FAIL"][mark as usize];
        // The exit code tells even if nothing can be printed.
        let _ = print_text(&format!("{mark} {}", one_line(&format!("{subject}: {finding}"))));
    }

    async fn examine(&mut self, options: Options) -> Result<()> {
        let (plan, database) = options.plan()?;
        self.say(Mark::Ok, "settings", format_args!("it would listen on {}", plan.listen));
        let books = match database.open_if_made().await {
            Ok(None) => {
                self.say(Mark::Ok, "database", "a server will create or migrate its tables");
                None
            }
            Ok(books) => books,
            Err(error) => {
                self.say(Mark::Fail, "database", format_args!("{error:#}"));
                None
            }
        };
        let connected = plan.connect().await?;
        for chain in &connected.chains {
            self.chain(chain).await?;
        }
        let app = connected.build(Arc::new(abi_store_sqlite::temporary().await?)).await?;
        let networks = app.facilitator.settler().health();
        if networks.is_empty() {
            self.say(Mark::Warn, "payments", "no network takes any; see --rpc-url and --asset");
        }
        networks.iter().for_each(|health| self.gas(health));
        self.products(&app);
        match books {
            Some(books) => self.books(&*books, &app).await,
            None => Ok(()),
        }
    }

    async fn chain(&mut self, chain: &EvmChain) -> Result<()> {
        let network = chain.network();
        for asset in chain.assets() {
            let (name, version, decimals) = (&asset.name, &asset.version, asset.decimals);
            let domain = format!(
                "{} signs as {name:?}, version {version:?}, with {decimals} decimals",
                asset.address
            );
            self.say(Mark::Ok, network, domain);
        }
        match chain.has_multicall() {
            true => self.say(Mark::Ok, network, "Multicall3 is there"),
            false => self.say(
                Mark::Warn,
                network,
                "it has no Multicall3, so each payment takes a transaction",
            ),
        }
        let (head, now) = (chain.head_time().await?, SystemClock.now());
        let (ahead, age) = (head.since(now), now.since(head));
        let (mark, finding) = if ahead > MAX_SKEW {
            (
                Mark::Fail,
                format!("this clock is {} s behind the chain's; set it by NTP", ahead.as_secs()),
            )
        } else if age > OLD_HEAD {
            let age = age.as_secs();
            (
                Mark::Warn,
                format!(
                    "its head is {age} s old: the chain is idle, the node lags, or this clock is ahead"
                ),
            )
        } else {
            (
                Mark::Ok,
                format!("this clock is within {} s of its head", ahead.max(age).as_secs() + 1),
            )
        };
        self.say(mark, network, finding);
        Ok(())
    }

    fn gas(&mut self, Health { network, height, closed, senders, .. }: &Health) {
        match closed {
            Some(cause) => self.say(Mark::Fail, network, cause),
            None => {
                self.say(Mark::Ok, network, format_args!("it takes payments, at block {height}"))
            }
        }
        for (sender, is_low) in senders {
            let (mark, advice) = if *is_low { (Mark::Warn, "; fund it") } else { (Mark::Ok, "") };
            let balance = sender.balance.to_decimal(ETHER_DECIMALS);
            self.say(
                mark,
                network,
                format_args!("the relayer {} has {balance} for gas{advice}", sender.account),
            );
        }
    }

    fn products(&mut self, app: &App) {
        for (currency, account) in app.catalog.iter().flat_map(|it| it.currencies()) {
            if let Some(account) = account {
                self.say(
                    Mark::Ok,
                    "catalog",
                    format_args!("fees in {} go to {account}", currency.name),
                );
            }
        }
        if let Some(escrow) = &app.escrow {
            for Currency { name, escrow: account, .. } in escrow.currencies() {
                match escrow.gas_floor(name) {
                    Ok(_) => {
                        self.say(Mark::Ok, "jobs", format_args!("{name} is held at {account}"))
                    }
                    Err(_) => self.say(
                        Mark::Fail,
                        "jobs",
                        "the gas coin has no price; see --gas-coin-feed",
                    ),
                }
            }
        }
    }

    /// Money that the books hold needs the key that it is held by.
    async fn books(&mut self, books: &dyn Stores, app: &App) -> Result<()> {
        self.say(Mark::Ok, "database", "it answers, and has this release's schema");
        let served = Vec::from_iter(app.escrow.iter().flat_map(|it| it.currencies()));
        for old in books.currencies().await?.iter().filter(|it| !served.contains(it)) {
            let held = Holdings::read(books, old).await?.total();
            if held > Default::default() {
                let (held, Currency { name, escrow, .. }) = (old.decimal(held), old);
                self.say(
                    Mark::Fail,
                    "jobs",
                    format_args!("{escrow} holds {held} {name}; give this server its key"),
                );
            }
        }
        Ok(())
    }
}
