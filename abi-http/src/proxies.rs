//! Who is asking, and at what address, when proxies stand in between.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use axum::extract::ConnectInfo;
use http::{header::HOST, request::Parts, uri::Authority};
use ipnet::IpNet;

/// The peers whose forwarding headers are believed.
#[derive(Debug, Clone, Default)]
pub(crate) struct Proxies(Vec<IpNet>);

impl Proxies {
    pub(crate) fn new(ranges: impl IntoIterator<Item = IpNet>) -> Self {
        Self(ranges.into_iter().collect())
    }

    fn trusts(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&address))
    }

    /// The nearest hop that is not a trusted proxy. What lies beyond it, the client wrote itself.
    pub(crate) fn client(&self, request: &Parts) -> IpAddr {
        let mut client = peer(request);
        let mut hops = list(request, "x-forwarded-for").rev();
        while self.trusts(client)
            && let Some(hop) = hops.next().and_then(address)
        {
            client = hop;
        }
        client
    }

    /// The scheme and host that the client asked for.
    pub(crate) fn origin(&self, request: &Parts) -> String {
        let forwarded = |name| list(request, name).next().filter(|_| self.trusts(peer(request)));
        let scheme = forwarded("x-forwarded-proto").or(request.uri.scheme_str());
        let is_secure = scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case("https"));
        let host = forwarded("x-forwarded-host").or_else(|| list(request, HOST.as_str()).next());
        // Answers repeat it, so it is no longer than a real one can be.
        let host = host
            .filter(|host| host.len() <= 261)
            .and_then(|host| host.parse().ok())
            .or(request.uri.authority().cloned());
        let host = host.unwrap_or(Authority::from_static("localhost"));
        format!("{}://{host}", if is_secure { "https" } else { "http" })
    }
}

fn peer(request: &Parts) -> IpAddr {
    let peer = request.extensions.get::<ConnectInfo<SocketAddr>>();
    peer.map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip().to_canonical())
}

/// A comma-separated header's entries. Split as bytes, so that a client's junk cannot hide the
/// entry that a proxy appended to it.
fn list<'a>(request: &'a Parts, name: &str) -> impl DoubleEndedIterator<Item = &'a str> + use<'a> {
    let lines = request.headers.get_all(name).into_iter();
    let entries = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
    entries.map(|entry| str::from_utf8(entry).unwrap_or_default().trim())
}

/// Some proxies add the port.
fn address(hop: &str) -> Option<IpAddr> {
    let address = hop.parse().or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(peer: &str, headers: &[(&str, &[u8])]) -> Parts {
        let peer = SocketAddr::new(peer.parse().unwrap(), 1);
        let mut request = http::Request::builder().extension(ConnectInfo(peer));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        request.body(()).unwrap().into_parts().0
    }

    fn proxies() -> Proxies {
        Proxies::new(["10.0.0.0/8".parse().unwrap()])
    }

    #[test]
    fn the_client_is_the_nearest_hop_that_is_not_a_proxy() {
        let cases: [(&str, &[u8], &str); 6] = [
            ("192.0.2.1", b"192.0.2.9", "192.0.2.1"),
            ("10.0.0.1", b"192.0.2.9, 192.0.2.2, 10.0.0.2", "192.0.2.2"),
            ("::ffff:10.0.0.1", b"192.0.2.2:4000", "192.0.2.2"),
            ("10.0.0.1", b"\xff, 192.0.2.2", "192.0.2.2"),
            ("10.0.0.1", b"192.0.2.9, unknown", "10.0.0.1"),
            ("10.0.0.1", b"2001:db8::1", "2001:db8::1"),
        ];
        for (peer, forwarded, client) in cases {
            let request = request(peer, &[("x-forwarded-for", forwarded)]);
            assert_eq!(proxies().client(&request).to_string(), client);
        }
    }

    #[test]
    fn only_a_proxy_can_change_the_origin() {
        let headers: [(&str, &[u8]); 3] = [
            ("host", b"inner:3000"),
            ("x-forwarded-proto", b"HTTPS"),
            ("x-forwarded-host", b"api.example"),
        ];
        assert_eq!(proxies().origin(&request("10.0.0.1", &headers)), "https://api.example");
        assert_eq!(proxies().origin(&request("192.0.2.1", &headers)), "http://inner:3000");
    }
}
