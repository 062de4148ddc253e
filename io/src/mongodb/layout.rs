//! The collections, their indexes, and a document's fields.
//!
//! Keys and indexed values are only ever BSON strings in a value's place, and no update is a
//! pipeline, so the server reads none of them as an operator or a field's name.

use bytes::Bytes;
use leaseq::ErrorKind;
use leaseq::document::{Document, Index, Stamp};
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, Document as Fields, RawDocument, doc};
use mongodb::options::{Hint, IndexOptions, ReadConcern, ReturnDocument};
use mongodb::{Collection, Database, IndexModel};

use super::error::{self, DUPLICATE_KEY, DriverResult, raise};

const VERSION: i32 = 1;
/// That of MongoDB 5.0. Earlier servers refuse an update with an empty `$unset`.
const LEAST_WIRE_VERSION: i32 = 13;
const DOCUMENTS: &str = "leaseq_documents";
/// Holds one document, with the layout's version and the sequence.
const META: &str = "leaseq_meta";
const META_KEY: &str = "store";

/// A BSON document holds 16 MiB, the head and the keys included.
pub(super) const MAX_BODY_BYTES: usize = 15 << 20;

pub(super) struct Collections {
    pub(super) database: Database,
    pub(super) documents: Collection<Fields>,
    meta: Collection<Fields>,
}

impl Collections {
    pub(super) fn new(database: Database) -> Self {
        Self {
            documents: database.collection(DOCUMENTS),
            meta: database.collection(META),
            database,
        }
    }

    /// Creates what is missing. Each step may be repeated, or made by many processes at once.
    pub(super) async fn prepare(&self) -> DriverResult<()> {
        check_server(&self.database.run_command(doc! { "hello": 1 }).await?)?;
        // Asked first, since documents are written only once the version is.
        let first = self.documents.find_one(doc! {}).projection(doc! { "_id": 1 }).await?;
        let meta = self.meta.find_one(doc! { "_id": META_KEY });
        let meta = meta.read_concern(ReadConcern::linearizable()).await?;
        if first.is_some() || meta.is_some() {
            check_version(meta.as_ref())?;
        }
        // The order's index alone answers a tally, and names the documents to take.
        let order = index("order", doc! { "order": 1, "_id": 1, "size": 1 });
        self.documents.create_indexes([order, index("timer", doc! { "timer": 1 })]).await?;
        if meta.is_none() {
            match self
                .meta
                .insert_one(doc! { "_id": META_KEY, "layout": VERSION, "drawn": 0i64 })
                .await
            {
                Err(error) if error::code(&error) == Some(DUPLICATE_KEY) => {}
                inserted => return inserted.map(drop),
            }
            // A write with no effect also waits until the winner's cannot be rolled back.
            self.draw(0).await?;
        }
        Ok(())
    }

    /// Advances the sequence, and returns the last number drawn.
    ///
    /// It waits for a majority like any write. A draw that a failover took back would be repeated.
    pub(super) async fn draw(&self, count: i64) -> DriverResult<u64> {
        let ours = doc! { "_id": META_KEY, "layout": VERSION };
        let draw = self.meta.find_one_and_update(ours, doc! { "$inc": { "drawn": count } });
        let meta = draw.return_document(ReturnDocument::After).await?;
        if meta.is_none() {
            check_version(self.meta.find_one(doc! { "_id": META_KEY }).await?.as_ref())?;
        }
        let last = meta.and_then(|meta| meta.get_i64("drawn").ok()).filter(|&last| last >= count);
        let damaged = || raise(ErrorKind::Damaged, format!("the sequence in {META} is damaged"));
        last.map(i64::cast_unsigned).ok_or_else(damaged)
    }
}

fn check_server(hello: &Fields) -> DriverResult<()> {
    let text = if hello.get_i32("maxWireVersion").unwrap_or(0) < LEAST_WIRE_VERSION {
        "the server is older than MongoDB 5.0; upgrade it"
    } else if !hello.contains_key("setName") {
        "the server is no member of a replica set; start it with --replSet"
    } else {
        return Ok(());
    };
    Err(raise(ErrorKind::Unsupported, text))
}

