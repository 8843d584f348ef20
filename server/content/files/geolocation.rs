//! Removes the position at which a photo or video was recorded, and changes nothing else.
//!
//! JPEG, WebP, HEIC, AVIF, TIFF and MP4 all embed the same EXIF, XMP or ISO 6709 records. These are
//! found by their own structure and overwritten in place, so no container's offsets change, and no
//! pixel is decoded. Only PNG needs more, for its checksums and compressed chunks.

use std::{ops::Range, sync::LazyLock};

use memchr::memmem;
use regex::bytes::Regex;

use crate::content::media_type;

const GPS_DIRECTORY_TAG: usize = 0x8825;
const ENTRY_BYTES: usize = 12;
/// Far more than any camera writes into one directory.
const MAX_ENTRY_COUNT: usize = 512;
/// Bounds the work for a file that is made of EXIF headers.
const MAX_EXIF_RECORD_COUNT: usize = 256;
const MAX_VALUE_BYTES: usize = 4096;
const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

/// An XMP property for a position, as an attribute or as an element.
static XMP_POSITION: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[A-Za-z][\w-]{0,30}:(?:GPS\w*|Gps\w*|\w*L(?:at|ong?t?)itude)";
    let pattern = format!(r#"(?-u)\s{name}\s*=\s*(?:"[^"<]*"|'[^'<]*')|<{name}>[^<]*</{name}>"#);
    Regex::new(&pattern).expect("the pattern is valid")
});
/// A position in QuickTime metadata, such as `+48.8577+002.2950+035.000/`.
static ISO_6709_POSITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)[+-]\d{1,2}\.\d{2,12}[+-]\d{1,3}\.\d{2,12}(?:[+-][\d.]{1,12})?")
        .expect("the pattern is valid")
});

/// The header of a QuickTime box with a position, `loci` or `©xyz`, of up to 1 KiB.
static POSITION_BOX_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s-u)\x00\x00[\x00-\x03].(?:loci|\xa9xyz)").expect("the pattern is valid")
});

/// Whether a file with this name is of a kind that cameras and phones write.
pub(in crate::content) fn may_have_position(name: &str) -> bool {
    let media_type = media_type(name);
    let is_recording = ["video/", "audio/", "image/"].iter().any(|prefix| media_type.starts_with(prefix));
    is_recording && !media_type.contains("svg")
}

pub(in crate::content) fn remove_position(mut file: Vec<u8>) -> Vec<u8> {
    if file.starts_with(PNG_SIGNATURE) {
        return remove_from_png(&file);
    }
    erase_records(&mut file);
    file
}

fn erase_records(bytes: &mut [u8]) {
    for (magic, is_big_endian) in [(b"II*\0", false), (b"MM\0*", true)] {
        let starts: Vec<_> = memmem::find_iter(bytes, magic).take(MAX_EXIF_RECORD_COUNT).collect();
        for start in starts {
            let end = find_jpeg_segment_end(bytes, start).unwrap_or(bytes.len());
            let mut record =
                ExifRecord { bytes: bytes.get_mut(start..end).unwrap_or_default(), is_big_endian };
            record.erase_gps_directory();
        }
    }
    free_position_boxes(bytes);
    overwrite_matches(bytes, &XMP_POSITION, |_| b' ');
    overwrite_matches(bytes, &ISO_6709_POSITION, |byte| if byte.is_ascii_digit() { b'0' } else { byte });
}

/// If the EXIF record at `start` is in a JPEG's APP1 segment: where that ends. A wrong offset in the
/// record must not reach the segments that follow.
fn find_jpeg_segment_end(bytes: &[u8], start: usize) -> Option<usize> {
    let [0xff, 0xe1, high, low, b'E', b'x', b'i', b'f', 0, 0] = *bytes.get(..start)?.last_chunk()? else {
        return None;
    };
    let length = usize::from(u16::from_be_bytes([high, low]));
    Some(bytes.len().min(start - 8 + length))
}

/// Turns each box with a position into an empty `free` box of the same size.
fn free_position_boxes(bytes: &mut [u8]) {
    let starts: Vec<_> = POSITION_BOX_HEADER.find_iter(bytes).map(|header| header.start()).collect();
    for start in starts {
        let Some((size, rest)) = bytes.split_at_mut(start).1.split_first_chunk_mut::<4>() else { continue };
        let body_length = (u32::from_be_bytes(*size) as usize).saturating_sub(size.len());
        if let Some((kind, payload)) = rest.get_mut(..body_length).and_then(<[u8]>::split_first_chunk_mut) {
            *kind = *b"free";
            payload.fill(0);
        }
    }
}

fn overwrite_matches(bytes: &mut [u8], pattern: &Regex, replace_byte: fn(u8) -> u8) {
    let mut start = 0;
    while let Some(range) = pattern.find_at(bytes, start).map(|found| found.range()) {
        start = range.end;
        bytes.get_mut(range).into_iter().flatten().for_each(|byte| *byte = replace_byte(*byte));
    }
}

