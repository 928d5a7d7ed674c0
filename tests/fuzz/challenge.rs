//! What the catalog keeps of a seller's 402 offers the terms that it was read as.

#![no_main]

#[path = "../../abi-catalog/src/challenge.rs"]
mod challenge;

/// What that private module needs of its crate.
mod health {
    pub(crate) struct Live {
        pub(crate) amount: abi_core::Amount,
        pub(crate) pay_to: String,
    }
}

mod listing {
    pub(crate) struct Currency {
        pub(crate) name: String,
        pub(crate) network: abi_core::Network,
        pub(crate) asset: String,
        pub(crate) decimals: u8,
    }
}

use abi_core::{Amount, Network};
use abi_x402::wire::{PAYMENT_REQUIRED, PaymentRequirements};
use base64::prelude::*;
use bytes::Bytes;
use challenge::Challenge;
use http::Response;
use serde::Deserialize;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let asset = "0x036CbD53842c5426634e7929541eC2318f3dCF7e".into();
    let currency =
        listing::Currency { name: "USDC".into(), network: Network::evm(84532), asset, decimals: 6 };
    let header = Response::builder().header(PAYMENT_REQUIRED, BASE64_STANDARD.encode(input));
    let in_header = header.body(Bytes::new()).expect("base64 is a header value");
    for response in [in_header, Response::new(Bytes::copy_from_slice(input))] {
        let read = || Challenge::read(&response, &currency);
        let (Ok(challenge), Ok(copy), Ok(public)) = (read(), read(), read()) else { continue };
        let live = challenge.nearest(Amount::ZERO, None).expect("it has an offer");
        let narrowed = copy.narrowed(live.amount, &live.pay_to).expect("it has those terms");
        let [offer] = &narrowed["accepts"].as_array().expect("it has a list")[..] else {
            panic!("more than one offer is left");
        };
        let offer = PaymentRequirements::deserialize(offer).expect("it was read before");
        assert_eq!(offer.amount(), Ok(live.amount));
        assert_eq!(offer.pay_to.parse::<abi_core::Account>(), live.pay_to.parse());
        assert!(public.published()["accepts"][0].is_object());
    }
});
