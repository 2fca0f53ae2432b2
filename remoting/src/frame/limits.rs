//! The limits on a frame.

/// The largest frame, its length prefix included. Java closes the connection on a larger one, so replies must obey it too.
pub const MAX_FRAME_BYTES: usize = 16 << 20;

/// The most fields that one header may hold. Real ones have about 20.
pub const MAX_FIELDS: usize = 1024;
