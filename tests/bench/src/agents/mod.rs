//! The agents' index: its backfill beside Ponder's, and its reads as history grows.

pub(crate) mod ask;
pub(crate) mod backfill;
mod history;
pub(crate) mod reads;
pub(crate) mod server;
mod stream;

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub(crate) fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}
