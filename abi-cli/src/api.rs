//! What the commands that call a server share: where it is, whose key pays, and how they print.

use std::{
    env, fs,
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use abi_agents::Deployment;
use abi_chain::{
    animica::{AnmKey, Identity},
    evm::LocalKey,
};
use abi_core::{B256, Network};
use abi_devnet::{Devnet, test_key};
use abi_http::{HttpTransport, client::Client};
use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

use crate::secrets::{PRIVATE_KEY_VARIABLE, Secrets, private_key};

pub(crate) const KEY_VARIABLE: &str = "ABI_AGENT_KEY";
pub(crate) const ENVIRONMENT: &str = "Environment:
  ABI_PRIVATE_KEY  The key that pays. Against abi dev it may be left out
  ABI_ANM_KEY      The seed of the key that pays in ANM, likewise";
const ANM_KEY_VARIABLE: &str = "ABI_ANM_KEY";
pub(crate) const DEV_CHAIN_ID: u64 = 84532;

#[derive(clap::Args)]
pub(crate) struct Api {
    /// The server.
    #[arg(
        long,
        value_name = "URL",
        env = "ABI_API_URL",
        hide_env_values = true,
        global = true,
        default_value = "http://127.0.0.1:8787"
    )]
    api_url: String,
    /// Print JSON.
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

impl Api {
    pub(crate) fn client(&self) -> Result<Client> {
        Client::new(&self.api_url).context("ABI_API_URL")
    }

    pub(crate) async fn connect(&self) -> Result<(Client, Deployment)> {
        let client = self.client()?;
        let deployment = client.deployment().await;
        Ok((client, deployment.context("could not ask the server")?))
    }

    /// The chain inside the server, if that is `abi dev`.
    pub(crate) async fn dev_chain(&self, chain_id: u64) -> Option<Devnet> {
        let url = format!("{}/dev/rpc/{chain_id}", self.api_url.trim().trim_end_matches('/'));
        Devnet::attach(Arc::new(HttpTransport::new()), &url).await.ok()
    }

    pub(crate) async fn key(&self, chain_id: u64) -> Result<(LocalKey, B256)> {
        if env::var_os(PRIVATE_KEY_VARIABLE).is_none() && self.dev_chain(chain_id).await.is_some() {
            return Ok((LocalKey::from_bytes(test_key(0))?, test_key(0)));
        }
        private_key()
    }

    pub(crate) async fn anm_key(&self, network: &Network) -> Result<AnmKey> {
        let is_unset =
            env::var_os(ANM_KEY_VARIABLE).is_none() && *network != Identity::MAINNET.network();
        if is_unset && self.dev_chain(DEV_CHAIN_ID).await.is_some() {
            return Ok(AnmKey::from_seed(test_key(0)));
        }
        let seed = Secrets::env(ANM_KEY_VARIABLE).seed(Path::new(""));
        seed.map(AnmKey::from_seed).context("the key that pays in ANM")
    }

    /// Prints `value` as JSON if that was asked for, and else what `text` gives.
    pub(crate) fn print(
        &self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        // In JSON these two can only be space between values.
        print_text(&if self.json {
            serde_json::to_string(value)?.replace(['\r', '\n'], " ")
        } else {
            text()
        })
    }
}

/// Strangers wrote some of it, so nothing in it reaches the terminal as a control code.
pub(crate) fn print_text(text: &str) -> Result<()> {
    let is_code = |c: char| {
        c.is_control() && !c.is_ascii_whitespace()
            || matches!(c, '\r' | '\x0c' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let shown = text
        .chars()
        .map(|c| if is_code(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() });
    match writeln!(io::stdout(), "{}", String::from_iter(shown)) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// A stranger's text, as one line of a table or a sentence.
pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The text itself, or that of the file named after an `@`.
pub(crate) fn argument(text: &str) -> Result<String> {
    let Some(path) = text.strip_prefix('@') else { return Ok(text.to_owned()) };
    let text = fs::read_to_string(path).with_context(|| format!("could not read {path}"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(crate) fn json_argument<T: DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    serde_json::from_str(&argument(text)?)
        .with_context(|| format!("{name} is not the JSON that is asked for"))
}

/// The user's `anmk_` key.
pub(crate) fn member_key() -> Option<String> {
    env::var(KEY_VARIABLE).ok().filter(|key| !key.trim().is_empty())
}
