-- Runs commands as one step, if the checks before them hold. Unlike MULTI, a full Redis lets it read and delete.

return checks_hold() and run_commands()
