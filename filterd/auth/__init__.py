"""Who may do what: tokens and their roles, and sessions on the dashboard."""
