//! Settings that no message may repeat.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use abi_chain::evm::LocalKey;
use abi_core::B256;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;

/// One or more keys or URLs, or where to find them.
#[derive(PartialEq, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"expected a string, a list of strings, { env = "NAME" } or { file = "PATH" }"#
)]
pub(crate) enum Secrets {
    One(String),
    Many(Vec<String>),
    Env { env: String },
    File { file: PathBuf },
}

impl Secrets {
    pub(crate) fn env(name: &str) -> Self {
        Self::Env { env: name.to_owned() }
    }

    /// What the file gives, or else that variable if it is set.
    pub(crate) fn given_or_set(given: Option<Self>, variable: &str) -> Option<Self> {
        given.or_else(|| env::var_os(variable).map(|_| Self::env(variable)))
    }

    /// At least one. In a variable or a file, commas and whitespace separate them.
    pub(crate) fn read(&self, directory: &Path) -> Result<Vec<String>> {
        let split = |text: String| {
            let parts = text.split(|c: char| c == ',' || c == '\u{feff}' || c.is_whitespace());
            parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
        };
        let (secrets, source): (Vec<_>, _) = match self {
            Self::One(secret) => (vec![secret.clone()], "the value".to_owned()),
            Self::Many(secrets) => (secrets.clone(), "the list".to_owned()),
            Self::Env { env: name } => {
                let source = format!("the environment variable {}", shown(name));
                (split(env::var(name).map_err(|_| anyhow!("set {source}"))?), source)
            }
            Self::File { file } => {
                let source = format!("the file {}", shown(&file.to_string_lossy()));
                let text = fs::read_to_string(directory.join(file));
                (split(text.with_context(|| format!("could not read {source}"))?), source)
            }
        };
        let is_blank = secrets.is_empty() || secrets.iter().any(|secret| secret.trim().is_empty());
        ensure!(!is_blank, "{source} is empty");
        Ok(secrets)
    }
}

/// People put the secret itself where its name belongs.
fn shown(name: &str) -> &str {
    let has_key = name.split(|c: char| !c.is_ascii_hexdigit()).any(|run| run.len() >= 32);
    if has_key || name.contains("://") {
        "that is named here (give its name, not its value)"
    } else {
        name
    }
}

pub(crate) const PRIVATE_KEY_VARIABLE: &str = "ABI_PRIVATE_KEY";

impl Secrets {
    /// Exactly one private key, and its bytes.
    pub(crate) fn key(&self, directory: &Path) -> Result<(LocalKey, B256)> {
        let [key] = &self.read(directory)?[..] else { bail!("give one key") };
        Ok((key.parse()?, key.trim().to_ascii_lowercase().parse()?))
    }

    /// Exactly one seed of an ML-DSA key.
    pub(crate) fn seed(&self, directory: &Path) -> Result<B256> {
        const SEED: &str = "give one seed of 64 random hex digits, as from `abi keygen`";
        let [seed] = &self.read(directory)?[..] else { bail!(SEED) };
        seed.trim().to_ascii_lowercase().parse().ok().context(SEED)
    }
}

/// The user's own key.
pub(crate) fn private_key() -> Result<(LocalKey, B256)> {
    Secrets::env(PRIVATE_KEY_VARIABLE).key(Path::new("")).context("the key that pays")
}
