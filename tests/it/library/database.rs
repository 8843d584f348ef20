//! `Db`: snapshots, atomic writes that share a commit, and held transactions.

use diesel::{connection::SimpleConnection, prelude::*};
use futures_util::future::join_all;
use mandate::{Db, Error, Result};

use crate::support::{
    database::TestDb,
    notes::{add_note, list_notes, notes, open_database},
};

#[tokio::test]
async fn batched_writes_succeed_and_fail_independently() {
    let test = TestDb::new();
    let db = open_database(&test).await;
    let write = |number: usize| {
        db.write(move |conn| {
            add_note(conn, &format!("{number:02}"))?;
            match number % 5 {
                1 => Err(Error::invalid("refused")),
                2 => conn.transaction(|conn| add_note(conn, "nested").map(|()| panic!("inside a savepoint"))),
                3 => add_note(conn, &format!("{number:02}")),
                _ => Ok(()),
            }
        })
    };
    let outcomes = join_all((0..60).map(write)).await;

    let kept = |number: &usize| matches!(number % 5, 0 | 4);
    assert_eq!(
        outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(),
        (0..60).map(|number| kept(&number)).collect::<Vec<_>>()
    );
    assert_eq!(
        list_notes(&db).await,
        (0..60).filter(kept).map(|number| format!("{number:02}")).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_write_is_acknowledged_only_if_it_was_committed() {
    let test = TestDb::new();
    let db = open_database(&test).await;
    // On PostgreSQL the swallowed error has aborted the transaction, and `COMMIT` reports success.
    let outcome = db.write(|conn| add_note(conn, "one").map(|()| drop(add_note(conn, "one")))).await;
    assert_eq!(list_notes(&db).await.len(), usize::from(outcome.is_ok()));
}

#[tokio::test]
async fn a_closure_that_loses_the_transaction_takes_no_other_write_outside_of_one() {
    for culprit in 0..3 {
        let test = TestDb::sqlite();
        let db = open_database(&test).await;
        let write = |number: usize| {
            db.write(move |conn| {
                add_note(conn, &number.to_string())?;
                if number == culprit {
                    // As on a full disk, SQLite rolls everything back, and the closure returns no error.
                    diesel::sql_query("INSERT OR ROLLBACK INTO notes SELECT * FROM notes")
                        .execute(conn)
                        .unwrap_err();
                }
                Ok(())
            })
        };
        let outcomes = join_all((0..3).map(write)).await;
        let acknowledged: Vec<_> = (0..3).filter(|&n| outcomes[n].is_ok()).map(|n| n.to_string()).collect();
        assert!(outcomes[culprit].is_err());
        assert_eq!(list_notes(&db).await, acknowledged);
    }
}

#[tokio::test]
async fn a_read_cannot_write_and_sees_one_snapshot() {
    let test = TestDb::new();
    let db = open_database(&test).await;
    assert!(db.read(|conn| add_note(conn, "from a read")).await.is_err());

    let ((counted, has_counted), (written, has_written)) =
        (tokio::sync::oneshot::channel(), std::sync::mpsc::channel());
    let reading = db.read(move |conn| {
        let before: i64 = notes::table.count().get_result(conn)?;
        counted.send(()).unwrap();
        has_written.recv()?;
        Ok((before, notes::table.count().get_result::<i64>(conn)?))
    });
    let writing = async {
        has_counted.await.unwrap();
        db.write(|conn| add_note(conn, "meanwhile")).await.unwrap();
        // The slow read does not block other reads.
        assert_eq!(list_notes(&db).await, ["meanwhile"]);
        written.send(()).unwrap();
    };
    assert_eq!(tokio::join!(reading, writing).0.unwrap(), (0, 0));
}

#[tokio::test]
async fn a_step_that_fails_leaves_its_transaction_open() {
    let test = TestDb::new();
    let db = open_database(&test).await;
    let tx = db.begin().await.unwrap();
    tx.run(|conn| add_note(conn, "first")).await.unwrap();
    assert!(tx.run(|conn| add_note(conn, "undone").and_then(|()| add_note(conn, "first"))).await.is_err());
    tx.run(|conn| add_note(conn, "second")).await.unwrap();
    assert!(list_notes(&db).await.is_empty());
    tx.commit().await.unwrap();
    assert_eq!(list_notes(&db).await, ["first", "second"]);
}

#[tokio::test]
async fn a_host_goes_on_using_its_own_pool_even_of_one_connection() {
    let test = TestDb::sqlite();
    let pool = diesel::r2d2::Pool::builder()
        .max_size(1)
        .build(diesel::r2d2::ConnectionManager::<SqliteConnection>::new(&test.url))
        .unwrap();
    let db = Db::new(pool.clone()).unwrap();
    db.write(|conn| Ok(conn.batch_execute("CREATE TABLE notes (text TEXT)")?)).await.unwrap();
    let count = || db.read(|conn| Ok(notes::table.count().get_result::<i64>(conn)?));
    assert_eq!(count().await.unwrap(), 0);
    pool.get().unwrap().batch_execute("INSERT INTO notes VALUES ('from the host')").unwrap();
    assert_eq!(count().await.unwrap(), 1);
}
