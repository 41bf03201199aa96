//! Lists the files in `ui/` for `assets.rs`.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=ui");
    let (mut folders, mut lines) = (vec![PathBuf::new()], Vec::new());
    while let Some(folder) = folders.pop() {
        for child in fs::read_dir(Path::new("ui").join(&folder))? {
            let child = child?;
            let name = folder.join(child.file_name());
            if child.file_type()?.is_dir() {
                folders.push(name);
            } else if name
                .extension()
                .is_some_and(|it| ["js", "css", "json", "svg"].iter().any(|kind| it == *kind))
            {
                let name = name.to_string_lossy().replace('\\', "/");
                lines.push(format!(
                    "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/ui/\", {name:?}))),\n"
                ));
            }
        }
    }
    lines.sort();
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&out).join("ui.rs"), format!("&[\n{}]", lines.concat()))
}
