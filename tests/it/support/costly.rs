//! The page bodies and pictures that cost the server the most for their size.

use std::io::Cursor;

/// Just under the limit on one page.
const BODY_BYTES: usize = 2_000_000;
/// Just under the limit on markup in one text.
const MARKUP_COUNT: usize = 390_000;

/// Named bodies, each aimed at a parser, the renderer, the sanitiser or the diff. Those that are not past a limit have
/// the largest size that it allows, divided by `divisor`.
pub fn build_costly_bodies(divisor: usize) -> Vec<(&'static str, String)> {
    let repeat_markup = |unit: &str| {
        let markup_per_unit = unit.bytes().filter(|byte| b"*_~`[]<>&\\|\n".contains(byte)).count();
        unit.repeat((MARKUP_COUNT / markup_per_unit.max(1)).min(BODY_BYTES / unit.len()) / divisor)
    };
    let build_table =
        |row_count| format!("{}|\n{}|\n{}\n", "|a".repeat(512), "|-".repeat(512), "a\n".repeat(row_count));
    let words =
        (0..250_000 / divisor as u64).map(|number| format!("w{:x} ", number * 2_654_435_761 % 1_000_003));
    vec![
        ("unclosed-links-past-limit", "[a](<b [a](c) ".repeat(142_000)),
        ("unclosed-links", repeat_markup("[a](<b [a](c) ")),
        ("open-destinations", repeat_markup("[a](")),
        ("brackets", repeat_markup("[")),
        ("emphasis", repeat_markup("*a _b ")),
        ("backticks", (1..850).map(|length| "`".repeat(length) + " ").collect()),
        ("references", format!("[r]: /{}\n\n{}", "x".repeat(100_000), "[r] ".repeat(150_000 / divisor))),
        ("footnotes", repeat_markup("[^a]: [^a]\n")),
        ("table", build_table(512 / divisor)),
        ("tables-past-limit", build_table(512).repeat(64)),
        ("quotes-past-limit", ">".repeat(200_000)),
        ("lazy-lines", ">".repeat(60) + &"a\n".repeat(190_000 / divisor)),
        ("lists", "- ".repeat(4900 / divisor) + "a"),
        ("divs", repeat_markup("<div>")),
        ("formatting", format!("<p>{}{}", "<b><i>".repeat(90), "<p>x".repeat(150_000 / divisor))),
        ("template-tags", repeat_markup("{{< ref \"")),
        ("kirby-tags", repeat_markup("(link: a ")),
        ("distinct-words", words.collect()),
    ]
}

/// A PNG whose file is a tiny fraction of its decoded size.
pub fn encode_blank_picture(width: u32, height: u32) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image::RgbImage::new(width, height).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}
