//! Kubernetes controllers that stay correct under lag, faults and restarts.
