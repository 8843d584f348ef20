#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| mandate_fuzz::check_template_matching(input));
