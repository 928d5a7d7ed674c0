//! `abi keygen`.

use std::{fs::OpenOptions, io::Write, path::PathBuf};

use abi_chain::{
    animica::{AnmKey, AnmSigner},
    evm::LocalKey,
};
use abi_core::{B256, Key};
use anyhow::{Context, Result};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// What to make keys for.
    #[arg(value_name = "FOR", ignore_case = true, default_values = ["facilitator", "gateway", "catalog", "jobs"])]
    uses: Vec<Use>,
    /// The file to write. It must not exist, and only you may read it.
    #[arg(long, value_name = "FILE", default_value = "abi.env")]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Use {
    /// The relayer, which pays for gas.
    Facilitator,
    /// A Bearer token for verify and settle.
    Api,
    /// Signs the calls that agents get.
    Gateway,
    /// Gets the router's fees.
    Catalog,
    /// The escrow, and the key of its receipts.
    Jobs,
    /// The last two, in ANM.
    Anm,
    /// A buyer's own keys.
    Payer,
}

enum Kind {
    Evm,
    Animica,
    Secret,
}

/// Who needs each, its variable, its kind, and what to do with it.
const KEYS: [(&[Use], &str, Kind, &str); 10] = [
    (&[Use::Facilitator], "ABI_RELAYER_KEY", Kind::Evm, "fund it with gas"),
    (&[Use::Api], "ABI_API_KEY", Kind::Secret, "give it to your sellers"),
    (&[Use::Gateway], "ABI_GATEWAY_KEY", Kind::Evm, "it needs no funds"),
    (&[Use::Catalog], "ABI_FEE_KEY", Kind::Evm, "it gets the router's fees"),
    (&[Use::Jobs], "ABI_ESCROW_KEY", Kind::Evm, "it holds the buyers' money"),
    (&[Use::Jobs, Use::Anm], "ABI_RECEIPT_KEY", Kind::Secret, "it signs receipts"),
    (&[Use::Anm], "ABI_ANM_FEE_KEY", Kind::Animica, "it gets the router's fees"),
    (&[Use::Anm], "ABI_ANM_ESCROW_KEY", Kind::Animica, "send it 0.01 ANM for chain fees"),
    (&[Use::Payer], "ABI_PRIVATE_KEY", Kind::Evm, "fund it with what you will spend"),
    (&[Use::Payer], "ABI_ANM_KEY", Kind::Animica, "likewise, in ANM"),
];

pub(crate) fn run(Options { uses, out }: Options) -> Result<()> {
    let (mut secrets, mut shown) = (String::new(), Vec::new());
    for (_, variable, kind, advice) in
        KEYS.iter().filter(|key| key.0.iter().any(|it| uses.contains(it)))
    {
        let secret = B256::new(rand::random());
        let address = match kind {
            Kind::Evm => format!("{}: ", LocalKey::from_bytes(secret)?.address()),
            Kind::Animica => format!("{}: ", AnmKey::from_seed(secret).account()),
            Kind::Secret => String::new(),
        };
        secrets += &format!("# {address}{advice}\n{variable}={secret}\n");
        shown.push(format!("{variable:19} {address}{advice}"));
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let path = out.display();
    let file = options.write(true).create_new(true).open(&out);
    // On disk before anyone is told where to send money.
    file.and_then(|mut file| file.write_all(secrets.as_bytes()).and_then(|()| file.sync_all()))
        .with_context(|| {
            format!(
                "could not write a new {path}; keys are never replaced, so choose another --out"
            )
        })?;
    println!(
        "{}\n\nThe keys are in {path}. Back it up, load it with `set -a; . {}`, and run abi doctor.",
        shown.join("\n"),
        std::path::absolute(&out)?.display()
    );
    Ok(())
}
