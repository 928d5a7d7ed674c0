//! No buyer's schema and worker's output, one on each line, make the check panic or take long.

#![no_main]

#[path = "../../abi-escrow/src/schema.rs"]
mod schema;

use abi_core::json::parse;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.split(|byte| *byte == b'\n').filter_map(|line| parse(line).ok());
    let Some(Ok(schema)) = lines.next().map(|it| schema::Schema::new(&it)) else { return };
    for output in lines {
        assert_eq!(schema.check(&output, 1).is_ok(), schema.check(&output, usize::MAX).is_ok());
    }
});
