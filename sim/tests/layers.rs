//! The top-level modules of this crate form layers: none imports, however indirectly, from itself.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each module with the others that it imports from.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The code of a file, or of all files in a folder, without comments.
fn code_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| code_of(&entry.unwrap().path())).collect(),
        Err(_) => {
            let text = fs::read_to_string(path).unwrap();
            text.lines().flat_map(|line| [line.split("//").next().unwrap(), "\n"]).collect()
        }
    }
}

/// The names that follow `crate::`, alone or in braces.
fn named_from_root(code: &str) -> impl Iterator<Item = &str> {
    code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => words(list.split(';').next().unwrap()).collect(),
        None => words(rest).take(1).collect::<Vec<_>>(),
    })
}

fn imports() -> Imports {
    let mut modules = BTreeMap::<String, String>::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        *modules.entry(path.file_stem().unwrap().to_str().unwrap().to_owned()).or_default() +=
            &code_of(&path);
    }
    let root = modules.remove("lib").unwrap();
    // A name that the root exports belongs to the module that it comes from.
    let mut home: BTreeMap<&str, &str> = modules.keys().map(|name| (&**name, &**name)).collect();
    for export in root.split("pub use ").skip(1) {
        let (module, names) = export.split(';').next().unwrap().split_once("::").unwrap();
        home.extend(words(names).map(|name| (name, module)));
    }
    let imported = |own: &str, code: &str| {
        let homes = named_from_root(code).filter_map(|name| home.get(name));
        homes.filter(|&&other| other != own).map(|other| other.to_string()).collect()
    };
    modules.iter().map(|(name, code)| (name.clone(), imported(name, code))).collect()
}

/// What is left after taking away, again and again, the modules that import from none of the rest.
fn tangled(mut imports: Imports) -> Imports {
    let is_lowest = |all: &Imports, name: &String| all[name].iter().all(|other| !all.contains_key(other));
    while let Some(lowest) = imports.keys().find(|name| is_lowest(&imports, name)).cloned() {
        imports.remove(&lowest);
    }
    imports
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    assert_eq!(tangled(imports()), Imports::new());
}

#[test]
fn an_import_of_mpi_by_the_nodes_would_be_a_circle() {
    let mut imports = imports();
    assert!(imports["node"].contains("network") && imports["node"].contains("error"));
    imports.get_mut("node").unwrap().insert("mpi".to_owned());
    assert_eq!(tangled(imports).into_keys().collect::<Vec<_>>(), ["mpi", "node"]);
}
