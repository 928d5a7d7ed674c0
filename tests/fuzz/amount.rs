//! An amount or an account that is read is written back as the same one.

#![no_main]

use abi_core::{Account, Amount};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&decimals, Ok(text))) = input.split_first().map(|(a, b)| (a, str::from_utf8(b)))
    else {
        return;
    };
    if let Ok(amount) = Amount::from_decimal(text, decimals) {
        for written in [amount.to_decimal(decimals), amount.to_fixed(decimals)] {
            assert_eq!(Amount::from_decimal(&written, decimals), Ok(amount));
            assert_eq!(significant(&written), significant(text.trim()));
        }
        assert!(amount.basis_points(u16::from(decimals) * 39) <= amount);
    }
    if let Ok(amount) = text.parse::<Amount>() {
        assert_eq!(significant(&amount.to_string()), significant(text));
    }
    if let Ok(account) = Account::recipient(text) {
        assert_eq!(Account::recipient(&account.to_string()), Ok(account));
        assert_eq!(Account::try_from(account.as_bytes()), Ok(account));
    }
});

fn significant(decimal: &str) -> (&str, &str) {
    let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
    (whole.trim_start_matches('0'), fraction.trim_end_matches('0'))
}
