"""The process that does the slow work: refits, Gibbs passes and the dashboard's jobs."""
