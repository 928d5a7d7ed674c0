//! The escrow's store: jobs, capabilities, withdrawals, and the settings that must not be forgotten.

mod queries;

use abi_core::{
    Amount, B256, Commit, StoreError, Timestamp, digest, members::MemberId, totals::Tally,
};
use abi_escrow::{
    job::{Attention, Currency, Event, Job, JobId},
    store::{Change, Document, Filter, Offer, Store, Withdrawal},
};
use async_trait::async_trait;
use bytes::Bytes;

use crate::{
    Driver, Row, SqlStore, Statement,
    column::{Columns, json, row},
    totals,
};

#[async_trait]
impl<D: Driver> Store for SqlStore<D> {
    async fn jobs(&self, ids: &[JobId]) -> Result<Vec<Option<Job>>, StoreError> {
        self.select_each(queries::FIND, ids.iter().map(|id| row![*id]), to_job).await
    }

    async fn jobs_after(&self, after: JobId, limit: usize) -> Result<Vec<Job>, StoreError> {
        self.select(queries::AFTER, row![after, limit], to_job).await
    }

    async fn commit_job(&self, change: &Change) -> Result<Commit, StoreError> {
        let Change { job, events, documents, tallies } = change;
        let events = events.iter().map(|event| Ok(row![job.id, event.number, json(event)?]));
        let kept = documents
            .iter()
            .filter_map(|(which, body)| Some(row![job.id, name(*which), *body.as_ref()?]));
        let dropped = documents
            .iter()
            .filter(|(_, body)| body.is_none())
            .map(|(which, _)| row![job.id, name(*which)]);
        self.write([
            Statement::new(
                if job.version == 1 { queries::INSERT } else { queries::UPDATE },
                [from_job(job)?],
            )
            .guarded(),
            Statement::new(queries::ADD_EVENT, events.collect::<Result<Vec<_>, StoreError>>()?)
                .unguarded(),
            Statement::new(queries::PUT_DOCUMENT, kept).unguarded(),
            Statement::new(queries::DELETE_DOCUMENT, dropped).unguarded(),
            totals::add(tallies),
        ])
        .await
    }

    async fn job_events(&self, job: JobId, limit: usize) -> Result<Vec<Event>, StoreError> {
        let mut events = self.select(queries::EVENTS, row![job, limit], Columns::json).await?;
        events.reverse();
        Ok(events)
    }

    async fn document(&self, job: JobId, which: Document) -> Result<Option<String>, StoreError> {
        Ok(self.select(queries::DOCUMENT, row![job, name(which)], Columns::read).await?.pop())
    }

    async fn board(&self, filter: &Filter) -> Result<Vec<Job>, StoreError> {
        let Filter { capability, currency, worth, offset, limit } = filter;
        let (least, most) = (sortable(*worth.start()), sortable(*worth.end()));
        let mut parameters =
            row![currency.clone().unwrap_or_default(), least, most, *limit, *offset];
        parameters.extend(capability.iter().flat_map(|capability| row![*capability]));
        self.select(
            if capability.is_some() { queries::BOARD_OF } else { queries::BOARD },
            parameters,
            to_job,
        )
        .await
    }

    async fn due_jobs(&self, now: Timestamp, limit: usize) -> Result<Vec<Job>, StoreError> {
        self.select(queries::DUE, row![now, limit], to_job).await
    }

    async fn jobs_needing(
        &self,
        attention: Attention,
        limit: usize,
    ) -> Result<Vec<Job>, StoreError> {
        self.select(queries::NEEDING, row![name(attention), limit], to_job).await
    }

    async fn jobs_owing(&self, worker: MemberId, limit: usize) -> Result<Vec<Job>, StoreError> {
        self.select(queries::OWING, row![worker, limit], to_job).await
    }

    async fn hurry_jobs_owing(&self, worker: MemberId) -> Result<(), StoreError> {
        self.write([Statement::new(queries::HURRY, [row![worker]]).unguarded()]).await.map(drop)
    }

    async fn put_offers(&self, offers: &[Offer]) -> Result<(), StoreError> {
        let rows = offers
            .iter()
            .map(|it| Ok(row![Bytes::from(it.capability.clone()), it.member, json(it)?]));
        let put = Statement::new(queries::PUT_OFFER, rows.collect::<Result<Vec<_>, StoreError>>()?);
        self.write([put.unguarded()]).await.map(drop)
    }

    async fn offers(
        &self,
        capability: Option<&str>,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<Offer>, StoreError> {
        let [first, last] = capability
            .map_or([&[][..], &[0xff]], |it| [it.as_bytes(); 2])
            .map(Bytes::copy_from_slice);
        self.select(queries::OFFERS, row![first, last, limit, offset], Columns::json).await
    }

    async fn offers_of(&self, member: MemberId) -> Result<Vec<Offer>, StoreError> {
        self.select(queries::OFFERS_OF, row![member], Columns::json).await
    }

    async fn put_withdrawal(
        &self,
        withdrawal: &Withdrawal,
        tallies: &[Tally],
    ) -> Result<Commit, StoreError> {
        let Withdrawal { currency, number, version, .. } = withdrawal;
        let sql =
            if *version == 1 { queries::INSERT_WITHDRAWAL } else { queries::UPDATE_WITHDRAWAL };
        let row = row![currency.name, *number, *version, withdrawal.is_open(), json(withdrawal)?];
        self.write([Statement::new(sql, [row]).guarded(), totals::add(tallies)]).await
    }

    async fn open_withdrawals(&self) -> Result<Vec<Withdrawal>, StoreError> {
        self.select(queries::OPEN_WITHDRAWALS, row![], Columns::json).await
    }

    async fn put_currency(&self, currency: &Currency) -> Result<(), StoreError> {
        let put = Statement::new(queries::PUT_CURRENCY, [row![currency.name, json(currency)?]]);
        self.write([put.unguarded()]).await.map(drop)
    }

    async fn currencies(&self) -> Result<Vec<Currency>, StoreError> {
        self.select(queries::CURRENCIES, row![], Columns::json).await
    }

    async fn put_receipt_key(
        &self,
        key: &abi_core::Bytes,
        since: Timestamp,
    ) -> Result<(), StoreError> {
        let put =
            Statement::new(queries::PUT_RECEIPT_KEY, [row![digest([&key[..]]), key.0, since]]);
        self.write([put.unguarded()]).await.map(drop)
    }

    async fn receipt_keys(&self) -> Result<Vec<(abi_core::Bytes, Timestamp)>, StoreError> {
        self.select(queries::RECEIPT_KEYS, row![], |row| {
            Ok((row.read::<Bytes>()?.into(), row.read()?))
        })
        .await
    }
}

fn name(variant: impl Into<&'static str>) -> String {
    variant.into().to_owned()
}

fn sortable(amount: Amount) -> B256 {
    amount.0.into()
}

/// What changes and, in its first version, what does not.
fn from_job(job: &Job) -> Result<Row, StoreError> {
    let (terms, attention) = (&*job.terms, job.attention().map(name));
    let listed_at = job.is_listed().then_some(terms.posted_at);
    let mut row = row![
        job.id,
        job.version,
        job.due_at(),
        listed_at,
        attention,
        job.unpaid_worker(),
        json(&job.progress)?
    ];
    if job.version == 1 {
        row.extend(row![
            terms.capability,
            terms.currency.name,
            sortable(terms.worth()),
            json(terms)?
        ]);
    }
    Ok(row)
}

fn to_job(row: &mut Columns) -> Result<Job, StoreError> {
    Ok(Job { id: row.read()?, version: row.read()?, terms: row.json()?, progress: row.json()? })
}
