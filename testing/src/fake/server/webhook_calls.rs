//! The admission webhooks that one request has called so far.
//!
//! The server never waits. A write that needs an answer which it lacks fails before it stores
//! anything, and leaves its question here. The request is then handled again with that answer.

use serde_json::Value;

use super::authorization::User;

/// A write that meets another state of its object asks again, as on a real server.
#[derive(Clone, PartialEq)]
pub(super) struct QuestionId {
    pub(super) webhook: String,
    /// That of the stored object, if there is one.
    pub(super) revision: Option<u64>,
}

pub(crate) struct Question {
    pub(super) id: QuestionId,
    pub(crate) configuration: String,
    /// With its query.
    pub(crate) path: String,
    pub(crate) timeout_seconds: u64,
    pub(crate) review: Value,
}

pub(crate) struct WebhookCalls {
    pub(super) user: User,
    /// Makes each attempt draw the same uid and the same generated name.
    pub(super) seed: Option<u64>,
    /// Each is an AdmissionReview, or why the call failed.
    pub(super) answers: Vec<(QuestionId, Result<Value, String>)>,
    pub(crate) question: Option<Question>,
    pub(crate) warnings: Vec<String>,
}

impl WebhookCalls {
    pub(crate) fn new(user: Option<User>) -> Self {
        Self {
            user: user.unwrap_or_else(User::administrator),
            seed: None,
            answers: Vec::new(),
            question: None,
            warnings: Vec::new(),
        }
    }

    pub(crate) fn answer(&mut self, question: Question, answer: Result<Value, String>) {
        self.answers.push((question.id, answer));
    }
}
