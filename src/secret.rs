//! Random ids, secrets, their hashes, and signatures.

use std::fmt;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::error::Result;

fn generate_random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}

/// A new row id: 80 random bits in 16 characters that are safe in a URL and easy to copy.
pub fn generate_id() -> String {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let letter = |byte: u8| ALPHABET.get(usize::from(byte % 32)).map(|&letter| char::from(letter));
    generate_random_bytes::<16>().into_iter().filter_map(letter).collect()
}

/// Text that must not reach a log: a token, a password, a key. It has no `Display`.
#[derive(Clone, serde::Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// 256 random bits, as URL-safe text.
    pub fn generate() -> Self {
        Self(URL_SAFE_NO_PAD.encode(generate_random_bytes::<32>()))
    }

    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether `other` is this secret, in a time that does not depend on where they differ.
    pub fn matches(&self, other: &str) -> bool {
        self.0.as_bytes().ct_eq(other.as_bytes()).into()
    }

    /// What is stored in place of a random secret. A password needs a slower hash.
    pub fn hash(&self) -> SecretHash {
        SecretHash::of(&self.0)
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

/// The SHA-256 of a random secret. [`Self::as_bytes`] goes into a `BYTEA` column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SecretHash([u8; 32]);

impl SecretHash {
    /// Hashes `secret`.
    pub fn of(secret: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(secret).into())
    }

    /// The 32 bytes of the hash.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Signs values that a client carries and brings back, so that they cost the server no memory.
///
/// A signature covers a `binding` that is not sent: its purpose, and whom the value is for. The
/// value itself can be read by whoever holds it.
#[derive(Clone)]
pub struct Signer(Hmac<Sha256>);

impl Signer {
    pub(crate) fn new(key: &Secret) -> Self {
        Self(Hmac::new_from_slice(key.expose().as_bytes()).expect("HMAC takes a key of any length"))
    }

    /// A secret that only the holder of the key can compute from `parts`.
    pub fn derive(&self, parts: &[&str]) -> Secret {
        let mut mac = self.0.clone();
        for part in parts {
            // The length keeps ["ab", "c"] apart from ["a", "bc"].
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part.as_bytes());
        }
        Secret(URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes()))
    }

    /// Returns `value` as URL-safe text, with a signature that covers `binding`.
    pub fn sign(&self, binding: &[&str], value: &impl Serialize) -> Result<String> {
        let payload = URL_SAFE_NO_PAD.encode(serde_json::to_vec(value)?);
        let signature = self.derive(&[binding, &[&payload]].concat());
        Ok(format!("{payload}.{}", signature.expose()))
    }

    /// The value, if this key signed it with the same binding.
    pub fn verify<T: DeserializeOwned>(&self, binding: &[&str], signed: &str) -> Option<T> {
        let (payload, signature) = signed.split_once('.')?;
        self.derive(&[binding, &[payload]].concat()).matches(signature).then_some(())?;
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
    }
}
