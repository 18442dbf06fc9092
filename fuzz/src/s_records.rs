//! S-record files.

use stlink_witness::internals::image::{Image, Run, Sparse};

const FLASH: u32 = 0x0800_0000;

fn loaded(text: &[u8]) -> Option<Sparse> {
    Image::parse(text.to_vec(), "firmware.srec").ok().map(|image| image.bytes)
}

fn record(kind: u8, body: &[u8]) -> String {
    let bytes = [&[(body.len() + 1) as u8], body].concat();
    let sum = bytes.iter().copied().fold(0, u8::wrapping_add);
    let digits: String = bytes.iter().chain([&!sum]).map(|byte| format!("{byte:02X}")).collect();
    format!("S{}{digits}\r\n", kind % 10)
}

/// The input is a file, the contents of one, and records whose checksums are then made right.
pub fn s_records(input: &[u8]) -> bool {
    let summed: String = input.split(|&byte| byte == b'\n').filter_map(<[u8]>::split_first).map(of_line).collect();
    assert!(loaded(summed.as_bytes()).is_none_or(|bytes| bytes.len() < input.len()));

    let data = |(index, bytes): (u32, &[u8])| record(3, &[&(FLASH + 16 * index).to_be_bytes(), bytes].concat());
    let file = (0..).zip(input.chunks(16)).map(data).collect::<String>() + &record(7, &FLASH.to_be_bytes());
    let whole = Sparse::from_runs([Run { address: FLASH, bytes: input.to_vec() }]).ok().filter(|_| !input.is_empty());
    assert_eq!(loaded(file.as_bytes()), whole);

    // A file that is cut short, or has one wrong digit, is refused. No checksum covers a record's type.
    let (mut file, chosen) = (file.into_bytes(), crc32fast::hash(input) as usize);
    let at = chosen % (file.len() - 2);
    assert_eq!(loaded(&file[..at]), None);
    if file[at].is_ascii_hexdigit() && file[at - 1] != b'S' {
        file[at] = if file[at] == b'0' { b'F' } else { b'0' };
        assert_eq!(loaded(&file), None);
    }
    loaded(input).is_some()
}

fn of_line((kind, body): (&u8, &[u8])) -> String {
    record(*kind, body)
}
