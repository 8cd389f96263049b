mod counters;
mod deletions;
mod handover;
mod processes;
mod rollout;
mod simulation;
mod team;
