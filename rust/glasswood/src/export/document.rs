//! XGBoost's two encodings of one document. It tells floats from integers, types its arrays and
//! spells infinity, none of which a plain JSON value can.

use std::io::Write;

pub(super) enum Document {
    Text(String),
    Integer(i32),
    Floats(Vec<f32>),
    /// With the UBJSON marker of their type.
    Integers(u8, Vec<i64>),
    List(Vec<Document>),
    Object(Vec<(String, Document)>),
}

impl Document {
    pub fn object<const N: usize>(members: [(&str, Document); N]) -> Self {
        Document::Object(members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    pub fn text(value: impl ToString) -> Self {
        Document::Text(value.to_string())
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        fn each<T>(
            out: &mut Vec<u8>,
            ends: &[u8; 2],
            items: &[T],
            write: impl Fn(&T, &mut Vec<u8>),
        ) {
            out.push(ends[0]);
            for (at, item) in items.iter().enumerate() {
                out.extend((at > 0).then_some(b','));
                write(item, out);
            }
            out.push(ends[1]);
        }
        match self {
            Document::Text(text) => _ = serde_json::to_writer(out, text),
            Document::Integer(value) => _ = write!(out, "{value}"),
            Document::Floats(all) => each(out, b"[]", all, |value, out| match *value {
                f32::INFINITY => out.extend(b"Infinity"),
                f32::NEG_INFINITY => out.extend(b"-Infinity"),
                _ => _ = write!(out, "{value:E}"),
            }),
            Document::Integers(_, all) => {
                each(out, b"[]", all, |value, out| _ = write!(out, "{value}"))
            }
            Document::List(all) => each(out, b"[]", all, Document::write_json),
            Document::Object(all) => each(out, b"{}", all, |(key, value), out| {
                _ = serde_json::to_writer(&mut *out, key);
                out.push(b':');
                value.write_json(out);
            }),
        }
    }

    pub fn write_ubjson(&self, out: &mut Vec<u8>) {
        let counted = |out: &mut Vec<u8>, start: &[u8], count: usize| {
            out.extend(start.iter().chain(b"L").chain(&(count as u64).to_be_bytes()));
        };
        match self {
            Document::Text(text) => {
                counted(out, b"S", text.len());
                out.extend(text.as_bytes());
            }
            Document::Integer(value) => out.extend(b"l".iter().chain(&value.to_be_bytes())),
            Document::Floats(all) => {
                counted(out, b"[$d#", all.len());
                all.iter().for_each(|value| out.extend(value.to_be_bytes()));
            }
            Document::Integers(marker, all) => {
                counted(out, &[b'[', b'$', *marker, b'#'], all.len());
                let bytes = match marker {
                    b'L' => 8,
                    b'l' => 4,
                    _ => 1,
                };
                all.iter().for_each(|value| out.extend(&value.to_be_bytes()[8 - bytes..]));
            }
            Document::List(all) => {
                counted(out, b"[#", all.len());
                all.iter().for_each(|item| item.write_ubjson(out));
            }
            Document::Object(all) => {
                out.push(b'{');
                for (key, value) in all {
                    counted(out, b"", key.len());
                    out.extend(key.as_bytes());
                    value.write_ubjson(out);
                }
                out.push(b'}');
            }
        }
    }
}
