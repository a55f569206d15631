//! Requests to one service: bounded waits, paging, and creating a thing at most once.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use ureq::http::{Method, Request};
use url::Url;

use super::agent::{agent, was_never_sent};
use super::reply::{Reply, next_page, rate_limit, retry_after};
use super::{Context, Error, Result};
use crate::model::text;

const ATTEMPTS: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MOST_PAGES: usize = 50;
const MOST_REPLY_BYTES: u64 = 32 << 20;
const MOST_QUOTED_BYTES: usize = 300;

pub struct Service<'a> {
    context: &'a Context<'a>,
    name: &'static str,
    headers: Vec<(&'static str, String)>,
    secrets: Vec<String>,
    /// What is shown in place of a secret.
    stand_in: String,
    /// In a dry run that lacks a variable there is nobody to ask, and every look-up finds nothing.
    is_imaginary: bool,
    agent: ureq::Agent,
    wait_left: Cell<Duration>,
    /// Why the service is not worth another request in this run.
    given_up: RefCell<Option<String>>,
}

impl<'a> Service<'a> {
    /// `variables` are those that the service needs: the first holds its address, and the last its secret.
    pub fn new(
        context: &'a Context<'a>,
        name: &'static str,
        variables: &[&str],
        headers: Vec<(&'static str, String)>,
    ) -> Result<Self> {
        let missing: Vec<&str> = variables.iter().copied().filter(|it| context.lookup(it).is_none()).collect();
        if !missing.is_empty() && !context.dry_run {
            return Err(Error::Unset { service: name, variables: missing.join(" and ") });
        }
        let parse = |address: String| {
            let url = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.filter(|url| url.password().is_none()).ok_or_else(|| Error::BadAddress(variables[0].to_owned()))
        };
        let address = context.lookup(variables[0]).map(parse).transpose()?;
        let secret = variables[variables.len() - 1];
        let encoded = headers.iter().filter_map(|(_, value)| Some(value.strip_prefix("Basic ")?.to_owned()));
        // Where the address is the secret, an error page may quote just its path.
        let path = address.iter().map(|url| url.path().to_owned()).filter(|path| variables.len() == 1 && path != "/");
        let secrets = context.lookup(secret).into_iter().chain(encoded).chain(path).collect();
        Ok(Self {
            context,
            name,
            headers,
            secrets,
            stand_in: format!("${secret}"),
            is_imaginary: !missing.is_empty(),
            agent: agent(address.as_ref(), context.settings.timeout.0),
            wait_left: Cell::new(context.settings.max_wait.0),
            given_up: RefCell::default(),
        })
    }

    pub fn get(&self, url: &str) -> Result<Value> {
        if self.is_imaginary {
            return Ok(Value::Null);
        }
        self.json(&self.exchange(Method::GET, url, None, true)?)
    }

    /// The first item of a paged list that `wanted` accepts.
    pub fn find(&self, url: &str, wanted: impl Fn(&Value) -> bool) -> Result<Option<Value>> {
        let mut next = (!self.is_imaginary).then(|| url.to_owned());
        for _ in 0..MOST_PAGES {
            let Some(page) = next else { return Ok(None) };
            let reply = self.exchange(Method::GET, &page, None, true)?;
            let Value::Array(items) = self.json(&reply)? else {
                return Err(self.strange("something other than a list"));
            };
            if let Some(found) = items.into_iter().find(&wanted) {
                return Ok(Some(found));
            }
            next = next_page(&reply.headers, &page);
        }
        // Not having found it proves nothing then, and creating it could make a second one.
        next.map_or(Ok(None), |_| Err(self.strange(&format!("a list of over {MOST_PAGES} pages"))))
    }

    /// A write that does no harm if it arrives twice.
    pub fn update(&self, method: Method, url: &str, body: &Value) -> Result<Value> {
        self.write(method, url, body, true)?.map_or(Ok(Value::Null), |reply| self.json(&reply))
    }

    /// A write that is repeated only when it certainly had no effect. The reply is null in a dry run, or if not JSON.
    pub fn create(&self, url: &str, body: &Value) -> Result<Value> {
        let reply = self.write(Method::POST, url, body, false)?;
        Ok(reply.and_then(|reply| serde_json::from_str(&reply.body).ok()).unwrap_or_default())
    }

    /// What `find` finds, or else what `create` makes. No create call takes an idempotency key, so after a doubtful
    /// failure only looking again can tell whether it worked.
    pub fn ensure<T>(&self, find: impl Fn() -> Result<Option<T>>, create: impl Fn() -> Result<T>) -> Result<T> {
        if let Some(found) = find()? {
            return Ok(found);
        }
        let mut attempt = 0;
        loop {
            let error = match create() {
                Err(error @ (Error::Doubtful { .. } | Error::Refused { status: 409 | 422, .. })) => error,
                result => return result,
            };
            let has_waited = self.wait(backoff(attempt));
            attempt += 1;
            match find() {
                Ok(Some(found)) => return Ok(found),
                Ok(None)
                    if has_waited && attempt < ATTEMPTS && matches!(error, Error::Doubtful { is_over: true, .. }) => {}
                _ => return Err(error),
            }
        }
    }

    /// The text at `pointer` in the reply to a create call; in a dry run, `stand_in`.
    pub fn field(&self, reply: &Value, pointer: &str, stand_in: &str) -> Result<String> {
        match reply.pointer(pointer).and_then(Value::as_str) {
            Some(text) => Ok(text.to_owned()),
            None if self.context.dry_run => Ok(stand_in.to_owned()),
            None => Err(self.doubtful(&format!("a reply without {}", &pointer[1..]), false)),
        }
    }

    pub fn strange(&self, what: &str) -> Error {
        Error::Strange { service: self.name, what: self.quote(what) }
    }

    fn doubtful(&self, cause: &str, is_over: bool) -> Error {
        Error::Doubtful { service: self.name, cause: self.quote(cause), is_over }
    }

    fn mask(&self, words: &str) -> String {
        self.secrets.iter().fold(words.to_owned(), |words, secret| words.replace(secret, &self.stand_in))
    }

    /// A server's words may echo what it was sent.
    fn quote(&self, words: &str) -> String {
        text::truncate(&text::printable(&self.mask(words)), MOST_QUOTED_BYTES).replace('\n', " ")
    }

    fn json(&self, reply: &Reply) -> Result<Value> {
        serde_json::from_str(&reply.body).map_err(|_| self.strange("something other than JSON"))
    }

    fn write(&self, method: Method, url: &str, body: &Value, may_repeat: bool) -> Result<Option<Reply>> {
        let body = format!("{body:#}");
        if self.context.dry_run {
            self.context.preview(&format!("{method} {}\n{body}", self.mask(url)));
            return Ok(None);
        }
        self.exchange(method, url, Some(&body), may_repeat).map(Some)
    }

    fn exchange(&self, method: Method, url: &str, body: Option<&str>, may_repeat: bool) -> Result<Reply> {
        let unavailable = |cause| Error::Unavailable { service: self.name, cause };
        if let Some(cause) = self.given_up.borrow().clone() {
            return Err(unavailable(cause));
        }
        let mut attempt = 0;
        let cause = loop {
            let (cause, pause) = match self.send(&method, url, body) {
                Ok(reply) if reply.status.is_success() => return Ok(reply),
                Ok(reply) => {
                    let (status, words) = (reply.status.as_u16(), self.quote(&reply.body));
                    if let Some(pause) = rate_limit(&reply, Timestamp::now()) {
                        (format!("its rate limit is spent for {} s", pause.as_secs()), pause)
                    } else if status < 500 {
                        return Err(Error::Refused { service: self.name, status, words });
                    } else if may_repeat {
                        (format!("status {status}"), retry_after(&reply, Timestamp::now()).unwrap_or(backoff(attempt)))
                    } else {
                        // Behind a gateway that gave up, the request may still be running.
                        return Err(self.doubtful(&format!("status {status}"), !matches!(status, 502 | 504)));
                    }
                }
                Err(ureq::Error::Http(_) | ureq::Error::BadUri(_)) => return Err(Error::Unsendable(self.name)),
                Err(error) if may_repeat || was_never_sent(&error) => {
                    (self.quote(&error.to_string()), backoff(attempt))
                }
                Err(error) => return Err(self.doubtful(&error.to_string(), false)),
            };
            attempt += 1;
            if attempt == ATTEMPTS || !self.wait(pause) {
                break cause;
            }
        };
        self.given_up.replace(Some(cause.clone()));
        Err(unavailable(cause))
    }

    fn send(&self, method: &Method, url: &str, body: Option<&str>) -> Result<Reply, ureq::Error> {
        let request = Request::builder().method(method).uri(url);
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let response = match body {
            Some(body) => self.agent.run(request.header("content-type", "application/json").body(body)?),
            None => self.agent.run(request.body(())?),
        };
        let (head, body) = response?.into_parts();
        let body = body.into_with_config().limit(MOST_REPLY_BYTES).lossy_utf8(true).read_to_string()?;
        Ok(Reply { status: head.status, headers: head.headers, body })
    }

    /// False, at once, if that would be longer than the settings allow.
    fn wait(&self, pause: Duration) -> bool {
        let Some(left) = self.wait_left.get().checked_sub(pause) else { return false };
        self.wait_left.set(left);
        std::thread::sleep(pause);
        true
    }
}

fn backoff(attempt: u32) -> Duration {
    FIRST_BACKOFF * 4u32.pow(attempt)
}

/// `text` as one segment of a path, or one value of a query.
pub fn encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
