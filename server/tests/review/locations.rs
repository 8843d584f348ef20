//! Uploads are stripped of GPS location metadata, and otherwise unchanged.

use std::io::Cursor;

use base64::{Engine, engine::general_purpose::STANDARD};
use image::{ImageDecoder, ImageEncoder, ImageReader, codecs, metadata::Orientation};

use super::*;

/// The numerator of the latitude's degrees.
const LATITUDE: [u8; 4] = [0x0b, 0xad, 0xf0, 0x0d];

/// Big-endian EXIF with an orientation of 90°, and a GPS directory with a latitude.
fn build_exif() -> Vec<u8> {
    let main_directory = [
        &b"MM\0*\0\0\0\x08\0\x02"[..],
        b"\x01\x12\0\x03\0\0\0\x01\0\x06\0\0",
        b"\x88\x25\0\x04\0\0\0\x01\0\0\0\x26",
        b"\0\0\0\0",
    ];
    let gps_directory = [&b"\0\x01\0\x02\0\x05\0\0\0\x03\0\0\0\x38\0\0\0\0"[..], &LATITUDE, &[1; 20]];
    [main_directory.concat(), gps_directory.concat()].concat()
}

fn encode_picture(mut encoder: impl ImageEncoder) {
    encoder.set_exif_metadata(build_exif()).unwrap();
    let pixels: Vec<u8> = (0..96).collect();
    encoder.write_image(&pixels, 8, 4, image::ExtendedColorType::Rgb8).unwrap();
}

fn decode_picture(bytes: &[u8]) -> (Orientation, Vec<u8>) {
    let mut decoder =
        ImageReader::new(Cursor::new(bytes)).with_guessed_format().unwrap().into_decoder().unwrap();
    (decoder.orientation().unwrap(), image::DynamicImage::from_decoder(decoder).unwrap().into_bytes())
}

fn contains_bytes(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

async fn upload_and_download(fixture: &ReviewFixture, name: &str, bytes: &[u8]) -> Vec<u8> {
    let arguments = json!({ "path": format!("/{name}"), "base64": STANDARD.encode(bytes) });
    fixture.agent.publish(&fixture.agent.call("upload_file", arguments).await).await;
    fixture
        .editor
        .client
        .get(fixture.editor.url(&format!("/{name}")))
        .send()
        .await
        .unwrap()
        .bytes()
        .await
        .unwrap()
        .into()
}

#[tokio::test]
async fn a_photo_keeps_its_pixels_and_rotation_without_its_position() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    let [mut jpeg, mut png, mut webp] = [Vec::new(), Vec::new(), Vec::new()];
    encode_picture(codecs::jpeg::JpegEncoder::new(&mut jpeg));
    encode_picture(codecs::png::PngEncoder::new(&mut png));
    encode_picture(codecs::webp::WebPEncoder::new_lossless(&mut webp));
    for (name, original) in [("a.jpg", jpeg), ("a.png", png), ("a.webp", webp)] {
        let published = upload_and_download(&fixture, name, &original).await;
        assert!(contains_bytes(&original, &LATITUDE), "{name}");
        assert!(
            !contains_bytes(&published, &LATITUDE) && !contains_bytes(&published, b"\x88\x25\0\x04"),
            "{name}"
        );
        assert_eq!(
            decode_picture(&published),
            (Orientation::Rotate90, decode_picture(&original).1),
            "{name}"
        );
    }
}

#[tokio::test]
async fn positions_in_xmp_and_video_metadata_are_erased() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    let metadata = r#"<x a:Make="Cam" exif:GPSLatitude="48,51.5N"><exif:GPSLongitude>2,17.7E</exif:GPSLongitude></x>+48.8577+002.2950/"#;
    let published =
        String::from_utf8(upload_and_download(&fixture, "a.mp4", metadata.as_bytes()).await).unwrap();
    assert_eq!(published.len(), metadata.len());
    assert_eq!(published.replace(' ', ""), r#"<xa:Make="Cam"></x>+00.0000+000.0000/"#);
}

#[tokio::test]
async fn a_position_box_becomes_free_space() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    for name in ["a.mp4", "a.m4a"] {
        let published =
            upload_and_download(&fixture, name, b"\0\0\0\x0cloci1234\0\0\0\x0a\xa9xyz56rest").await;
        assert_eq!(published, b"\0\0\0\x0cfree\0\0\0\0\0\0\0\x0afree\0\0rest");
    }
}

#[tokio::test]
async fn a_wrong_exif_offset_does_not_reach_the_next_jpeg_segment() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    let exif = build_exif();
    // The segment ends where the latitude would start.
    let header = b"\xff\xd8\xff\xe1\0\x40Exif\0\0";
    let published = upload_and_download(&fixture, "a.jpg", &[&header[..], &exif].concat()).await;
    assert!(contains_bytes(&published, &LATITUDE) && !contains_bytes(&published, b"\x88\x25\0\x04"));
}
