//! Declares an enum together with the name of each variant.

macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $label:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$about])* $variant,)* }

        impl $name {
            /// The name used in tables, and in stored logs.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $label,)* }
            }

            /// The reverse of [`Self::name`].
            #[allow(dead_code, reason = "not every enum is read back")]
            pub fn named(name: &str) -> Option<Self> {
                match name { $($label => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

pub(crate) use named;
