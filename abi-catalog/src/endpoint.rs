//! One spelling for each endpoint.

use abi_core::{B256, digest, input};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::Error;

const METHODS: [&str; 6] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"];

/// As it is stored and called.
pub(crate) fn parse(field: &'static str, text: &str) -> Result<Url, Error> {
    let wrong = || {
        Error::bad(
            field,
            "give an http or https URL of up to 2,000 characters, with no user or password",
        )
    };
    let mut url = Url::parse(text.trim()).map_err(|_| wrong())?;
    let host = url.host_str().ok_or_else(wrong)?.trim_end_matches('.').to_owned();
    url.set_host(Some(&host)).map_err(|_| wrong())?;
    url.set_fragment(None);
    let is_plain = url.username().is_empty() && url.password().is_none();
    input::web_url(field, Some(url.as_str()))
        .ok()
        .filter(|_| is_plain)
        .map(|_| url)
        .ok_or_else(wrong)
}

pub(crate) fn method(text: Option<&str>) -> Result<&'static str, Error> {
    let found =
        METHODS.into_iter().find(|it| it.eq_ignore_ascii_case(text.unwrap_or("POST").trim()));
    found.ok_or_else(|| Error::bad("http_method", format!("give one of {}", METHODS.join(", "))))
}

pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// The same whatever the escapes, the extra slashes and the order of the query. With a `template`,
/// it is the same for every path of that route.
pub(crate) fn key(method: &str, url: &Url, template: Option<&str>) -> B256 {
    let segments = template.unwrap_or(url.path()).split('/').filter(|it| !it.is_empty());
    let segments: Vec<Vec<u8>> = segments.map(|it| percent_decode_str(it).collect()).collect();
    let mut query: Vec<_> = url.query_pairs().collect();
    query.sort();
    let query = digest(query.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]));
    let origin = origin(url);
    digest(
        [method.as_bytes(), origin.as_bytes(), &query[..]]
            .into_iter()
            .chain(segments.iter().map(Vec::as_slice)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_of(method: &str, url: &str) -> B256 {
        key(method, &parse("url", url).unwrap(), None)
    }

    #[test]
    fn other_spellings_are_the_same_endpoint() {
        let plain = key_of("GET", "https://xn--bcher-kva.example/v1/search?a=1&b=x+y");
        for url in [
            " HTTPS://BÜCHER.Example.:443/v1/search/?b=x%20y&a=1#top\r\n",
            "https://bücher.example//v1/./old/../%73earch?a=%31&b=x+y",
        ] {
            assert_eq!(key_of("GET", url), plain, "{url}");
        }
        assert_eq!(key_of("GET", "http://0x7f.1/"), key_of("GET", "http://127.0.0.1?"));
        for (method, url) in [
            ("POST", "https://bücher.example/v1/search?a=1&b=x+y"),
            ("GET", "https://bücher.example/v1/Search?a=1&b=x+y"),
            ("GET", "https://bücher.example/v1%2Fsearch?a=1&b=x+y"),
            ("GET", "https://bücher.example:8443/v1/search?a=1&b=x+y"),
            ("GET", "https://bücher.example/v1/search?a=1"),
        ] {
            assert_ne!(key_of(method, url), plain, "{url}");
        }
    }

    #[test]
    fn what_is_no_web_url_is_refused() {
        for url in [
            "",
            "example.com",
            "file:///etc/hosts",
            "ftp://example.com/",
            "https://me:pw@example.com/",
            "https://./",
        ] {
            assert!(parse("url", url).is_err(), "{url}");
        }
    }
}
