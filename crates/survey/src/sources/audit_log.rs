//! Past writes, from a Kubernetes audit log in JSON.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{BufReader, Read};

use anyhow::{Result, bail};
use fencecheck_api::{Method, Object, PatchType, Request};
use fencecheck_case::Installed;
use fencecheck_cluster::AuditEntry;
use fencecheck_events::Place;
use fencecheck_manifest::Problem;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;

use crate::timeline::{Old, Packed, Write, is_read_by_admission, portable};

const MOST_WRITES: usize = 200_000;
const LONGEST_ENTRY: usize = 64 << 20;
const KEPT_PARAMETERS: [&str; 6] = ["labelSelector", "fieldSelector", "command", "container", "stdin", "tty"];

/// How far a reader has come.
#[derive(Default)]
struct Progress {
    line_ends: Cell<usize>,
    is_at_a_line_start: Cell<bool>,
    in_entry: Cell<usize>,
}

struct Counting<'a, R>(R, &'a Progress);

impl<R: Read> Read for Counting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let (count, progress) = (self.0.read(buffer)?, self.1);
        progress.line_ends.update(|before| before + buffer[..count].iter().filter(|it| **it == b'\n').count());
        progress.is_at_a_line_start.update(|before| buffer[..count].last().map_or(before, |it| *it == b'\n'));
        progress.in_entry.update(|before| before + count);
        if progress.in_entry.get() > LONGEST_ENTRY {
            return Err(std::io::Error::other(format!("this entry is over the limit of {} MiB", LONGEST_ENTRY >> 20)));
        }
        Ok(count)
    }
}

/// The finished writes in a log, in order. `-` is standard input.
pub(crate) fn read(path: &str, declared: &Installed, notes: &mut Vec<String>) -> Result<Vec<Write>> {
    let cannot = |error: std::io::Error| Problem::new(format!("cannot read {path}: {error}"));
    let (name, input): (&str, Box<dyn Read>) = match path {
        "-" => ("(standard input)", Box::new(std::io::stdin())),
        _ => (path, Box::new(File::open(path).map_err(cannot)?)),
    };
    let progress = Progress::default();
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(input);
    let documents =
        serde_json::Deserializer::from_reader(Counting(BufReader::new(text), &progress)).into_iter::<Value>();
    let (mut writes, mut seen, mut failed, mut routine) = (Vec::new(), HashSet::new(), 0, 0);
    for document in documents {
        progress.in_entry.set(0);
        let line = progress.line_ends.get() + usize::from(!progress.is_at_a_line_start.get());
        let bad = |cause: String| Problem::new(format!("{name}:{}: {cause}", line.max(1)));
        let mut document = match document {
            Ok(document) => document,
            // A log that is copied while the server writes it ends in the middle of a line.
            Err(error) if error.is_eof() && !progress.is_at_a_line_start.get() && !writes.is_empty() => {
                notes.push(format!("{name}:{line}: the last entry is cut off, and was left out"));
                break;
            }
            Err(error) => bail!(bad(format!("not an audit event in JSON: {error}"))),
        };
        let entries = match document.get_mut("items").map(Value::take).unwrap_or(document) {
            Value::Array(entries) => entries,
            entry => vec![entry],
        };
        for mut entry in entries {
            entry.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            // A decoding error would quote the value, which may be a Secret's.
            let Some(entry) = AuditEntry::deserialize(&entry).ok().filter(|it| !it.verb.is_empty()) else {
                bail!(bad("this is no audit.k8s.io Event, with a `verb`, a `user` and an `objectRef`".into()));
            };
            let Some(write) = write_of(&entry) else { continue };
            let is_system = entry.caller().username.starts_with("system:")
                && entry
                    .caller()
                    .username
                    .strip_prefix("system:serviceaccount:")
                    .is_none_or(|it| it.starts_with("kube-system:"));
            if !entry.id.is_empty() && !seen.insert((entry.id.clone(), write.key(), entry.verb.clone())) {
                continue;
            } else if entry.code() >= 400 {
                failed += 1;
            } else {
                let is_judged = !is_system || declared.may_match(&write.request.resource, None);
                routine += usize::from(!is_judged);
                let place = Some(Place { file: name.into(), line, excerpt: String::new() });
                let is_kept = is_judged || is_read_by_admission(&write.request.resource, declared);
                writes.extend(is_kept.then(|| Write { place, is_judged, ..write }));
            }
        }
        if writes.len() > MOST_WRITES {
            bail!(bad(format!("the log is over the limit of {MOST_WRITES} writes; split it")));
        }
    }
    if writes.is_empty() && routine == 0 {
        bail!(Problem::new(format!("{name} holds no write that succeeded")));
    }
    notes.extend((failed > 0).then(|| format!("left out, because they failed when they were made: {failed} write(s)")));
    notes.extend(
        (routine > 0)
            .then(|| format!("not judged, because no rule names their kind: {routine} write(s) of the control plane")),
    );
    Ok(writes)
}

