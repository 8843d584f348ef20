//! `mandate user`.

use std::io::{self, IsTerminal};

use mandate::{Caller, Conn, Error, Result, Site, UserId};
use serde_json::json;

use super::format::Format;
use crate::{
    accounts::{codes, find_by_email, password::PasswordHash, users},
    cli::create_operator_caller,
};

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Command {
    /// Add a user
    Add {
        /// The address that they sign in with
        email: String,
        /// admin, editor, author, viewer, or one made by `mandate role set`
        #[arg(long)]
        role: String,
        #[command(flatten)]
        password: PasswordSource,
    },
    /// List the users
    List(Format),
    /// Set a user's password, which ends their connections and sign-ins, and unlinks single sign-on
    Password {
        /// The user's address
        email: String,
        #[command(flatten)]
        password: PasswordSource,
    },
    /// Give a user another role
    Role {
        /// The user's address
        email: String,
        /// The role's name
        role: String,
    },
    /// Turn off a user's one-time codes, which ends their connections and sign-ins
    ResetCodes {
        /// The user's address
        email: String,
    },
    /// Delete a user and end their connections; their pending changes stay
    Delete {
        /// The user's address
        email: String,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct PasswordSource {
    /// Read the password from the first line of stdin, instead of asking for it
    #[arg(long)]
    password_stdin: bool,
}

impl PasswordSource {
    async fn hash(&self) -> Result<PasswordHash> {
        let password = if self.password_stdin {
            read_first_stdin_line()?
        } else if io::stdin().is_terminal() {
            let typed = rpassword::prompt_password("Password: ")?;
            let same = typed == rpassword::prompt_password("Once more: ")?;
            same.then_some(typed).ok_or_else(|| Error::invalid("The two passwords differ."))?
        } else {
            return Err(Error::invalid("There is no terminal to ask for a password. Use --password-stdin."));
        };
        PasswordHash::new(password.into()).await
    }
}

fn read_first_stdin_line() -> Result<String> {
    let line = io::stdin().lines().next().transpose();
    let line =
        line.map_err(|cause| Error::invalid(format!("Cannot read the password from stdin: {cause}.")))?;
    let line = line.unwrap_or_default();
    match line.trim_start_matches('\u{feff}').trim_end_matches('\r') {
        "" => Err(Error::invalid("The first line of stdin is empty. Put the password there.")),
        // Shells and editors add these invisible characters, which would make sign-in fail.
        line if line.trim() != line => {
            Err(Error::invalid("The password on stdin starts or ends with a space. Remove it."))
        }
        line => Ok(line.to_owned()),
    }
}

pub(super) async fn run_command(command: Command, site: &Site) -> Result<String> {
    match command {
        Command::Add { email, role, password } => {
            // Validates the other arguments before prompting for the password.
            let (email, role) =
                site.db().read(move |conn| users::validate_new_user(conn, &email, &role)).await?;
            let hash = password.hash().await?;
            let user = site
                .write(move |conn, site| {
                    users::add_user(conn, site, &create_operator_caller(), &email, &role, Some(hash))
                })
                .await?;
            Ok(format!("Added {} as {}.", user.email, user.role))
        }
        Command::List(format) => {
            let all = site.db().read(|conn| users::list_users(conn, "", i64::MAX)).await?;
            let row = |user: &users::User| {
                let codes = user.has_codes();
                json!({ "id": user.id, "email": user.email, "role": user.role, "codes": codes })
            };
            Ok(format.show(&["email", "role", "codes"], all.iter().map(row).collect()))
        }
        Command::Password { email, password } => {
            let email = site.read(move |conn, site| find_by_email(conn, site, &email)).await?.name;
            let hash = password.hash().await?;
            update_user(site, email, "Set the password of", |conn, site, by, id| {
                users::set_password(conn, site, by, id, hash)
            })
            .await
        }
        Command::Role { email, role } => {
            update_user(site, email, "Changed the role of", move |conn, site, by, id| {
                users::set_role(conn, site, by, id, &role, None)
            })
            .await
        }
        Command::ResetCodes { email } => {
            update_user(site, email, "Turned off one-time codes for", codes::disable_totp).await
        }
        Command::Delete { email } => update_user(site, email, "Deleted", users::delete_user).await,
    }
}

async fn update_user(
    site: &Site,
    email: String,
    done: &'static str,
    act: impl FnOnce(&mut Conn, &Site, &Caller, &UserId) -> Result<()> + Send + 'static,
) -> Result<String> {
    site.write(move |conn, site| {
        let account = find_by_email(conn, site, &email)?;
        act(conn, site, &create_operator_caller(), &account.id)?;
        Ok(format!("{done} {}.", account.name))
    })
    .await
}
