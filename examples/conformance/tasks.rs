//! Tools that run as tasks.

use std::time::Duration;

use actix_web::rt::time::sleep;
use futures_util::future::try_join;
use mandate::{Error, Input, Result, Task, tool};

use crate::input::{ask_name, form};

/// Greets, and is never a task.
#[tool]
async fn greet(name: String) -> String {
    format!("Hello, {name}!")
}

/// Takes its time.
#[tool(task, read_only)]
async fn slow_compute(seconds: u64, label: Option<String>) -> String {
    sleep(Duration::from_secs(seconds)).await;
    format!("Computed {} in {seconds} s.", label.unwrap_or_default())
}

/// Reports an error after a second.
#[tool(task_only)]
async fn failing_job() -> Result<()> {
    sleep(Duration::from_secs(1)).await;
    Err(Error::invalid("The job failed, as it always does."))
}

/// Panics.
#[tool(task)]
async fn protocol_error_job() {
    panic!("this job always panics");
}

/// Asks before it would delete.
#[tool(task)]
async fn confirm_delete(filename: String, input: Input) -> Result<String> {
    let answer = input.ask("confirm", form(&format!("Delete {filename}?"), "confirm", "boolean")).await?;
    Ok(format!("{filename}: {answer}"))
}

/// Asks two things at once.
#[tool(task)]
async fn multi_input(input: Input) -> Result<String> {
    let confirmation = input.ask("confirm", form("Go on?", "confirm", "boolean"));
    let (name, confirmation) = try_join(ask_name(&input, "name", "What is your name?"), confirmation).await?;
    Ok(format!("{name}: {confirmation}"))
}

/// Asks first, and then goes on as a task.
#[tool]
async fn test_tool_with_task(input: Input, task: Task) -> Result<String> {
    let name = ask_name(&input, "user_name", "What is your name?").await?;
    task.start().await;
    Ok(format!("Hello, {name}!"))
}
