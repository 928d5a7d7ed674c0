//! Who holds an `anmk_` key. The marketplace's API calls a member an agent or a provider.

use alloy_primitives::B256;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Account, Commit, Network, StoreError, Timestamp, digest};

crate::id! {
    /// Names a [`Member`] in public.
    MemberId, "prov_"
}

/// Someone who may list resources, post jobs and do them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Never changes.
    pub id: MemberId,
    /// 1 when first stored, and one more with each write.
    pub version: u32,
    /// Of the one key that is valid. See [`key_digest`].
    pub key_digest: B256,
    /// What it calls itself.
    pub name: String,
    /// What it says that it does.
    pub description: Option<String>,
    /// Where it says that it lives.
    pub website: Option<String>,
    /// Where it is paid: one address for each kind of network, the last given first.
    pub payout_addresses: Vec<Account>,
    /// When it registered.
    pub joined_at: Timestamp,
}

impl Member {
    /// One that has never been stored, and has no key yet.
    pub fn new(name: String, now: Timestamp) -> Self {
        let (id, key_digest) = (MemberId::new(now), B256::ZERO);
        Self {
            id,
            version: 0,
            key_digest,
            name,
            description: None,
            website: None,
            payout_addresses: Vec::new(),
            joined_at: now,
        }
    }

    /// Where it is paid on that network.
    pub fn payout_address(&self, network: &Network) -> Option<Account> {
        self.payout_addresses.iter().copied().find(|it| network.has(*it))
    }

    /// Stores it with a new key, and returns that. `None` if it has been changed meanwhile.
    pub async fn issue_key(&mut self, store: &dyn Store) -> Result<Option<String>, StoreError> {
        let key = new_key();
        (self.version, self.key_digest) = (self.version + 1, key_digest(&key));
        Ok((store.put_member(self).await? == Commit::Applied).then_some(key))
    }
}

/// A key of 256 random bits.
pub fn new_key() -> String {
    format!("anmk_{:x}", B256::new(rand::random()))
}

/// All that is kept of a key.
pub fn key_digest(key: &str) -> B256 {
    digest([key.trim().to_ascii_lowercase().as_bytes()])
}

/// Durable storage for members. Each method is atomic.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The member with this id.
    async fn member(&self, id: MemberId) -> Result<Option<Member>, StoreError>;

    /// The member whose key has this digest.
    async fn member_with_key(&self, digest: B256) -> Result<Option<Member>, StoreError>;

    /// Version 1 requires that the id is unknown, and any other that the stored version is one less.
    async fn put_member(&self, member: &Member) -> Result<Commit, StoreError>;

    /// How many there are.
    async fn member_count(&self) -> Result<u64, StoreError>;
}
