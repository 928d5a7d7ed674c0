//! Typed tables in the store's one ordered map.

use std::{any::type_name, marker::PhantomData, ops::RangeInclusive};

use abi_core::{Address, Amount, B256, StoreError, U256};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde::{Serialize, de::DeserializeOwned};

use crate::store::{Entry, Order, Revision, Store};

/// Rows that are read at once when there may be any number.
const PAGE: usize = 4096;

/// Something whose bytes sort as it does.
pub(crate) trait Key: Copy + Eq + Send + Sync + 'static {
    const MIN: Self;
    const MAX: Self;
    fn write(self, out: &mut BytesMut);
    fn read(input: &mut &[u8]) -> Option<Self>;
}

macro_rules! key {
    ($type:ty, $min:expr, $max:expr, $to_bytes:expr, $from_bytes:expr) => {
        impl Key for $type {
            const MIN: Self = $min;
            const MAX: Self = $max;

            fn write(self, out: &mut BytesMut) {
                out.put_slice(&$to_bytes(self));
            }

            fn read(input: &mut &[u8]) -> Option<Self> {
                let mut bytes = [0; size_of::<$type>()];
                input.try_copy_to_slice(&mut bytes).ok()?;
                Some($from_bytes(bytes))
            }
        }
    };
}

key!((), (), (), |()| [], |[]: [u8; 0]| ());
key!(u32, 0, u32::MAX, u32::to_be_bytes, u32::from_be_bytes);
key!(u64, 0, u64::MAX, u64::to_be_bytes, u64::from_be_bytes);
key!(Address, Address::ZERO, Address::repeat_byte(0xff), Address::into_array, Address::new);
key!(B256, B256::ZERO, B256::repeat_byte(0xff), |hash: B256| hash.0, B256::new);

impl Key for Amount {
    const MIN: Self = Self::ZERO;
    const MAX: Self = Self(U256::MAX);

    /// Its length comes first, so that leading zeros take no room.
    fn write(self, out: &mut BytesMut) {
        out.put_u8(self.0.byte_len() as u8);
        out.put_slice(&self.0.to_be_bytes::<32>()[32 - self.0.byte_len()..]);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        let length = input.try_get_u8().ok()?;
        U256::try_from_be_slice(input.split_off(..usize::from(length))?).map(Self)
    }
}

impl<A: Key, B: Key> Key for (A, B) {
    const MIN: Self = (A::MIN, B::MIN);
    const MAX: Self = (A::MAX, B::MAX);

    fn write(self, out: &mut BytesMut) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Some((A::read(input)?, B::read(input)?))
    }
}

/// Every key that begins with `prefix`.
pub(crate) fn under<A: Key, B: Key>(prefix: A) -> RangeInclusive<(A, B)> {
    (prefix, B::MIN)..=(prefix, B::MAX)
}

/// Every key.
pub(crate) fn all<K: Key>() -> RangeInclusive<K> {
    K::MIN..=K::MAX
}

pub(crate) trait Record: Serialize + DeserializeOwned + Send {}

impl<V: Serialize + DeserializeOwned + Send> Record for V {}

/// The entries whose keys begin with one byte.
pub(crate) struct Table<K, V>(u8, PhantomData<fn() -> (K, V)>);

impl<K: Key, V: Record> Table<K, V> {
    pub(crate) const fn new(tag: u8) -> Self {
        Self(tag, PhantomData)
    }

    pub(crate) fn key(&self, key: K, buffer: &mut BytesMut) -> Bytes {
        buffer.put_u8(self.0);
        key.write(buffer);
        buffer.split().freeze()
    }

    pub(crate) async fn get(&self, store: &dyn Store, key: K) -> Result<Option<V>, StoreError> {
        Ok(self.get_each(store, vec![key]).await?.pop().flatten())
    }

    pub(crate) async fn get_each(
        &self,
        store: &dyn Store,
        keys: Vec<K>,
    ) -> Result<Vec<Option<V>>, StoreError> {
        let ranges = keys.into_iter().map(|key| key..=key).collect();
        let found = self.scan_each(store, ranges, Order::Rising, 1).await?;
        Ok(found.into_iter().map(|mut rows| Some(rows.pop()?.1)).collect())
    }

