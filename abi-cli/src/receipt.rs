//! `abi receipt verify`, which needs no network.

use std::{fs, path::PathBuf};

use abi_escrow::receipt::{PublicKey, SignedReceipt};
use anyhow::{Context, Result};

use crate::{
    api::{argument, print_text},
    exit::Exit,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Check a job's receipt against a key that you trust. The key in the receipt is ignored.
    Verify {
        /// The receipt, as from `abi jobs receipt`.
        file: PathBuf,
        /// A `public_key` from the marketplace's /.well-known/x402-marketplace, or @FILE that holds one.
        #[arg(long, value_name = "BASE64|@FILE")]
        key: String,
    },
}

pub(crate) fn run(Command::Verify { file, key }: Command) -> Result<()> {
    let key: PublicKey = argument(&key)?.parse().context("--key")?;
    let json = fs::read(&file).with_context(|| format!("could not read {}", file.display()))?;
    let receipt =
        SignedReceipt::from_json(&json)?.verify(&key).map_err(|it| Exit::Faulty.because(it))?;
    let (payout, paid) = (&receipt.payout, receipt.payout.amount_atomic.to_fixed(receipt.decimals));
    print_text(&format!(
        "Valid. {} paid {paid} {} to {} on {}, in transaction {}, for the output {}",
        receipt.job_id,
        receipt.asset,
        payout.to,
        receipt.network,
        payout.transaction,
        receipt.output_sha256.as_deref().unwrap_or("none"),
    ))
}
