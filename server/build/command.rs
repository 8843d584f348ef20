//! Runs the build command once.

use std::{
    path::Path,
    process::{Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use mandate::Result;
use regex::Regex;
use walkdir::WalkDir;

use super::{
    BuildProject,
    workspace::{Workspace, create_empty_directory, remove_path},
};
use crate::{
    process::{ProcessLimits, run_process},
    project_tree::NODE_MODULES,
};

const MAX_LOG_BYTES: usize = 6000;
/// All that the build gets of the server's environment.
const INHERITED_VARIABLES: [&str; 5] = ["PATH", "HOME", "LANG", "LC_ALL", "TZ"];
/// Runs `$1` with its two streams merged. Standard input closes when the command has ended, or when the server has, even
/// by `kill -9`, and then the first subshell kills all that is left of the process group.
const WRAPPER_SCRIPT: &str =
    r#"exec 3<&0 </dev/null; (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec sh -c "$1" 2>&1 3<&-"#;
const MIN_DISK_CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct CommandOutcome {
    pub(super) has_passed: bool,
    pub(super) log: String,
}

impl BuildProject {
    /// Blocks until the build in the copy at `root` has ended, or `is_cancelled`.
    pub(super) fn run_command(
        &self,
        workspace: &Workspace,
        root: &Path,
        is_cancelled: &AtomicBool,
    ) -> Result<CommandOutcome> {
        let temporary_directory = workspace.join("tmp");
        create_empty_directory(&temporary_directory)?;
        let output_directory = root.join(&self.output_directory);
        remove_path(&output_directory)?;
        let mut command = Command::new("sh");
        command
            .args(["-c", WRAPPER_SCRIPT, "sh", &self.config.command])
            .current_dir(root)
            .stdin(Stdio::piped())
            .env_clear();
        command.envs(INHERITED_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("TMPDIR", &temporary_directory).env("GIT_CEILING_DIRECTORIES", workspace.get_path());
        command.envs([("CI", "true"), ("NO_COLOR", "1")]);

        let measure_disk_use = || measure_size(root) + measure_size(&temporary_directory);
        let max_size = measure_disk_use() + self.config.max_disk_bytes;
        let check_disk_use = || {
            let limit = self.config.max_disk_bytes >> 20;
            (measure_disk_use() > max_size)
                .then(|| format!("wrote more than {limit} MiB (MANDATE_BUILD_DISK_MIB)"))
        };
        let mut next_disk_check = Instant::now() + MIN_DISK_CHECK_INTERVAL;
        let find_stop_reason = || {
            let started = Instant::now();
            if is_cancelled.load(Ordering::Relaxed) {
                return Some("was cancelled".into());
            }
            let reason = (started >= next_disk_check).then(check_disk_use)?;
            next_disk_check = started + MIN_DISK_CHECK_INTERVAL.max(started.elapsed() * 10);
            reason
        };
        let limits = ProcessLimits { timeout: self.config.timeout, max_output_bytes: 4 * MAX_LOG_BYTES };
        let output = run_process(&mut command, &limits, find_stop_reason)?;
        let is_directory = output_directory.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        let missing_output = (!is_directory).then(|| {
            format!("wrote no directory {} (MANDATE_BUILD_OUTPUT_DIR)", self.output_directory.display())
        });
        let failure = output.failure.or_else(check_disk_use).or(missing_output);
        if failure.is_some() {
            remove_path(&output_directory)?;
            remove_path(&temporary_directory)?;
        }
        let mut log = clean_log(&output.stdout, root);
        log.extend(failure.iter().map(|failure| format!("\nThe build {failure}.")));
        Ok(CommandOutcome { has_passed: failure.is_none(), log: log.trim().to_owned() })
    }
}

/// The bytes below `directory`, without the linked packages.
fn measure_size(directory: &Path) -> u64 {
    let is_package = |entry: &walkdir::DirEntry| {
        entry.path().parent().is_some_and(|parent| parent.ends_with(NODE_MODULES))
            && !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let entries = WalkDir::new(directory).into_iter().filter_entry(|entry| !is_package(entry)).flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
}

/// The last whole lines of `output`, without colours, and with paths from the project's root.
fn clean_log(output: &str, root: &Path) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]").expect("the pattern is valid")
    });
    let log = ESCAPE
        .replace_all(output, "")
        .replace(&format!("{}/", root.display().to_string().trim_end_matches('/')), "");
    let (skipped, tail) = log.split_at(log.ceil_char_boundary(log.len().saturating_sub(MAX_LOG_BYTES)));
    let whole_lines = tail.split_once('\n').filter(|(_, rest)| !skipped.is_empty() && !rest.is_empty());
    whole_lines.map_or(tail, |(_, rest)| rest).trim_end().to_owned()
}