fn check_version(meta: Option<&Fields>) -> DriverResult<()> {
    let version = meta.and_then(|meta| match meta.get("layout")? {
        Bson::Int32(version) => Some(i64::from(*version)),
        other => other.as_i64(),
    });
    match version {
        Some(version) if version == i64::from(VERSION) => Ok(()),
        Some(version) if version > i64::from(VERSION) => Err(raise(
            ErrorKind::NewerFormat,
            format!(
                "its layout has version {version}, and this leaseq knows {VERSION}; upgrade it"
            ),
        )),
        _ => Err(raise(
            ErrorKind::Damaged,
            format!("{META} has lost its version; restore it together with {DOCUMENTS}"),
        )),
    }
}

fn index(field: &str, keys: Fields) -> IndexModel {
    let present = doc! { field: { "$exists": true } };
    let options = IndexOptions::builder().name(field.to_owned()).partial_filter_expression(present);
    IndexModel::builder().keys(keys).options(options.build()).build()
}

pub(super) fn field(index: Index) -> &'static str {
    match index {
        Index::Key => "_id",
        Index::Order => "order",
        Index::Timer => "timer",
    }
}

/// Every query names its index, so that no plan depends on what the collection holds.
pub(super) fn hint(index: Index) -> Hint {
    Hint::Name(if index == Index::Key { "_id_" } else { field(index) }.into())
}

pub(super) fn encode(document: &Document) -> Fields {
    let Document { key, stamp, head, body } = document;
    let mut fields = doc! { "_id": key, "version": stamp.version, "size": body.len() as i64 };
    for (name, value) in index_values(stamp) {
        fields.extend(value.map(|value| (name.into(), value.into())));
    }
    fields.extend([("head".into(), binary(head)), ("body".into(), binary(body))]);
    fields
}

/// The update that gives a document a stamp, and perhaps a head.
pub(super) fn restamp(stamp: &Stamp, head: Option<&Bytes>) -> Fields {
    let (mut set, mut unset) = (doc! { "version": stamp.version }, doc! {});
    set.extend(head.map(|head| ("head".into(), binary(head))));
    for (name, value) in index_values(stamp) {
        match value {
            Some(value) => set.insert(name, value),
            None => unset.insert(name, ""),
        };
    }
    doc! { "$set": set, "$unset": unset }
}

pub(super) fn decode(fields: &RawDocument, has_body: bool) -> DriverResult<Document> {
    let bytes = |name| Some(Bytes::copy_from_slice(fields.get_binary(name).ok()?.bytes));
    let index_value = |name| match fields.get(name).ok()? {
        Some(value) => Some(Some(value.as_str()?.to_owned())),
        None => Some(None),
    };
    let key = fields.get_str("_id").ok();
    let document = || {
        let version = fields.get_i64("version").ok()?;
        let stamp = Stamp { version, order: index_value("order")?, timer: index_value("timer")? };
        let body = if has_body { bytes("body")? } else { Bytes::new() };
        Some(Document { key: key?.into(), stamp, head: bytes("head")?, body })
    };
    document().ok_or_else(|| {
        let text = format!("document {:?} in {DOCUMENTS} lacks a field", key.unwrap_or_default());
        raise(ErrorKind::Damaged, text)
    })
}

fn index_values(stamp: &Stamp) -> [(&'static str, Option<&str>); 2] {
    [("order", stamp.order.as_deref()), ("timer", stamp.timer.as_deref())]
}

fn binary(bytes: &[u8]) -> Bson {
    Binary { subtype: BinarySubtype::Generic, bytes: bytes.to_vec() }.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn server_must_be_of_version_5_and_in_a_replica_set() {
        let refusal = |hello| check_server(&hello).err().map(|error| format!("{error:?}"));
        assert_eq!(refusal(doc! { "maxWireVersion": 13, "setName": "a" }), None);
        assert!(
            refusal(doc! { "maxWireVersion": 9, "setName": "a" })
                .is_some_and(|it| it.contains("5.0"))
        );
        assert!(refusal(doc! { "maxWireVersion": 25 }).is_some_and(|it| it.contains("--replSet")));
    }
}
