//! What has to hold for a goal to be met.

use crate::cel::Tree;

#[derive(Clone)]
pub(super) enum Need {
    Is(Tree, bool),
    /// It has the other value, or fails.
    IsNot(Tree, bool),
    Fails(Tree),
    All(Vec<Need>),
    Any(Vec<Need>),
    /// One item of a quantifier's list meets `own`, and each other item meets `others`.
    OneItem {
        quantifier: Tree,
        index: Option<usize>,
        own: Box<Need>,
        others: Box<Need>,
    },
}
