//! The programs are in `src/bin`. This library only makes the code in the manual run as
//! documentation tests.
//!
//! The recipes are run by `tests/recipes`, and `.ci/outside` follows the tutorial.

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
        Cli: "docs/cli.md",
        Derive: "docs/derive.md",
        Fake: "docs/fake-api-server.md",
        Informers: "docs/informers.md",
        Production: "docs/production.md",
        Testing: "docs/testing.md",
        Webhooks: "docs/webhooks.md",
    }
}
