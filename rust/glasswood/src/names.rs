//! Enums whose variants have the names that XGBoost gives them.

/// Declares an enum with `Display` and a `FromStr` whose error suggests the closest name.
macro_rules! named_enum {
    (
        $(#[$attribute:meta])*
        pub enum $type:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)+ }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $type {
            $(
                #[doc = concat!("`", $name, "`:")]
                $(#[$doc])*
                #[serde(rename = $name)]
                $variant,
            )+
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str(match self { $($type::$variant => $name,)+ })
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                match text {
                    $($name => Ok($type::$variant),)+
                    _ => Err($crate::names::unknown_name(text, &[$($name),+])),
                }
            }
        }
    };
}
pub(crate) use named_enum;

pub(crate) fn unknown_name(text: &str, names: &[&str]) -> crate::Error {
    let hint = crate::error::suggestion(text, names.iter().copied());
    crate::Error::Parameter(format!("{text:?} is not one of {}{hint}", names.join(", ")))
}
