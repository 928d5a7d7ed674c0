//! Running totals, which change in the same write as what they count.

use std::collections::HashMap;

use abi_core::{
    Amount, StoreError, U256,
    totals::{Store, Tally, Total},
};
use async_trait::async_trait;

use crate::{
    Driver, Row, SqlStore, Statement, Step, Value,
    column::{Columns, row},
};

/// Leaves room in 64 bits for 2³⁵ additions.
const DIGIT_BITS: usize = 28;

const ADD: &str = "
    INSERT INTO totals (name, count, digit_0, digit_1, digit_2, digit_3) VALUES ($1, $2, $3, $4, $5, $6)
    ON CONFLICT (name) DO UPDATE SET count = totals.count + $2,
        digit_0 = totals.digit_0 + $3, digit_1 = totals.digit_1 + $4,
        digit_2 = totals.digit_2 + $5, digit_3 = totals.digit_3 + $6";

const READ: &str = "SELECT count, digit_0, digit_1, digit_2, digit_3 FROM totals WHERE name = $1";

fn digit(amount: Amount, place: usize) -> i64 {
    ((amount.0 >> (place * DIGIT_BITS)) % U256::from(1 << DIGIT_BITS)).to()
}

pub(crate) fn add(tallies: &[Tally]) -> Step {
    let rows = tallies.iter().map(|Tally { key, plus, minus }| {
        let [a, b, c, d] =
            [0, 1, 2, 3].map(|place| digit(plus.amount, place) - digit(minus.amount, place));
        row![*key, plus.count.wrapping_sub(minus.count).cast_signed(), a, b, c, d]
    });
    Statement::new(ADD, rows).unguarded()
}

impl Step {
    /// Whether it only adds to running totals, and so may run at any point of its transaction.
    pub fn adds_to_totals(&self) -> bool {
        self.statement.sql == ADD
    }

    /// One step in place of all those that add to totals, which touches each total once.
    pub fn of_totals<'a>(steps: impl Iterator<Item = &'a Self>) -> Self {
        let mut sums = HashMap::<_, Row>::new();
        for row in steps.filter(|it| it.adds_to_totals()).flat_map(|it| &it.statement.parameters) {
            let add = |sums: &mut Row| {
                for pair in sums.iter_mut().zip(row) {
                    if let (Value::Integer(sum), Value::Integer(more)) = pair {
                        *sum += more;
                    }
                }
            };
            sums.entry(row.first()).and_modify(add).or_insert_with(|| row.clone());
        }
        Statement::new(ADD, sums.into_values()).unguarded()
    }
}

fn to_total(row: &mut Columns) -> Result<Total, StoreError> {
    let (count, mut sum) = (row.read()?, U256::ZERO);
    for place in 0..4 {
        let digit: i64 = row.read()?;
        let size = U256::from(digit.unsigned_abs()) << (place * DIGIT_BITS);
        sum = if digit < 0 { sum.wrapping_sub(size) } else { sum.wrapping_add(size) };
    }
    Ok(Total { count, amount: Amount(sum) })
}

#[async_trait]
impl<D: Driver> Store for SqlStore<D> {
    async fn totals(&self, keys: &[String]) -> Result<Vec<Total>, StoreError> {
        let found = self.select_each(READ, keys.iter().map(|key| row![*key]), to_total).await?;
        Ok(found.into_iter().map(Option::unwrap_or_default).collect())
    }
}
