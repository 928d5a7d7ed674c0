//! A fresh anvil, the proxy and one server; and one measured run on them.

use std::{process, rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::{
    chain::Chain,
    client::{Client, Operation, Route},
    load::{self, PATIENCE, Supply, Tally},
    options::Conditions,
    paths::Paths,
    process::{Process, cpu_time},
    proxy::{Calls, Proxy},
    server::Server,
};

/// What every rig shares. Each has a chain of its own, so all can spend the same payments.
pub(crate) struct Fixture {
    pub(crate) paths: Paths,
    pub(crate) payments: Rc<[String]>,
    pub(crate) conditions: Conditions,
}

/// One run at one client count.
pub(crate) struct Trial {
    pub(crate) clients: u16,
    pub(crate) tally: Tally,
    pub(crate) calls: Calls,
    /// Of the server, anvil and the harness.
    pub(crate) cpu: [Duration; 3],
    pub(crate) gas_per_payment: f64,
    /// Payments that moved money with no success reported, in the server's life so far.
    pub(crate) paid_but_failed: u64,
    /// In MB, in the server's life so far.
    pub(crate) peak_memory: f64,
}

impl Trial {
    pub(crate) fn per_success(&self, total: f64) -> f64 {
        total / self.tally.successes as f64
    }

    pub(crate) fn calls_per_success(&self) -> f64 {
        self.per_success(self.calls.values().sum::<u64>() as f64)
    }
}

pub(crate) struct Rig {
    pub(crate) server: Process,
    prefix: &'static str,
    pub(crate) proxy: Proxy,
    chain: Chain,
    block_time: Duration,
    pub(crate) supply: Rc<Supply>,
    settles_succeeded: u64,
    settles_failed: u64,
    pub(crate) database: TempDir,
}

impl Rig {
    pub(crate) async fn start(fixture: &Fixture, server: Server) -> Result<Self> {
        let Fixture { paths, payments, conditions } = fixture;
        let chain = Chain::start_under(paths, *conditions).await?;
        let proxy = Proxy::start(chain.anvil.address, Duration::from_millis(conditions.rpc_ms))?;
        let database = TempDir::new_in(&paths.scratch)?;
        let log = paths.scratch.join(format!("{server}.log"));
        let process = Process::start(&log, |listen| {
            server.command(paths, listen, proxy.address, database.path())
        });
        Ok(Self {
            server: process.await?,
            prefix: server.prefix(),
            proxy,
            chain,
            block_time: conditions.block_time(),
            supply: Rc::new(Supply::new(Rc::clone(payments))),
            settles_succeeded: 0,
            settles_failed: 0,
            database,
        })
    }

    pub(crate) async fn connect(&self, operation: Operation) -> Result<Client> {
        let route = Route { address: self.server.address, prefix: self.prefix, operation };
        timeout(PATIENCE, Client::connect(route)).await?.context("asking for /supported")
    }

    pub(crate) async fn run(
        &mut self,
        operation: Operation,
        clients: u16,
        duration: Duration,
    ) -> Result<Trial> {
        let mut connections = Vec::new();
        for _ in 0..clients {
            connections.push(self.connect(operation).await?);
        }
        let (first_block, paid_before) = (self.chain.height().await? + 1, self.chain.paid().await?);
        self.proxy.take_calls();
        let cpu_before = self.cpu()?;

        let tally = load::run(connections, &self.supply, duration).await;

        self.server.ensure_running()?;
        let cpu_after = self.cpu()?;
        let calls = self.proxy.take_calls();
        if operation == Operation::Settle {
            self.settles_succeeded += tally.successes;
            self.settles_failed += tally.errors();
        }
        let paid = self.audit().await?;
        let gas = self.chain.gas_used_from(first_block).await?;
        Ok(Trial {
            clients,
            tally,
            calls,
            cpu: std::array::from_fn(|index| cpu_after[index] - cpu_before[index]),
            gas_per_payment: gas as f64 / (paid - paid_before) as f64,
            paid_but_failed: paid - self.settles_succeeded,
            peak_memory: self.server.peak_memory()?,
        })
    }

    /// Holds the server's replies against the chain, and returns how many payments arrived.
    async fn audit(&self) -> Result<u64> {
        let (succeeded, failed) = (self.settles_succeeded, self.settles_failed);
        if failed > 0 {
            // One that was reported as failed may still be on its way into a block.
            sleep(2 * self.block_time).await;
        }
        let paid = self.chain.paid().await?;
        ensure!(
            (succeeded..=succeeded + failed).contains(&paid),
            "{paid} payments reached the recipient, but the server reported {succeeded} successes \
             and {failed} failures"
        );
        Ok(paid)
    }

    fn cpu(&self) -> Result<[Duration; 3]> {
        Ok([self.server.cpu_time()?, self.chain.anvil.cpu_time()?, cpu_time(process::id())?])
    }
}
