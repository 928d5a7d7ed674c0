//! Why money moves, and which other settlement that ties it to.

use std::sync::Arc;

use abi_core::ProofId;

const LEADS: &str = "leads ";
const RIDES: &str = "rides ";
const REISSUES: &str = "reissues ";

/// Why money moves. A proof never serves a second purpose.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Purpose {
    /// The product that took the payment, such as `facilitator`.
    pub kind: Arc<str>,
    /// What the payment is for. The settler may put `leads`, `rides` or `reissues` and another proof
    /// in front, so begin none with those words, and read it back with [`Purpose::subject`].
    pub reference: Arc<str>,
}

impl Purpose {
    /// A purpose of that kind and reference.
    pub fn new(kind: &str, reference: &str) -> Self {
        Self { kind: kind.into(), reference: reference.into() }
    }

    /// The reference that the product gave.
    pub fn subject(&self) -> &str {
        let tie = [LEADS, RIDES, REISSUES].into_iter().find_map(|role| self.tie(role));
        tie.map_or(&self.reference, |(_, subject)| subject)
    }

    /// That of one leg of a pair.
    pub(super) fn linked(&self, is_lead: bool, other: ProofId) -> Self {
        self.tied(if is_lead { LEADS } else { RIDES }, other)
    }

    /// Whether it is a lead's, and the other leg.
    pub(super) fn link(&self) -> Option<(bool, ProofId)> {
        let (other, _) = self.tie(LEADS).or_else(|| self.tie(RIDES))?;
        Some((self.reference.starts_with(LEADS), other))
    }

    /// That of a later issue of a payout.
    pub(super) fn reissuing(&self, first: ProofId) -> Self {
        self.tied(REISSUES, first)
    }

    /// The first issue, if this is a later one's.
    pub(super) fn first_issue(&self) -> Option<ProofId> {
        Some(self.tie(REISSUES)?.0)
    }

    /// The tie is a part of the purpose, so it is stored with it and can never change.
    fn tied(&self, role: &str, other: ProofId) -> Self {
        let reference = format!("{role}{} {}", other.0, self.reference).into();
        Self { kind: self.kind.clone(), reference }
    }

    fn tie(&self, role: &str) -> Option<(ProofId, &str)> {
        let (other, subject) = self.reference.strip_prefix(role)?.split_once(' ')?;
        Some((ProofId(other.parse().ok()?), subject))
    }
}
