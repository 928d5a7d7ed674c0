//! A payment that is taken is what the seller asked for, and stays the same when it is passed on.

#![no_main]

use abi_core::Account;
use abi_x402::wire::{
    ExactPayload, FacilitatorRequest, PaymentPayload, decode_header, encode_header,
};
use base64::prelude::*;
use http::HeaderValue;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(header) = HeaderValue::from_bytes(input) {
        drop(decode_header::<PaymentPayload>(&header));
    }
    let header = BASE64_STANDARD.encode(input).try_into().expect("base64 is a header value");
    let Ok(request) = decode_header::<FacilitatorRequest>(&header) else { return };
    let passed_on: FacilitatorRequest =
        decode_header(&encode_header(&request)).expect("what is written can be read");
    assert_eq!(passed_on.transfer(), request.transfer());

    let Ok(transfer) = request.transfer() else { return };
    let asked = &request.payment_requirements;
    assert_eq!(asked.amount(), Ok(transfer.amount));
    assert_eq!(asked.pay_to.parse::<Account>(), Ok(transfer.to));
    assert_eq!(request.payer(), Some(transfer.from));
    if transfer.network.chain_id().is_some() {
        let again =
            ExactPayload::from(&transfer).transfer(transfer.network.clone(), transfer.asset);
        assert_eq!(again, Ok(transfer));
    }
});
