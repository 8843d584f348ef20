//! Groups a directory's files by owner, and matches each group to its existing item.

use std::collections::{BTreeMap, HashMap};

use mandate::{Conn, Result};

use crate::{
    content::{Entry, Item, ItemId, Kind, Layer, PagePath, find_last_change_at},
    filesystem::{
        SkippedFile, SyncIssue, SyncIssueKind, Syntax,
        directory::{
            file_role::FileRole,
            layout::DirectoryLayout,
            private_files::{EXCLUSION_REASON, is_private_file},
            record,
            scan::DirectoryListing,
            source::{SourceFile, SourceState},
        },
        syntax::MAX_BYTES,
    },
};

type Owner = Option<(Kind, PagePath)>;

/// The files of one owner, not yet read.
pub(in crate::filesystem) struct FileGroup {
    pub(in crate::filesystem) owner: Owner,
    /// In order.
    pub(in crate::filesystem) files: Vec<SourceFile>,
    /// `None` if it is new.
    pub(in crate::filesystem) item: Option<ItemId>,
    /// What is on record of the item, without the text.
    pub(in crate::filesystem) known: Vec<SourceFile>,
    /// If the item was deleted from this path: its last state.
    pub(in crate::filesystem) former_entry: Option<Entry>,
    /// The issues that prevent ingesting the group.
    pub(in crate::filesystem) issues: Vec<SyncIssue>,
}

/// A directory listing matched against the recorded files.
pub(in crate::filesystem) struct Pairing {
    pub(in crate::filesystem) units: Vec<FileGroup>,
    /// What is on record and no longer in the directory.
    pub(in crate::filesystem) missing: BTreeMap<ItemId, Vec<SourceFile>>,
    /// The number of items on record.
    pub(in crate::filesystem) recorded_count: usize,
    pub(in crate::filesystem) left_out: Vec<SkippedFile>,
}

impl Pairing {
    pub(in crate::filesystem) fn build(
        conn: &mut Conn,
        layout: &DirectoryLayout,
        listing: &DirectoryListing,
    ) -> Result<Self> {
        let mut left_out = listing.left_out.clone();
        let mut known = record::load_all_files(conn)?;
        let owners = group_by_owner(layout, listing, &known, &mut left_out);
        let mut units: Vec<_> = owners.into_iter().map(FileGroup::new).collect();
        let recorded = known.len() - usize::from(known.contains_key(&record::get_unowned_id()));
        let names = known.iter().flat_map(|(item, files)| files.iter().map(move |file| (file, item)));
        let by_name: HashMap<_, _> = names
            .filter(|(file, _)| file.role <= FileRole::Text)
            .map(|(file, item)| ((file.name.clone(), file.role), item.clone()))
            .collect();

        let mut taken = HashMap::new();
        for file_group in &mut units {
            let mut named = file_group
                .files
                .iter()
                .filter(|file| file.role <= FileRole::Text)
                .filter_map(|file| by_name.get(&(file.name.clone(), file.role)));
            let item = if file_group.owner.is_some() {
                named.find(|item| known.contains_key(item)).cloned()
            } else {
                Some(record::get_unowned_id())
            };
            file_group.claim(item, &mut known);
            taken.extend(file_group.item.clone().zip(file_group.files.first().map(|file| file.name.clone())));
        }
        for file_group in units.iter_mut().filter(|file_group| file_group.item.is_none()) {
            let Some((kind, path)) = &file_group.owner else { continue };
            let item = Layer::Published.find_summary(conn, *kind, path)?.map(|card| card.id);
            match item.as_ref().and_then(|item| taken.get(item)) {
                Some(other) => file_group.add_collision_issue(format!(
                    "Mandate has moved {other} to {path}; remove one of the two"
                )),
                None if item.is_some() => file_group.claim(item, &mut known),
                None => file_group.recall_deleted_item(conn)?,
            }
        }
        known.retain(|_, files| files.iter().any(|file| file.state != SourceState::Absent));
        let mut pairing =
            Self { units, missing: known.into_iter().collect(), recorded_count: recorded, left_out };
        pairing.follow_renames(listing);
        Ok(pairing)
    }

    /// Treats a new file with the content of a missing one as a rename, which keeps the item's history.
    fn follow_renames(&mut self, listing: &DirectoryListing) {
        let main = |files: &[SourceFile]| {
            files.iter().find(|file| matches!(file.role, FileRole::Media | FileRole::Text)).cloned()
        };
        let mut by_content: HashMap<_, Vec<_>> = HashMap::new();
        for (item, file) in self.missing.iter().filter_map(|(item, files)| Some((item, main(files)?))) {
            by_content.entry((file.role == FileRole::Media, file.blob.hash)).or_default().push(item.clone());
        }
        for file_group in
            self.units.iter_mut().filter(|file_group| file_group.item.is_none() && !file_group.is_site())
        {
            let Some(Ok(file)) = main(&file_group.files)
                .filter(|_| !by_content.is_empty())
                .map(|file| file.load(&listing.root))
            else {
                continue;
            };
            if let Some(item) =
                by_content.get_mut(&(file.role == FileRole::Media, file.blob.hash)).and_then(Vec::pop)
            {
                file_group.known = self.missing.remove(&item).unwrap_or_default();
                file_group.item = Some(item);
            }
        }
    }
}

