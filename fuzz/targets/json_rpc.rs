#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mandate_fuzz::check_message_parsing(input));
