//! The commands for users, roles, clients and connections.

mod client;
mod connection;
mod format;
mod role;
mod user;

use mandate::{Clock, IfMissing, Result};

use crate::{app, config::Config, text_io::print_line};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Manage the people who can sign in
    #[command(subcommand)]
    User(user::Command),
    /// Manage what users and their agents may do
    #[command(subcommand)]
    Role(role::Command),
    /// Manage the OAuth clients that this site knows
    #[command(subcommand)]
    Client(client::Command),
    /// List and revoke agents' connections
    #[command(subcommand)]
    Connection(connection::Command),
}

pub(super) async fn run_command(command: Command, settings: Config) -> Result<()> {
    let creates = matches!(
        command,
        Command::User(user::Command::Add { .. }) | Command::Role(role::Command::Set { .. })
    );
    let site =
        app::open_site(settings, Clock::default(), if creates { IfMissing::Create } else { IfMissing::Fail })
            .await?;
    let output = match command {
        Command::User(command) => user::run_command(command, &site).await,
        Command::Role(command) => role::run_command(command, &site).await,
        Command::Client(command) => client::run_command(command, &site).await,
        Command::Connection(command) => connection::run_command(command, &site).await,
    };
    print_line(output?.trim_end())
}
