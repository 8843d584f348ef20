//! A TOTP authenticator for two-factor tests.

use mandate::Timestamp;

use super::{PASSWORD, browser::Browser};

/// An authenticator app, and the recovery codes that came with its key.
pub struct Authenticator {
    pub totp: totp_rs::Totp,
    pub recovery_codes: Vec<String>,
}

impl Authenticator {
    pub async fn set_up(now: Timestamp, user: &Browser) -> Self {
        let page = user.get("/panel/account").await.follow("Set up codes").await;
        assert!(page.attribute("img.qr", "src").starts_with("data:image/svg+xml,"));
        let key = totp_rs::Secret::try_from_base32(&page.texts("#key")[0]).unwrap();
        let totp = totp_rs::Builder::new().with_secret(key).with_account_name("me").build().unwrap();
        let app = Self { totp, recovery_codes: Vec::new() };
        let done =
            page.form("Turn on codes").set("code", &app.code(now)).set("current", PASSWORD).submit().await;
        Self {
            recovery_codes: done.texts("#recovery-codes")[0].split(' ').map(str::to_owned).collect(),
            ..app
        }
    }

    pub fn code(&self, now: Timestamp) -> String {
        self.totp.generate(now.millis() as u64 / 1000).to_string()
    }
}
