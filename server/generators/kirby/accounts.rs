//! Reads Kirby's accounts, and the roles that they have.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use mandate::Permissions;
use serde_json::Value;

use super::{
    php::{find_option, read_returned_array},
    roles::convert_role,
};
use crate::{
    accounts::{
        codes::parse_totp_key,
        mirror::{KirbyAccount, KirbySnapshot},
        password::is_bcrypt_hash,
        roles::{ADMIN, RoleBlueprint},
    },
    content::{Blueprints, Fields},
    file_stamp::read_stamp,
    filesystem::{extend_blueprint, read_project_file},
};

const CREDENTIALS_FILE: &str = "index.php";
const SECRETS_FILE: &str = ".htpasswd";

/// The files that were read, each with its stamp from before.
#[derive(Default)]
pub(super) struct FileStamps(Vec<(PathBuf, Option<String>)>);

impl FileStamps {
    fn add(&mut self, path: PathBuf) -> PathBuf {
        self.0.push((path.clone(), read_stamp(&path)));
        path
    }

    pub(super) fn has_changed(&self) -> bool {
        self.0.iter().any(|(path, stamp)| read_stamp(path) != *stamp)
    }
}

/// What Kirby's `auth.methods` ask of a user, beside their password.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LoginPolicy {
    Password,
    SecondFactor,
    /// The configuration is not a literal, and may ask for a second factor.
    Unknown,
    NoPassword,
}

/// Reads the accounts in `directory`. The stamps leave out the accounts that have no permission, such as a site's members.
pub(super) fn read_accounts(directory: &Path, blueprints: &Blueprints) -> (KirbySnapshot, FileStamps) {
    let mut stamps = FileStamps::default();
    let mut snapshot = KirbySnapshot::default();
    let ids = match list_account_ids(&stamps.add(directory.to_owned())) {
        Ok(ids) => ids,
        Err(error) => {
            let path = directory.display();
            snapshot.issues.push(format!(
                "No Kirby account can sign in: MANDATE_KIRBY_ACCOUNTS_DIR ({path}) cannot be read: {error}."
            ));
            return (snapshot, stamps);
        }
    };
    // With a public folder, the accounts are in `storage`, beside `site`.
    let site_directory = directory.join("..");
    let site_directory = Some(site_directory.join("../site"))
        .filter(|other| !site_directory.join("blueprints").is_dir() && other.is_dir())
        .unwrap_or(site_directory);
    let policy = read_login_policy(&site_directory.join("config"));
    let mut accounts = BTreeMap::new();
    for id in ids {
        let mut own_stamps = FileStamps::default();
        let account = read_account(&directory.join(&id), policy, &mut own_stamps)
            .map_err(|reason| {
                snapshot.issues.push(format!("The Kirby account {id} cannot sign in: {reason}."))
            })
            .ok();
        let role = account.as_ref().map(|KirbyAccount { role: name, .. }| {
            snapshot.roles.entry(name.clone()).or_insert_with(|| {
                read_role(&site_directory.join("blueprints"), name, blueprints, &mut stamps).unwrap_or_else(
                    |reason| {
                        snapshot
                            .issues
                            .push(format!("The Kirby role {name} has no permissions here: {reason}."));
                        let mut role = RoleBlueprint::new(name, Permissions::default());
                        role.agents.connect = false;
                        role
                    },
                )
            })
        });
        if role.is_some_and(|role| !role.permissions.is_empty()) {
            stamps.0.append(&mut own_stamps.0);
        }
        accounts.insert(id, account);
    }
    snapshot.accounts = Some(accounts);
    (snapshot, stamps)
}

fn list_account_ids(directory: &Path) -> io::Result<Vec<String>> {
    let mut ids = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        ids.extend((!name.starts_with('.') && !entry.path().is_file()).then_some(name));
    }
    ids.sort();
    // The mount point of a missing disk is empty too.
    if ids.is_empty() { Err(io::Error::other("it has no accounts")) } else { Ok(ids) }
}

/// The strictest policy of any host's configuration.
fn read_login_policy(config_directory: &Path) -> LoginPolicy {
    let is_config = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name == "env.php" || name.starts_with("config.") && name.ends_with(".php")
    };
    let paths = config_directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let read_policy = |path: PathBuf| match read_returned_array(&path) {
        // An item without a key is the spread of another array.
        Ok(config)
            if !config
                .iter()
                .any(|(key, value)| value.is_null() && (key == "auth" || key.parse::<usize>().is_ok())) =>
        {
            find_option(&config, "auth.methods").map_or(LoginPolicy::Password, parse_login_methods)
        }
        _ => LoginPolicy::Unknown,
    };
    paths.filter(is_config).map(read_policy).max().unwrap_or(LoginPolicy::Password)
}

