//! Random edits, publishes, discards and reverts by several authors, against a simple model.
//!
//! A page is a few slots of text with fixed words between them, so the model merges slot by slot.

use std::collections::BTreeMap;

use proptest::{
    prelude::{Strategy, any},
    strategy::ValueTree,
    test_runner::TestRunner,
};

use super::*;

const PAGE_COUNT: usize = 2;
const SLOT_COUNT: usize = 4;
const AUTHOR_COUNT: usize = 3;
const STEP_COUNT: usize = 220;

/// The number that each slot holds. Each edit writes one that was never used.
type Slots = [usize; SLOT_COUNT];
/// Maps the index of each page that a set changes to its base slots and its edited slots.
type SlotChanges = BTreeMap<usize, (Slots, Slots)>;

fn render_slots(slots: &Slots) -> String {
    let slot = |(n, value): (usize, &usize)| {
        format!("Slot number {n} holds v{value} for now.{}", [" ", "\n"][n % 2])
    };
    slots.iter().enumerate().map(slot).collect()
}

fn merge_slots(base: &Slots, ours: &Slots, theirs: &Slots) -> Option<Slots> {
    let has_conflict =
        (0..SLOT_COUNT).any(|n| ours[n] != base[n] && theirs[n] != base[n] && ours[n] != theirs[n]);
    (!has_conflict).then(|| std::array::from_fn(|n| if ours[n] == base[n] { theirs[n] } else { ours[n] }))
}

#[derive(Default)]
struct MergeModel {
    live: [Slots; PAGE_COUNT],
    pending: [SlotChanges; AUTHOR_COUNT],
}

impl MergeModel {
    /// Rebases each of `changes` that merges cleanly onto `live`. Returns whether all merged.
    fn rebase(live: &[Slots; PAGE_COUNT], changes: &mut SlotChanges) -> bool {
        for (page, (base, ours)) in changes.iter_mut() {
            if let Some(merged) = merge_slots(base, ours, &live[*page]) {
                *base = live[*page];
                *ours = merged;
            }
        }
        changes.retain(|_, (base, ours)| base != ours);
        changes.iter().all(|(page, (base, _))| *base == live[*page])
    }

    /// Publishes the changes, unless there are none or they conflict.
    fn publish(&mut self, mut changes: SlotChanges) -> Option<SlotChanges> {
        if !Self::rebase(&self.live, &mut changes) || changes.is_empty() {
            return None;
        }
        changes.iter().for_each(|(page, (_, ours))| self.live[*page] = *ours);
        Some(changes)
    }
}

#[tokio::test]
async fn random_work_by_several_authors_loses_no_published_text() {
    let mut model = MergeModel::default();
    let fixture = ReviewFixture::with_pages(&[
        ("/p0", &render_slots(&model.live[0])),
        ("/p1", &render_slots(&model.live[1])),
    ])
    .await;
    let mut authors = Vec::new();
    for n in 0..AUTHOR_COUNT {
        authors.push(
            TestAgent::connect(
                &fixture.site.create_named_user(&format!("writer{n}"), "editor").await,
                ALL_WRITE_PERMISSIONS,
            )
            .await,
        );
    }
    let steps = proptest::collection::vec(
        (0..12, 0..AUTHOR_COUNT, 0..PAGE_COUNT, 0..SLOT_COUNT, any::<u8>()),
        STEP_COUNT,
    );
    let steps = steps.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let mut open_sets = <[Option<Value>; AUTHOR_COUNT]>::default();
    let mut published = Vec::<(Value, SlotChanges)>::new();
    let mut outcome_counts = BTreeMap::<_, usize>::new();

    for (step, (action, author, page, slot, random_byte)) in steps.into_iter().enumerate() {
        let agent = &authors[author];
        let path = format!("/p{page}");
        // What was published is merged into a set when that set is next used.
        if action < 10 {
            MergeModel::rebase(&model.live, &mut model.pending[author]);
        }
        let outcome = match (action, open_sets[author].clone()) {
            (0..6, _) => {
                let ours =
                    &mut model.pending[author].entry(page).or_insert((model.live[page], model.live[page])).1;
                assert_eq!(agent.body(&path).await, render_slots(ours), "step {step}");
                ours[slot] = step + 1;
                open_sets[author] =
                    Some(agent.edit(&path, json!({ "set": { "body": render_slots(ours) } })).await);
                "edit"
            }
            (6..10, Some(staged)) => match model.publish(model.pending[author].clone()) {
                Some(changes) => {
                    published.push((agent.publish(&staged).await, changes));
                    open_sets[author] = None;
                    model.pending[author].clear();
                    "publish"
                }
                None => {
                    agent.call_expecting_error("publish_changes", build_version_arguments(&staged)).await;
                    if random_byte % 2 == 0 {
                        agent.call("discard_changes", build_set_arguments(&staged)).await;
                        open_sets[author] = None;
                        model.pending[author].clear();
                    }
                    "conflict"
                }
            },
            (10, Some(staged)) => {
                agent.call("discard_changes", build_set_arguments(&staged)).await;
                open_sets[author] = None;
                model.pending[author].clear();
                "discard"
            }
            _ if published.is_empty() => continue,
            _ => {
                let (set, changes) =
                    published.remove(published.len() - 1 - usize::from(random_byte) % published.len().min(3));
                let response = fixture.open_review(&set).await.press("Revert").await;
                let reverted =
                    model.publish(changes.into_iter().map(|(page, (old, new))| (page, (new, old))).collect());
                assert_eq!(
                    response.text().contains("Reverted."),
                    reverted.is_some(),
                    "step {step}: {response:?}"
                );
                if reverted.is_some() { "revert" } else { "blocked revert" }
            }
        };
        *outcome_counts.entry(outcome).or_default() += 1;
        for (page, slots) in model.live.iter().enumerate().filter(|_| outcome != "edit") {
            assert_eq!(
                fixture.get_published_body(&format!("/p{page}")).await,
                render_slots(slots),
                "step {step}, a {outcome}"
            );
        }
    }
    assert_eq!(outcome_counts.len(), 6, "the run must reach every outcome: {outcome_counts:?}");
}
