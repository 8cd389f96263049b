//! What wakes a key: its own object, a child, a mapper, or something that it read.

mod kind_handler;
mod label_owner;
mod labelled;
mod own_kind;
mod owner;
mod predicate;
mod tracker;

pub use self::predicate::Predicate;
pub(super) use self::{
    kind_handler::{AnyKindHandler, KindHandler, KindOptions, Relation, Route},
    label_owner::{LabelOwner, children_finalizer},
    labelled::{Labelled, owner_in},
    own_kind::OwnKindHandler,
    owner::{controller_of, owner_route},
    tracker::ReadTracker,
};
