//! What every other folder builds on: JSON access, the clock, refusals and the API's small
//! syntaxes.

mod causes;
mod check;
mod clock;
mod conditions;
mod failure;
pub(crate) mod finalizers;
mod json;
pub(crate) mod names;
mod requirement;
pub(crate) mod yaml;

pub(crate) use trimtab_protobuf::quantity;

pub(crate) use self::{
    causes::{Causes, Reason, bad_option},
    check::Check,
    clock::{Clock, stamp},
    conditions::{condition, is_true, set_condition},
    failure::{Failure, GroupResource},
    json::{FieldPath, Json, as_whole, copy_path, item_id, join, lookup, lookup_mut, make_whole},
    requirement::{Operator, expression_holds, selector_text, selects},
};
