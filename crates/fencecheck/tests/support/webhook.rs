//! A webhook for scenarios to install.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use base64::Engine;
use serde_json::{Value, json};

/// A real webhook on loopback, which refuses objects whose name starts with `bad`, with a policy's words.
pub fn serve_webhook() -> (u16, String) {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(certified.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "it takes the one provider that is compiled in")]
    let builder = rustls::ServerConfig::builder();
    let config =
        Arc::new(builder.with_no_client_auth().with_single_cert(vec![certified.cert.der().clone()], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let mut stream = BufReader::new(rustls::StreamOwned::new(
                rustls::ServerConnection::new(config.clone()).unwrap(),
                socket.unwrap(),
            ));
            let headers: Vec<_> =
                (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let Some(length) = headers.iter().find_map(|line| line.strip_prefix("Content-Length: ")) else { continue };
            let review: Value = serde_json::from_reader((&mut stream).take(length.parse().unwrap())).unwrap();
            let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
                "uid": review["request"]["uid"],
                "allowed": !review["request"]["name"].as_str().unwrap_or_default().starts_with("bad"),
                "status": {"message": "is forbidden: ValidatingAdmissionPolicy 'idle' with binding 'idle' denied request: no"},
            }});
            let answer = answer.to_string();
            let head = format!(
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n",
                answer.len()
            );
            stream.get_mut().write_all((head + &answer).as_bytes()).unwrap();
        }
    });
    (port, base64::prelude::BASE64_STANDARD.encode(certified.cert.pem()))
}
