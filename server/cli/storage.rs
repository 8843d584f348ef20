//! `mandate purge` and `mandate compact`

use mandate::{Clock, Dialect, ErrorKind, IfMissing, Result};

use super::create_operator_caller;
use crate::{
    app,
    config::Config,
    content::{self, Kind, PagePath, RevisionId},
    text_io::print_line,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Delete past revisions of a page or file for good, such as those with a secret
    ///
    /// What the site shows now is never purged: first publish an edit or a deletion. The audit trail records the purge.
    Purge {
        /// The path of the page or file, even a deleted one, or `site` for the site's own fields
        path: String,
        /// Only this revision, as the page's history names it [default: all past revisions]
        #[arg(long, value_name = "ID")]
        revision: Option<String>,
    },
    /// Rewrite a SQLite database without its free space; writes wait meanwhile
    Compact,
}

pub(super) async fn run_command(command: Command, settings: Config) -> Result<()> {
    let site = app::open_site(settings, Clock::default(), IfMissing::Fail).await?;
    match command {
        Command::Purge { path, revision } => {
            let (kind, path) =
                if path == "site" { (Kind::Site, PagePath::root()) } else { (Kind::Page, path.parse()?) };
            let revision = revision.as_deref().map(RevisionId::from);
            let purge = site.write(move |conn, site| {
                let caller = create_operator_caller();
                let mut purge_kind = |kind| {
                    content::purge_revisions(
                        conn,
                        site.begin_operation(&caller),
                        &path,
                        kind,
                        revision.as_ref(),
                    )
                };
                match purge_kind(kind) {
                    Err(no_page) if no_page.kind() == ErrorKind::NotFound => purge_kind(Kind::File)
                        .map_err(|error| if error.kind() == ErrorKind::NotFound { no_page } else { error }),
                    outcome => outcome,
                }
            });
            let purged_count = purge.await?;
            site.db().erase_deleted_content().await?;
            print_line(format_args!(
                "Revisions purged: {purged_count}. Older backups still have their content."
            ))
        }
        Command::Compact if site.db().dialect() == Dialect::Postgres => print_line(
            "PostgreSQL reuses free space by itself. To return it to the disk, run VACUUM FULL there.",
        ),
        Command::Compact => {
            content::delete_garbage(&site).await?;
            site.db().compact().await?;
            print_line("Compacted the database.")
        }
    }
}
