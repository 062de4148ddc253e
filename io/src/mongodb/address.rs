//! From a URL to the driver's settings, with those that safety rests on fixed.

use std::time::Duration;

use leaseq::{Error, ErrorKind, Result};
use mongodb::options::{
    ClientOptions, ConnectionString, DriverInfo, ReadConcern, ReadPreference, WriteConcern,
};

use super::runtime::Runtime;
use super::{abandoned, error};
use crate::url::StoreUrl;

/// Longer than an election takes at the server's default settings.
const SELECTION_TIMEOUT: Duration = Duration::from_secs(15);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const CALLS_AT_ONCE: u16 = 32;
/// The server takes timeouts as 32 bits of milliseconds.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Address {
    /// The URL as errors show it.
    pub(super) shown: StoreUrl,
    pub(super) database: String,
    pub(super) options: ClientOptions,
    /// The limit on a whole call, which may look for a primary twice.
    pub(super) call_timeout: Duration,
    pub(super) calls_at_once: u16,
}

impl Address {
    /// Blocks if the hosts must be looked up in the DNS.
    pub(super) fn resolve(url: &str, runtime: &Runtime) -> Result<Self> {
        let shown: StoreUrl = url.parse()?;
        let invalid =
            |fault: &str| Error::new(ErrorKind::Invalid, format!("cannot open {shown}: {fault}"));
        let url = with_own_compressors(url);
        let parsed = ConnectionString::parse(&url).map_err(|_| invalid(&blame(&url)))?;
        let Some(database) = parsed.default_database.clone() else {
            return Err(invalid("name a database after the hosts, as in mongodb://HOST/NAME"));
        };
        let mut options = runtime
            .run(SELECTION_TIMEOUT, ClientOptions::parse(parsed).into_future())
            .ok_or_else(|| error::timed_out("open", &shown, SELECTION_TIMEOUT))?
            .map_err(|error| error::from_driver("open", &shown, &error))?;

        let selection = options.server_selection_timeout.unwrap_or(SELECTION_TIMEOUT);
        let write = options.write_concern.and_then(|it| it.w_timeout).unwrap_or(WRITE_TIMEOUT);
        if [selection, write].iter().any(|it| it.is_zero() || *it > LONGEST_TIMEOUT) {
            return Err(invalid("serverSelectionTimeoutMS and wTimeoutMS go from 1 ms to a day"));
        }
        let mut majority = WriteConcern::majority();
        (majority.journal, majority.w_timeout) = (Some(true), Some(write));
        options.write_concern = Some(majority);
        options.read_concern = Some(ReadConcern::majority());
        options.selection_criteria = Some(ReadPreference::Primary.into());
        options.server_selection_timeout = Some(selection);
        options.driver_info = Some(DriverInfo::builder().name(abandoned::DRIVER_NAME).build());
        let calls_at_once =
            options.max_pool_size.map_or(CALLS_AT_ONCE, |size| size.try_into().unwrap_or(u16::MAX));
        // `IdleTransactionReaper` needs a connection most when every call is held up.
        options.max_pool_size = Some(u32::from(calls_at_once) + 1);
        Ok(Self { shown, database, options, call_timeout: 2 * selection + write, calls_at_once })
    }
}

/// `compressors` lists what a client offers, and the driver refuses a name that it was built without. It has only snappy, so
/// the others are not offered.
fn with_own_compressors(url: &str) -> String {
    let Some((start, query)) = url.split_once('?') else { return url.into() };
    let options =
        query.split('&').map(|option| match option.to_ascii_lowercase().split_once('=') {
            Some(("compressors", names)) if names.contains("snappy") => Some("compressors=snappy"),
            Some(("compressors" | "zlibcompressionlevel", _)) => None,
            _ => Some(option),
        });
    format!("{start}?{}", Vec::from_iter(options.flatten()).join("&")).trim_end_matches('?').into()
}

/// Says where the driver finds fault. Its own words would quote the text, which may be a piece of a
/// password.
fn blame(url: &str) -> String {
    let query = url.find('?').unwrap_or(url.len());
    let mut ends: Vec<_> = url[query..].match_indices(['?', '&']).map(|it| query + it.0).collect();
    ends.retain(|&end| end + 1 < url.len());
    match ends.iter().rposition(|&end| ConnectionString::parse(&url[..end]).is_ok()) {
        Some(good) => {
            format!("its option number {} is unknown, repeated or has a bad value", good + 1)
        }
        None => "the MongoDB driver refuses its scheme, hosts, database, user or password; \
                 in those two, encode all of : / ? # [ ] @"
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use mongodb::options::Tls;

    use super::*;

    #[test]
    fn any_list_of_compressors_is_taken_and_snappy_is_used() {
        let runtime = Runtime::start().unwrap();
        for (options, count) in [
            ("compressors=zstd,snappy,zlib&zlibCompressionLevel=6", 1),
            ("compressors=zlib", 0),
            ("appName=a&Compressors=zstd", 0),
        ] {
            let address =
                Address::resolve(&format!("mongodb://127.0.0.1/shop?{options}"), &runtime);
            assert_eq!(address.unwrap().options.compressors.map_or(0, |it| it.len()), count);
        }
    }

    #[test]
    fn tls_is_on_and_checked_by_default_for_srv_and_as_the_url_says_otherwise() {
        let is_checked =
            |tls| matches!(tls, Some(Tls::Enabled(it)) if it.allow_invalid_certificates.is_none());
        // Resolving these would ask the DNS.
        for (options, is_on) in [("", true), ("?tls=false", false)] {
            let url = format!("mongodb+srv://a.example.invalid/shop{options}");
            assert_eq!(is_checked(ConnectionString::parse(url).unwrap().tls), is_on);
        }
        let runtime = Runtime::start().unwrap();
        for (options, is_on) in [("", false), ("?tls=true", true), ("?ssl=true", true)] {
            let address = Address::resolve(&format!("mongodb://127.0.0.1/shop{options}"), &runtime);
            assert_eq!(is_checked(address.unwrap().options.tls), is_on);
        }
    }
}