    pub(crate) async fn scan(
        &self,
        store: &dyn Store,
        range: RangeInclusive<K>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<(K, V)>, StoreError> {
        Ok(self.scan_each(store, vec![range], order, limit).await?.pop().unwrap_or_default())
    }

    pub(crate) async fn scan_each(
        &self,
        store: &dyn Store,
        ranges: Vec<RangeInclusive<K>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Vec<(K, V)>>, StoreError> {
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let buffer = &mut BytesMut::with_capacity(ranges.len() * 2 * (size_of::<K>() + 2));
        let ranges =
            ranges.iter().map(|it| self.key(*it.start(), buffer)..=self.key(*it.end(), buffer));
        let found = store.scan(ranges.collect(), order, limit).await?;
        let row = |(key, value): &(Bytes, Bytes)| {
            let key = key.get(1..).and_then(|mut key| K::read(&mut key));
            Ok((key.ok_or(StoreError::Corrupt(type_name::<K>()))?, decode(value)?))
        };
        found.iter().map(|entries| entries.iter().map(row).collect()).collect()
    }

    /// Visits a range of any size in rising order, a page at a time.
    pub(crate) async fn each(
        &self,
        store: &dyn Store,
        range: RangeInclusive<K>,
        mut visit: impl FnMut(K, V) + Send,
    ) -> Result<(), StoreError> {
        let (mut first, last) = range.into_inner();
        loop {
            let mut page = self.scan(store, first..=last, Order::Rising, PAGE).await?;
            let next = if page.len() == PAGE { page.pop() } else { None };
            page.into_iter().for_each(|(key, value)| visit(key, value));
            let Some((key, _)) = next else { return Ok(()) };
            first = key;
        }
    }
}

pub(crate) fn encode(value: &impl Serialize, buffer: &mut BytesMut) -> Bytes {
    postcard::to_extend(value, buffer).expect("records have no type that postcard lacks");
    buffer.split().freeze()
}

pub(crate) fn decode<V: DeserializeOwned>(value: &[u8]) -> Result<V, StoreError> {
    postcard::from_bytes(value).map_err(|_| StoreError::Corrupt(type_name::<V>()))
}

/// Entries to write.
#[derive(Default)]
pub(crate) struct Edits {
    buffer: BytesMut,
    pub(crate) additions: Vec<Entry>,
    /// `None` removes one. Of two for the same key, the later counts.
    pub(crate) list: Vec<(Bytes, Option<Bytes>)>,
}

impl Edits {
    fn entry<K: Key, V: Record>(&mut self, table: &Table<K, V>, key: K, value: &V) -> Entry {
        // Entries share allocations of this size.
        if self.buffer.capacity() < 256 {
            self.buffer = BytesMut::with_capacity(16 * 1024);
        }
        (table.key(key, &mut self.buffer), encode(value, &mut self.buffer))
    }

    /// For a key that is neither stored nor otherwise among the edits.
    pub(crate) fn add<K: Key, V: Record>(&mut self, table: &Table<K, V>, key: K, value: &V) {
        let entry = self.entry(table, key, value);
        self.additions.push(entry);
    }

    pub(crate) fn put<K: Key, V: Record>(&mut self, table: &Table<K, V>, key: K, value: &V) {
        let (key, value) = self.entry(table, key, value);
        self.list.push((key, Some(value)));
    }

    pub(crate) fn remove<K: Key, V: Record>(&mut self, table: &Table<K, V>, key: K) {
        self.list.push((table.key(key, &mut self.buffer), None));
    }

    pub(crate) fn into_revision(mut self, head: Entry, expected: Option<Bytes>) -> Revision {
        self.additions.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        self.list.sort_by(|a, b| a.0.cmp(&b.0));
        self.list.dedup_by(|later, earlier| {
            let is_repeat = later.0 == earlier.0;
            if is_repeat {
                earlier.1 = later.1.take();
            }
            is_repeat
        });
        let mut revision =
            Revision { head, expected, additions: self.additions, ..Revision::default() };
        for (key, value) in self.list {
            match value {
                Some(value) => revision.puts.push((key, value)),
                None => revision.removals.push(key),
            }
        }
        revision
    }
}
