//! Chooses the proxy to an API server by kubectl's rules, which are those of Go's `net/http`.

use std::{env, net::IpAddr};

use http::{Uri, uri::Scheme};
use hyper_util::client::proxy::matcher::Matcher;

use crate::error::{Error, Result};

/// The cluster's `proxy-url` always holds. Without one, the environment decides.
pub(super) fn choose(proxy_url: Option<&str>, server: &Uri) -> Result<Option<Uri>> {
    if let Some(url) = proxy_url.filter(|url| !url.is_empty()) {
        return parse(url, "its proxy-url").map(Some);
    }
    let (name, url) = if server.scheme() == Some(&Scheme::HTTP) {
        let url = variable("HTTP_PROXY").or_else(|| variable("http_proxy"));
        ("HTTP_PROXY", url)
    } else {
        let url = variable("HTTPS_PROXY").or_else(|| variable("https_proxy"));
        ("HTTPS_PROXY", url)
    };
    let no_proxy = variable("NO_PROXY").or_else(|| variable("no_proxy"));
    match url {
        Some(url) if !is_exempt(server, &no_proxy.unwrap_or_default()) => {
            parse(&url, name).map(Some)
        }
        _ => Ok(None),
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The error leaves the URL out, because it can hold a password.
fn parse(url: &str, origin: &str) -> Result<Uri> {
    let parsed = if url.contains("://") {
        url.parse()
    } else {
        format!("http://{url}").parse()
    };
    parsed.map_err(|error| Error::config(format!("{origin} is not a valid URL: {error}")))
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = without_brackets(server.host().unwrap_or_default());
    let is_loopback = host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    if is_loopback || host == "localhost" {
        return true;
    }
    let is_plain = server.scheme() == Some(&Scheme::HTTP);
    let port = server.port_u16().unwrap_or(if is_plain { 80 } else { 443 });

    // The matcher has curl's rules, so what Go reads differently is settled first.
    let mut patterns = Vec::new();
    for entry in no_proxy.split(',').map(str::trim) {
        if entry == "*" {
            return true;
        }
        let Some(pattern) = pattern_for_port(entry, port) else {
            continue;
        };
        let pattern = match pattern.strip_prefix('*') {
            Some(suffix) if suffix.starts_with('.') => suffix,
            _ => pattern,
        };
        // A leading dot stands for subdomains only.
        let domain = pattern.strip_prefix('.');
        if !domain.is_some_and(|domain| domain.eq_ignore_ascii_case(host)) {
            patterns.push(pattern);
        }
    }
    // Only whether it intercepts matters, so any proxy will do.
    let matcher = Matcher::builder().all("proxy").no(patterns.join(","));
    matcher.build().intercept(server).is_none()
}

/// An entry of NO_PROXY without its port, or `None` if it is for another port.
fn pattern_for_port(entry: &str, port: u16) -> Option<&str> {
    match entry.rsplit_once(':') {
        // Without brackets, several colons are an IPv6 address or range.
        Some((host, own_port)) if host.ends_with(']') || !host.contains(':') => {
            let is_ours = own_port.is_empty() || own_port.parse() == Ok(port);
            is_ours.then(|| without_brackets(host))
        }
        _ => Some(entry),
    }
}

fn without_brackets(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, expected) in [
            ("https://api.example.com", "", false),
            ("https://api.example.com", "api.example.com", true),
            ("https://api.example.com", "example.com", true),
            ("https://api.example.com", ".example.com", true),
            ("https://api.example.com", "*.example.com", true),
            ("https://api.example.com", "ample.com", false),
            ("https://example.com", ".example.com", false),
            ("https://example.com", "*.example.com", false),
            ("https://API.example.com", ",<local>, Example.COM ,", true),
            ("https://api.example.com", "example.com:443", true),
            ("http://api.example.com", "example.com:80", true),
            ("https://api.example.com:6443", "example.com", true),
            ("https://api.example.com:6443", "example.com:443", false),
            ("https://10.1.2.3:6443", "other,*", true),
            ("https://10.1.2.3:6443", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "10.2.0.0/16", false),
            ("https://10.1.2.3:6443", "10.1.2.3", true),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", true),
            ("https://10.1.2.3:6443", "10.1.2.3:443", false),
            ("https://[fd00::1]:6443", "fd00::1", true),
            ("https://[fd00::1]:6443", "fd00::/8", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://[fd00::1]:6443", "[fd00::1]:443", false),
            ("https://localhost:6443", "", true),
            ("https://127.0.0.2:6443", "", true),
            ("https://[::1]:6443", "", true),
        ] {
            let is_exempt = is_exempt(&server.parse().unwrap(), no_proxy);
            assert_eq!(is_exempt, expected, "{server} with {no_proxy:?}");
        }
    }
}
