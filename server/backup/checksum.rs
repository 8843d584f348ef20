//! A checksum over a whole backup file. It is kept in the file's header, in the two fields that SQLite leaves to
//! applications, so the backup stays a plain SQLite database.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

use mandate::{Error, Result};

const HEADER_BYTES: usize = 100;
/// `user_version`, which holds the CRC-32 of the file with this field as zero.
const CHECKSUM_OFFSET: usize = 60;
/// `application_id`, which marks a file that has a checksum. A backup of format version 1 has none.
const MARKER_OFFSET: usize = 68;
const MARKER: [u8; 4] = *b"MNDB";

type Header = [u8; HEADER_BYTES];

fn read_header(mut file: &File) -> io::Result<Header> {
    let mut header = [0; HEADER_BYTES];
    file.rewind()?;
    file.read_exact(&mut header)?;
    Ok(header)
}

fn get_field(header: &Header, offset: usize) -> &[u8] {
    header.get(offset..offset + 4).unwrap_or_default()
}

fn write_field(mut file: &File, offset: usize, value: [u8; 4]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset as u64))?;
    file.write_all(&value)
}

fn compute_checksum(mut file: &File) -> Result<[u8; 4]> {
    let mut header = read_header(file)?;
    header.iter_mut().skip(CHECKSUM_OFFSET).take(4).for_each(|byte| *byte = 0);
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&header);
    let mut buffer = Vec::new();
    while Read::by_ref(&mut file).take(1 << 20).read_to_end(&mut buffer)? > 0 {
        mandate::check_cancellation()?;
        hasher.update(&buffer);
        buffer.clear();
    }
    Ok(hasher.finalize().to_be_bytes())
}

/// Adds the checksum to a finished backup, which SQLite has closed.
pub(super) fn write_checksum(file: &File) -> Result<()> {
    write_field(file, MARKER_OFFSET, MARKER)?;
    write_field(file, CHECKSUM_OFFSET, compute_checksum(file)?)?;
    Ok(file.sync_all()?)
}

/// Fails if `file` does not match its checksum, or does not end with a whole page. Returns whether it has a checksum.
pub(super) fn verify_checksum(file: &File) -> Result<bool> {
    let header = read_header(file).map_err(|_| Error::invalid("it is shorter than a database's header"))?;
    let has_checksum = get_field(&header, MARKER_OFFSET) == MARKER;
    if has_checksum && get_field(&header, CHECKSUM_OFFSET) != compute_checksum(file)? {
        return Err(Error::invalid("it does not match its checksum"));
    }
    // SQLite reads the missing end of a page as zeros. The page size 65,536 is written as 1.
    let page_bytes = u64::from(u16::from_be_bytes([header[16], header[17]])).max(512);
    if !file.metadata()?.len().is_multiple_of(page_bytes) {
        return Err(Error::invalid("its end is missing"));
    }
    Ok(has_checksum)
}
