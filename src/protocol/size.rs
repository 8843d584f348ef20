//! What a message costs in memory.

const MAX_JSON_VALUES: usize = 100_000;

/// A call's actor, its future and its small result.
const BYTES_PER_CALL: usize = 8 << 10;
/// A `serde_json::Value` with its key and its share of the map.
const BYTES_PER_VALUE: usize = 128;

/// The memory that a call takes, whose message is `json`: as text, as a tree, and as the handler's arguments.
pub(crate) fn estimate_call_memory(json: &str) -> usize {
    let count_separators = |chunk: &[u8]| {
        // A counter of one byte lets the compiler count a whole vector register at a time.
        usize::from(chunk.iter().map(|byte| u8::from(matches!(byte, b',' | b'[' | b'{'))).sum::<u8>())
    };
    let max_value_count: usize = json.as_bytes().chunks(128).map(count_separators).sum();
    BYTES_PER_CALL + 3 * json.len() + BYTES_PER_VALUE * max_value_count.min(MAX_JSON_VALUES)
}

/// Bounds the number of values in JSON text before a tree is built from it. Two bytes of text can
/// become a node of seventy, so a limit on bytes alone is no limit on memory.
pub(crate) fn check_size(json: &str) -> Result<(), String> {
    if json.len() <= 2 * MAX_JSON_VALUES {
        return Ok(());
    }
    // Each value but the first follows a comma or opens a list or object. Those inside strings
    // are not counted.
    let mut values = 0;
    let mut in_string = false;
    let mut escaped = false;
    for byte in json.bytes() {
        match byte {
            _ if std::mem::take(&mut escaped) => {}
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => values += 1,
            _ => {}
        }
    }
    if values > MAX_JSON_VALUES {
        Err(format!("A message has at most {MAX_JSON_VALUES} values."))
    } else {
        Ok(())
    }
}
