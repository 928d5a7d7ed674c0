mod files;
mod plans;
mod writes;

use std::path::PathBuf;

use abi_x402::{paywall, settlement};
use tempfile::TempDir;

use crate::{open, temporary};

/// A path in a directory that lasts as long as the first value.
fn scratch() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("abi.db");
    (directory, path)
}

async fn conform(
    store: &(
         impl settlement::Store
         + paywall::Store
         + abi_agents::Store
         + abi_escrow::Store
         + abi_catalog::Store
     ),
) {
    abi_escrow::conformance::run(store).await;
    abi_catalog::conformance::run(store).await;
    abi_agents::conformance::run(store).await;
    settlement::conformance::run(store).await;
    paywall::conformance::run(store).await;
}

#[tokio::test]
async fn a_file_conforms() {
    let (_directory, path) = scratch();
    conform(&open(path).await.unwrap()).await;
}

#[tokio::test]
async fn a_temporary_store_conforms() {
    conform(&temporary().await.unwrap()).await;
}
