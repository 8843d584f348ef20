//! The sites that are generated.

use std::{fs, path::Path};

/// The pages under `/batch`, whatever the size of the site.
const BATCH: usize = 400;

/// Writes one page of 300 KB at `/long`, and the rest of 2 KB. Those under `/batch` say "needle", and
/// the others are in sections of ten, such as `/s50/p500`. So at 1,000 pages every list is full.
pub fn write_generated_site(directory: &Path, pages: usize) {
    let write = |name: String, body: String| {
        fs::create_dir_all(directory.join(&name).parent().unwrap()).unwrap();
        fs::write(directory.join(&name), format!("---\ntitle: {name}\n---\nOf edition0.\n\n{body}\n"))
            .unwrap();
    };
    write("long.md".into(), generate_text(0, 300_000));
    for number in 1..pages {
        let (section, mark) =
            if number <= BATCH { ("batch".into(), "needle") } else { (format!("s{}", number / 10), "") };
        write(
            format!("{section}/p{number}.md"),
            format!("Number n{number}. {mark}\n\n{}", generate_text(number, 2000)),
        );
    }
}

/// Prose from a vocabulary in which some words are common and most are rare.
pub fn generate_text(seed: usize, bytes: usize) -> String {
    let mut state = seed as u64 * 7919 + 1;
    let mut text = String::new();
    for count in 1.. {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        text += &format!(
            "w{}{}",
            (state >> 33) % (1 << (1 + (state >> 20) % 14)),
            if count % 60 == 0 { ".\n\n" } else { " " }
        );
        if text.len() >= bytes {
            break;
        }
    }
    text
}
