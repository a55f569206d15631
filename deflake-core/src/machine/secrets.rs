//! Keeps the values of secret variables out of whatever is shown, written or stored.

use std::borrow::Cow;
use std::sync::LazyLock;

/// Parts of the names of variables that hold secrets.
const SIGNS: &[&str] = &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "_KEY", "APIKEY", "WEBHOOK", "_JWT"];
/// Shorter values, such as `true` or `postgres`, would mask ordinary words.
const SHORTEST: usize = 9;

static SECRETS: LazyLock<Vec<String>> = LazyLock::new(|| {
    secrets(std::env::vars_os().map(|(name, value)| (name.display().to_string(), value.display().to_string())))
});

/// `text` with every secret of this process's environment masked.
pub fn redact(text: &str) -> Cow<'_, str> {
    mask(text, &SECRETS)
}

/// The same for output, which stays as it is unless it holds a secret.
pub fn redact_bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    match redact(&String::from_utf8_lossy(bytes)) {
        Cow::Owned(masked) => masked.into_bytes().into(),
        Cow::Borrowed(_) => bytes.into(),
    }
}

/// How many bytes at the end of a stream to hold back, as the rest of a secret may follow.
pub fn unfinished_secret(bytes: &[u8]) -> usize {
    unfinished(bytes, &SECRETS)
}

fn unfinished(bytes: &[u8], secrets: &[String]) -> usize {
    let starts = secrets.iter().flat_map(|secret| (1..=secret.len()).map(|length| &secret.as_bytes()[..length]));
    starts.filter(|start| bytes.ends_with(start)).map(<[u8]>::len).max().unwrap_or(0)
}

fn mask<'a>(text: &'a str, secrets: &[String]) -> Cow<'a, str> {
    let present = secrets.iter().filter(|secret| text.contains(*secret));
    present.fold(Cow::Borrowed(text), |text, secret| text.replace(secret, "<redacted>").into())
}

/// Longest first, so that no secret is left half masked by a shorter one inside it.
fn secrets(variables: impl Iterator<Item = (String, String)>) -> Vec<String> {
    let mut secrets = Vec::new();
    for (name, value) in variables {
        if let Some(password) =
            value.contains('@').then(|| url::Url::parse(&value).ok()).flatten().as_ref().and_then(url::Url::password)
        {
            secrets.extend(
                [format!(":{password}@")].into_iter().chain((password.len() >= SHORTEST).then(|| password.to_owned())),
            );
        }
        let holds_password = value.contains("password=");
        if holds_password || SIGNS.iter().any(|sign| name.to_uppercase().contains(sign)) {
            // Line by line, since text is cut at lines and a value is often trimmed.
            secrets.extend(value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST).map(str::to_owned));
        }
    }
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_tokens_and_passwords_but_not_ordinary_values() {
        let variables = [
            ("GITHUB_TOKEN", "ghp_0123456789"),
            ("DATABASE_URL", "postgres://app:pw@localhost/app"),
            ("USE_TOKEN", "true"),
            ("HOME", "/home/somebody"),
        ];
        let secrets = secrets(variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
        assert_eq!(
            mask("ghp_0123456789 postgres://app:pw@localhost/app true /home/somebody", &secrets),
            "<redacted> postgres://app<redacted>localhost/app true /home/somebody"
        );
    }

    #[test]
    fn a_secret_is_masked_in_parts_too() {
        let secrets =
            secrets([("DEPLOY_KEY".to_owned(), "first-line-of-it\r\nsecond-line-of-it\n".to_owned())].into_iter());
        assert_eq!(mask("key: first-line-of-it", &secrets), "key: <redacted>");
        assert_eq!((unfinished(b"key: second-l", &secrets), unfinished(b"key: ", &secrets)), (8, 0));
    }
}