/// Each key of a merge patch, or each part of a JSON patch's paths, with the keys of the values.
fn fields_in(patch: &Value) -> Vec<String> {
    let keys =
        patch.as_object().into_iter().flatten().flat_map(|(key, value)| [vec![key.clone()], fields_in(value)].concat());
    let of_items =
        patch.list("").iter().flat_map(|it| it.text("/path").split('/').map(String::from).chain(fields_in(it)));
    keys.chain(of_items).filter(|it| !["", "metadata", "spec", "resourceVersion"].contains(&it.as_str())).collect()
}

/// `None` for a read, a dry run, or an entry that is written before its request ends.
fn write_of(entry: &AuditEntry) -> Option<Write> {
    let (kind, target) = (entry.resource(), &entry.object_ref);
    let is_finished = matches!(entry.stage.as_str(), "" | "ResponseComplete");
    let mut request = match entry.verb.as_str() {
        "deletecollection" => kind.delete(&target.namespace, ""),
        _ => entry.request_for(&kind)?,
    };
    let is_read = entry.verb == "get" && !request.is_connect();
    if !is_finished || is_read || entry.is_dry_run() || kind.is_review() || target.resource.is_empty() {
        return None;
    }
    let pairs = entry
        .uri
        .split_once('?')
        .into_iter()
        .flat_map(|(_, query)| query.split('&'))
        .filter_map(|it| it.split_once('='));
    for (key, value) in pairs.filter(|(key, _)| KEPT_PARAMETERS.contains(key)) {
        request = request.with_query(key, &percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy());
    }
    let (sent, result) = (&entry.request_object, &entry.response_object);
    let has_result = !matches!(result.kind(), "" | "Status" | "Scale") && result["metadata"].is_object();
    let is_whole = sent["metadata"].is_object() && !matches!(sent.kind(), "" | "Scale");
    let (mut old, mut flaw) = (Old::Unknown, None);
    match request.method {
        _ if request.subresource == "proxy" => flaw = Some("a proxied request is not replayed"),
        _ if request.is_connect() => request = request.with_query("stdout", "true"),
        Method::Delete if has_result => old = Old::Known(Packed::new(&portable(result))),
        Method::Delete => {}
        _ if sent.is_null() => flaw = Some("the entry has no body; the audit policy must log this at level Request"),
        Method::Create | Method::Get => {}
        Method::Patch(_) if entry.code() == 201 => {}
        Method::Patch(_) if has_result => {
            old = Old::Guessed(Packed::new(&portable(result)));
            request = Request { method: Method::Patch(PatchType::Json), query: Vec::new(), ..request }
                .with_body(result.clone());
        }
        _ if is_whole => old = Old::Guessed(Packed::new(&portable(sent))),
        _ => {}
    }
    if entry.caller().username.is_empty() {
        flaw = Some("the entry names no user");
    }
    let name = if target.name.is_empty() && has_result { result.name() } else { &target.name };
    if let Some(body) =
        request.body.as_mut().filter(|it| it["metadata"].is_object() && request.method == Method::Create)
    {
        body["metadata"]["name"] = name.into();
    }
    let mut write = Write {
        old,
        flaw: flaw.map(String::from),
        is_stored: true,
        ..Write::elsewhere(request, entry.caller().clone())
    };
    write.request.name = name.into();
    write.touched = (entry.verb == "patch" && !is_whole).then(|| fields_in(sent));
    Some(write)
}
