//! Fetching, taking in colleagues' commits, and pushing. Nothing is ever forced.

use mandate::{Error, Result};

use super::Repository;
use crate::git_command::{GitCommand, NO_HOOKS_SETTING};

/// How often a push is tried in a row, if colleagues keep pushing first.
const MAX_PUSH_COUNT: usize = 3;
/// Mandate's own reference for this working tree, since a person's fetch may change any other.
const FETCHED_REFERENCE: &str = "refs/worktree/mandate-fetched";

/// A branch's counterpart on a remote.
pub(crate) struct Upstream {
    remote: String,
    reference: String,
}

impl Repository {
    /// Like git's `push.default=simple`, `branch` must track one of its own name: any other may be a person's private one.
    pub(crate) fn require_upstream(&self, branch: &str) -> Result<Upstream> {
        let read_setting =
            |key| self.build_command(["config", "--get", &format!("branch.{branch}.{key}")]).query();
        match read_setting("remote")?.zip(read_setting("merge")?) {
            Some((remote, reference)) if remote != "." && reference == format!("refs/heads/{branch}") => {
                Ok(Upstream { remote, reference })
            }
            _ => Err(Error::conflict(format!(
                "The branch {branch} tracks no remote branch of the same name. Check out the site's branch, or run \
                 `git push --set-upstream origin HEAD`."
            ))),
        }
    }

    /// Brings `branch` up to date with its upstream. With `has_own_commits`, it is rebased if need be, and pushed.
    pub(super) fn synchronize_branch(&self, branch: &str, has_own_commits: bool) -> Result<()> {
        let upstream = self.require_upstream(branch)?;
        let mut fetched = self.fetch_upstream(&upstream)?;
        let mut outcome = Ok(());
        for _ in 0..MAX_PUSH_COUNT {
            if let Some(commit) = &fetched {
                self.require_no_removed_commit(&upstream.remote, branch, commit)?;
                self.integrate_commit(branch, commit, has_own_commits)?;
            }
            if !has_own_commits {
                break;
            }
            let refspec = format!("refs/heads/{branch}:{}", upstream.reference);
            outcome = self
                .build_command(["push", "--quiet", "--no-follow-tags", "--", &upstream.remote, &refspec])
                .run()
                .map(drop);
            // If the upstream has not moved, the cause is another.
            if outcome.is_ok() || std::mem::replace(&mut fetched, self.fetch_upstream(&upstream)?) == fetched
            {
                break;
            }
        }
        outcome
    }

    /// The upstream's commit. `None` if the remote does not have the branch yet.
    fn fetch_upstream(&self, upstream @ Upstream { remote, reference }: &Upstream) -> Result<Option<String>> {
        let refspec = format!("+{reference}:{FETCHED_REFERENCE}");
        match self
            .build_command(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", remote, &refspec])
            .run()
        {
            Ok(_) => self.resolve_commit(FETCHED_REFERENCE),
            Err(error) => match self.list_remote_branch(upstream) {
                Ok(listing) if listing.is_empty() => Ok(None),
                _ => Err(error),
            },
        }
    }

    pub(super) fn list_remote_branch(&self, Upstream { remote, reference }: &Upstream) -> Result<String> {
        self.build_command(["ls-remote", "--", remote, reference]).run()
    }

    /// Fails if `branch` has a commit that a forced push has removed from its upstream, since a push would restore it.
    fn require_no_removed_commit(&self, remote: &str, branch: &str, fetched: &str) -> Result<()> {
        let tracking_reference = format!("refs/remotes/{remote}/{branch}");
        if self.resolve_commit(&tracking_reference)?.is_none() || self.resolve_commit("HEAD")?.is_none() {
            return Ok(());
        }
        match self.build_command(["merge-base", "--fork-point", &tracking_reference, "HEAD"]).query()? {
            Some(fork_point) if !self.is_ancestor(&fork_point, fetched)? => Err(Error::conflict(format!(
                "A forced push has removed commits from {branch} on {remote}. Run `git pull --rebase --autostash`, which drops them here too."
            ))),
            _ => Ok(()),
        }
    }

    fn integrate_commit(&self, branch: &str, fetched: &str, has_own_commits: bool) -> Result<()> {
        let head = self.resolve_commit("HEAD")?;
        let target = match &head {
            Some(head) if self.is_ancestor(fetched, head)? => return Ok(()),
            Some(head) if !self.is_ancestor(head, fetched)? => match has_own_commits {
                true => self.rebase_elsewhere(head, fetched)?,
                false => {
                    let message = format!(
                        "The branch {branch} and its upstream each have commits of their own. Run `git pull --rebase --autostash`."
                    );
                    return Err(Error::conflict(message));
                }
            },
            _ => fetched.to_owned(),
        };
        if self.resolve_commit("HEAD")? != head || self.require_idle_branch()? != branch {
            return Err(Error::conflict("Someone changed the repository at the same moment."));
        }
        // It keeps what is staged or modified, and fails if the new commits change any of that.
        self.build_command(["checkout", "--quiet", "--no-overwrite-ignore", "-B", branch, &target, "--"])
            .run()
            .map(drop)
    }

    /// Rebases `head` in a working tree of its own, so that the site's never has a conflict. Returns the new commit.
    fn rebase_elsewhere(&self, head: &str, onto: &str) -> Result<String> {
        let path = self.git_directory.join("mandate-rebase");
        let remove_tree = || {
            self.build_command(
                ["worktree", "remove", "--force", "--force"]
                    .map(AsRef::as_ref)
                    .into_iter()
                    .chain([path.as_os_str()]),
            )
            .run()
        };
        // A crash may have left it.
        let _ = remove_tree();
        let _ = std::fs::remove_dir_all(&path);
        let without_hooks = |directory, arguments: &[&str]| {
            GitCommand::new(
                directory,
                [&["-c", NO_HOOKS_SETTING, "-c", "rebase.updateRefs=false"], arguments].concat(),
            )
            .with_variable("GIT_LFS_SKIP_SMUDGE", "1")
        };
        without_hooks(
            &self.root,
            &["worktree", "add", "--quiet", "--force", "--detach", &path.to_string_lossy(), head],
        )
        .run()?;
        let rebased =
            self.add_identity(without_hooks(&path, &["rebase", "--quiet", "--rebase-merges", onto])).run();
        let outcome = match rebased {
            Ok(_) => without_hooks(&path, &["rev-parse", "HEAD"]).run(),
            Err(error) => match without_hooks(&path, &["diff", "--name-only", "-z", "--diff-filter=U"]).run()
            {
                Ok(names) if !names.is_empty() => Err(Error::conflict(format!(
                    "A colleague's commit conflicts with Mandate's in {}. Run `git pull --rebase --autostash` in the project, and resolve that.",
                    names.split_terminator('\0').take(10).collect::<Vec<_>>().join(", ")
                ))),
                _ => Err(error),
            },
        };
        remove_tree().and(outcome)
    }
}
