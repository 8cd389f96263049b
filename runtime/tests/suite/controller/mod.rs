mod deletion;
mod outcomes;
mod own_writes;
mod reads;
mod triggers;
