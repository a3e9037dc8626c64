"""A router's Gibbs pass, which learns from unlabeled mail which words go together. Start at `run`."""
