//! Edits of one block in a list of blocks or a layout, or of one row in a structure.

use mandate::generate_id;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    entry::is_blank,
    fields::{
        FieldEditError, FieldEditor, check_field_count, check_rows, get_nested_guards, has_protected_value,
    },
};
use crate::content::{FieldRule, Fields, block_id};

/// What to do with a block or row.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BlockAction {
    Insert,
    Update,
    Move,
    Remove,
}

/// An edit of one block or row. A row that has no `id` is named by its position, from "0".
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BlockEdit {
    /// The field that holds the blocks or rows.
    field: String,
    action: BlockAction,
    /// The block or row to update, move or remove.
    id: Option<String>,
    /// To insert: the block ({"type", "content"}) or row. To update: only the keys that change.
    value: Option<Fields>,
    /// Put it before the block or row with this id.
    before: Option<String>,
    /// Put it after this one.
    after: Option<String>,
    /// Put it last in the layout column with this id. With no place given, it goes last in the field.
    into: Option<String>,
}

impl BlockEdit {
    pub(in crate::content) fn field(&self) -> &str {
        &self.field
    }

    pub(in crate::content) fn apply(&self, fields: &mut FieldEditor<'_>) -> Result<(), FieldEditError> {
        let (root, guards) = fields.get_value_mut(&self.field, Some(Value::Array(Vec::new())))?;
        let value = || self.value.clone().ok_or("this action needs `value`");
        if let (BlockAction::Update, Value::Object(object)) = (self.action, &mut *root) {
            return update_keys(object, value()?, guards);
        }
        if is_blank(root) {
            *root = Value::Array(Vec::new());
        }
        let root = root.as_array_mut().ok_or("is not a list of blocks or rows")?;
        let locate_target =
            |root: &[Value]| locate_block(root, self.id.as_deref().ok_or("this action needs `id`")?);
        match self.action {
            BlockAction::Insert => {
                let mut block = Value::Object(value()?);
                check_rows(guards, &mut block)?;
                assign_block_ids(&mut block);
                if block_id(&block).is_some_and(|id| find_block_by_id(root, id).is_some()) {
                    return Err("a block with this id exists. Leave `id` out to get a new one".into());
                }
                let position = self.resolve_destination(root)?;
                position.get_list_mut(root)?.insert(position.index, block);
            }
            BlockAction::Update => {
                let position = locate_target(root)?;
                let block =
                    position.get_list_mut(root)?.get_mut(position.index).and_then(Value::as_object_mut);
                update_keys(block.ok_or("this item has no keys; set the whole field")?, value()?, guards)?;
            }
            BlockAction::Remove => {
                let position = locate_target(root)?;
                if has_protected_value(guards, &mut position.get_list_mut(root)?.remove(position.index)) {
                    return Err(
                        "this row has parts that agents cannot change, so only a person can remove it".into(),
                    );
                }
            }
            BlockAction::Move => {
                let from = locate_target(root)?;
                let by_position =
                    self.before.iter().chain(&self.after).any(|id| find_block_by_id(root, id).is_none());
                let block = from.get_list_mut(root)?.remove(from.index);
                // A numeric position counts the moved row, so a placeholder keeps the list's length during the lookup.
                from.get_list_mut(root)?.extend(by_position.then_some(Value::Null));
                let mut to = self.resolve_destination(root)?;
                if by_position {
                    from.get_list_mut(root)?.pop();
                    to.index -= usize::from(to.index > from.index);
                }
                to.get_list_mut(root)?.insert(to.index, block);
            }
        }
        Ok(())
    }

    fn resolve_destination(&self, root: &mut Vec<Value>) -> Result<BlockPosition, FieldEditError> {
        match (&self.before, &self.after, &self.into) {
            (Some(id), None, None) => locate_block(root, id),
            (None, Some(id), None) => {
                locate_block(root, id).map(|position| BlockPosition { index: position.index + 1, ..position })
            }
            (None, None, Some(id)) => {
                let BlockPosition { mut parents, index } = locate_block(root, id)?;
                parents.push(index);
                let position = BlockPosition { parents, index: 0 };
                Ok(BlockPosition { index: position.get_list_mut(root)?.len(), ..position })
            }
            (None, None, None) => Ok(BlockPosition { parents: Vec::new(), index: root.len() }),
            _ => Err("give only one of `before`, `after` and `into`".into()),
        }
    }
}

/// The keys under which a layout's row has its columns, and a column its blocks.
pub(in crate::content) const NESTING_KEYS: [&str; 2] = ["columns", "blocks"];

/// A position in a list, which is reached through the items at `parents`.
struct BlockPosition {
    parents: Vec<usize>,
    index: usize,
}

impl BlockPosition {
    fn get_list_mut<'a>(&self, root: &'a mut Vec<Value>) -> Result<&'a mut Vec<Value>, FieldEditError> {
        let list = self.parents.iter().try_fold(root, |list, index| {
            let mut keys = list.get_mut(*index)?.as_object_mut()?.iter_mut();
            keys.find(|(key, _)| NESTING_KEYS.contains(&key.as_str()))?.1.as_array_mut()
        });
        list.ok_or_else(|| "`into` must name a layout's row or column".into())
    }
}

pub(in crate::content) fn get_nested_blocks(block: &Value) -> &[Value] {
    NESTING_KEYS.iter().find_map(|key| block.get(key)?.as_array()).map_or(&[], Vec::as_slice)
}

fn find_block_by_id(list: &[Value], id: &str) -> Option<BlockPosition> {
    list.iter().enumerate().find_map(|(index, block)| {
        if block_id(block) == Some(id) {
            return Some(BlockPosition { parents: Vec::new(), index });
        }
        let mut position = find_block_by_id(get_nested_blocks(block), id)?;
        position.parents.insert(0, index);
        Some(position)
    })
}

fn locate_block(root: &[Value], id: &str) -> Result<BlockPosition, FieldEditError> {
    let parse_index = || {
        id.parse()
            .ok()
            .filter(|index| *index < root.len())
            .map(|index| BlockPosition { parents: Vec::new(), index })
    };
    find_block_by_id(root, id)
        .or_else(parse_index)
        .ok_or_else(|| format!("there is no block or row {id:?}. get_page shows their ids"))
}

/// Assigns an id to `block` and to each nested block, row and column that has none.
fn assign_block_ids(block: &mut Value) {
    let Some(map) = block.as_object_mut() else { return };
    let is_block = map.contains_key("type") && map.contains_key("content");
    if is_block || NESTING_KEYS.iter().any(|key| map.contains_key(*key)) {
        map.entry("id").or_insert_with(|| generate_id().into());
    }
    let inner = map.iter_mut().filter(|(key, _)| NESTING_KEYS.contains(&key.as_str()));
    inner.filter_map(|(_, list)| list.as_array_mut()).flatten().for_each(assign_block_ids);
}

/// Merges `changes` into `target` recursively. Other keys are unchanged.
fn update_keys(target: &mut Fields, changes: Fields, guards: &[FieldRule]) -> Result<(), FieldEditError> {
    check_field_count(&changes)?;
    for (key, change) in changes {
        let nested_guards = get_nested_guards(guards, &key)?;
        match (target.get_mut(&key), change) {
            (Some(Value::Object(inner)), Value::Object(changes)) => {
                update_keys(inner, changes, nested_guards)?
            }
            (_, change) => FieldEditor { fields: target, fallback: None, guards }.set(&key, change)?,
        }
    }
    Ok(())
}
