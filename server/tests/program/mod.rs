//! The `mandate` server as a whole: the main job, its commands, and the rules of every route.

mod backup;
mod canary;
mod commands;
mod main_job;
mod manual;
mod operations;
mod rights;
mod rules;
mod stored;
