//! The name conversions, and the token file.

use fencecheck_identity::token_file::{self, Row};
use fencecheck_identity::{ServiceAccount, User, kcp, static_token};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use secrecy::ExposeSecret;

/// Often empty, and often with a colon.
const PART: &str = "[ab:]{0,3}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 2000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_name_is_built_only_from_sound_parts_and_converts_both_ways(cluster in PART, namespace in PART, name in PART) {
        let is_sound = [&cluster, &namespace, &name].iter().all(|part| !part.is_empty() && !part.contains(':'));
        let (plain, qualified) = (format!("system:serviceaccount:{namespace}:{name}"), format!("system:kcp:serviceaccount:{cluster}:{namespace}:{name}"));
        prop_assert_eq!(kcp::qualified_name(&cluster, &namespace, &name), is_sound.then(|| qualified.clone()));
        prop_assert_eq!(kcp::qualify(&plain, &cluster), is_sound.then(|| qualified.clone()));
        prop_assert_eq!(kcp::plain(&qualified), is_sound.then(|| plain.clone()));
        prop_assert_eq!(kcp::qualify(&qualified, "home"), None);
        prop_assert_eq!(kcp::plain(&plain), None);
    }

    #[test]
    fn no_other_username_converts(username in "(system:)?(serviceaccounts|node|kcp)?[ab:]{0,8}") {
        prop_assert_eq!(ServiceAccount::from_username(&username), None);
        prop_assert_eq!(kcp::qualify(&username, "home"), None);
        prop_assert_eq!(kcp::plain(&username), None);
    }

    #[test]
    fn a_written_token_file_reads_back(token in "[a,\"#]{1,4}", name in "[a,\" \né]{0,4}", groups in prop::collection::vec("[a\" ]{1,3}", 0..3)) {
        let user = User::new(name, groups);
        let text = String::from_utf8(token_file::write(&[Row { token: token.as_str().into(), user: user.clone() }])).unwrap();
        let rows = token_file::parse(&text).unwrap().rows;
        prop_assert_eq!((rows[0].token.expose_secret(), &rows[0].user), (token.as_str(), &user));
    }
}

#[test]
fn dev_token_has_the_known_identity() {
    let derived = static_token::derive(&"dev-token".into());
    assert_eq!(derived.uid, "47b9dce0e91570a1");
    assert_eq!(derived.rbac_user, "railgrid:static:47b9dce0e91570a1");
    assert_eq!(derived.user_name, "static-user-47b9dce0e91570a1");
    assert!(derived.subject.len() == 63 && derived.subject.starts_with(&derived.uid));
}

#[test]
fn a_token_file_is_read_as_the_api_server_reads_it() {
    let file = token_file::parse("t1,old,1\r\n\r\n,skipped,2\nt1,new,3,a,b\nt2, spaced,4,\"a,b\"").unwrap();
    let users: Vec<_> = file.rows.iter().map(|row| (row.user.username.as_str(), row.user.groups.join("+"))).collect();
    assert_eq!(users, [("new", "a".to_owned()), (" spaced", "a+b".to_owned())]);
    assert_eq!(file.warnings.iter().map(|it| it.line).collect::<Vec<_>>(), [3, 4, 4, 5]);
    for bad in ["secret;user;1", "secret,user", "secret,user,1, \"a,b\"", "secret,user,1,\"a", "secret,\"us\"er,1"] {
        let error = token_file::parse(&format!("t,u,1\n\n{bad}\n")).unwrap_err();
        assert_eq!(error.line, 3, "{bad}");
        assert!(!error.to_string().contains("secret"));
    }
}