impl FileGroup {
    fn new((owner, mut files): (Owner, Vec<SourceFile>)) -> Self {
        files.sort_by_cached_key(SourceFile::sort_key);
        let is_duplicate = |a: &SourceFile, b: &SourceFile| {
            a.role <= FileRole::Text && (a.role, &a.language) == (b.role, &b.language)
        };
        let path = owner.as_ref().map(|(_, path)| path.as_str()).unwrap_or_default();
        let duplicates = files.iter().zip(files.iter().skip(1)).filter(|(a, b)| is_duplicate(a, b));
        let clash = |(a, b): (&SourceFile, &SourceFile)| {
            let issue = SyncIssue::new(
                SyncIssueKind::Unreadable,
                &b.name,
                format!("{} is at the same path, {path}", a.name),
                "",
            );
            issue.at_line((!b.is_directory()).then_some(1))
        };
        let clashes = duplicates.map(clash).collect();
        Self { owner, files, item: None, known: Vec::new(), former_entry: None, issues: clashes }
    }

    /// A file that comes back, as when git checks out another branch and then this one, is the same
    /// item. It keeps its history and redirects, and pending changes to it apply again.
    fn recall_deleted_item(&mut self, conn: &mut Conn) -> Result<()> {
        let Some((kind, path)) = &self.owner else { return Ok(()) };
        let Some((deletion, _)) = find_last_change_at(conn, *kind, path)?.filter(|(last, _)| last.removed)
        else {
            return Ok(());
        };
        let former = Item::load(conn, &deletion.revision)?;
        if !former.sample
            && record::load_item_files(conn, &former.id)?.is_empty()
            && Layer::Published.find_summary_by_id(conn, &former.id)?.is_none()
        {
            self.item = Some(former.id);
            self.former_entry = Some(former.entry);
        }
        Ok(())
    }

    fn is_site(&self) -> bool {
        matches!(self.owner, Some((Kind::Site, _)))
    }

    fn claim(&mut self, item: Option<ItemId>, known: &mut HashMap<ItemId, Vec<SourceFile>>) {
        self.known = item.as_ref().and_then(|item| known.remove(item)).unwrap_or_default();
        self.item = item;
    }

    pub(in crate::filesystem) fn name(&self) -> &str {
        let mut files = self.files.iter();
        files.find(|file| !file.is_directory()).or(self.files.first()).map_or("", |file| &file.name)
    }

    fn add_collision_issue(&mut self, reason: String) {
        self.issues.push(SyncIssue::new(SyncIssueKind::Unreadable, self.name(), reason, ""));
    }
}

fn group_by_owner(
    layout: &DirectoryLayout,
    listing: &DirectoryListing,
    known: &HashMap<ItemId, Vec<SourceFile>>,
    left_out: &mut Vec<SkippedFile>,
) -> BTreeMap<Owner, Vec<SourceFile>> {
    let recorded_stamps: HashMap<_, _> =
        known.values().flatten().map(|file| (&file.name, &file.stamp)).collect();
    let mut owners: BTreeMap<Owner, Vec<SourceFile>> = BTreeMap::new();
    for (name, stat) in listing.entries.iter().chain(&listing.outside_entries) {
        let mut leave_out = |reason: String| left_out.push(SkippedFile { name: name.clone(), reason });
        // A file that cannot be opened is reported when it is loaded.
        let is_private = |role| {
            !name.ends_with('/')
                && recorded_stamps.get(name) != Some(&&stat.stamp)
                && is_private_file(&listing.root.join(name), role == FileRole::Text).unwrap_or(false)
        };
        match layout.classify(name) {
            Err(error) => leave_out(error.to_string()),
            Ok(meaning) if is_private(meaning.role) => leave_out(EXCLUSION_REASON.into()),
            Ok(meaning) if meaning.role == FileRole::Kept && stat.size > MAX_BYTES => {
                leave_out("not content, and too large to keep".into())
            }
            // A directory with something in it needs no record, unless it is a page.
            Ok(meaning) if meaning.role == FileRole::Kept && listing.non_empty_directories.contains(name) => {
            }
            Ok(meaning) => {
                let is_empty =
                    meaning.role == FileRole::Folder && !listing.non_empty_directories.contains(name);
                let (owner, role) =
                    if is_empty { (None, FileRole::Kept) } else { (meaning.owner, meaning.role) };
                let path = owner.clone().filter(|_| layout.syntax == Syntax::Markdown).map(|(_, path)| path);
                let file = SourceFile {
                    path,
                    stamp: stat.stamp.clone(),
                    ..SourceFile::new(name.clone(), role, meaning.language)
                };
                owners.entry(owner).or_default().push(file);
            }
        }
    }
    if layout.syntax == Syntax::Kirby {
        reassign_orphans(&mut owners);
    }
    owners
}

/// Reassigns the metadata of a missing media file to its page, and files without a page to no owner.
fn reassign_orphans(owners: &mut BTreeMap<Owner, Vec<SourceFile>>) {
    let lacks = |files: &[SourceFile], role| files.iter().all(|file| file.role != role);
    let orphans = owners.extract_if(.., |owner, files| match owner {
        Some((Kind::File, _)) => lacks(files, FileRole::Media),
        Some((Kind::Site, _)) => lacks(files, FileRole::Text),
        Some((Kind::Page, _)) => lacks(files, FileRole::Folder),
        None => false,
    });
    for (owner, files) in orphans.collect::<Vec<_>>() {
        let page = owner
            .filter(|(kind, _)| *kind == Kind::File)
            .and_then(|(_, path)| Some((Kind::Page, path.parent()?)));
        let new_owner = if owners.contains_key(&page) { page } else { None };
        owners.entry(new_owner).or_default().extend(files.into_iter().map(|file| SourceFile {
            role: FileRole::Kept,
            language: None,
            ..file
        }));
    }
}
