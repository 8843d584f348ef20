//! Pending moves of directories: paths that have descendants but no page. No staged change represents
//! such a move, so it is recorded here and applied to items that others add to the directory.

use diesel::prelude::*;
use mandate::{Conn, Result};

use crate::content::{
    ChangeSet, Layer, PagePath,
    store::{
        sql::Sql,
        tables::{directory_moves, published_directory_moves},
    },
};

/// A move of what is at a path and below it.
#[derive(Clone, Debug, PartialEq, Eq, Queryable)]
pub(in crate::content) struct PathMove {
    pub(in crate::content) from: PagePath,
    pub(in crate::content) to: PagePath,
}

/// Records the directory moves of the publication `number`, for the open sets to follow.
pub(in crate::content) fn record_published_moves(
    conn: &mut Conn,
    number: i64,
    moves: &[PathMove],
) -> Result<()> {
    use published_directory_moves::{from_path, publication, table, to_path};
    for PathMove { from, to } in moves {
        diesel::insert_into(table)
            .values((publication.eq(number), from_path.eq(from), to_path.eq(to)))
            .execute(conn)?;
    }
    Ok(())
}

/// Each directory that has moved after the publication numbered `since`, and where it is now.
pub(in crate::content) fn list_published_directory_moves(
    conn: &mut Conn,
    since: i64,
) -> Result<Vec<PathMove>> {
    use published_directory_moves::{from_path, publication, table, to_path};
    let rows =
        table.filter(publication.gt(since)).order(publication).select((publication, (from_path, to_path)));
    let mut moves: Vec<(i64, PathMove)> = Vec::new();
    for (number, later) in rows.load::<(i64, PathMove)>(conn)? {
        for (_, earlier) in moves.iter_mut().filter(|(earlier_number, _)| *earlier_number < number) {
            if let Some(Ok(to)) = earlier.to.apply_move(&later.from, &later.to) {
                earlier.to = to;
            }
        }
        moves.push((number, later));
    }
    Ok(moves
        .into_iter()
        .map(|(_, path_move)| path_move)
        .filter(|path_move| path_move.from != path_move.to)
        .collect())
}

impl ChangeSet {
    fn load_directory_moves(&self, conn: &mut Conn) -> Result<Vec<PathMove>> {
        let own = directory_moves::table.filter(directory_moves::change_set.eq(&self.id));
        Ok(own.select((directory_moves::from_path, directory_moves::to_path)).load(conn)?)
    }

    fn replace_directory_moves(&self, conn: &mut Conn, moves: &[PathMove]) -> Result<()> {
        diesel::delete(directory_moves::table.filter(directory_moves::change_set.eq(&self.id)))
            .execute(conn)?;
        for PathMove { from, to } in moves {
            let row = (
                directory_moves::change_set.eq(&self.id),
                directory_moves::from_path.eq(from),
                directory_moves::to_path.eq(to),
            );
            diesel::insert_into(directory_moves::table).values(row).execute(conn)?;
        }
        Ok(())
    }

    /// Its directory moves that still move a page or file, since changes can be left out.
    pub(in crate::content) fn list_directory_moves(&self, conn: &mut Conn) -> Result<Vec<PathMove>> {
        let moving = "FROM mandate_cards s JOIN mandate_cards l ON l.id = s.id AND l.scope = ''
            WHERE length(s.scope) > 0 AND s.scope = ? AND s.path > ? AND s.path < ? AND l.path > ? AND l.path < ?";
        let mut moves = Vec::new();
        for path_move in self.load_directory_moves(conn)? {
            let (to_start, to_end) = path_move.to.descendant_bounds();
            let (from_start, from_end) = path_move.from.descendant_bounds();
            if Sql::new(moving, &[self.id.as_str(), &to_start, &to_end, &from_start, &from_end])
                .count(conn)?
                > 0
            {
                moves.push(path_move);
            }
        }
        Ok(moves)
    }

    /// Applies `new_move` to the recorded directory moves, and records it too if `is_directory`.
    pub(in crate::content) fn record_move(
        &self,
        conn: &mut Conn,
        new_move: PathMove,
        is_directory: bool,
    ) -> Result<()> {
        let mut moves = self.load_directory_moves(conn)?;
        for earlier in &mut moves {
            if let Some(to) = earlier.to.apply_move(&new_move.from, &new_move.to) {
                earlier.to = to?;
            }
        }
        if is_directory && moves.iter().all(|earlier| earlier.from != new_move.from) {
            moves.push(new_move);
        }
        moves.retain(|path_move| path_move.from != path_move.to);
        self.replace_directory_moves(conn, &moves)
    }

    /// Removes and returns the moves whose directory is empty in `result`.
    pub(in crate::content) fn take_completed_directory_moves(
        &self,
        conn: &mut Conn,
        result: &Layer,
    ) -> Result<Vec<PathMove>> {
        let mut completed = Vec::new();
        let mut pending = Vec::new();
        for path_move in self.list_directory_moves(conn)? {
            if result.has_descendants(conn, &path_move.from)? {
                pending.push(path_move);
            } else {
                completed.push(path_move);
            }
        }
        self.replace_directory_moves(conn, &pending)?;
        Ok(completed)
    }
}
