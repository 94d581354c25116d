//! A root: `estate.yaml` and the manifests beside it. Reading one touches no cluster.

use std::path::{Path, PathBuf};

use fencecheck_api::Object;
use fencecheck_manifest::{
    Allowance, Node, Position, Problem, Problems, Source, decode, documents, manifest_files, read_objects,
};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::name::estate_name;
use crate::{APPLIED_HASH, LABEL, SCOPE, secret};

const SETTINGS: &str = "estate.yaml";
/// What the server fills in, and an exported manifest still carries.
const SERVER_METADATA: [&str; 7] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields", "selfLink"];

/// The API server takes no larger request.
const MAX_OBJECT_BYTES: usize = 3 << 20;

#[derive(Deserialize)]
struct Settings {
    estate: String,
    namespace: Option<String>,
    namespaces: Option<Vec<String>>,
}

pub(crate) struct Root {
    pub estate: String,
    /// The namespaces to sweep. Empty for the whole cluster.
    pub namespaces: Vec<String>,
    /// The namespace of objects that name none.
    pub namespace: Option<String>,
    pub objects: Vec<Declared>,
    /// The manifest files that hold no object.
    pub empty_files: Vec<String>,
}

/// One object of one block.
pub(crate) struct Declared {
    /// The block's address: its path without the extension.
    pub block: String,
    pub at: Position,
    /// What to apply, with the label and the hash.
    pub object: Value,
    /// Whether its manifest says which namespace it is in.
    pub names_its_namespace: bool,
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
        let mut allowance = Allowance::default();
        for file in manifest_files(folder)?.iter().filter(|file| **file != settings_file) {
            if file.ends_with(SETTINGS) {
                problems.add(Problem::new(format!(
                    "{} starts another root inside this one; put the two side by side",
                    shown(file)
                )));
                continue;
            }
            let block: String = file.strip_prefix(folder).unwrap_or(file).with_extension("").display().to_string();
            let read = Source::read(file, &shown(file)).and_then(|source| {
                let nodes = read_objects(&source)?;
                allowance.charge_for(&source).map(|()| nodes)
            });
            // Any line of a manifest could be a Secret's value in the wrong place, so none is quoted.
            match problems.keep(read.map_err(Problem::unquoted)) {
                Some(nodes) if nodes.is_empty() => root.empty_files.push(shown(file)),
                Some(nodes) => root.objects.extend(nodes.into_iter().filter_map(|node| {
                    let object = problems.keep(prepare(&node, &root.estate).map_err(Problem::unquoted))?;
                    Some(Declared {
                        block: block.clone(),
                        at: node.at,
                        names_its_namespace: !object.namespace().is_empty(),
                        object,
                    })
                })),
                None if allowance.is_spent() => break,
                None => {}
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
            if node.get("namespace").is_some()
                && settings.namespace.as_ref().is_none_or(|it| it.is_empty() || it.contains([' ', ',']))
            {
                problems.add(node.at_key("namespace").problem("write one name, or use `namespaces` for a list"));
            }
            Some(Self {
                estate,
                namespaces,
                namespace: settings.namespace,
                objects: Vec::new(),
                empty_files: Vec::new(),
            })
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
    remove_keys(&mut object, &["status"]);
    remove_keys(&mut object["metadata"], &SERVER_METADATA);
    if secret::is_secret(&object) {
        secret::check_shape(&object, node)?;
        secret::fold_string_data(&mut object);
    }
    let metadata = &mut object["metadata"];
    metadata["labels"][LABEL] = "".into();
    metadata["annotations"][APPLIED_HASH] = "".into();
    remove_keys(&mut metadata["annotations"], &["kubectl.kubernetes.io/last-applied-configuration", SCOPE]);
    // The estate is not hashed, so that a block which has moved to another root is unchanged there.
    object.sort_all_objects();
    let text = object.to_string();
    if text.len() > MAX_OBJECT_BYTES {
        return Err(node
            .at
            .problem(format!("this object is over the API server's limit of {} MiB", MAX_OBJECT_BYTES >> 20)));
    }
    let hash = hex::encode(&Sha256::digest(text)[..16]);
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
