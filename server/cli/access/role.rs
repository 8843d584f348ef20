//! `mandate role`.

use std::path::{Path, PathBuf};

use mandate::{Error, Result, Site};
use serde_json::json;
use serde_saphyr::UserMessageFormatter;

use super::format::Format;
use crate::{
    accounts::roles::{self, RoleBlueprint},
    cli::create_operator_caller,
    generators::kirby,
    text_io::read_text_file,
};

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Command {
    /// Create or replace a role from its blueprint
    Set {
        /// The role's name: letters, digits, hyphens and underscores
        name: String,
        /// A YAML file, or a role of Kirby's; `mandate role show editor` prints one to start from
        file: PathBuf,
    },
    /// List the roles
    List(Format),
    /// Print a role's blueprint
    Show {
        /// The role's name
        name: String,
    },
    /// Delete a role that nobody has
    Delete {
        /// The role's name
        name: String,
    },
}

fn read_role_file(path: &Path) -> Result<RoleBlueprint> {
    let text = read_text_file(path)?;
    let build_error = |cause: String| {
        Error::invalid(format!(
            "{} is not a role's blueprint: {cause}. `mandate role show admin` prints one.",
            path.display()
        ))
    };
    if let Some(role) = kirby::roles::parse_role_file(path, &text) {
        return role.map_err(build_error);
    }
    // If the wrong file was passed, a source snippet could expose a secret.
    serde_saphyr::from_str(&text)
        .map_err(|error| build_error(error.without_snippet().render_with_formatter(&UserMessageFormatter)))
}

pub(super) async fn run_command(command: Command, site: &Site) -> Result<String> {
    match command {
        Command::Set { name, file } => {
            let role = read_role_file(&file)?;
            let done = format!("Saved the role {name}.");
            site.write(move |conn, site| {
                roles::save_role(conn, site, &create_operator_caller(), &name, &role)
            })
            .await
            .map(|()| done)
        }
        Command::List(format) => {
            let row = |(name, role): (String, RoleBlueprint)| {
                json!({
                    "name": name,
                    "title": role.title,
                    "permissions": role.permissions,
                    "connect": role.agents.connect,
                    "withhold": role.agents.withhold,
                "deny": role.deny,
                })
            };
            let rows = site.db().read(roles::list_roles).await?.into_iter().map(row).collect();
            Ok(format.show(&["name", "title", "permissions", "connect", "withhold"], rows))
        }
        Command::Show { name } => {
            let (_, role) = site.db().read(move |conn| roles::find_role(conn, &name)).await?;
            Ok(serde_saphyr::to_string(&role)?)
        }
        Command::Delete { name } => {
            let done = format!("Deleted the role {name}.");
            site.write(move |conn, site| roles::delete_role(conn, site, &create_operator_caller(), &name))
                .await
                .map(|()| done)
        }
    }
}
