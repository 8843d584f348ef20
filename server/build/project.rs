//! The project that is built, and the settings that would turn builds on.

use std::path::{Path, PathBuf};

use mandate::{Conn, Error, Result, Site};

use crate::{
    config::{BuildConfig, GitMode, build::parse_output_directory, get_config},
    filesystem::{PrivateFiles, Project, locate_synced_project},
    git::Repository,
    project_tree::ProjectTree,
};

#[derive(Clone)]
pub(crate) struct BuildProject {
    pub(super) config: BuildConfig,
    pub(super) project: Project,
    pub(super) tree: ProjectTree,
    /// From the project's root.
    pub(super) output_directory: PathBuf,
}

impl BuildProject {
    /// `None` without `MANDATE_BUILD_COMMAND`.
    pub(crate) fn locate(conn: &mut Conn, site: &Site) -> Result<Option<Self>> {
        let settings = get_config(site);
        let Some(config) = settings.build.clone() else { return Ok(None) };
        let project = locate_synced_project(conn, site, "MANDATE_BUILD_COMMAND")?;
        if project.is_kirby() {
            return Err(Error::invalid("A Kirby site has no build. Unset MANDATE_BUILD_COMMAND."));
        }
        let usual_directory =
            project.find_usual_build().and_then(|build| parse_output_directory(&build.output_directory).ok());
        let output_directory = config.output_directory.clone().or(usual_directory.clone()).ok_or_else(|| {
            Error::invalid("Set MANDATE_BUILD_OUTPUT_DIR to the directory in the project that MANDATE_BUILD_COMMAND writes.")
        })?;
        let root = project.get_root().to_owned();
        if project.content_path.starts_with(root.join(&output_directory)) {
            return Err(Error::invalid(
                "MANDATE_BUILD_OUTPUT_DIR holds the site's content. Name the directory that the build writes.",
            ));
        }
        let outputs = usual_directory.iter().chain([&output_directory]).map(|directory| root.join(directory));
        // The server's own output may be redirected into the project, and its temporary files may lie there.
        let own_paths = [Path::new("/dev/stdout"), Path::new("/dev/stderr"), &config.temporary_directory];
        let excluded = outputs
            .chain(own_paths.into_iter().flat_map(Path::canonicalize))
            .chain(PrivateFiles::from_settings(settings).into_paths());
        let tree = ProjectTree { excluded: excluded.collect(), root };
        Ok(Some(Self { config, project, tree, output_directory }))
    }
}

/// The settings that are unset, and that would turn on builds and git for the synced project.
pub(crate) fn suggest_settings(conn: &mut Conn, site: &Site) -> Vec<String> {
    let settings = get_config(site);
    let Ok(project) = locate_synced_project(conn, site, "") else { return Vec::new() };
    let build = project.find_usual_build().filter(|_| settings.build.is_none());
    let repository =
        Repository::open(&project.content_path).ok().filter(|_| settings.git_mode == GitMode::Off);
    let suggest_mode = |repository: Repository| {
        let has_upstream =
            repository.require_idle_branch().and_then(|branch| repository.require_upstream(&branch)).is_ok();
        format!("MANDATE_GIT_MODE={}", if has_upstream { "push" } else { "commit" })
    };
    build
        .map(|build| format!("MANDATE_BUILD_COMMAND='{}'", build.command))
        .into_iter()
        .chain(repository.map(suggest_mode))
        .collect()
}
