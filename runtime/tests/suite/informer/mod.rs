mod backends;
mod faults;
mod formats;
mod kinds;
mod property;
mod real;
mod storage;
mod subscribers;
