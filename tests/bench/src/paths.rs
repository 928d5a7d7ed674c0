//! Where the programs are, and where the benchmark may write.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

pub(crate) struct Paths {
    pub(crate) abi: PathBuf,
    pub(crate) anvil: PathBuf,
    pub(crate) official: PathBuf,
    pub(crate) x402_rs: PathBuf,
    pub(crate) ponder: PathBuf,
    /// The URL of the server that `tests/with-postgres` has started.
    pub(crate) postgres: String,
    /// Logs and databases. It is under `target`, since the temporary directory may be in memory,
    /// where durability is free.
    pub(crate) scratch: PathBuf,
}

impl Paths {
    pub(crate) fn find() -> Result<Self> {
        let harness = env::current_exe()?;
        let target = harness.ancestors().nth(2).context("the harness is not under `target`")?;
        let outside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../outside");
        let scratch = target.join("bench");
        fs::create_dir_all(&scratch)?;
        Ok(Self {
            abi: target.join("release/abi"),
            anvil: anvil(&outside).context("no anvil; run `npm ci` in tests/outside")?,
            official: outside.join("official-facilitator.mjs"),
            x402_rs: target.join("peers/release/x402-rs-peer"),
            ponder: outside.join("../peers/ponder/start"),
            postgres: env::var("ABI_TEST_POSTGRES").context("start this with tests/bench/run")?,
            scratch,
        })
    }
}

/// The binary in whichever platform package npm chose. Killing npm's wrapper script instead would
/// leave anvil running.
fn anvil(outside: &Path) -> Option<PathBuf> {
    let packages = fs::read_dir(outside.join("node_modules/@foundry-rs")).ok()?;
    packages.flatten().map(|package| package.path().join("bin/anvil")).find(|path| path.is_file())
}
