//! Test kit for Kubernetes controllers.
