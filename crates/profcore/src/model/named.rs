//! Declares an enum together with the name of each variant.

macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $label:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$about])* $variant,)* }

        #[allow(dead_code, reason = "not every enum is listed or read back")]
        impl $name {
            /// Every variant, in order.
            pub const ALL: [Self; [$($label),*].len()] = [$(Self::$variant),*];

            /// The name used in tables, and in stored logs.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $label,)* }
            }

            /// The reverse of [`Self::name`].
            pub fn named(name: &str) -> Option<Self> {
                match name { $($label => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

pub(crate) use named;
