//! Files calls, so that each question about them is a short read.

use abi_core::StoreError;
use alloy_primitives::map::{HashMap, HashSet};

use super::draft::Draft;
use crate::records::*;

/// The most call numbers in one row of a list.
const RUN: usize = 64;

impl Draft<'_> {
    pub(super) async fn file_calls(&mut self) -> Result<(), StoreError> {
        let calls = std::mem::take(&mut self.calls);
        let at_price = |call: &Call| match &call.requested {
            Some(skill) => requests_for(call.agent, skill),
            None => (call.agent, (call.edition, call.usdg)),
        };
        let prices: HashSet<_> = calls.iter().map(at_price).collect();
        self.load_totals(prices.into_iter().collect()).await?;

        let mut lists = HashMap::<List, Vec<u64>>::default();
        let mut tallies = HashMap::<_, Tally>::default();
        for call in &calls {
            let Call { place, agent, payer, usdg, .. } = *call;
            let number = self.protocol.calls;
            self.protocol.calls += 1;
            self.edits.add(&CALLS, number, call);
            self.record(at_price(call), place.time, |totals| totals.add_call(usdg));
            for list in [(ANY_PAYER, agent), (payer, ANY_AGENT), (payer, agent)] {
                lists.entry(list).or_default().push(number);
            }
            tallies.entry((agent, (day_of(place.time), payer))).or_default().add(Tally::of(call));
        }
        for (list, numbers) in lists {
            numbers
                .chunks(RUN)
                .for_each(|run| self.edits.add(&LISTS, (list, run[0]), &run.to_vec()));
        }

        // Only the day on which the last revision ended can have tallies already.
        let open_day = self.cursor.map(|cursor| day_of(cursor.time));
        let open: Vec<_> =
            tallies.keys().copied().filter(|key| Some(key.1.0) <= open_day).collect();
        for (key, stored) in open.iter().zip(PAID_TO.get_each(self.store, open.clone()).await?) {
            let (&(agent, (day, payer)), Some(mut tally)) = (key, stored) else { continue };
            tally.add(tallies.remove(key).unwrap_or_default());
            self.edits.put(&PAID_TO, *key, &tally);
            self.edits.put(&PAID_BY, (payer, (day, agent)), &tally);
        }
        for ((agent, (day, payer)), tally) in tallies {
            self.edits.add(&PAID_TO, (agent, (day, payer)), &tally);
            self.edits.add(&PAID_BY, (payer, (day, agent)), &tally);
        }
        Ok(())
    }
}
