//! What both file formats are read into.

/// One key and its value, as a file gives them.
pub(super) struct Assignment {
    pub line: usize,
    pub key: String,
    pub value: String,
}
