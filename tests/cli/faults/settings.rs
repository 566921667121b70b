//! What the user sets takes effect, or is refused or named.
