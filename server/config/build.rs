//! The settings for building a project, and for committing to its repository.

use std::{
    num::NonZeroU32,
    path::{Component, PathBuf},
    str::FromStr,
    time::Duration,
};

use mandate::{
    Error, Result,
    settings::{parse_mebibytes, read_env_variable},
};

use super::read_text;

#[derive(Clone, Debug)]
pub(crate) struct BuildConfig {
    /// `MANDATE_BUILD_COMMAND`
    pub(crate) command: String,
    /// `MANDATE_BUILD_OUTPUT_DIR`
    pub(crate) output_directory: Option<PathBuf>,
    /// `MANDATE_BUILD_SECONDS`
    pub(crate) timeout: Duration,
    /// `MANDATE_BUILD_DISK_MIB`: what one build may write, and what all previews may take.
    pub(crate) max_disk_bytes: u64,
    /// Where the copy of the project and the previews are kept.
    pub(crate) temporary_directory: PathBuf,
}

impl BuildConfig {
    pub(crate) fn new(command: String) -> Self {
        Self {
            command,
            output_directory: None,
            timeout: Duration::from_secs(600),
            max_disk_bytes: 4 << 30,
            temporary_directory: std::env::temp_dir(),
        }
    }

    pub(super) fn from_env() -> Result<Option<Self>> {
        let Some(defaults) = read_text("MANDATE_BUILD_COMMAND")?.map(Self::new) else { return Ok(None) };
        let parse_seconds = |text: &str| {
            let seconds: NonZeroU32 =
                text.parse().map_err(|_| Error::invalid("expected a positive number of seconds"))?;
            Ok(Duration::from_secs(seconds.get().into()))
        };
        let max_disk_bytes = read_env_variable("MANDATE_BUILD_DISK_MIB", parse_mebibytes)?;
        Ok(Some(Self {
            output_directory: read_env_variable("MANDATE_BUILD_OUTPUT_DIR", parse_output_directory)?,
            timeout: read_env_variable("MANDATE_BUILD_SECONDS", parse_seconds)?.unwrap_or(defaults.timeout),
            max_disk_bytes: max_disk_bytes.map_or(defaults.max_disk_bytes, |bytes| bytes as u64),
            ..defaults
        }))
    }
}

/// It is emptied before each build, so it must lie inside the copy of the project.
pub(crate) fn parse_output_directory(text: &str) -> Result<PathBuf> {
    let path: PathBuf = PathBuf::from(text).components().filter(|part| *part != Component::CurDir).collect();
    if path.as_os_str().is_empty() || !path.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(Error::invalid(
            "expected a directory inside the project, relative to its root, such as public",
        ));
    }
    Ok(path)
}

/// `MANDATE_GIT_MODE`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum GitMode {
    #[default]
    Off,
    Commit,
    Push,
}

impl FromStr for GitMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "off" => Ok(Self::Off),
            "commit" => Ok(Self::Commit),
            "push" => Ok(Self::Push),
            _ => Err(Error::invalid("expected off, commit or push")),
        }
    }
}
