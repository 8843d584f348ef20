//! `mandate import` and `mandate export`.

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};
use mandate::{Clock, Error, IfMissing, Result};

use super::{create_operator_caller, signals::read_until_stopped};
use crate::{
    app,
    config::{Config, ProjectOptions, get_config},
    content::{ChangeSetId, Layer, Side, load_resulting_layer},
    filesystem::{self, Import, PrivateFiles, SkippedFile, TransferReport},
    text_io::print_line,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Read a Markdown or Kirby content folder as published content
    ///
    /// It takes all of the folder or nothing. Run it again to take what has changed since.
    Import(ImportArgs),
    /// Write the published content, drafts included, in the format that it came in
    Export {
        /// A new or empty folder
        dir: PathBuf,
        /// Write the content as publishing this open change set would leave it
        #[arg(long, value_name = "ID")]
        change_set: Option<String>,
    },
}

#[derive(clap::Args)]
pub(super) struct GeneratorArg {
    /// The program that builds the site [default: detected from its configuration]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::PossibleValuesParser::new(filesystem::list_generator_names()))]
    pub(super) generator: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct ImportArgs {
    /// A project's root, or its content folder
    dir: PathBuf,
    #[command(flatten)]
    generator: GeneratorArg,
    /// A folder of Kirby blueprints, which describe the templates' fields [default: ../site/blueprints, for Kirby]
    #[arg(long, value_name = "DIR")]
    blueprints: Option<PathBuf>,
    /// The site's default language, at the first import [default: guessed from the file names]
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// Who wins where both the folder and Mandate changed the same thing
    #[arg(long, value_name = "SIDE")]
    prefer: Option<Prefer>,
    /// Go ahead even if many pages are no longer in the folder, and delete them from the site
    #[arg(long)]
    delete: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Prefer {
    Folder,
    Mandate,
}

pub(super) async fn run_command(command: Command, settings: Config) -> Result<()> {
    let bar = ProgressBar::no_length();
    let report = match command {
        Command::Import(args) => import_directory(args, settings, bar.clone()).await,
        Command::Export { dir, change_set } => export_directory(dir, change_set, settings, bar.clone()).await,
    };
    bar.finish_and_clear();
    let (summary, left_out) = report?;
    print_line(summary)?;
    for SkippedFile { name, reason } in left_out {
        print_line(format_args!("Left out {}: {reason}", name.replace(char::is_control, "?")))?;
    }
    Ok(())
}

async fn import_directory(
    args: ImportArgs,
    settings: Config,
    bar: ProgressBar,
) -> Result<(String, Vec<SkippedFile>)> {
    let options = ProjectOptions {
        generator: args.generator.generator,
        is_synced: settings.sync_dir.is_some(),
        ..settings.project.clone()
    };
    let mut import = Import::prepare(&args.dir, args.blueprints.as_deref(), options)?;
    if let Some(synced) =
        settings.sync_dir.as_ref().filter(|synced| synced.canonicalize().ok() != args.dir.canonicalize().ok())
    {
        let synced = synced.display();
        return Err(Error::conflict(format!(
            "This site follows MANDATE_SYNC_DIR. Copy the files into {synced} instead."
        )));
    }
    import.prefer = args.prefer.map(|side| if side == Prefer::Folder { Side::Theirs } else { Side::Ours });
    (import.language, import.delete) = (args.language, args.delete);
    let site = app::open_site(settings, Clock::default(), IfMissing::Create).await?;
    bar.set_style(ProgressStyle::with_template("Importing {wide_bar} {pos}/{len}")?);
    let progress = move |done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    };
    let private_files = PrivateFiles::from_settings(get_config(&site));
    let report = site
        .write(move |conn, site| {
            import.run(conn, site.begin_operation(&create_operator_caller()), &private_files, &progress)
        })
        .await?;

    let TransferReport { added, changed, removed, unsaved, kept, withheld, .. } = report;
    let mut summary = format!(
        "Imported {}: {added} new, {changed} changed, {removed} removed.",
        format_report_counts(&report)
    );
    summary += &format!("\nGenerator: {}.", report.generator);
    for notice in &report.blueprint_notices {
        summary += &format!("\n{notice}");
    }
    if unsaved > 0 {
        summary +=
            &format!("\nNow in a change set: {} from Kirby.", format_count(unsaved, "unsaved version"));
    }
    if withheld > 0 {
        summary += &format!(
            "\nDrafts, because the site's generator would not publish them as they are: {withheld}."
        );
    }
    if kept > 0 {
        summary += &format!("\nKept for the export, but not content: {}.", format_count(kept, "file"));
    }
    Ok((summary, report.left_out))
}

async fn export_directory(
    dir: PathBuf,
    change_set: Option<String>,
    settings: Config,
    bar: ProgressBar,
) -> Result<(String, Vec<SkippedFile>)> {
    let site = app::open_site(settings, Clock::default(), IfMissing::Fail).await?;
    bar.set_style(ProgressStyle::with_template("Exporting {spinner} {pos}")?);
    let layer = match change_set {
        Some(id) => load_resulting_layer(&site, ChangeSetId::from(id.as_str())).await?,
        None => Layer::Published,
    };
    let shown = dir.display().to_string();
    let report =
        read_until_stopped(&site, move |conn| filesystem::export_content(conn, &layer, &dir, &|| bar.inc(1)))
            .await?;
    Ok((format!("Exported {} to {shown}.", format_report_counts(&report)), report.left_out))
}

fn format_report_counts(report: &TransferReport) -> String {
    format!("{} and {}", format_count(report.pages, "page"), format_count(report.files, "file"))
}

fn format_count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
