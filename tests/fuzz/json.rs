//! Canonical JSON is a fixed point, and means what its source meant.

#![no_main]

use abi_core::json::{canonical, parse};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(once) = canonical(json) else { return };
    assert_eq!(canonical(once.as_bytes()).as_ref(), Ok(&once));
    if let Ok(before) = parse(json) {
        assert!(is_same(&before, &parse(once.as_bytes()).expect("its source was read")));
    }
});

fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => {
            // `serde_json` may read a float wrong in its last places.
            a.as_f64()
                .zip(b.as_f64())
                .is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-14 + 1e-320)
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}
