//! The manual's unit, as systemd reads it.

use super::*;
use crate::support::process::build_program_command;

#[test]
#[ignore = "needs systemd-analyze"]
fn the_manuals_unit_passes_verification_without_a_warning() {
    let manual = include_str!("../../../docs/deployment.md");
    let unit = manual.split_once("```ini\n").unwrap().1.split_once("```").unwrap().0;
    let program = std::fs::canonicalize(build_program_command().get_program()).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mandate.service");
    std::fs::write(&path, unit.replace("/usr/local/bin/mandate", program.to_str().unwrap())).unwrap();

    let output = Command::new("systemd-analyze").arg("verify").arg(path).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
