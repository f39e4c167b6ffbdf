use std::collections::BTreeMap;
use std::fs;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use skillcell_contract::ErrorCode;
use zip::write::SimpleFileOptions;

use super::*;

/// A kind, a name, and a file's text or a link's target.
type Item = (EntryType, String, String);
/// The text of each regular file.
type Tree = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Tar,
    Gzip,
    Zip,
}

fn format() -> impl Strategy<Value = Format> {
    select(vec![Format::Tar, Format::Gzip, Format::Zip])
}

/// With none of the checks that a builder makes of names.
fn tar(items: &[Item]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (kind, name, text) in items {
        let (mut header, data) = (Header::new_gnu(), if kind.is_file() { text.as_bytes() } else { &[] });
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(text).unwrap();
        header.set_entry_type(*kind);
        header.set_mode(0o644);
        header.set_size(data.len() as u64);
        header.set_cksum();
        tar.append(&header, data).unwrap();
    }
    tar.into_inner().unwrap()
}

/// It has no hard links, and no name twice.
fn zip(items: &[Item]) -> Vec<u8> {
    let (mut zip, options) = (zip::ZipWriter::new(io::Cursor::new(Vec::new())), SimpleFileOptions::default());
    for (kind, name, text) in items {
        let _ = match kind {
            EntryType::Regular => zip.start_file(name, options).map(|()| zip.write_all(text.as_bytes()).unwrap()),
            EntryType::Directory => zip.add_directory(name.as_str(), options),
            _ => zip.add_symlink(name, text, options),
        };
    }
    zip.finish().unwrap().into_inner()
}

fn pack(format: Format, items: &[Item]) -> Vec<u8> {
    match format {
        Format::Tar => tar(items),
        Format::Zip => zip(items),
        Format::Gzip => {
            let mut bytes = Vec::new();
            GzBuilder::new().read(&tar(items)[..], Compression::fast()).read_to_end(&mut bytes).unwrap();
            bytes
        }
    }
}

fn tree(folder: &Path, prefix: &str) -> Tree {
    let mut files = Tree::new();
    for entry in folder.read_dir().unwrap().flatten() {
        let (name, kind) = (format!("{prefix}{}", entry.file_name().display()), entry.file_type().unwrap());
        if kind.is_dir() {
            files.extend(tree(&entry.path(), &format!("{name}/")));
        } else if kind.is_file() {
            files.insert(name, String::from_utf8_lossy(&fs::read(entry.path()).unwrap()).into());
        }
    }
    files
}

/// Into `ROOT/a/a/a`, which no test's names can climb out of. `None` if it is refused.
fn unpack(archive: impl FnOnce(&str) -> Vec<u8>) -> Option<Tree> {
    let root = tempfile::tempdir().unwrap();
    let (into, file) = (root.path().join("a/a/a"), root.path().join("archive"));
    fs::create_dir_all(&into).unwrap();
    fs::write(root.path().join("a/a/b"), "canary").unwrap();
    fs::write(&file, archive(&root.path().join("a/a").display().to_string())).unwrap();
    let outcome = extract_foreign(&file, "it", &into);
    let files = tree(&into, "");
    fs::remove_file(file).and_then(|()| fs::remove_dir_all(into)).unwrap();
    assert_eq!(tree(root.path(), ""), [("a/a/b".into(), "canary".into())].into());
    for (folder, count) in [("", 1), ("a", 1), ("a/a", 1)] {
        assert_eq!(root.path().join(folder).read_dir().unwrap().count(), count);
    }
    let refusal = |error: skillcell_contract::Error| assert_eq!(error.code, ErrorCode::SignatureInvalid, "{error}");
    outcome.map_err(refusal).unwrap_or(false).then_some(files)
}

fn files() -> impl Strategy<Value = Tree> {
    prop::collection::btree_map("(PK-a/|é/|d/){0,2}(PKG-INFO|[ab é]{1,2})\\.x", "[a-z\n]{0,40}", 1..4)
}

fn items(files: &Tree) -> Vec<Item> {
    files.iter().map(|(name, text)| (EntryType::Regular, name.clone(), text.clone())).collect()
}

#[test]
fn a_name_in_windows_code_page_is_not_lost() {
    let mut bytes = zip(&[(EntryType::Regular, r"d\cafX".into(), "a".into())]);
    for at in 3..bytes.len() {
        if bytes[..=at].ends_with(b"cafX") {
            bytes[at] = 0x82;
        }
    }
    assert_eq!(unpack(|_| bytes), Some([("d/café".into(), "a".into())].into()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(128) })]

    #[test]
    fn files_come_out_as_they_went_in(format in format(), files in files()) {
        prop_assert_eq!(unpack(|_| pack(format, &items(&files))), Some(files));
    }

    #[test]
    fn nothing_is_written_outside_the_folder(
        format in format(),
        items in prop::collection::vec((
            select(vec![EntryType::Regular, EntryType::Regular, EntryType::Symlink, EntryType::Symlink, EntryType::Link, EntryType::Directory]),
            r"(a|b|c|a/b|a/c|\./a/|a//c|\.\./[bc]|a/\.\./\.\./c|\.\.\\c|OUTSIDE/c)",
            r"(\.\.|\.\./[bc]|OUTSIDE|OUTSIDE/b|a|b)",
        ), 1..4),
    ) {
        unpack(|outside| {
            let place = |text: &String| text.replace("OUTSIDE", outside);
            pack(format, &Vec::from_iter(items.iter().map(|(kind, name, text)| (*kind, place(name), place(text)))))
        });
    }

    #[test]
    fn damage_never_changes_a_file_that_has_a_checksum(
        format in format(),
        files in files(),
        changes in prop::collection::vec(any::<(Index, u8)>(), 0..3),
        end in prop::option::weighted(0.2, any::<Index>()),
    ) {
        let mut bytes = pack(format, &items(&files));
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        bytes.truncate(end.map_or(usize::MAX, |end| end.index(bytes.len())));
        match (format, unpack(|_| bytes)) {
            (Format::Gzip, Some(found)) => prop_assert_eq!(found, files),
            // Its checksums leave out the names.
            (Format::Zip, Some(found)) => prop_assert!(found.values().all(|text| files.values().any(|it| it == text))),
            _ => {}
        }
    }
}
