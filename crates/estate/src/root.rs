//! A root: `estate.yaml` and the manifests beside it. Reading one touches no cluster.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fencecheck_api::Object;
use fencecheck_manifest::{Node, Position, Problem, Problems, Source, decode, documents, manifest_files, read_objects};
use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::name::estate_name;
use crate::{APPLIED_HASH, LABEL};

const SETTINGS: &str = "estate.yaml";
/// What the server fills in, and an exported manifest still carries.
const SERVER_METADATA: [&str; 7] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields", "selfLink"];

#[derive(Deserialize)]
struct Settings {
    estate: String,
    namespaces: Option<Vec<String>>,
}

pub(crate) struct Root {
    pub estate: String,
    /// The namespaces to sweep. Empty for the whole cluster.
    pub namespaces: Vec<String>,
    pub objects: Vec<Declared>,
}

/// One object of one block.
pub(crate) struct Declared {
    /// The block's address: its path without the extension.
    pub block: String,
    pub at: Position,
    /// What to apply, with the label and the hash.
    pub object: Value,
}

impl Root {
    pub(crate) fn read(folder: &Path) -> Result<Self, Problems> {
        let shown = |path: &Path| path.strip_prefix(".").unwrap_or(path).display().to_string();
        let settings_file: PathBuf = folder.join(SETTINGS);
        if !settings_file.exists() {
            return Err(Problem::new(format!(
                "there is no {}; a root needs one that says `estate: NAME`",
                shown(&settings_file)
            ))
            .into());
        }
        let mut root: Self = Self::from_settings(&settings_file, &shown(&settings_file))?;
        let mut problems: Problems = Problems::default();
        for file in manifest_files(folder)?.iter().filter(|file| **file != settings_file) {
            if file.ends_with(SETTINGS) {
                problems.add(Problem::new(format!(
                    "{} starts another root inside this one; put the two side by side",
                    shown(file)
                )));
                continue;
            }
            let block: String = file.strip_prefix(folder).unwrap_or(file).with_extension("").display().to_string();
            for node in problems
                .keep(Source::read(file, &shown(file)).and_then(|source| read_objects(&source)))
                .unwrap_or_default()
            {
                let object: Option<Value> = problems.keep(prepare(&node, &root.estate));
                root.objects.extend(object.map(|object| Declared { block: block.clone(), at: node.at, object }));
            }
        }
        problems.or(Some(root))
    }

    fn from_settings(path: &Path, name: &str) -> Result<Self, Problems> {
        let node: Node = match &documents(&Source::read(path, name)?)?[..] {
            [only] => only.clone(),
            _ => return Err(Problem::new(format!("{name} must hold one document, which says `estate: NAME`")).into()),
        };
        let mut problems: Problems = Problems::default();
        let root = decode::<Settings>(&node, &mut problems).and_then(|settings| {
            let estate: String =
                problems.keep(estate_name(&settings.estate).map_err(|cause| node.at_key("estate").problem(cause)))?;
            let namespaces: Vec<String> = settings.namespaces.unwrap_or_default();
            if node.get("namespaces").is_some()
                && (namespaces.is_empty() || namespaces.iter().any(|it| it.is_empty() || it.contains([' ', ','])))
            {
                problems.add(node.at_key("namespaces").problem(
                    "write a list such as [shop, billing], or leave `namespaces` out to cover the whole cluster",
                ));
            }
            Some(Self { estate, namespaces, objects: Vec::new() })
        });
        problems.or(root)
    }
}

fn prepare(node: &Node, estate: &str) -> Result<Value, Problem> {
    let at = |pointer: &str| node.pointer(pointer).map_or(&node.at, |it| &it.at);
    let mut object: Value = node.json();
    drop_nulls(&mut object);
    if object.name().is_empty() {
        return Err(at("/metadata/name")
            .problem("this object needs a `metadata.name` that is text; without one it could not be found again"));
    }
    if let Some(key) =
        ["labels", "annotations"].into_iter().find(|key| object["metadata"].get(key).is_some_and(|it| !it.is_object()))
    {
        return Err(at(&format!("/metadata/{key}")).problem(format!("`{key}` must be a mapping")));
    }
    if object["metadata"].get("namespace").is_some_and(|it| !it.is_string()) {
        return Err(at("/metadata/namespace").problem("a namespace is text; put it in quotes"));
    }
    if let Some(named) = node.pointer(&format!("/metadata/labels/{LABEL}")).filter(|it| it.text() != Some(estate)) {
        return Err(named.at.problem(format!(
            "this manifest names estate `{}`, but the root's estate is `{estate}`",
            named.text().unwrap_or_default()
        )));
    }
    if object.is_owned() {
        return Err(at("/metadata/ownerReferences")
            .problem("an object with an owner belongs to no estate; remove `ownerReferences`"));
    }
    if object.kind() == "Secret" && object.group().is_empty() {
        fold_string_data(&mut object).map_err(|cause| at("/stringData").problem(cause).unquoted())?;
    }
    remove_keys(&mut object, &["status"]);
    let metadata: &mut Value = &mut object["metadata"];
    remove_keys(metadata, &SERVER_METADATA);
    metadata["labels"][LABEL] = "".into();
    metadata["annotations"][APPLIED_HASH] = "".into();
    remove_keys(&mut metadata["annotations"], &["kubectl.kubernetes.io/last-applied-configuration"]);
    // The estate is not hashed, so that a block which has moved to another root is unchanged there.
    object.sort_all_objects();
    let hash: String = hex::encode(&Sha256::digest(object.to_string())[..16]);
    object["metadata"]["labels"][LABEL] = estate.into();
    object["metadata"]["annotations"][APPLIED_HASH] = hash.into();
    Ok(object)
}

fn remove_keys(value: &mut Value, keys: &[&str]) {
    if let Value::Object(map) = value {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// To kubectl a null means "not set", and Helm prints many.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// `stringData` is never stored, so a key that was applied through it could be neither compared nor removed.
fn fold_string_data(secret: &mut Value) -> Result<(), &'static str> {
    let cause: &str = "`data` and `stringData` map keys to text; put numbers and booleans in quotes";
    let Some(strings) = secret.as_object_mut().and_then(|map| map.remove("stringData")) else { return Ok(()) };
    let mut data: Map<String, Value> =
        secret.get("data").map_or(Some(Map::new()), |data| data.as_object().cloned()).ok_or(cause)?;
    for (key, value) in strings.as_object().ok_or(cause)? {
        data.insert(key.clone(), BASE64_STANDARD.encode(value.as_str().ok_or(cause)?).into());
    }
    secret["data"] = data.into();
    Ok(())
}
