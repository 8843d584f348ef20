//! [`Timings`]: duration samples for each named operation.

use std::{
    io::Write,
    process::{Command, Stdio},
    time::Instant,
};

use serde_json::Value;

use crate::{
    machine::compute_median,
    support::{PASSWORD, agent::TestAgent},
};

/// Samples in milliseconds, by operation name, in the order of first use.
#[derive(Default)]
pub struct Timings(Vec<(String, Vec<f64>)>);

impl Timings {
    pub async fn measure<T>(&mut self, name: &str, work: impl Future<Output = T>) -> T {
        let started = Instant::now();
        let value = work.await;
        self.add_sample(name, started.elapsed().as_secs_f64() * 1e3);
        value
    }

    pub fn add_sample(&mut self, name: &str, milliseconds: f64) {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, times)) => times.push(milliseconds),
            None => self.0.push((name.to_owned(), vec![milliseconds])),
        }
    }

    pub async fn measure_call(
        &mut self,
        agent: &TestAgent,
        tool: &str,
        case: &str,
        arguments: Value,
    ) -> Value {
        self.measure(format!("`{tool}` {case}").trim(), agent.call(tool, arguments)).await
    }

    /// Runs `mandate name rest…`, and returns what it printed.
    pub async fn measure_command(&mut self, mut program: Command, name: &str, rest: &[&str]) -> String {
        program.args(name.split(' ')).args(rest);
        program.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let run = async {
            let mut child = program.spawn().unwrap();
            if rest.contains(&"--password-stdin") {
                writeln!(child.stdin.take().unwrap(), "{PASSWORD}").unwrap();
            }
            child.wait_with_output().unwrap()
        };
        let output = self.measure(&format!("`mandate {name}`"), run).await;
        assert!(output.status.success(), "{name}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn into_medians(self) -> impl Iterator<Item = (String, f64)> {
        self.0.into_iter().map(|(name, times)| (name, compute_median(times)))
    }
}
