//! Motorola S-records, as `objcopy -O srec`, IAR, Keil and SRecord write them.

use super::records::{self, HexFile, JOINED};

pub(super) fn parse(text: &str) -> Result<HexFile, String> {
    let (mut file, mut data_records, mut counted, mut ended) = (HexFile::default(), 0, false, false);
    records::for_each(text, |line| {
        let (kind, address, bytes) = record(line)?;
        match kind {
            b'7'..=b'9' => ended = true,
            _ if ended => return Err(JOINED.into()),
            b'1'..=b'3' => {
                (data_records, counted) = (data_records + 1, false);
                file.add(address, bytes)?;
            }
            b'5' | b'6' if address != data_records => {
                return Err(format!("it counts {address} data records, and {data_records} came before it"));
            }
            b'5' | b'6' => counted = true,
            _ => {}
        }
        Ok(())
    })?;
    // SRecord ends with the count if it knows no start address.
    if ended || counted { Ok(file) } else { Err("the end-of-file record is missing, so it may be cut short".into()) }
}

/// Its type's digit, its address and its data.
fn record(line: &str) -> Result<(u8, u32, Vec<u8>), &'static str> {
    const INVALID: &str = "not a valid S-record";
    let [b'S' | b's', kind, digits @ ..] = line.as_bytes() else { return Err(INVALID) };
    let address_len = match kind {
        b'0' | b'1' | b'5' | b'9' => 2,
        b'2' | b'6' | b'8' => 3,
        b'3' | b'7' => 4,
        _ => return Err(INVALID),
    };
    let digit = |digit: Option<&u8>| char::from(*digit?).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first())? << 4 | digit(pair.get(1))?) as u8);
    let bytes: Vec<u8> = digits.chunks(2).map(byte).collect::<Option<_>>().ok_or(INVALID)?;
    let [count, body @ .., _] = &bytes[..] else { return Err(INVALID) };
    let parts = body.split_at_checked(address_len).filter(|_| usize::from(*count) == body.len() + 1);
    let (address, data) = parts.ok_or("the record's length is wrong")?;
    if bytes.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte)) != 0xFF {
        return Err("the record's checksum is wrong");
    }
    Ok((*kind, address.iter().fold(0, |address, &byte| address << 8 | u32::from(byte)), data.to_vec()))
}
