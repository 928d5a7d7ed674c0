//! Names for records that cannot be guessed, and that sort by age.

/// A text that is not an id of the kind that was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("write it as {0} and 32 hex digits")]
pub struct IdError(pub &'static str);

#[doc(hidden)]
pub mod parts {
    pub use alloy_primitives::B128;

    /// The time comes first, so that a new row lands beside the last in an index.
    pub fn fresh(now: crate::Timestamp) -> B128 {
        ((u128::from(now.0) << 80) | (rand::random::<u128>() >> 48)).to_be_bytes().into()
    }
}

/// Declares a type of id: a prefix, and then 48 bits of time and 80 random ones, in hex.
#[macro_export]
macro_rules! id {
    ($(#[$documentation:meta])* $name:ident, $prefix:literal) => {
        $(#[$documentation])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(pub $crate::id::parts::B128);

        impl $name {
            /// One that has never been used.
            pub fn new(now: $crate::Timestamp) -> Self {
                Self($crate::id::parts::fresh(now))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, concat!($prefix, "{:x}"), self.0)
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::id::IdError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let text = text.trim().to_ascii_lowercase();
                let bytes = text.strip_prefix($prefix).and_then(|digits| digits.parse().ok());
                bytes.map(Self).ok_or($crate::id::IdError($prefix))
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::id::IdError;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    };
}
