//! The `mandate` command.

mod access;
mod backup;
mod check;
mod folder;
mod logging;
mod serve;
mod signals;
mod stdio;
mod storage;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use mandate::{Caller, Permissions, Result};
use tracing_appender::non_blocking::WorkerGuard;

use crate::config::{Config, database_location, env_file};

const SETTINGS_HELP: &str =
    "Settings come from the environment, or from .env in the current folder. The main ones:
  DATABASE_URL    a SQLite path or a postgres:// URL [default: mandate.db, or
                  .mandate/mandate.db in a directory that is published, such as a Jekyll root]
  MANDATE_LISTEN  the address to listen on [default: 127.0.0.1:8080]
  MANDATE_URL     the site's public URL [default: http:// and the listen address]";

/// An MCP server whose agents work as the person who connected them, and whose changes wait for an editor
#[derive(Parser)]
#[command(name = "mandate", version)]
#[command(after_help = SETTINGS_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the Panel, the site and /mcp, creating or migrating the database first
    ///
    /// While the site has no users, it prints a link that creates the first admin.
    #[command(after_help = SETTINGS_HELP)]
    Serve {
        /// A project's root or its content folder, to keep in sync [default: MANDATE_SYNC_DIR]
        dir: Option<std::path::PathBuf>,
        #[command(flatten)]
        generator: folder::GeneratorArg,
    },
    /// Serve MCP on standard input and output, as one user
    Stdio(stdio::Args),
    #[command(flatten)]
    Folder(folder::Command),
    #[command(flatten)]
    Access(access::Command),
    /// Write a consistent copy of the whole database to a new file, even while serving
    Backup {
        /// The file to create
        file: PathBuf,
    },
    /// Fill an empty database, SQLite or PostgreSQL, from a backup
    ///
    /// What was revoked or cancelled after the backup must not come back. So it ends all connections
    /// and sign-ins, cancels schedules, and withdraws held calls.
    Restore {
        /// The file that `mandate backup` wrote
        file: PathBuf,
        /// Keep connections, sign-ins, schedules and held calls active, for a move between databases
        #[arg(long)]
        keep_connections: bool,
    },
    #[command(flatten)]
    Storage(storage::Command),
    /// Test the settings, the database, and whether agents can reach the MCP URL
    Check {
        /// Test only this backup, against its checksums
        backup: Option<PathBuf>,
    },
    /// Print the script that completes these commands in a shell
    Completions {
        /// The shell to print it for
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    let mut log_guard = None;
    let outcome = actix_web::rt::System::new().block_on(run_command(command, &mut log_guard));
    let exit_code = if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    logging::flush_and_report(log_guard, outcome.err());
    exit_code
}

async fn run_command(command: Command, log_guard: &mut Option<WorkerGuard>) -> Result<()> {
    // A client starts `stdio` in a project of its own. If it names the database, that project's `.env` is not Mandate's.
    let reads_env_file = !(matches!(command, Command::Stdio(_)) && has_database_url());
    let mut load_config = || load_config_and_init_logging(reads_env_file, log_guard);
    match command {
        Command::Serve { dir, generator } => {
            let mut config = load_config()?;
            config.sync_dir = dir.or(config.sync_dir);
            config.project.generator = generator.generator;
            serve::run_server(config).await
        }
        Command::Stdio(args) => stdio::run_stdio_server(args, load_config()?).await,
        Command::Folder(command) => folder::run_command(command, load_config()?).await,
        Command::Access(command) => access::run_command(command, load_config()?).await,
        Command::Storage(command) => storage::run_command(command, load_config()?).await,
        Command::Backup { file } => backup::run_backup(file, load_config()?).await,
        Command::Restore { file, keep_connections } => {
            backup::run_restore(file, keep_connections, load_config()?).await
        }
        Command::Check { backup: Some(file) } => backup::check_backup(&file),
        Command::Check { backup: None } => check::run_checks(load_config()?).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mandate", &mut script);
            crate::text_io::print_line(String::from_utf8(script)?.trim_end())
        }
    }
}

fn has_database_url() -> bool {
    !std::env::var("DATABASE_URL").unwrap_or_default().trim().is_empty()
}

fn load_config_and_init_logging(reads_env_file: bool, log_guard: &mut Option<WorkerGuard>) -> Result<Config> {
    if reads_env_file {
        env_file::load_env_file()?;
    }
    let mut settings = Config::from_env()?;
    *log_guard = Some(logging::init_logging(settings.log_json)?);
    if !has_database_url() {
        settings.database_url = database_location::resolve_default_path()?.into();
    }
    Ok(settings)
}

/// The caller recorded in the audit trail for CLI commands.
fn create_operator_caller() -> Caller {
    Caller::anonymous("Command line", Permissions::default())
}
