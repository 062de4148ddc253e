//! No page's code escapes the compiler.

use std::fs;

#[test]
fn every_page_with_rust_in_it_is_included() {
    let included = include_str!("../src/lib.rs");
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "md")
            && fs::read_to_string(&path).unwrap().contains("```rust")
        {
            let page = format!("docs/{}", path.file_name().unwrap().display());
            assert!(included.contains(&page), "add {page} to manual/src/lib.rs");
        }
    }
}
