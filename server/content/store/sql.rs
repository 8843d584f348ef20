//! SQL that is built at run time.

use diesel::{
    prelude::*,
    query_builder::{AstPass, Query, QueryFragment, QueryId},
    result::Error::QueryBuilderError,
    sql_types::{BigInt, Text, Untyped},
};
use mandate::{Conn, Result};

type Backend = <Conn as Connection>::Backend;

/// A statement in pieces. Values are always bound, never spliced in.
///
/// So the set of statement texts is bounded, and each connection prepares each of them once. With diesel's
/// `sql_query` it would do so every time, which takes longer than most of them take to run.
#[derive(Clone, Default)]
pub(in crate::content) struct Sql {
    fragments: Vec<&'static str>,
    values: Vec<String>,
}

impl Sql {
    pub(in crate::content) fn new(sql: &'static str, values: &[&str]) -> Self {
        Self::default().and(sql, values)
    }

    /// Adds `sql`, which has a `?` for each of `values`.
    pub(in crate::content) fn and(mut self, sql: &'static str, values: &[&str]) -> Self {
        self.fragments.push(sql);
        // PostgreSQL refuses a NUL, and nothing stored has one.
        self.values.extend(values.iter().map(|value| value.replace('\0', " ")));
        self
    }

    pub(in crate::content) fn then(mut self, more: Self) -> Self {
        self.fragments.extend(more.fragments);
        self.values.extend(more.values);
        self
    }

    pub(in crate::content) fn paginate(self, offset: usize, limit: usize) -> Self {
        let number = |n: usize| n.min(i32::MAX as usize).to_string();
        self.and("LIMIT CAST(? AS BIGINT) OFFSET CAST(? AS BIGINT)", &[&number(limit), &number(offset)])
    }

    pub(in crate::content) fn is_empty(&self) -> bool {
        self.fragments.is_empty()
    }

    pub(in crate::content) fn load<T: QueryableByName<Backend> + 'static>(
        self,
        conn: &mut Conn,
    ) -> Result<Vec<T>> {
        Ok(Statement(self).load(conn)?)
    }

    pub(in crate::content) fn execute(self, conn: &mut Conn) -> Result<()> {
        Statement(self).execute(conn)?;
        Ok(())
    }

    /// The number of rows in this `FROM` clause.
    pub(in crate::content) fn count(self, conn: &mut Conn) -> Result<usize> {
        Self::new("SELECT count(*) AS count", &[]).then(self).load_count(conn)
    }

    /// The column `count` of the one row that it selects.
    pub(in crate::content) fn load_count(self, conn: &mut Conn) -> Result<usize> {
        #[derive(QueryableByName)]
        struct Count {
            #[diesel(sql_type = BigInt)]
            count: i64,
        }
        let rows: Vec<Count> = self.load(conn)?;
        Ok(rows.first().map_or(0, |row| row.count as usize))
    }
}

/// Adapts [`Sql`] to diesel's query traits.
struct Statement(Sql);

impl QueryFragment<Backend> for Statement {
    fn walk_ast<'a>(&'a self, mut out: AstPass<'_, 'a, Backend>) -> QueryResult<()> {
        let mut values = self.0.values.iter();
        for fragment in &self.0.fragments {
            for (number, text) in fragment.split('?').enumerate() {
                if number > 0 {
                    let value =
                        values.next().ok_or_else(|| QueryBuilderError("a `?` has no value".into()))?;
                    out.push_bind_param::<Text, _>(value)?;
                }
                out.push_sql(text);
            }
            out.push_sql(" ");
        }
        Ok(())
    }
}

impl QueryId for Statement {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl Query for Statement {
    type SqlType = Untyped;
}

impl RunQueryDsl<Conn> for Statement {}
