//! `abi backup` and `abi audit`. Both may run beside a server.

use std::{path::PathBuf, sync::Arc};

use abi_chain::evm::LocalKey;
use abi_core::{B256, Chain};
use abi_http::HttpTransport;
use abi_x402::settlement::{self, Audit};
use anyhow::{Context, Result, bail, ensure};

use crate::{
    database::Database,
    exit::Exit,
    progress,
    site::{Books, Site},
};

#[derive(clap::Args)]
pub(crate) struct Backup {
    /// Where to put the copy. It must not exist.
    path: PathBuf,
    #[command(flatten)]
    books: Books,
}

pub(crate) fn backup(Backup { path, books }: Backup) -> Result<()> {
    let (_, Database::Sqlite(database)) = books.read()? else {
        bail!("back PostgreSQL up with its own tools, such as pg_dump");
    };
    Ok(abi_store_sqlite::backup(database, path)?)
}

pub(crate) async fn audit(site: Site) -> Result<()> {
    let (config, database, bare_urls) = site.read()?;
    ensure!(
        (!config.networks.is_empty() || config.animica.is_some()) && bare_urls.is_empty(),
        "name the chain with --rpc-url and --asset, --anm-rpc-url, or --config"
    );
    let store = database.open_to_read().await?;
    let mut chains = Vec::<Arc<dyn Chain>>::new();
    // An audit sends nothing, so it gets no key that matters.
    let key = Arc::new(LocalKey::from_bytes(B256::with_last_byte(1))?);
    for (network, position) in config.networks.into_iter().zip(1..) {
        let chain =
            network.connect(&config.directory, vec![key.clone()], Arc::new(HttpTransport::new()));
        chains.push(Arc::new(chain.await.with_context(|| format!("network {position}"))?));
    }
    if let Some(animica) = config.animica {
        let chain = animica.connect(&config.directory, Arc::new(HttpTransport::new()));
        chains.push(Arc::new(chain.await.context("animica")?));
    }

    let counter = progress::counter("payments checked");
    let checked = |count| counter.inc(count as u64);
    let audit = settlement::audit_with_progress(&*store, &chains, checked).await?;
    counter.finish_and_clear();
    let Audit { proven, in_flight, discrepancies, .. } = &audit;
    discrepancies.iter().for_each(|discrepancy| println!("{discrepancy}"));
    println!("{proven} proven, {in_flight} in flight, {} discrepancies", discrepancies.len());

    let jobs = abi_escrow::audit(&*store, &*store, &chains).await?;
    jobs.discrepancies.iter().for_each(|discrepancy| println!("{discrepancy}"));
    for (currency, books, balance) in &jobs.balances {
        let [balance, escrowed, owed, fees] =
            [*balance, books.escrowed, books.owed, books.fees].map(|it| currency.decimal(it));
        println!(
            "the escrow holds {balance} {}, for {escrowed} in jobs, {owed} owed and {fees} in fees",
            currency.name
        );
    }
    Exit::Faulty.unless(
        audit.is_covered() && jobs.discrepancies.is_empty(),
        "the books claim money that could not be shown",
    )
}
