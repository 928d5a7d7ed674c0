//! Settings that no message may repeat.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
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
