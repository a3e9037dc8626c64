"""The spam classifier's Gibbs pass, which learns from mail that people left where it was filed. Start at `run`."""
