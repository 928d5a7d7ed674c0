//! The index's answers. As JSON they are the bodies of the `/v1` routes.
//!
//! Times are Unix seconds. A window such as "24 hours" ends at the clock's time or the last indexed
//! block's, whichever is later, and is exact to the second.

/// Declares answers, which share their derives and their spelling in JSON.
macro_rules! answers {
    ($($(#[$meta:meta])* pub struct $name:ident $fields:tt)*) => {$(
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        $(#[$meta])*
        pub struct $name $fields
    )*};
}

mod agents;
mod ask;
mod calls;
mod number;
mod protocol;

pub use self::{agents::*, ask::*, calls::*, number::*, protocol::*};
