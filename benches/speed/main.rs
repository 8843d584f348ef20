//! Mandate's benchmarks. Each starts real servers on loopback, checks their replies, and stops by
//! itself. They read `/proc`, so they run on Linux. `docs/performance.md` has the method.
#![allow(clippy::unwrap_used, clippy::indexing_slicing)]

mod build;
mod contention;
mod footprint;
mod load;
mod machine;
mod product;
mod rival;
mod servers;
mod soak;
mod versus;
mod work;

#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(bin_name = "cargo bench --bench speed --")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Cargo passes this.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Mandate beside rmcp (the default)
    Versus(versus::Options),
    /// Load a server of your own
    Load(load::Options),
    /// Time to start, idle memory, 10,000 streams and 100,000 connections
    Footprint,
    /// Every content tool, Panel page, OAuth step and command, on a small and a large site
    Product {
        /// Instead import these content folders, export them, and replace a word in them
        sites: Vec<PathBuf>,
    },
    /// What Mandate adds to the generator's own time when it builds a one-page change set
    Build {
        /// The project's root, which is not changed
        project: PathBuf,
        /// Its build command
        command: String,
    },
    /// Ordinary users, alone and beside an author who sends the costliest inputs without pause
    Contention {
        /// The duration of each phase
        #[arg(long, default_value_t = 10)]
        seconds: u64,
    },
    /// Mixed calls, connects and disconnects, watching memory
    Soak {
        #[arg(long, default_value_t = 10)]
        minutes: u32,
    },
    /// One of the servers that the benchmarks start
    #[command(hide = true)]
    Serve { server: servers::Kind, stdio: Option<String> },
}

fn main() {
    let command = Cli::parse().command.unwrap_or_else(|| Command::Versus(versus::Options::parse_from([""])));
    actix_web::rt::System::new().block_on(async {
        match command {
            Command::Versus(options) => versus::run_comparison(options).await,
            Command::Load(options) => load::run_load_test(options).await,
            Command::Footprint => footprint::measure_footprint().await,
            Command::Product { sites } => product::run_product_benchmarks(&sites).await,
            Command::Build { project, command } => build::measure_build_overhead(&project, &command).await,
            Command::Contention { seconds } => {
                contention::measure_contention(Duration::from_secs(seconds)).await
            }
            Command::Soak { minutes } => soak::run_soak_test(Duration::from_secs(60) * minutes).await,
            Command::Serve { server, stdio } => servers::run_server(server, stdio.is_some()).await,
        }
    });
}
