mod backends;
mod faults;
mod kinds;
mod property;
mod real;
mod subscribers;
