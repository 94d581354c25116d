//! The ways in which a server fails to answer.

use std::fmt;

use crate::Response;

/// The server gave no verdict, so its log is worth a look.
#[derive(Debug)]
pub enum ApiError {
    /// Nothing came back.
    NoAnswer {
        /// Such as `GET /version`.
        request: String,
        /// What the connection reported.
        cause: String,
    },
    /// It was overloaded or broken.
    Unwell {
        /// What was asked.
        request: String,
        /// What it said.
        response: Response,
    },
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoAnswer { request, cause } => write!(f, "the API server did not answer {request}: {cause}"),
            Self::Unwell { request, response } => {
                write!(f, "the API server did not answer {request} properly: {response}")
            }
        }
    }
}

impl std::error::Error for ApiError {}
