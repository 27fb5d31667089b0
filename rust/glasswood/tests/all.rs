//! One program for all, so that what they share is compiled and linked once.

mod common;

mod brute_force;
mod damaged_files;
mod determinism;
mod ebm;
mod scale;
mod scoring;
mod sessions;
mod shapley;
mod sparse;
mod training;
