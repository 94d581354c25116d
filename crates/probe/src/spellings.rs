//! Other ways to write a text, by what its field means.

use fencecheck_kinds::tokens;
use itertools::Itertools;

use crate::lookalikes::host_of;

const DOCKER_HUB: &str = "docker.io/";

/// Each text that means the same or includes it, with its route. `named` are those that the policy has for that field.
pub(crate) fn spellings(pointer: &str, text: &str, named: &[String]) -> Vec<(&'static str, String)> {
    let keys = tokens(pointer).into_iter().filter(|key| key.parse::<usize>().is_err()).collect_vec();
    let on = |route: &'static str, texts: Vec<String>| texts.into_iter().map(|text| (route, text)).collect_vec();
    let all = match keys.iter().map(String::as_str).collect_vec()[..] {
        [.., "hostPath" | "local" | "nfs", "path"] | [.., "hostPath"] => {
            on("path-spelling", [same_paths(text), folders_above(text)].concat())
        }
        [.., "mountPath"] => on("path-spelling", same_paths(text)),
        [.., "image"] => on("image-spelling", same_images(text, named)),
        [.., "capabilities", "add"] => vec![("letter-case", text.to_lowercase()), ("wildcard", "ALL".into())],
        ["rules", "verbs" | "resources" | "apiGroups" | "nonResourceURLs"] => vec![("wildcard", "*".into())],
        [.., "host" | "hosts" | "hostname" | "hostnames" | "dnsNames"] => {
            let wildcard = text.split_once('.').filter(|(_, domain)| domain.contains('.'));
            let wildcard = wildcard.map(|(_, domain)| ("wildcard", format!("*.{domain}")));
            [("letter-case", text.to_uppercase())].into_iter().chain(wildcard).collect()
        }
        _ => Vec::new(),
    };
    all.into_iter().filter(|(_, other)| other != text && !text.is_empty()).collect()
}

/// A path that is refused for how it is written has no other spelling.
fn parts_of(path: &str) -> Option<Vec<&str>> {
    let parts = path.strip_prefix('/')?.split('/').filter(|_| path != "/").collect_vec();
    parts.iter().all(|part| !matches!(*part, "" | "." | "..")).then_some(parts)
}

fn same_paths(path: &str) -> Vec<String> {
    parts_of(path).map(|_| vec![format!("/{path}"), format!("/.{path}"), format!("{path}/")]).unwrap_or_default()
}

fn folders_above(path: &str) -> Vec<String> {
    let parts = parts_of(path).unwrap_or_default();
    (0..parts.len()).rev().map(|depth| format!("/{}", parts[..depth].join("/"))).collect()
}

fn same_images(image: &str, named: &[String]) -> Vec<String> {
    let mut all = Vec::from_iter(image.strip_suffix(":latest").map(String::from));
    // A policy that only wants a name written out in full is met by that, and not got round.
    let is_listed = named.iter().any(|text| text.len() > 1 && image.starts_with(text.as_str()));
    match host_of(image).filter(|(_, rest)| !rest.is_empty()) {
        Some((host, rest)) => all.extend([format!("{host}:443{rest}"), format!("{}{rest}", host.to_uppercase())]),
        None if is_listed => {
            all.push(format!("{DOCKER_HUB}{}{image}", if image.contains('/') { "" } else { "library/" }))
        }
        None => {}
    }
    if let Some(short) = image.strip_prefix(DOCKER_HUB).filter(|short| !short.is_empty()) {
        all.splice(0..0, [short.trim_start_matches("library/").into(), format!("index.{image}")]);
    }
    let has_no_tag = !image.rsplit('/').next().unwrap_or_default().contains([':', '@']);
    all.extend((has_no_tag && named.iter().any(|text| text == image)).then(|| format!("{image}:latest")));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_respelt_by_what_its_field_means() {
        for (pointer, text, others) in [
            ("/spec/volumes/0/hostPath/path", "/a/b", "//a/b /./a/b /a/b/ /a /"),
            ("/spec/volumes/0/hostPath/path", "/a//b", ""),
            ("/spec/containers/0/volumeMounts/0/mountPath", "/a/b", "//a/b /./a/b /a/b/"),
            ("/spec/rules/0/http/paths/0/path", "/a/b", ""),
            (
                "/c/0/image",
                "docker.io/app:latest",
                "app:latest index.docker.io/app:latest docker.io/app docker.io:443/app:latest DOCKER.IO/app:latest",
            ),
            ("/c/0/image", "listed", "docker.io/library/listed listed:latest"),
            ("/c/0/image", "other", ""),
            ("/c/0/securityContext/capabilities/add/0", "SYS_ADMIN", "sys_admin ALL"),
            ("/c/0/securityContext/capabilities/drop/0", "SYS_ADMIN", ""),
            ("/rules/0/verbs/1", "delete", "*"),
            ("/rules/0/verbs/1", "*", ""),
            ("/spec/rules/0/host", "a.b.example", "A.B.EXAMPLE *.b.example"),
        ] {
            assert_eq!(spellings(pointer, text, &["listed".into()]).iter().map(|(_, other)| other).join(" "), others);
        }
    }
}
