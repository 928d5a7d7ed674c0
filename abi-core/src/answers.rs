//! The shape that every answer of the marketplace has.

/// Declares answers, with OpenAPI schemas if the calling crate has the feature `openapi`.
#[doc(hidden)]
#[macro_export]
macro_rules! answers {
    ($($(#[$attribute:meta])* pub struct $name:ident { $($fields:tt)* })*) => {$(
        #[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[non_exhaustive]
        $(#[$attribute])*
        pub struct $name { $($fields)* }
    )*};
}
