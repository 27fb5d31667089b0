//! How a family of models declares its parameters, and how they are read from text.

use crate::error::{Result, ensure};

pub(crate) const MAX_CLASSES: usize = 1 << 16;

/// Declares a struct with each parameter's name, aliases, type, default and range.
macro_rules! parameters {
    (
        $(#[$attribute:meta])+
        pub struct $params:ident;
        $(
            $(#[doc = $doc:literal])+
            $name:ident $(| $alias:ident)*: $type:ty = $default:expr
                $(, if |$value:ident| $is_valid:expr => $range:literal)?;
        )+
    ) => {
        $(#[$attribute])+
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $params {
            $($(#[doc = $doc])+ pub $name: $type,)+
        }

        impl Default for $params {
            fn default() -> Self {
                $params { $($name: $default,)+ }
            }
        }

        impl $params {
            /// Each parameter's name, followed by its aliases.
            pub const NAMES: &[&[&str]] = &[$(&[stringify!($name) $(, stringify!($alias))*],)+];

            $(
                $(#[doc = $doc])+
                #[doc = concat!("\n\nDefault: `", stringify!($default), "`.")]
                pub fn $name(self, $name: $type) -> Self {
                    $params { $name, ..self }
                }
            )+

            /// Sets parameters by name or alias. The text `None` changes nothing.
            pub(crate) fn with_texts<'a>(
                mut self,
                pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
            ) -> $crate::Result<Self> {
                use $crate::{Error, error::{ensure, suggestion}, parameters::Value};
                let mut seen: Vec<(&str, &str, &str)> = Vec::new();
                for (given, text) in pairs {
                    let Some([name, ..]) = Self::NAMES.iter().find(|names| names.contains(&given)) else {
                        let hint = suggestion(given, Self::NAMES.concat());
                        return Err(Error::Parameter(format!("unknown parameter {given:?}{hint}")));
                    };
                    if text == "None" {
                        continue;
                    }
                    let before = self.clone();
                    let explain = |why| Error::Parameter(format!("{given}: {why}"));
                    match *name {
                        $(stringify!($name) => self.$name = Value::parse(text.trim()).map_err(explain)?,)+
                        _ => unreachable!("names come from NAMES"),
                    }
                    if let Some((_, other, other_text)) = seen.iter().find(|earlier| earlier.0 == *name) {
                        ensure!(
                            self == before,
                            Parameter,
                            "{other}={other_text} contradicts {given}={text}; give one of them"
                        );
                    }
                    seen.push((name, given, text));
                }
                Ok(self)
            }

            /// The names of the parameters that differ from another's.
            #[allow(dead_code, reason = "only trees have a chooser")]
            pub(crate) fn differences(&self, other: &Self) -> impl Iterator<Item = &'static str> + use<> {
                [$((stringify!($name), self.$name != other.$name),)+]
                    .into_iter()
                    .filter_map(|(name, differs)| differs.then_some(name))
            }

            pub(crate) fn check_ranges(&self) -> $crate::Result<()> {
                $($(
                    let $value = self.$name;
                    $crate::error::ensure!(
                        $is_valid, Parameter, "{} must be {}, not {}", stringify!($name), $range,
                        format!("{:?}", $value).trim_start_matches("Some(").trim_end_matches(')')
                    );
                )?)+
                Ok(())
            }
        }
    };
}
pub(crate) use parameters;

pub(crate) fn is_size(value: f64) -> bool {
    (0.0..=1e100).contains(&value)
}

/// The number of classes that labels from 0 imply: at least 2.
pub(crate) fn class_count(labels: &[f64]) -> Result<usize> {
    let highest = labels.iter().copied().fold(1.0, f64::max);
    ensure!(
        highest < MAX_CLASSES as f64,
        TooLarge,
        "a label is {highest}, but classes are numbered from 0 and at most {MAX_CLASSES} are supported"
    );
    Ok(highest as usize + 1)
}

/// A parameter's type, read from text.
pub(crate) trait Value: Sized {
    fn parse(text: &str) -> Result<Self, String>;
}

impl Value for f64 {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| format!("{text:?} is not a number"))
    }
}

impl Value for i64 {
    /// Tuning libraries hand over whole numbers as floats.
    fn parse(text: &str) -> Result<Self, String> {
        let digits = text.strip_suffix(".0").unwrap_or(text);
        digits.parse().map_err(|_| format!("{text:?} is not a whole number"))
    }
}

impl Value for usize {
    fn parse(text: &str) -> Result<Self, String> {
        <i64 as Value>::parse(text)?.try_into().map_err(|_| format!("{text} is negative"))
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(format!("{text:?} is neither true nor false")),
        }
    }
}

impl<T: Value> Value for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        T::parse(text).map(Some)
    }
}

impl<T: Value> Value for Vec<T> {
    fn parse(text: &str) -> Result<Self, String> {
        let items = text.trim_matches(['[', ']', '(', ')']).trim();
        items.split_terminator(',').map(|item| T::parse(item.trim())).collect()
    }
}

/// Lets types that implement `FromStr` be parameters.
macro_rules! named_values {
    ($($type:ty),+) => {$(
        impl $crate::parameters::Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                text.parse().map_err(|error: $crate::Error| error.to_string())
            }
        }
    )+};
}
pub(crate) use named_values;
