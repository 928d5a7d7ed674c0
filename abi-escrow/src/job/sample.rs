//! Values for tests.

use std::time::Duration;

use abi_core::{Address, Asset, B256, Network, ProofId, Timestamp, members::MemberId};

use super::{Currency, Sighting, Standing, Terms};
use crate::{Fee, Verification};

pub(crate) const POSTED_AT: Timestamp = Timestamp(1_800_000_000_000);
const ESCROW: Address = Address::repeat_byte(0xe5);
const HOUR: Duration = Duration::from_secs(3600);

/// Member 0 is the buyer.
pub(crate) fn member(number: u8) -> MemberId {
    MemberId([number; 16].into())
}

pub(crate) fn terms() -> Terms {
    let (address, network) = (Address::repeat_byte(0xc0).into(), Network::evm(8453));
    let asset =
        Asset { network, address, name: "USD Coin".into(), version: "2".into(), decimals: 6 };
    Terms {
        buyer: member(0),
        title: "A job".into(),
        description: None,
        capability: "work".into(),
        currency: Currency {
            name: "USDC".into(),
            asset,
            escrow: ESCROW.into(),
            chain_fee: Default::default(),
        },
        budget: 1_000.into(),
        fee: Fee::of(1_000.into(), 0.into()),
        output_schema: None,
        verification: Verification::Buyer,
        claim_time: HOUR,
        review_window: 2 * HOUR,
        is_public: true,
        posted_at: POSTED_AT,
        deadline: POSTED_AT + 10 * HOUR,
    }
}

/// A look at the one payment that this payer makes.
pub(crate) fn deposit(payer: u8, version: u32, standing: Standing) -> Sighting {
    let (nonce, from) = (B256::repeat_byte(payer), Address::repeat_byte(payer).into());
    Sighting {
        proof: ProofId(nonce),
        version,
        from,
        to: ESCROW.into(),
        nonce,
        standing,
        is_reversed: false,
    }
}
