//! Tables that need no server. The server's words in them are as Kubernetes 1.34 sends them.

mod judging;
mod words;