/// Bytes that start with a TIFF header, from which all their offsets count.
struct ExifRecord<'a> {
    bytes: &'a mut [u8],
    is_big_endian: bool,
}

impl ExifRecord<'_> {
    fn read_number(&self, offset: usize, byte_count: usize) -> Option<usize> {
        let bytes = self.bytes.get(offset..offset.checked_add(byte_count)?)?.iter();
        let append = |number: usize, byte: &u8| number << 8 | usize::from(*byte);
        Some(if self.is_big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) })
    }

    /// The range of the entries of the directory at `offset`.
    fn find_entries(&self, offset: usize) -> Option<Range<usize>> {
        let count = self.read_number(offset, 2).filter(|count| offset >= 8 && *count <= MAX_ENTRY_COUNT)?;
        let entries = offset + 2..offset + 2 + count * ENTRY_BYTES;
        self.bytes.get(entries.clone()).map(|_| entries)
    }

    /// Where the value of `entry` is, if it is too long for the entry itself.
    fn find_external_value(&self, entry: usize) -> Option<Range<usize>> {
        let component_bytes = match self.read_number(entry + 2, 2)? {
            3 | 8 => 2,
            4 | 9 | 11 => 4,
            5 | 10 | 12 => 8,
            _ => 1,
        };
        let length = self.read_number(entry + 4, 4)?.checked_mul(component_bytes)?;
        let start = self.read_number(entry + 8, 4)?;
        (5..=MAX_VALUE_BYTES).contains(&length).then_some(start..start.checked_add(length)?)
    }

    /// Zeroes the GPS directory with its values, and removes the entry that points to it. `None` if there is none.
    fn erase_gps_directory(&mut self) -> Option<()> {
        let main_entries = self.find_entries(self.read_number(4, 4)?)?;
        let is_gps_pointer = |entry: &usize| {
            self.read_number(*entry, 2) == Some(GPS_DIRECTORY_TAG)
                && self.read_number(entry + 4, 4) == Some(1)
        };
        let pointer = main_entries.clone().step_by(ENTRY_BYTES).find(is_gps_pointer)?;
        let gps_entries = self.find_entries(self.read_number(pointer + 8, 4)?)?;
        let values: Vec<_> = gps_entries
            .clone()
            .step_by(ENTRY_BYTES)
            .filter_map(|entry| self.find_external_value(entry))
            .collect();
        for range in values.into_iter().chain(std::iter::once(gps_entries.start - 2..gps_entries.end)) {
            self.bytes.get_mut(range).into_iter().for_each(|value| value.fill(0));
        }

        // The later entries move up, with the offset of the next directory that follows them.
        let rest = self.bytes.get_mut(pointer..main_entries.end + 4)?;
        rest.get_mut(..ENTRY_BYTES)?.fill(0);
        rest.rotate_left(ENTRY_BYTES);
        let count = u16::try_from(main_entries.len() / ENTRY_BYTES - 1).ok()?;
        let count = if self.is_big_endian { count.to_be_bytes() } else { count.to_le_bytes() };
        self.bytes.get_mut(main_entries.start - 2..main_entries.start)?.copy_from_slice(&count);
        Some(())
    }
}

fn remove_from_png(file: &[u8]) -> Vec<u8> {
    let mut output = PNG_SIGNATURE.to_vec();
    let mut rest = file.get(PNG_SIGNATURE.len()..).unwrap_or_default();
    while let Some((length, after_length)) = rest.split_first_chunk::<4>()
        && let Some((chunk, after_chunk)) =
            after_length.split_at_checked((u32::from_be_bytes(*length) as usize).saturating_add(4))
        && let Some((checksum, after_checksum)) = after_chunk.split_first_chunk::<4>()
    {
        rest = after_checksum;
        if is_encoded_metadata(chunk) {
            continue;
        }
        let mut chunk = chunk.to_vec();
        let mut checksum = *checksum;
        if [b"eXIf", b"iTXt", b"tEXt"].iter().any(|kind| chunk.starts_with(*kind)) {
            erase_records(&mut chunk);
            checksum = crc32fast::hash(&chunk).to_be_bytes();
        }
        output.extend([length, chunk.as_slice(), &checksum].concat());
    }
    output.extend(rest);
    output
}

/// Whether a PNG chunk, from its type on, holds EXIF or XMP compressed or as hexadecimal text. Browsers read neither.
fn is_encoded_metadata(chunk: &[u8]) -> bool {
    let Some((kind, data)) = chunk.split_at_checked(4) else { return false };
    let keywords = ["Raw profile type exif", "Raw profile type APP1", "Raw profile type xmp", "exif:GPS"];
    match kind {
        b"tEXt" | b"zTXt" | b"iTXt"
            if keywords.iter().any(|keyword| data.starts_with(keyword.as_bytes())) =>
        {
            true
        }
        b"zTXt" => data.starts_with(b"XML:com.adobe.xmp\0"),
        b"iTXt" => data.starts_with(b"XML:com.adobe.xmp\0\x01"),
        _ => false,
    }
}
