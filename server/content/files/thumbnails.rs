//! Generates image thumbnails.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};
use mandate::{Conn, Error, MemoryBudget, Result};

use crate::content::{Entry, MAX_FILE_BYTES};

/// Fits 64 megapixels in RGB.
const MAX_DECODED_BYTES: u64 = 192 << 20;

/// Scales the picture `entry` to at most `side` pixels a side and applies its orientation. Returns its bytes and
/// media type.
pub(crate) fn create_thumbnail(
    conn: &mut Conn,
    budget: &MemoryBudget,
    entry: &Entry,
    side: u32,
) -> Result<(Vec<u8>, &'static str)> {
    let blob = entry.blob.as_ref().filter(|blob| entry.is_image() && blob.size <= MAX_FILE_BYTES);
    let blob =
        blob.ok_or_else(|| Error::invalid(format!("{} is not a picture of at most 50 MiB.", entry.path)))?;
    // Some decoders copy their input.
    let file_memory = 2 * blob.size;
    let file_reservation = budget.reserve(file_memory.try_into()?)?;
    let mut bytes = Vec::with_capacity(blob.size.try_into()?);
    blob.copy_to(conn, &mut bytes)?;

    let mut limits = image::Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?;
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder().map_err(build_format_error)?;
    limits.reserve(decoder.total_bytes()).map_err(build_format_error)?;
    // Only a single reservation may exceed its user's limit.
    drop(file_reservation);
    let _reservation = budget.reserve((file_memory + decoder.total_bytes()).try_into()?)?;
    let orientation = decoder.orientation().map_err(build_format_error)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(build_format_error)?;
    if image.width().max(image.height()) > side {
        image = image.thumbnail(side, side);
    }
    image.apply_orientation(orientation);
    encode_image(image)
}

fn build_format_error(error: ImageError) -> Error {
    Error::invalid(format!("This file cannot be shown as a JPEG, PNG, GIF or WebP picture: {error}"))
}

fn encode_image(image: DynamicImage) -> Result<(Vec<u8>, &'static str)> {
    let (image, format) = if image.color().has_alpha() {
        (DynamicImage::from(image.into_rgba8()), ImageFormat::Png)
    } else {
        (image.into_rgb8().into(), ImageFormat::Jpeg)
    };
    let mut encoded = Cursor::new(Vec::new());
    image.write_to(&mut encoded, format)?;
    Ok((encoded.into_inner(), format.to_mime_type()))
}
