//! Pixels as a PNG file that shows whether it is ours, and unedited.

use std::io::Cursor;

use crate::ops::samples::AUTHOR;

const AUTHOR_KEY: &str = "Software";

/// Three bytes a pixel.
pub fn encode(pixels: &[u8], (width, height): (u32, u32)) -> Result<Vec<u8>, png::EncodingError> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    // An editor may keep this text, but will not bring the checksum up to date.
    encoder.add_text_chunk(AUTHOR_KEY.into(), format!("{AUTHOR} {:08X}", crc32fast::hash(pixels)))?;
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()?;
    Ok(file)
}

/// Whether it is the very file that we would make of its pixels.
pub fn is_ours(bytes: &[u8]) -> bool {
    const PIXEL_BYTES_LIMIT: usize = 32 << 20;
    let Ok(mut reader) = png::Decoder::new(Cursor::new(bytes)).read_info() else { return false };
    let Some(len) = reader.output_buffer_size().filter(|&len| len <= PIXEL_BYTES_LIMIT) else { return false };
    let (mut pixels, size) = (vec![0; len], reader.info().size());
    reader.next_frame(&mut pixels).is_ok() && encode(&pixels, size).is_ok_and(|ours| ours == bytes)
}
