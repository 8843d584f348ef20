//! Runs the `git` program, which has the operator's credentials, hooks and filters.

use std::{
    ffi::OsStr,
    io::{Seek, Write},
    path::Path,
    process::{Command, Stdio},
    sync::LazyLock,
    time::Duration,
};

use mandate::{Error, Result};
use regex::Regex;

use crate::process::{ProcessLimits, ProcessOutput, run_process};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_OUTPUT_BYTES: usize = 256 << 20;
const MAX_MESSAGE_LINES: usize = 20;
/// Nothing may wait for a person, and messages are in English.
const ENVIRONMENT: [(&str, &str); 8] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_EDITOR", "true"),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("LC_MESSAGES", "C"),
    ("LANGUAGE", "C"),
];

/// The value for `-c` that turns off the repository's hooks.
pub(crate) const NO_HOOKS_SETTING: &str = "core.hooksPath=/dev/null";

#[must_use]
pub(crate) struct GitCommand {
    command: Command,
    timeout: Duration,
}

impl GitCommand {
    pub(crate) fn new<S: AsRef<OsStr>>(directory: &Path, arguments: impl IntoIterator<Item = S>) -> Self {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(directory).envs(ENVIRONMENT).stdin(Stdio::null());
        // Hooks get none of Mandate's settings.
        for (name, _) in std::env::vars_os() {
            if name == "DATABASE_URL" || name.as_encoded_bytes().starts_with(b"MANDATE_") {
                command.env_remove(name);
            }
        }
        Self { command, timeout: DEFAULT_TIMEOUT }
    }

    pub(crate) fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(crate) fn with_variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Its standard input is what `write` writes.
    pub(crate) fn with_input(mut self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let mut file = tempfile::tempfile()?;
        write(&mut file)?;
        file.rewind()?;
        self.command.stdin(file);
        Ok(self)
    }

    /// Its standard input is `names`, each ended by a NUL.
    pub(crate) fn with_names<S: AsRef<str>>(self, names: impl IntoIterator<Item = S>) -> Result<Self> {
        let input: String = names.into_iter().map(|name| format!("{}\0", name.as_ref())).collect();
        self.with_input(|file| Ok(file.write_all(input.as_bytes())?))
    }

    /// Returns its standard output, without the last line break. The error has git's own message.
    pub(crate) fn run(self) -> Result<String> {
        self.run_accepting(0).map(Option::unwrap_or_default)
    }

    /// Like [`Self::run`], for a command that answers no with the exit code 1.
    pub(crate) fn query(self) -> Result<Option<String>> {
        self.run_accepting(1)
    }

    fn run_accepting(mut self, no_code: i32) -> Result<Option<String>> {
        let limits = ProcessLimits { timeout: self.timeout, max_output_bytes: MAX_OUTPUT_BYTES };
        let output = run_process(&mut self.command, &limits, || None)
            .map_err(|error| Error::conflict(format!("git cannot be started: {error}")))?;
        match &output.failure {
            None => Ok(Some(output.stdout.trim_end_matches('\n').to_owned())),
            Some(_) if output.exit_code == Some(no_code) => Ok(None),
            Some(failure) => {
                let subcommand = self
                    .command
                    .get_args()
                    .filter_map(OsStr::to_str)
                    .find(|word| !word.starts_with('-') && !word.contains('='));
                Err(Error::conflict(format!(
                    "git {} {failure}: {}",
                    subcommand.unwrap_or_default(),
                    format_message(&output)
                )))
            }
        }
    }
}

/// The end of the output, without the credentials that a remote's URL may have.
fn format_message(output: &ProcessOutput) -> String {
    static USER_INFO: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"://[^/\s]*@").expect("the pattern is valid"));
    let lines = output.stdout.lines().chain(output.stderr.lines());
    let mut lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("hint:")).collect();
    let message = lines.split_off(lines.len().saturating_sub(MAX_MESSAGE_LINES)).join("\n");
    USER_INFO.replace_all(&message, "://").chars().filter(|character| *character != '\0').take(4000).collect()
}
