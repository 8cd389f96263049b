//! The programs are in `src/bin`. This library only makes the code in the manual run as
//! documentation tests.
//!
//! The tutorial's blocks are parts of one file, which `.ci/outside` builds and tests as a crate of
//! its own.

#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident: $path:literal),* $(,)?) => {$(
            #[doc = include_str!(concat!("../../../", $path))]
            struct $name;
        )*};
    }

    pages! {
        Readme: "README.md",
        Derive: "docs/derive.md",
        Fake: "docs/fake-api-server.md",
        Informers: "docs/informers.md",
        Operators: "docs/operators.md",
        Production: "docs/production.md",
        Testing: "docs/testing.md",
        Webhooks: "docs/webhooks.md",
    }
}
