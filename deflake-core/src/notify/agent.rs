//! The HTTP client: whom it trusts, how long it waits, and what its errors mean.

use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::{Host, Url};

pub fn agent(address: Option<&Url>, timeout: Duration) -> ureq::Agent {
    #[allow(deprecated, reason = "the other provider needs more than a C compiler to install")]
    let mut tls =
        TlsConfig::builder().unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    if address.is_some_and(|url| url.scheme() == "https") {
        // A company's own server is trusted through the system's roots. A bare container has none.
        let found = rustls_native_certs::load_native_certs().certs;
        let roots: Vec<_> = found.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        tls = tls.root_certs(if roots.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&roots) });
    }
    let is_local = address.and_then(Url::host).is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    });
    ureq::Agent::config_builder()
        .user_agent(concat!("deflake/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        // A redirect could carry the token away, and a reused connection may fail in a way that leaves doubt.
        .max_redirects(0)
        .max_idle_connections(0)
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
        // Running out of time before the request leaves is told apart from running out after.
        .timeout_resolve(Some(timeout / 3))
        .timeout_connect(Some(timeout / 2))
        .timeout_global(Some(timeout))
        .tls_config(tls.build())
        .build()
        .into()
}

pub fn was_never_sent(error: &ureq::Error) -> bool {
    use std::io::ErrorKind::{AddrNotAvailable, ConnectionRefused, HostUnreachable, NetworkUnreachable};

    use ureq::Error::{ConnectProxyFailed, ConnectionFailed, HostNotFound, Io, Rustls, Timeout, Tls};
    let is_untrusted = |cause: &std::io::Error| {
        matches!(cause.get_ref().and_then(|inner| inner.downcast_ref()), Some(rustls::Error::InvalidCertificate(_)))
    };
    match error {
        HostNotFound | ConnectionFailed | ConnectProxyFailed(_) | Tls(_) | Rustls(_) => true,
        Timeout(phase) => matches!(phase, ureq::Timeout::Resolve | ureq::Timeout::Connect),
        Io(cause) => {
            matches!(cause.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable | AddrNotAvailable)
                || is_untrusted(cause)
        }
        _ => false,
    }
}
