//! Times `check_changes` on a one-page change set, apart from the time of the build command itself.

use std::{fs, path::Path, time::Instant};

use serde_json::json;

use crate::{
    product::times::Timings,
    servers::USER,
    support::{agent::TestAgent, database::TestDb, process::ServerProcess},
};

const REPEAT_COUNT: usize = 9;

pub async fn measure_build_overhead(project: &Path, command: &str) {
    let db = TestDb::new();
    db.add_user(USER, "admin");
    let durations_file = db.dir().join("durations");
    let timed_command = format!(
        "start=$(date +%s%N) && {command} && echo $(($(date +%s%N) - start)) >> '{}'",
        durations_file.display()
    );
    let mut program = db.command();
    program.arg("serve").arg(project.canonicalize().unwrap()).env("MANDATE_BUILD_COMMAND", timed_command);
    let server = ServerProcess::start(&mut program).await;
    let (_, agent) = TestAgent::sign_in_and_connect(&server.url, USER).await;
    let path = agent.call("find_pages", json!({ "query": "the" })).await["pages"][0]["path"].take();

    let mut times = Timings::default();
    for round in 0..=REPEAT_COUNT {
        let page = agent.call("get_page", json!({ "path": path })).await;
        let edit = json!({ "path": path, "revision": page["revision"], "set": { "body": format!("Round {round}") } });
        agent.call("edit_page", edit).await;
        fs::write(&durations_file, "").unwrap();
        let started = Instant::now();
        let build = loop {
            let build = agent.call("check_changes", json!({})).await["build"].take();
            if build["state"] != "running" {
                break build;
            }
        };
        let total_time = started.elapsed().as_secs_f64() * 1e3;
        assert!(build["state"] == "passed" && build["changed_count"] != 0, "{build}");
        let durations = fs::read_to_string(&durations_file).unwrap();
        let command_time: f64 = durations.lines().map(|line| line.parse::<f64>().unwrap() / 1e6).sum();
        let case = if round == 0 { "First check" } else { "Later checks" };
        times.add_sample(&format!("{case}: the command"), command_time);
        times.add_sample(&format!("{case}: Mandate"), total_time - command_time);
    }
    println!("| {} | Milliseconds |\n|---|--:|", project.display());
    times.into_medians().for_each(|(name, time)| println!("| {name} | {time:.0} |"));
}