fn parse_login_methods(methods: &Value) -> LoginPolicy {
    let Some(methods) = methods.as_object() else {
        return match methods {
            Value::Null => LoginPolicy::Unknown,
            name if name == "password" => LoginPolicy::Password,
            _ => LoginPolicy::NoPassword,
        };
    };
    if methods.values().any(Value::is_null) {
        return LoginPolicy::Unknown;
    }
    if !methods.iter().any(|(key, value)| key == "password" || value == "password") {
        return LoginPolicy::NoPassword;
    }
    let second_factor = methods.get("password").and_then(|options| options.get("2fa"));
    if second_factor.is_some_and(|is_required| *is_required != false) {
        LoginPolicy::SecondFactor
    } else {
        LoginPolicy::Password
    }
}

fn read_account(
    directory: &Path,
    policy: LoginPolicy,
    stamps: &mut FileStamps,
) -> Result<KirbyAccount, String> {
    let credentials = read_returned_array(&stamps.add(directory.join(CREDENTIALS_FILE)))
        .map_err(|reason| format!("{CREDENTIALS_FILE} cannot be read: {reason}"))?;
    let get_text = |key| {
        let text =
            credentials.get(key).and_then(Value::as_str).filter(|text| !text.contains(char::is_control));
        text.map(str::to_owned).ok_or_else(|| format!("{CREDENTIALS_FILE} has no literal `{key}`"))
    };
    let email = get_text("email")?;
    let role = get_text("role")?;
    let (password_hash, totp_secret) = read_secrets(&stamps.add(directory.join(SECRETS_FILE)))
        .map_err(|reason| format!("{SECRETS_FILE} of {email} {reason}"))?;
    match policy {
        LoginPolicy::NoPassword => Err(format!("Kirby's `auth.methods` take no password from {email}")),
        LoginPolicy::SecondFactor if totp_secret.is_none() => {
            Err(format!("Kirby requires a second factor, and {email} has not set up one-time codes there"))
        }
        LoginPolicy::Unknown if totp_secret.is_none() => Err(format!(
            "Kirby's configuration may require a second factor, since it or its `auth` is not a literal array, and {email} has \
             not set up one-time codes"
        )),
        _ => Ok(KirbyAccount { email, role, password_hash, totp_secret }),
    }
}

/// The first line is the password's hash. The second, if there is one, has the other secrets as JSON.
fn read_secrets(path: &Path) -> Result<(String, Option<String>), String> {
    let bytes = read_project_file(path).map_err(|error| format!("cannot be read: {error}"))?;
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let hash = lines.next().filter(|hash| is_bcrypt_hash(hash)).ok_or("does not start with a bcrypt hash")?;
    let secrets: Value = serde_json::from_str(lines.next().unwrap_or("{}"))
        .map_err(|_| "has a second line that is not JSON")?;
    let parse_key = |key: &Value| {
        key.as_str()
            .filter(|key| parse_totp_key(key).is_ok())
            .map(str::to_owned)
            .ok_or("has a `totp` that is not a key in base32")
    };
    Ok((hash.to_owned(), secrets.get("totp").map(parse_key).transpose()?))
}

fn read_role(
    directory: &Path,
    name: &str,
    blueprints: &Blueprints,
    stamps: &mut FileStamps,
) -> Result<RoleBlueprint, String> {
    let stem = format!("users/{name}");
    if name == "default" || name == "nobody" || name.contains('/') {
        return Err("Kirby gives that name none".into());
    }
    let path = stamps.add(directory.join(format!("{stem}.yml")));
    let blueprint = if name == ADMIN && matches!(path.try_exists(), Ok(false)) {
        Fields::from_iter([("title".into(), "Admin".into())])
    } else {
        extend_blueprint(directory, &stem.into())?
    };
    convert_role(name, &blueprint, blueprints)
}

/// The name and the address of the account `id` in `directory`.
pub(super) fn find_account_label(directory: &Path, id: &str) -> Option<String> {
    let is_safe = id.chars().all(|character| character.is_alphanumeric() || "-_".contains(character));
    let credentials =
        read_returned_array(&directory.join(is_safe.then_some(id)?).join(CREDENTIALS_FILE)).ok()?;
    let email = credentials.get("email")?.as_str()?;
    let name = credentials.get("name").and_then(Value::as_str).filter(|name| !name.is_empty());
    Some(name.map_or_else(|| email.to_owned(), |name| format!("{name} ({email})")))
}
