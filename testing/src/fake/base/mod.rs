//! What every other folder builds on: JSON access, the clock, refusals and the API's small
//! syntaxes.

mod causes;
mod clock;
mod conditions;
mod failure;
pub(crate) mod finalizers;
mod json;
pub(crate) mod names;
pub(crate) mod quantity;
mod requirement;
pub(crate) mod yaml;

pub(crate) use self::{
    causes::{Causes, Reason, bad_option},
    clock::{Clock, stamp},
    conditions::set_condition,
    failure::{Failure, GroupResource},
    json::{FieldPath, Json, join, lookup},
    requirement::{Operator, expression_holds},
};
