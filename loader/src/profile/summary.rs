//! The profile as a table for each device, with what took longest first.

use std::cmp::Reverse;

use super::Row;
use crate::backend::Direction;

pub fn table(mut rows: Vec<Row>) -> String {
    if rows.is_empty() {
        return "unibin: profile: nothing was launched or copied\n".into();
    }
    rows.sort_by_key(|row| (row.device.index, Reverse(row.kernel_time + row.copy_time)));
    let mut text = String::new();
    for rows in rows.chunk_by(|a, b| a.device.index == b.device.index) {
        text += &format!("unibin: profile of {}\n", rows[0].device);
        text += &line([&"launches", &"kernel ms", &"copy ms", &"bytes in", &"bytes out"], &"what");
        for row in rows {
            let [kernel, copy] = [row.kernel_time, row.copy_time].map(|time| super::thousandths(time.as_micros()));
            let [bytes_in, bytes_out] = [Direction::ToDevice, Direction::ToHost].map(|way| row.bytes[way as usize]);
            text += &line([&row.launches, &kernel, &copy, &bytes_in, &bytes_out], &row.label);
        }
    }
    text
}

fn line(
    [launches, kernel, copy, bytes_in, bytes_out]: [&dyn std::fmt::Display; 5],
    what: &dyn std::fmt::Display,
) -> String {
    format!("{launches:>10} {kernel:>12} {copy:>12} {bytes_in:>14} {bytes_out:>14}  {what}\n")
}
