//! Takes the keys that `object_store` cannot parse out of a page of a listing. One would fail all of it.

use object_store::path::Path;

/// The elements that stand for a file or a folder, each with the child that has its key: S3's, then Azure's.
const ENTRIES: [(&str, &str); 4] =
    [("Contents", "Key"), ("CommonPrefixes", "Prefix"), ("Blob", "Name"), ("BlobPrefix", "Name")];

pub(super) fn is_listing(uri: &http::Uri) -> bool {
    uri.query().is_some_and(|query| query.split('&').any(|pair| ["list-type=2", "comp=list"].contains(&pair)))
}

/// The page without its odd keys, which are added to `odd_keys`.
pub(super) fn without_odd_keys(mut page: String, odd_keys: &mut Vec<String>) -> String {
    for (element, child) in ENTRIES {
        let start = format!("<{element}>");
        let end = format!("</{element}>");
        let mut kept = String::with_capacity(page.len());
        for piece in page.split_inclusive(&end) {
            let (before, entry) = piece.split_at(piece.find(&start).unwrap_or(piece.len()));
            kept += before;
            match text_of(entry, child).filter(|key| Path::parse(key).is_err()) {
                Some(key) => odd_keys.push(key),
                None => kept += entry,
            }
        }
        page = kept;
    }
    page
}

fn text_of(entry: &str, child: &str) -> Option<String> {
    let (_, rest) = entry.split_once(&format!("<{child}>"))?;
    let (text, _) = rest.split_once('<')?;
    Some(quick_xml::escape::unescape(text).ok()?.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_entries_with_odd_keys_are_taken_out() {
        let file = |key: &str| format!("<Contents><Key>{key}</Key><Size>1</Size></Contents>");
        let folder = "<CommonPrefixes><Prefix>a//</Prefix></CommonPrefixes>";
        let page = format!(
            "<R><Prefix>a/</Prefix>{}{}{}{folder}</R>",
            file("a//b"),
            file("a/&amp;"),
            file("a/&#x9;")
        );
        let mut odd_keys = Vec::new();
        assert_eq!(
            without_odd_keys(page, &mut odd_keys),
            format!("<R><Prefix>a/</Prefix>{}</R>", file("a/&amp;"))
        );
        assert_eq!(odd_keys, ["a//b", "a/\t", "a//"]);
    }
}
