//! What a reply says about limits and further pages.

use std::time::Duration;

use jiff::Timestamp;
use ureq::http::{HeaderMap, StatusCode};
use url::Url;

/// What GitHub asks for when a limit names no time.
const LIMIT_BACKOFF: Duration = Duration::from_secs(60);

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

fn time_until(time: Timestamp, now: Timestamp) -> Duration {
    time.duration_since(now).try_into().unwrap_or_default()
}

pub fn retry_after(reply: &Reply, now: Timestamp) -> Option<Duration> {
    let value = reply.header("retry-after")?;
    let date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok();
    value.parse().ok().map(Duration::from_secs).or_else(|| Some(time_until(date()?, now)))
}

/// How long to wait, if the reply says that a limit is spent.
pub fn rate_limit(reply: &Reply, now: Timestamp) -> Option<Duration> {
    let reset = |prefix: &str| {
        reply.header(&format!("{prefix}-remaining")).filter(|left| *left == "0")?;
        let second = reply.header(&format!("{prefix}-reset"))?.parse().ok()?;
        Some(time_until(Timestamp::from_second(second).ok()?, now))
    };
    let told = retry_after(reply, now).or_else(|| reset("x-ratelimit")).or_else(|| reset("ratelimit"));
    let is_limit = match reply.status {
        StatusCode::TOO_MANY_REQUESTS => true,
        StatusCode::FORBIDDEN => told.is_some() || reply.body.contains("rate limit"),
        _ => false,
    };
    is_limit.then(|| told.unwrap_or(LIMIT_BACKOFF))
}

/// Only the link's path and query are taken, so that the token stays with the server that it was given for.
pub fn next_page(headers: &HeaderMap, current: &str) -> Option<String> {
    let links = headers.get_all("link").into_iter().filter_map(|value| value.to_str().ok());
    let mut links = links.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    let (target, _) = links.find(|(_, parameters)| parameters.contains("rel=\"next\""))?;
    let mut next = Url::parse(current).ok()?;
    let target = next.join(target).ok()?;
    next.set_path(target.path());
    next.set_query(target.query());
    Some(next.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(status: u16, headers: &[(&'static str, &str)], body: &str) -> Reply {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Reply { status: status.try_into().unwrap(), headers, body: body.to_owned() }
    }

    #[test]
    fn a_limit_is_waited_out_as_the_server_says() {
        let now = Timestamp::from_second(1000).unwrap();
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1030")];
        for (reply, seconds) in [
            (reply(429, &[("retry-after", "7")], ""), Some(7)),
            (reply(429, &[("retry-after", "Thu, 01 Jan 1970 00:17:00 GMT")], ""), Some(20)),
            (reply(403, &spent, ""), Some(30)),
            (reply(403, &[spent[0], spent[1], ("retry-after", "2")], ""), Some(2)),
            (reply(429, &[("ratelimit-remaining", "0"), ("ratelimit-reset", "900")], ""), Some(0)),
            (reply(403, &[("x-ratelimit-remaining", "9"), spent[1]], "a secondary rate limit"), Some(60)),
            (reply(403, &[("x-ratelimit-remaining", "9"), spent[1]], "not accessible"), None),
            (reply(404, &spent, ""), None),
        ] {
            assert_eq!(rate_limit(&reply, now), seconds.map(Duration::from_secs), "{:?}", reply.headers);
        }
    }

    #[test]
    fn paging_never_leaves_the_server() {
        let next = |link| next_page(&reply(200, &[("link", link)], "").headers, "http://localhost:1/list?page=1");
        let elsewhere =
            r#"<http://localhost:1/list?page=9>; rel="last", <http://localhost:2/7/list?a=b,c>; rel="next""#;
        assert_eq!(next(elsewhere).as_deref(), Some("http://localhost:1/7/list?a=b,c"));
        assert_eq!(next(r#"<http://localhost:1/list?page=1>; rel="prev""#), None);
    }
}
