#![no_main]

use mandate_fuzz::{Syntax, check_file_editing};

libfuzzer_sys::fuzz_target!(|input: &str| check_file_editing(Syntax::Markdown, input));
