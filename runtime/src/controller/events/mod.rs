//! Kubernetes Events: client-go's `EventRecorder`, `EventCorrelator` and `EventSink`.

mod correlator;
mod event;
mod recorder;
mod sink;

pub(super) use self::{
    event::{EventType, Occurrence, Subject},
    recorder::EventRecorder,
};
