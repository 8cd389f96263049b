//! Parses and runs CEL, where the library differs from Kubernetes' own or could end the process.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, LazyLock},
};

use kube_cel::{
    KubeCelExt,
    cel::{
        self, Context, ExecutionError, FunctionContext, IdedExpr, extractors::This, parser::Parser,
    },
};

use crate::fake::schema::Pattern;

/// A longer expression is not checked. The library recurses for every operator.
const LONGEST: usize = 8192;
const STACK_FOR_PARSING: usize = 64 << 20;
const STACK_FOR_EACH_BYTE: usize = 32 << 10;

pub(super) static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| {
    let mut context = Context::default().with_all();
    context.add_function("size", size);
    context.add_function("matches", matches);
    context
});

fn size(context: &FunctionContext<'_, '_>, this: This<cel::Value>) -> Result<i64, ExecutionError> {
    match &this.0 {
        cel::Value::String(text) => Ok(text.chars().count() as i64),
        _ => cel::functions::size(context, this),
    }
}

fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> bool {
    Pattern::new(&pattern).matches(&text)
}

/// Runs what walks the expression that was parsed from `text`.
pub(super) fn with_stack_for<T>(text: &str, walk: impl FnOnce() -> T) -> T {
    let size = text.len().clamp(16, LONGEST) * STACK_FOR_EACH_BYTE;
    stacker::maybe_grow(size, size, walk)
}

/// `None` if it is too long.
pub(super) fn parse(text: &str) -> Option<Result<IdedExpr, String>> {
    if text.len() > LONGEST {
        return None;
    }
    // The parser panics on some malformed expressions.
    let parse = || {
        catch_unwind(|| {
            Parser::new()
                .enable_optional_syntax(true)
                .parse(text)
                .map_err(|error| error.to_string())
        })
    };
    let parsed = stacker::grow(STACK_FOR_PARSING + text.len() * STACK_FOR_EACH_BYTE, parse);
    Some(parsed.unwrap_or_else(|_| Err("syntax error".into())))
}

pub(super) fn run(
    expression: &IdedExpr,
    context: &Context<'_>,
) -> Result<cel::Value, ExecutionError> {
    let outcome = catch_unwind(AssertUnwindSafe(|| context.resolve(expression)));
    outcome.unwrap_or_else(|_| Err(ExecutionError::undeclared_reference("an operation")))
}
