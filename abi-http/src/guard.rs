//! Keeps URLs that strangers supply away from addresses that are not public.

use std::{
    error::Error,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::Pin,
    task::{Context, Poll},
    vec,
};

use hyper_util::client::legacy::connect::dns::Name;
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use tower::Service;

const NOT_PUBLIC_V4: [Ipv4Net; 16] = [
    v4([0, 0, 0, 0], 8),        // this network
    v4([10, 0, 0, 0], 8),       // private
    v4([100, 64, 0, 0], 10),    // carrier-grade NAT
    v4([127, 0, 0, 0], 8),      // loopback
    v4([168, 63, 129, 16], 32), // Azure's host services
    v4([169, 254, 0, 0], 16),   // link-local, with cloud metadata
    v4([172, 16, 0, 0], 12),    // private
    v4([192, 0, 0, 0], 24),     // protocol assignments
    v4([192, 0, 2, 0], 24),     // documentation
    v4([192, 88, 99, 0], 24),   // 6to4 relays
    v4([192, 168, 0, 0], 16),   // private
    v4([198, 18, 0, 0], 15),    // benchmarking
    v4([198, 51, 100, 0], 24),  // documentation
    v4([203, 0, 113, 0], 24),   // documentation
    v4([224, 0, 0, 0], 4),      // multicast
    v4([240, 0, 0, 0], 4),      // reserved, with broadcast
];

/// Loopback, local, multicast, IPv4-mapped and NAT64 addresses all lie outside it.
const GLOBAL_UNICAST_V6: Ipv6Net = v6(0x2000, 0, 3);

const NOT_PUBLIC_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),     // protocol assignments, with Teredo
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x2002, 0, 16),     // 6to4
    v6(0x3fff, 0, 20),     // documentation
];

const fn v4([a, b, c, d]: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !NOT_PUBLIC_V4.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) => {
            GLOBAL_UNICAST_V6.contains(&address)
                && !NOT_PUBLIC_V6.iter().any(|range| range.contains(&address))
        }
    }
}

/// Permits public addresses, and the ranges that the operator allows.
#[derive(Debug, Clone, Default)]
pub(crate) struct Guard {
    pub(crate) allowed: Vec<IpNet>,
}

impl Guard {
    pub(crate) fn permits(&self, address: IpAddr) -> bool {
        is_public(address) || self.allowed.iter().any(|range| range.contains(&address))
    }

    /// Judges an IP literal, which is dialled without a look-up. Any other host, even one such as
    /// `0x7f.1`, is judged by [`GuardedResolver`].
    pub(crate) fn permits_host(&self, host: &str) -> bool {
        match host.trim_matches(['[', ']']).parse() {
            Ok(address) => self.permits(address),
            Err(_) => !host.contains(['[', ']', ':']),
        }
    }
}

/// A name has an address that the guard does not permit.
#[derive(Debug, thiserror::Error)]
#[error("the host has an address that is not public")]
pub(crate) struct NotPublic;

/// Checks the very addresses that are then dialled, so a name cannot change in between.
#[derive(Debug, Clone)]
pub(crate) struct GuardedResolver<R> {
    pub(crate) guard: Guard,
    pub(crate) resolver: R,
}

impl<R> Service<Name> for GuardedResolver<R>
where
    R: Service<Name, Response: Iterator<Item = SocketAddr>, Error = io::Error>,
    R::Future: Send + 'static,
{
    type Response = vec::IntoIter<SocketAddr>;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Self::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.resolver.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let (guard, answer) = (self.guard.clone(), self.resolver.call(name));
        Box::pin(async move {
            let addresses: Vec<_> = answer.await?.collect();
            let permitted = addresses.iter().all(|address| guard.permits(address.ip()));
            if permitted { Ok(addresses.into_iter()) } else { Err(NotPublic.into()) }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use tower::{ServiceExt, service_fn};

    use super::*;

    #[test]
    fn refuses_each_range_up_to_its_edge() {
        let refused = "0.0.0.0 0.255.255.255 10.255.255.255 100.64.0.0 100.127.255.255
            127.255.255.255 168.63.129.16 169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.255
            192.0.2.255 192.88.99.255 192.168.255.255 198.19.255.255 198.51.100.255 203.0.113.255
            224.0.0.1 239.255.255.255 255.255.255.255 [::] [::1] [::ffff:127.0.0.1] [::8.8.8.8]
            [64:ff9b::a00:1] [fc00::1] [fe80::1] [fe80::1%25eth0] [ff02::1] [2001::1]
            [2001:1ff::1] [2001:db8::1] [2002:7f00:1::] [3fff:fff::1] [4000::] [127.0.0.1]";
        for host in refused.split_whitespace() {
            assert!(!Guard::default().permits_host(host), "{host} is permitted");
        }
    }

    #[test]
    fn permits_the_neighbours_of_those_ranges() {
        let permitted = "1.0.0.0 11.0.0.0 100.63.255.255 100.128.0.0 128.0.0.0 168.63.129.17
            172.15.255.255 172.32.0.0 192.0.1.0 198.20.0.0 223.255.255.255 [2001:200::1]
            [2001:db9::1] [2003::1] [3fff:1000::1] example.com";
        for host in permitted.split_whitespace() {
            assert!(Guard::default().permits_host(host), "{host} is refused");
        }
    }

    #[test]
    fn an_allowed_range_opens_only_itself() {
        let guard = Guard { allowed: vec!["10.1.0.0/16".parse().unwrap()] };
        assert!(guard.permits_host("10.1.2.3"));
        assert!(!guard.permits_host("10.2.0.1"));
    }

    #[tokio::test]
    async fn one_private_answer_refuses_the_name() {
        let resolve = |answers: &'static [&str]| {
            let answers = answers.iter().map(|answer| answer.parse().unwrap());
            let resolver = service_fn(move |_| ready(Ok(answers.clone())));
            GuardedResolver { guard: Guard::default(), resolver }.oneshot("a.test".parse().unwrap())
        };
        assert_eq!(resolve(&["11.0.0.1:0", "[2003::1]:0"]).await.unwrap().len(), 2);
        assert!(resolve(&["11.0.0.1:0", "10.0.0.1:0"]).await.unwrap_err().is::<NotPublic>());
    }
}
